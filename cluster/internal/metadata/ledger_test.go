package metadata

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/disk/disktest"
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
		Dir: dir, Incarnation: 7, Member: member, Disk: disk.NewReserve(disk.OS, dir),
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

// usedStore has a snapshot, a vote, and entries, some of which have replaced others.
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

func TestNoFlippedBitChangesWhatIsRead(t *testing.T) {
	dir := t.TempDir()
	s := usedStore(t, dir)
	check(t, s.close())
	want := s.ledger.now.Load()
	data, err := os.ReadFile(s.ledger.file.path())
	check(t, err)
	data = data[:s.ledger.file.end]
	noticed := 0
	for offset := range data {
		flipped := bytes.Clone(data)
		flipped[offset] ^= 1 << (offset % 8)
		got, corrected, err := decodeFile(flipped, want.sequence)
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("a flip at %d: read something else: %v", offset, err)
		}
		if corrected {
			noticed++
		}
	}
	if noticed < len(data)/2 { // the rest is parity and padding
		t.Errorf("%d flips of %d were noticed", noticed, len(data))
	}
}

// Only the witness can tell a last record that is lost from one that was torn.
func TestALostSectorIsNeverTakenForATornWrite(t *testing.T) {
	s := usedStore(t, t.TempDir())
	data, err := os.ReadFile(s.ledger.file.path())
	check(t, err)
	sequence, end := s.ledger.now.Load().sequence, int(s.ledger.file.end)
	for offset := 0; offset < end; offset += sectorBytes {
		for _, synced := range []uint64{0, sequence} {
			holed := bytes.Clone(data)
			clear(holed[offset:][:sectorBytes])
			c, _, err := decodeFile(holed, synced)
			switch torn := synced == 0 && offset == end-sectorBytes; {
			case torn && (err != nil || c.sequence != sequence-1):
				t.Errorf("a torn write gives %v", err)
			case !torn && !isDamage(err) && !reflect.DeepEqual(c, s.ledger.now.Load()): // parity may fill a record's last bytes
				t.Errorf("without the sector at %d: read something else: %v", offset, err)
			}
		}
	}
}

func TestAnUnknownVersionIsNotDamage(t *testing.T) {
	if _, _, err := decodeFile(encodeRecord(1, []byte{99}), 0); err == nil || isDamage(err) || !strings.Contains(err.Error(), "version 99") {
		t.Errorf("got %v", err)
	}
}

// change makes one random write, and returns what the ledger holds if that succeeds.
func change(random *rand.Rand, l *ledger) (content, error) {
	want := *l.now.Load()
	want.sequence, want.entries = want.sequence+1, slices.Clone(want.entries)
	switch first, last := want.first(), want.last(); random.IntN(8) {
	case 0:
		vote := []byte{byte(random.Int()), 1}
		want.stable = map[string][]byte{"Vote": vote}
		return want, l.Set([]byte("Vote"), vote)
	case 1:
		want.snapshot = &savedSnapshot{meta: raft.SnapshotMeta{Index: last}, state: fmt.Append(nil, random.Int())}
		return want, l.change(nil, func(c *content) { c.snapshot = want.snapshot })
	case 2:
		want.entries = want.entries[min(1, len(want.entries)):]
		return want, l.DeleteRange(first, first)
	default:
		kept := max(len(want.entries)-random.IntN(2), 0)
		from := max(first, 1) + uint64(kept)
		added := entries(from, from+random.Uint64N(1<<random.IntN(7)), random.Uint64N(9))
		want.entries = append(want.entries[:kept], added...)
		return want, l.StoreLogs(added)
	}
}

func sameContent(a, b *content) bool {
	return bytes.Equal(a.encode(a.entries, a.snapshot), b.encode(b.entries, b.snapshot))
}

func TestAPowerCutKeepsEveryFinishedWrite(t *testing.T) {
	for seed := range uint64(200) {
		random, d := rand.New(rand.NewPCG(seed, 1)), disktest.New(seed)
		var finished, begun *content
		for range 10 {
			if finished != nil {
				d.StopAfter(random.IntN(60))
			}
			s, err := simulatedStore(d, 7, finished != nil)
			if err == nil {
				got := s.ledger.now.Load()
				if s.damaged.Load() > 0 || finished != nil && !sameContent(got, finished) && !sameContent(got, begun) {
					t.Fatalf("seed %d: write %d was finished; found write %d, and damage %d times", seed, finished.sequence, got.sequence, s.damaged.Load())
				}
				d.StopAfter(random.IntN(60))
				for begun = got; err == nil; {
					var want content
					want, err = change(random, s.ledger)
					finished, begun = begun, &want
				}
			}
			if !errors.Is(err, disktest.ErrStopped) {
				t.Fatalf("seed %d: %v", seed, err)
			}
			if random.IntN(4) == 0 {
				d = d.Kill()
			} else {
				d = d.PowerCut()
			}
		}
	}
}

func simulatedStore(d *disktest.Disk, run uint64, member bool) (*store, error) {
	return openStore(Config{Dir: "m", Incarnation: run, Member: member, Disk: disk.NewReserve(d, "."), Logger: slog.New(slog.DiscardHandler)})
}

func TestNothingIsWrittenAfterAFailedWrite(t *testing.T) {
	d, broken := disktest.New(1), errors.New("broken")
	s, err := simulatedStore(d, 1, false)
	check(t, err)
	d.Intercept(func(_ disktest.Op, name string) error {
		if filepath.Base(name) == witnessFile {
			return broken
		}
		return nil
	})
	first := s.ledger.StoreLogs(entries(1, 1, 1))
	d.Intercept(nil)
	if second := s.ledger.StoreLogs(entries(1, 1, 1)); !errors.Is(first, broken) || !errors.Is(second, broken) {
		t.Errorf("the writes gave %v and %v", first, second)
	}
	if s, err = simulatedStore(d.Kill(), 2, true); err != nil || s.damaged.Load() > 0 {
		t.Errorf("the next run finds damage, or fails: %v", err)
	}
}

func TestANewReplicaIsNotJudgedByTheOldWitness(t *testing.T) {
	for seed := range uint64(20) {
		d := disktest.New(seed)
		s, err := simulatedStore(d, 1, false)
		check(t, err)
		check(t, s.ledger.StoreLogs(entries(1, 1, 1)), s.ledger.file.witness.Sync(), d.Remove(s.ledger.file.path()), d.SyncDir("m"))
		for _, run := range []uint64{2, 3} {
			d = d.PowerCut()
			if s, err = simulatedStore(d, run, true); err != nil || s.rebuilt != 2 {
				t.Fatalf("seed %d: run %d does not have the replica of run 2: %v", seed, run, err)
			}
		}
	}
}

var losses = map[string]func(path string) error{
	"missing":   os.Remove,
	"empty":     func(path string) error { return os.Truncate(path, 0) },
	"cut short": func(path string) error { return os.Truncate(path, 16*sectorBytes) },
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

// FuzzLedgerRecords demands that a file which is read can be written again.
func FuzzLedgerRecords(f *testing.F) {
	c := &content{entries: entries(1, 2, 1), stable: map[string][]byte{"Vote": {1}}}
	first := c.encode(c.entries, &savedSnapshot{meta: raft.SnapshotMeta{Index: 1}, state: []byte("state")})
	c.sequence++
	f.Add(first, c.encode(c.entries, nil), encodeRecord(1, first))
	f.Fuzz(func(t *testing.T, first, second, tail []byte) {
		c, _, err := decodeFile(slices.Concat(encodeRecord(1, first), encodeRecord(1, second), tail), 0)
		if err != nil {
			return
		}
		if again, _, err := decodeFile(encodeRecord(2, c.encode(c.entries, c.snapshot)), c.sequence); err != nil || !sameContent(c, again) {
			t.Errorf("%+v became %+v, %v", c, again, err)
		}
	})
}
