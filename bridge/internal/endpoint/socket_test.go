package endpoint

import (
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func onPipe(t *testing.T, test func(s *socket, broker net.Conn)) {
	synctest.Test(t, func(*testing.T) {
		near, far := net.Pipe()
		s := newSocket(near, time.Second)
		defer s.Close()
		test(s, far)
	})
}

func TestSilenceEndsAConnectionButNotWhileItIsPaused(t *testing.T) {
	onPipe(t, func(s *socket, _ net.Conn) {
		c, began := &Conn{socket: s}, time.Now()
		c.Pause(true)
		time.AfterFunc(time.Minute, func() { c.Pause(false) })
		_, err := s.Read(make([]byte, 1))
		if took := time.Since(began); err == nil || !strings.Contains(err.Error(), "nothing has come for 3 s") || took != 63*time.Second {
			t.Errorf("after %v: %v", took, err)
		}
	})
}

func TestReadingStopsAtTheLimitUnlessDeliveriesAreClaimed(t *testing.T) {
	const limit, claims = 4 * readBufferBytes, 3
	onPipe(t, func(s *socket, broker net.Conn) {
		c := &Conn{socket: s}
		c.LimitReadAhead(limit)
		go broker.Write(make([]byte, 100*limit)) //nolint:errcheck // it ends with the close
		for i := range claims {
			time.AfterFunc(time.Duration(i+1)*time.Second, c.Claim)
		}
		read, err := io.Copy(io.Discard, s)
		if !errors.Is(err, ErrOversize) || read != (claims+1)*(limit+readBufferBytes) {
			t.Errorf("after %d bytes: %v", read, err)
		}
	})
}

func TestGatheredWritesArriveAsOneInOrder(t *testing.T) {
	onPipe(t, func(s *socket, broker net.Conn) {
		go func() {
			_ = s.setCorked(true)
			for _, part := range []string{"a", "b", "c"} {
				_, _ = s.Write([]byte(part))
			}
			_ = s.setCorked(false)
		}()
		buffer := make([]byte, 10)
		if n, _ := broker.Read(buffer); string(buffer[:n]) != "abc" {
			t.Errorf("the first write is %q", buffer[:n])
		}
	})
}
