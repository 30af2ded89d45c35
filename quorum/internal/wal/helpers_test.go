package wal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/disk"
)

const testSegmentBytes = 8 << 10

var testConfiguration = raft.Configuration{Servers: []raft.Server{
	{Suffrage: raft.Voter, ID: "a", Address: "a:1"},
	{Suffrage: raft.Nonvoter, ID: "b", Address: "b:2"},
}}

func check(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func testOptions(fs disk.FS) Options {
	return Options{
		FS: fs, Dir: "log", Logger: slog.New(slog.DiscardHandler),
		SegmentBytes: testSegmentBytes, CacheBytes: 4 << 10, Trim: trim, FindBodies: findLarge,
	}
}

// openManual opens a log whose reclaimer runs only when the test calls it.
func openManual(t testing.TB, options Options) *Log {
	t.Helper()
	l, err := open(options)
	check(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// reclaimAll lets the reclaimer work until the log has been idle for a while.
func reclaimAll(t testing.TB, l *Log) {
	t.Helper()
	for range 6 * idleTicks {
		l.reclaimer.tick()
		for again := true; again; {
			check(t, l.reclaimer.pass())
			select {
			case <-l.reclaimer.woken:
			default:
				again = false
			}
		}
	}
}

// entryData is eight messages of a size. Each is its length, then its text.
func entryData(index, term uint64, size int) []byte {
	var data []byte
	for i := range 8 {
		name := fmt.Appendf(nil, "%d.%d.%d ", index, term, i)
		data = binary.BigEndian.AppendUint16(data, uint16(size))
		data = append(data, bytes.Repeat(name, size/len(name)+1)[:size]...)
	}
	return data
}

func trim(data, mask []byte) []byte {
	var trimmed []byte
	for i := 0; len(data) > 0; i++ {
		n := 2 + int(binary.BigEndian.Uint16(data))
		if mask == nil || mask[0]&(1<<i) != 0 {
			trimmed = append(trimmed, data[:n]...)
		} else {
			trimmed = append(trimmed, 0, 0)
		}
		data = data[n:]
	}
	return trimmed
}

func entry(index, term uint64, size int) *raft.Log {
	return &raft.Log{Index: index, Term: term, Type: raft.LogType(index % 3), Data: entryData(index, term, size)}
}

// fill stores entries first to last, of about 300 bytes each, and syncs them.
func fill(t testing.TB, s *Store, first, last, term uint64) {
	t.Helper()
	for index := first; index <= last; index++ {
		check(t, s.StoreLogsLazily([]*raft.Log{entry(index, term, 30)}))
	}
	check(t, s.Sync())
}

func wantEntries(t testing.TB, s *Store, first, last, term uint64) {
	t.Helper()
	for index := first; index <= last; index++ {
		var got raft.Log
		if err := s.GetLog(index, &got); err != nil || !sameEntry(&got, entry(index, term, 30)) {
			t.Fatalf("entry %d is %+v, %v; want one of term %d", index, got, err, term)
		}
	}
}

func wantLast(t testing.TB, s *Store, want uint64) {
	t.Helper()
	if got, err := s.LastIndex(); got != want || err != nil {
		t.Fatalf("the last index is %d, %v; want %d", got, err, want)
	}
}

func wantBody(t testing.TB, s *Store, index uint64, want []byte) {
	t.Helper()
	if got, err := s.Body(index); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("body %d is %q, %v; want %q", index, got, err, want)
	}
}

func sameEntry(a, b *raft.Log) bool {
	return a.Index == b.Index && a.Term == b.Term && a.Type == b.Type && bytes.Equal(a.Data, b.Data)
}

func takeSnapshot(s *Store, index uint64, content []byte, refs ...Reference) error {
	sink, err := s.Create(raft.SnapshotVersionMax, index, 1, testConfiguration, 1, nil)
	if err != nil {
		return err
	}
	err = WriteReferences(sink, refs)
	if err == nil {
		_, err = sink.Write(content)
	}
	if err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return errors.Join(sink.Close(), sink.Close())
}

func snapshotContent(r io.Reader) ([]byte, error) {
	if err := SkipReferences(r); err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}
