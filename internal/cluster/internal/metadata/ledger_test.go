package metadata

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/disk"
)

func check(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func storeIn(t testing.TB, dir string, member bool) *store {
	t.Helper()
	s, err := openStore(Config{
		Dir: dir, Run: 7, Member: member, Disk: disk.NewReserve(disk.OS, dir),
		Fail: func(err error) { t.Error(err) }, Logger: slog.New(slog.DiscardHandler),
	})
	check(t, err)
	t.Cleanup(func() { check(t, s.close()) })
	return s
}

func entries(first, last, term uint64) (logs []*raft.Log) {
	for index := first; index <= last; index++ {
		logs = append(logs, &raft.Log{Index: index, Term: term, Data: bytes.Repeat(fmt.Appendf(nil, "%d.%d ", index, term), 30)})
	}
	return logs
}

// usedStore has a snapshot, a vote, and enough entries for a tree, some of which have replaced others.
func usedStore(t testing.TB, dir string) *store {
	s := storeIn(t, dir, false)
	check(t, s.StoreLogs(entries(1, 30, 1)))
	sink, err := s.Create(1, 20, 1, raft.Configuration{Servers: []raft.Server{{ID: "a", Address: "a"}}}, 1, nil)
	check(t, err)
	_, err = sink.Write([]byte("the state"))
	check(t, err, sink.Close(), sink.Close(), s.DeleteRange(1, 10), s.StoreLogs(entries(31, 45, 1)))
	check(t, s.DeleteRange(41, 45), s.StoreLogs(entries(41, 44, 2)), s.SetUint64([]byte(termKey), 3), s.Set([]byte("Vote"), []byte("b")))
	return s
}

func TestTheLedgerOutlastsARestart(t *testing.T) {
	dir := t.TempDir()
	s := usedStore(t, dir)
	check(t, s.close())
	again := storeIn(t, dir, true)
	c := again.ledger.now.Load()
	if !reflect.DeepEqual(c, s.ledger.now.Load()) || again.term.Load() != 3 || again.rebuilt != 0 {
		t.Errorf("got %+v", c)
	}
	if want := append(entries(11, 40, 1), entries(41, 44, 2)...); !reflect.DeepEqual(c.entries, want) {
		t.Errorf("the log holds entries %d to %d", c.first(), c.last())
	}
	check(t, again.StoreLogs(entries(90, 91, 3))) // as after an installed snapshot
	if c := again.ledger.now.Load(); c.first() != 90 || c.last() != 91 {
		t.Errorf("after a jump the log holds entries %d to %d", c.first(), c.last())
	}
}

// Every bit of the pages' headers and pointers is tried, and a sample of the rest.
func TestNoFlippedBitChangesWhatIsRead(t *testing.T) {
	dir := t.TempDir()
	s := usedStore(t, dir)
	check(t, s.close())
	want, file := s.ledger.now.Load(), s.ledger.file
	data, err := os.ReadFile(file.path())
	check(t, err)
	handle, err := os.OpenFile(file.path(), os.O_WRONLY, 0)
	check(t, err)
	defer handle.Close()
	refused := 0
	for offset := range len(bytes.TrimRight(data, "\x00")) {
		within := offset % os.Getpagesize()
		pointer := within < 80 && within%16 == 8
		for bit := range 8 {
			if sampled := bit == offset%8 && (within < 80 || offset%97 == 0); !pointer && !sampled {
				continue
			}
			_, err := handle.WriteAt([]byte{data[offset] ^ 1<<bit}, int64(offset))
			check(t, err)
			if got, err := file.load(); isDamage(err) {
				refused++
			} else if err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("bit %d at %d: read something else: %v", bit, offset, err)
			}
			_, err = handle.WriteAt(data[offset:][:1], int64(offset))
			check(t, err)
		}
	}
	if corrected := s.damaged.Load(); refused < 50 || corrected < 30 {
		t.Errorf("%d flips were refused and %d corrected", refused, corrected)
	}
}

var losses = map[string]func(path string) error{
	"missing":   os.Remove,
	"empty":     func(path string) error { return os.Truncate(path, 0) },
	"cut short": func(path string) error { return os.Truncate(path, 3*int64(os.Getpagesize())) },
}

func TestALostFileMakesANewReplica(t *testing.T) {
	for name, lose := range losses {
		dir := t.TempDir()
		check(t, usedStore(t, dir).close(), lose(filepath.Join(dir, logFile)))
		for range 2 {
			s := storeIn(t, dir, true)
			if last, _ := s.LastIndex(); s.rebuilt != 7 || last != 0 || s.term.Load() != 0 {
				t.Errorf("%s: the replica of run %d has %d entries", name, s.rebuilt, last)
			}
			check(t, s.close())
		}
	}
}

func TestARunningNodeWritesItsFileAgain(t *testing.T) {
	for name, lose := range losses {
		dir := t.TempDir()
		s := usedStore(t, dir)
		check(t, s.ledger.scrub(), lose(filepath.Join(dir, logFile)), s.ledger.scrub(), s.StoreLogs(entries(45, 45, 3)))
		check(t, os.Truncate(filepath.Join(dir, logFile), 0), s.StoreLogs(entries(46, 46, 3)), s.close())
		if again := storeIn(t, dir, true); s.damaged.Load() != 2 || !reflect.DeepEqual(again.ledger.now.Load(), s.ledger.now.Load()) {
			t.Errorf("%s: damage was found %d times, and the replica is of run %d", name, s.damaged.Load(), again.rebuilt)
		}
	}
}

func FuzzLedgerRecords(f *testing.F) {
	c := &content{entries: entries(1, 1, 1), sums: []uint32{sumOf(entries(1, 1, 1)[0])}, stable: map[string][]byte{"Vote": {1}}}
	c.snapshot = &savedSnapshot{meta: raft.SnapshotMeta{Index: 1}, state: []byte("state")}
	var seeds [][]byte
	for _, record := range c.allRecords() {
		b, _, _ := unseal(record.Data)
		seeds = append(seeds, b)
	}
	f.Add(seeds[0], seeds[1], seeds[2])
	f.Fuzz(func(t *testing.T, manifest, entry, snapshot []byte) {
		unseal(bytes.Clone(entry))
		stored := map[uint64][]byte{manifestKey: manifest, 1: entry, snapshotKey: snapshot}
		get := func(key uint64) ([]byte, error) {
			if b, ok := stored[key]; ok {
				return b, nil
			}
			return nil, raft.ErrLogNotFound
		}
		c, err := decodeContent(get)
		if err != nil || len(c.entries) > 0 && (c.first() != 1 || c.last() != 1) {
			return
		}
		for _, record := range c.allRecords() {
			stored[record.Index], _, _ = unseal(record.Data)
		}
		if again, err := decodeContent(get); err != nil || !reflect.DeepEqual(c, again) {
			t.Errorf("%+v became %+v, %v", c, again, err)
		}
	})
}
