package connlimit

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"
)

// admit returns the server's end of a new connection, whose client sends so many bytes.
func admit(t *testing.T, l *Limiter, bytes int) *Conn {
	t.Helper()
	server, client := net.Pipe()
	conn, err := l.Admit(t.Context(), server)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	if bytes > 0 {
		go func() { _, _ = client.Write(make([]byte, bytes)) }()
	}
	return conn
}

func closed(c *Conn) bool { return c.Context().Err() != nil }

func TestAFloodPushesOutOnlyItsOwnKind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New(100)
		working, uploading, keptAlive, peer := admit(t, l, 0), admit(t, l, 0), admit(t, l, 1), admit(t, l, 0)
		working.MarkBusy()
		uploading.MarkTransferring()
		_, _ = keptAlive.Read(make([]byte, 1))
		peer.Exempt()

		start := time.Now()
		var flood []*Conn
		for range 4000 {
			flood = append(flood, admit(t, l, 0))
		}
		if took := time.Since(start); took > time.Second { // on the test's own clock
			t.Errorf("a backlog took %v", took)
		}
		for i, c := range flood {
			if closed(c) != (i < len(flood)-97) {
				t.Fatalf("connection %d of the flood is closed: %v", i, closed(c))
			}
		}
		if closed(working) || closed(uploading) || closed(keptAlive) || closed(peer) {
			t.Error("the flood has pushed out a client")
		}
	})
}

func TestBusyConnectionsLeaveRoomForOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New(8)
		for i := range 20 {
			if got := admit(t, l, 0).MarkBusy(); got != (i < 6) {
				t.Fatalf("connection %d became busy: %v", i, got)
			}
		}
	})
}

func TestAWaitForRoomEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New(1)
		admit(t, l, 0).MarkBusy()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		server, client := net.Pipe()
		if _, err := l.Admit(ctx, server); err == nil {
			t.Fatal("it was admitted past the limit")
		}
		if _, err := client.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Errorf("its client reads %v", err)
		}
	})
}

func TestFewConnectionsSendMuchBeforeALogin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New(1000)
		var conns []*Conn
		for range maxVerbose + 1 {
			c := admit(t, l, 2*briefBytes)
			conns = append(conns, c)
			for range 2 {
				if _, err := io.ReadFull(c, make([]byte, briefBytes)); err != nil {
					t.Fatal(err)
				}
			}
		}
		if !closed(conns[0]) || closed(conns[1]) {
			t.Error("the oldest alone should have made room for the last")
		}
	})
}
