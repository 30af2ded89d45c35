package boltstore

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/disk"
)

const incarnation = 7

var (
	termKey, voteKey = []byte("CurrentTerm"), []byte("Vote")
	configuration    = raft.Configuration{Servers: []raft.Server{{ID: "a", Address: "a"}}}
)

func check(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// memberConfig is that of a node that has a cluster, and peers.
func memberConfig(dir string, files disk.FS) Config {
	return Config{
		Dir: dir, Disk: disk.NewReserve(files, dir), Incarnation: incarnation, Member: true,
		Fail: func(error) {}, Logger: slog.New(slog.DiscardHandler),
	}
}

func open(t testing.TB, config Config) *Store {
	t.Helper()
	s, err := Open(config)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

func newStore(t testing.TB, dir string, files disk.FS) *Store {
	t.Helper()
	config := memberConfig(dir, files)
	config.Member = false
	return open(t, config)
}

func reopen(t testing.TB, s *Store) *Store {
	t.Helper()
	check(t, s.Close())
	return open(t, memberConfig(s.config.Dir, disk.OS))
}

func entries(first, last, term uint64) (logs []*raft.Log) {
	for index := first; index <= last; index++ {
		logs = append(logs, &raft.Log{Index: index, Term: term, Data: bytes.Repeat(fmt.Appendf(nil, "%d.%d ", index, term), 30)})
	}
	return logs
}

func takeSnapshot(s *Store, index uint64, state string) error {
	sink, err := s.Create(1, index, 1, configuration, 1, nil)
	if err != nil {
		return err
	}
	_, err = io.WriteString(sink, state)
	return errors.Join(err, sink.Close(), sink.Close())
}

// usedStore has a snapshot, a vote, and entries, some of which have replaced others.
func usedStore(t testing.TB, files disk.FS) *Store {
	s := newStore(t, t.TempDir(), files)
	check(t, s.StoreLogs(entries(1, 30, 1)), takeSnapshot(s, 20, "the state"), s.DeleteRange(1, 10), s.StoreLogs(entries(31, 45, 1)))
	check(t, s.DeleteRange(41, 45), s.StoreLogs(entries(41, 44, 2)), s.SetUint64(termKey, 3), s.Set(voteKey, []byte("b")))
	return s
}

// A view is what Raft can read of a store.
type view struct {
	entries       []*raft.Log
	term          uint64
	vote          string
	snapshotIndex uint64
	snapshot      string
}

// usedView is that of usedStore, and of the ledger in testdata.
var usedView = view{entries: append(entries(11, 40, 1), entries(41, 44, 2)...), term: 3, vote: "b", snapshotIndex: 20, snapshot: "the state"}

func viewOf(t testing.TB, s *Store) (v view) {
	t.Helper()
	first, firstErr := s.FirstIndex()
	last, lastErr := s.LastIndex()
	term, termErr := s.GetUint64(termKey)
	vote, voteErr := s.Get(voteKey)
	snapshots, listErr := s.List()
	check(t, firstErr, lastErr, termErr, voteErr, listErr)
	v.term, v.vote = term, string(vote)
	for index := max(first, 1); index <= last; index++ {
		entry := new(raft.Log)
		check(t, s.GetLog(index, entry))
		v.entries = append(v.entries, entry)
	}
	if len(snapshots) > 0 {
		meta, reader, err := s.Open(snapshots[0].ID)
		check(t, err)
		state, err := io.ReadAll(reader)
		check(t, err)
		if meta.Size != int64(len(state)) || !slices.Equal(meta.Configuration.Servers, configuration.Servers) {
			t.Fatalf("a snapshot of %d bytes is described as %+v", len(state), meta)
		}
		v.snapshotIndex, v.snapshot = meta.Index, string(state)
	}
	return v
}

func (v view) equal(other view) bool {
	return v.term == other.term && v.vote == other.vote && v.snapshotIndex == other.snapshotIndex && v.snapshot == other.snapshot &&
		slices.EqualFunc(v.entries, other.entries, func(a, b *raft.Log) bool {
			return a.Index == b.Index && a.Term == b.Term && a.Type == b.Type && bytes.Equal(a.Data, b.Data) && len(a.Extensions) == 0
		})
}

func (v view) String() string {
	return fmt.Sprintf("%d entries, term %d, vote %q, snapshot %d", len(v.entries), v.term, v.vote, v.snapshotIndex)
}

func wantView(t testing.TB, s *Store, want view) {
	t.Helper()
	if got := viewOf(t, s); !got.equal(want) || s.Rebuilt != 0 || s.Damaged {
		t.Fatalf("got %v, rebuilt in %d and damaged: %t; want %v", got, s.Rebuilt, s.Damaged, want)
	}
}

func TestAStoreOutlastsARestart(t *testing.T) {
	s := reopen(t, usedStore(t, disk.OS))
	wantView(t, s, usedView)
	for _, index := range []uint64{0, 10, 45} {
		if err := s.GetLog(index, new(raft.Log)); err != raft.ErrLogNotFound { //nolint:errorlint // Raft compares it so
			t.Errorf("entry %d: %v", index, err)
		}
	}

	check(t, takeSnapshot(s, 89, "installed"), s.StoreLogs(entries(90, 91, 3)), takeSnapshot(s, 44, "overtaken"))
	wantView(t, reopen(t, s), view{entries: entries(90, 91, 3), term: 3, vote: "b", snapshotIndex: 89, snapshot: "installed"})
}

func TestAWriteThatChangesNothingCostsNoTransaction(t *testing.T) {
	s := usedStore(t, disk.OS)
	writes := func() int64 {
		stats := s.db.Stats()
		return stats.TxStats.GetWrite()
	}
	before := writes()
	check(t, s.SetUint64(termKey, 3), s.Set(voteKey, []byte("b")), s.DeleteRange(1, 10), s.DeleteRange(45, 50), s.StoreLogs(nil))
	if writes() != before {
		t.Errorf("%d pages were written", writes()-before)
	}
	wantView(t, s, usedView)
}

// change makes one random write, of a kind that Raft makes, and returns what the store holds if that succeeds.
func change(random *rand.Rand, s *Store, v view) (view, error) {
	first, last := v.snapshotIndex+1, v.snapshotIndex
	if len(v.entries) > 0 {
		first, last = v.entries[0].Index, v.entries[len(v.entries)-1].Index
	}
	switch kind := random.IntN(10); {
	case kind == 0:
		v.term++
		return v, s.SetUint64(termKey, v.term)
	case kind == 1:
		v.vote = fmt.Sprint(random.Int())
		return v, s.Set(voteKey, []byte(v.vote))
	case kind == 2: // taken, or installed beyond the log's end
		v.snapshotIndex, v.snapshot = max(v.snapshotIndex+1, last+random.Uint64N(3)), fmt.Sprint(random.Int())
		return v, takeSnapshot(s, v.snapshotIndex, v.snapshot)
	case kind == 3:
		return v, s.Scrub()
	case last < v.snapshotIndex || kind == 4 && first <= v.snapshotIndex:
		v.entries = v.entries[min(v.snapshotIndex+1-first, uint64(len(v.entries))):]
		return v, s.DeleteRange(first, v.snapshotIndex)
	case kind == 5 && last > v.snapshotIndex:
		from := v.snapshotIndex + 1 + random.Uint64N(last-v.snapshotIndex)
		v.entries = v.entries[:from-first]
		return v, s.DeleteRange(from, last)
	}
	added := entries(last+1, last+1+random.Uint64N(1<<random.IntN(7)), v.term)
	v.entries = slices.Concat(v.entries, added)
	return v, s.StoreLogs(added)
}

func TestAPowerCutKeepsEveryFinishedWrite(t *testing.T) {
	for seed := range uint64(6) {
		random, d := rand.New(rand.NewPCG(seed, 1)), newShadowDisk(t, t.TempDir(), seed)
		check(t, newStore(t, d.dir, d).Close())
		var finished, begun view
		for range 8 {
			d.stepsLeft = random.IntN(50)
			s, err := Open(memberConfig(d.dir, d))
			if err == nil {
				got := viewOf(t, s)
				if s.Damaged || !got.equal(finished) && !got.equal(begun) {
					t.Fatalf("seed %d: %v was finished; found %v, and damage: %t", seed, finished, got, s.Damaged)
				}
				for begun = got; err == nil; {
					finished = begun
					begun, err = change(random, s, finished)
				}
				check(t, s.Close())
			}
			if !errors.Is(err, errStopped) {
				t.Fatalf("seed %d: %v", seed, err)
			}
			d.restart(random.IntN(4) > 0)
		}
	}
}

func TestNothingIsWrittenAfterAFailedWrite(t *testing.T) {
	d := newShadowDisk(t, t.TempDir(), 1)
	s := newStore(t, d.dir, d)
	var failures []error
	s.config.Fail = func(err error) { failures = append(failures, err) }
	d.stepsLeft = 0
	first := s.StoreLogs(entries(1, 1, 1))
	d.stepsLeft = -1
	for _, err := range []error{first, s.StoreLogs(entries(1, 2, 1)), s.Set(voteKey, []byte("a")), takeSnapshot(s, 1, ""), s.Scrub()} {
		if !errors.Is(err, errStopped) {
			t.Errorf("a write gave %v", err)
		}
	}
	if len(failures) != 1 || !errors.Is(failures[0], errStopped) {
		t.Errorf("the node was told %v", failures)
	}
	wantView(t, reopen(t, s), view{entries: entries(1, 1, 1)}) // Bolt had committed it, and the mark failed
}

// A failingDisk fails to open any file with an error, while it has one.
type failingDisk struct {
	disk.FS
	err error
}

func (d *failingDisk) Open(name string) (disk.File, error) {
	if d.err != nil {
		return nil, d.err
	}
	return d.FS.Open(name)
}

func TestALackOfDescriptorsIsNotDamage(t *testing.T) {
	d := &failingDisk{FS: disk.OS}
	s := usedStore(t, d)
	d.err = syscall.EMFILE
	check(t, s.Scrub())
	d.err = nil
	check(t, s.SetUint64(termKey, 2), s.SetUint64(termKey, 3), s.Close())

	d.err = syscall.EMFILE
	if _, err := Open(memberConfig(s.config.Dir, d)); !errors.Is(err, syscall.EMFILE) {
		t.Errorf("opening gives %v", err)
	}
	wantView(t, reopen(t, s), usedView)
}

func TestALockedDatabaseIsNotDamage(t *testing.T) {
	t.Parallel()
	s := usedStore(t, disk.OS)
	if _, err := Open(memberConfig(s.config.Dir, disk.OS)); err == nil || !strings.Contains(err.Error(), "raft.db is locked") {
		t.Errorf("got %v", err)
	}
	wantView(t, reopen(t, s), usedView)
}

func TestAFullDiskDrawsOnTheReserveButNoSyncIsRepeated(t *testing.T) {
	for name, test := range map[string]struct {
		failure  error
		attempts int
	}{
		"a write":    {&os.PathError{Op: "write", Err: syscall.ENOSPC}, 3},
		"an fsync":   {&os.PathError{Op: "sync", Err: syscall.ENOSPC}, 1},
		"fdatasync":  {syscall.ENOSPC, 1},
		"a bad disk": {&os.PathError{Op: "write", Err: syscall.EIO}, 1},
	} {
		s := usedStore(t, disk.OS)
		reserve := s.path("reserve")
		check(t, os.WriteFile(reserve, nil, 0o600), os.Truncate(reserve, 4<<20))
		attempts := 0
		err := s.write(func() error {
			attempts++
			if info, err := os.Stat(reserve); err != nil || info.Size() > 2<<20 {
				return test.failure
			}
			return s.putEntries(entries(45, 45, 3))
		})
		if attempts != test.attempts || (err == nil) != (attempts > 1) || isDamage(err) {
			t.Errorf("%s: %v after %d attempts", name, err, attempts)
		}
	}
}

func TestAnUnknownFormatIsRefusedAndKept(t *testing.T) {
	setStable := func(record string) func(*Store) error {
		return func(s *Store) error { return s.db.Set([]byte(stableKey), seal([]byte(record))) }
	}
	for want, write := range map[string]func(*Store) error{
		"raft.db has format version 99":        setStable("\x63"),
		"record that this release cannot read": setStable("\x01\xa1\x63New\x01"),
		"raft.snapshot has format version 99": func(s *Store) error {
			return os.WriteFile(s.path(snapshotFile), seal([]byte{99}), 0o600)
		},
	} {
		s := usedStore(t, disk.OS)
		check(t, write(s), s.Close())
		_, err := Open(memberConfig(s.config.Dir, disk.OS))
		if aside, _ := filepath.Glob(s.path("*" + damagedSuffix)); err == nil || !strings.Contains(err.Error(), want) || len(aside) > 0 {
			t.Errorf("want %q; got %v, and set aside %v", want, err, aside)
		}
	}
}

// The snapshot's fields are named by the library, and an upgrade of it must not change what is stored.
func TestTheRecordsKeepTheirEncoding(t *testing.T) {
	meta := raft.SnapshotMeta{Version: 1, ID: "2-3", Index: 3, Term: 2, Configuration: configuration, ConfigurationIndex: 1, Size: 1}
	got := fmt.Sprintf("%x %x %x",
		encode(snapshot{meta, []byte("s")})[:4],
		encode(stableRecord{Revision: 1, Rebuilt: 2, Values: map[string][]byte{"Vote": {3}}})[:4],
		entryChecksum(entries(1, 1, 2)[0]))
	if want := "f0e62f37 ecbbb42d f45520a0"; got != want {
		t.Errorf("the checksums are %s, want %s", got, want)
	}
}
