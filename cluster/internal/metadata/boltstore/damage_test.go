package boltstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/disk"
)

// overwrite changes a file in place, as a failing device would.
func overwrite(path string, change func(data []byte)) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	change(data)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(data, 0)
	return errors.Join(err, file.Close())
}

// eachPlace changes every copy of a text, since Bolt's free pages hold old ones.
func eachPlace(text string, change func(place []byte)) func([]byte) {
	return func(data []byte) {
		for at := bytes.Index(data, []byte(text)); at >= 0; at = bytes.Index(data, []byte(text)) {
			change(data[at:][:len(text)])
			data = data[at+len(text):]
		}
	}
}

func flip(place []byte) { place[0] ^= 4 }
func zero(place []byte) { clear(place) }

// entryKey is an entry's key with the first byte of its value, which sets it apart from a key in a branch.
func entryKey(index uint64) string { return string(binary.BigEndian.AppendUint64(nil, index)) + "\x86" }

type damage func(dir string) error

func inFile(name string, change func([]byte)) damage {
	return func(dir string) error { return overwrite(filepath.Join(dir, name), change) }
}

func truncate(name string, size int64) damage {
	return func(dir string) error { return os.Truncate(filepath.Join(dir, name), size) }
}

func remove(name string) damage {
	return func(dir string) error { return os.Remove(filepath.Join(dir, name)) }
}

// The damage is chosen. Random damage could make a page its own child, and Bolt would then use up the memory.
var losses = map[string]damage{
	"a missing database":            remove(databaseFile),
	"an empty database":             truncate(databaseFile, 0),
	"half a meta page":              truncate(databaseFile, pageBytes/2),
	"nothing but meta pages":        truncate(databaseFile, 2*pageBytes),
	"a truncated database":          truncate(databaseFile, 4*pageBytes),
	"zeroed meta pages":             inFile(databaseFile, func(data []byte) { clear(data[:2*pageBytes]) }),
	"zeroed data pages":             inFile(databaseFile, func(data []byte) { clear(data[2*pageBytes:]) }),
	"a zeroed entry":                inFile(databaseFile, eachPlace(strings.Repeat("33.1 ", 30), zero)),
	"a zeroed stable record":        inFile(databaseFile, eachPlace("CurrentTerm", zero)),
	"a flip in the stable key":      inFile(databaseFile, eachPlace(stableKey, flip)),
	"a flip in an entry's key":      inFile(databaseFile, eachPlace(entryKey(33), func(key []byte) { key[7] ^= 0x40 })),
	"a lower key of the last entry": inFile(databaseFile, eachPlace(entryKey(44), func(key []byte) { key[7] = 43 })),
	"a missing snapshot":            remove(snapshotFile),
	"a truncated snapshot":          truncate(snapshotFile, 20),
	"a flip in an entry":            inFile(databaseFile, eachPlace(strings.Repeat("33.1 ", 30), flip)),
	"a flip in the stable record":   inFile(databaseFile, eachPlace("CurrentTerm", flip)),
	"a flip in the snapshot":        inFile(snapshotFile, eachPlace("the state", flip)),
}

func wantNewReplica(t *testing.T, s *Store, rebuilt uint64) {
	t.Helper()
	if got := viewOf(t, s); !got.equal(view{}) || s.Rebuilt != rebuilt {
		t.Fatalf("got %v, rebuilt in %d; want nothing, rebuilt in %d", got, s.Rebuilt, rebuilt)
	}
}

func TestALossMakesANewReplica(t *testing.T) {
	for name, lose := range losses {
		t.Run(name, func(t *testing.T) {
			s := usedStore(t, disk.OS)
			check(t, s.Close(), lose(s.config.Dir))
			for _, damaged := range []bool{true, false} {
				s = reopen(t, s)
				wantNewReplica(t, s, incarnation)
				if s.Damaged != damaged {
					t.Errorf("damage was reported: %t, want %t", s.Damaged, damaged)
				}
			}
			if _, err := os.Stat(s.path(databaseFile + damagedSuffix)); err != nil && name != "a missing database" {
				t.Errorf("the database was not kept: %v", err)
			}
		})
	}
}

// Without its newest meta page, Bolt opens as it was one transaction earlier.
func TestADatabaseThatHasGoneBackIsGivenUp(t *testing.T) {
	for name, write := range map[string]func(*Store) error{
		"a vote":   func(s *Store) error { return s.Set(voteKey, []byte("c")) },
		"an entry": func(s *Store) error { return s.StoreLog(&raft.Log{Index: 45, Term: 3}) },
	} {
		t.Run(name, func(t *testing.T) {
			givenUp := 0
			for page := range 2 {
				s := usedStore(t, disk.OS)
				check(t, write(s))
				written := viewOf(t, s)
				check(t, s.Close(), overwrite(s.path(databaseFile), func(data []byte) { clear(data[page*pageBytes:][:pageBytes]) }))
				if again := reopen(t, s); again.Rebuilt == 0 {
					wantView(t, again, written)
				} else {
					wantNewReplica(t, again, incarnation)
					givenUp++
				}
			}
			if givenUp != 1 {
				t.Errorf("the store was given up for %d of its two meta pages", givenUp)
			}
		})
	}
}

func TestAPowerCutWhileGivingUpLeavesANewReplica(t *testing.T) {
	s := usedStore(t, disk.OS)
	check(t, s.Close(), losses["a zeroed entry"](s.config.Dir))
	atEveryStep(t, func(dir string) { check(t, os.CopyFS(dir, os.DirFS(s.config.Dir))) }, func(d *shadowDisk) {
		config := memberConfig(d.dir, d)
		config.Incarnation++
		next := open(t, config)
		if stoppedEarly := next.Damaged; stoppedEarly {
			wantNewReplica(t, next, incarnation+1)
		} else {
			wantNewReplica(t, next, incarnation)
		}
		if _, err := os.Stat(next.path(snapshotFile)); !errors.Is(err, fs.ErrNotExist) {
			t.Fatalf("the old replica's snapshot is still there: %v", err)
		}
		check(t, next.Close())
	})
}

func filesIn(t *testing.T, dir string) map[string]string {
	names, err := disk.OS.List(dir)
	check(t, err)
	files := map[string]string{}
	for _, name := range names {
		data, err := os.ReadFile(filepath.Join(dir, name))
		check(t, err)
		files[name] = string(data)
	}
	return files
}

func TestASingleNodeRefusesALossAndKeepsItsFiles(t *testing.T) {
	for name, lose := range losses {
		s := usedStore(t, disk.OS)
		check(t, s.Close(), lose(s.config.Dir))
		before := filesIn(t, s.config.Dir)
		config := memberConfig(s.config.Dir, disk.OS)
		config.Alone = true
		if _, err := Open(config); err == nil || !strings.Contains(err.Error(), "no other node has a copy") {
			t.Errorf("%s: got %v", name, err)
		}
		if !maps.Equal(before, filesIn(t, s.config.Dir)) {
			t.Errorf("%s: the files have changed", name)
		}
	}
}

// wantFailure damages an open store. The call that meets the damage must fail the store, and the next start give it up.
func wantFailure(t *testing.T, lose damage, meet func(*Store) error) {
	t.Parallel() // some wait for lockTimeout
	s := usedStore(t, disk.OS)
	var failures []error
	s.config.Fail = func(err error) { failures = append(failures, err) }
	check(t, s.Scrub(), lose(s.config.Dir))
	for _, err := range []error{meet(s), s.GetLog(44, new(raft.Log)), s.Set(voteKey, []byte("c")), s.Scrub()} {
		if len(failures) != 1 || !errors.Is(err, failures[0]) || !strings.Contains(err.Error(), "it will fetch the metadata again") {
			t.Fatalf("got %v, and the node was told %v", err, failures)
		}
	}
	wantNewReplica(t, reopen(t, s), incarnation)
}

func TestDamageFailsARunningStore(t *testing.T) {
	for name, lose := range losses {
		t.Run("the scrub meets "+name, func(t *testing.T) { wantFailure(t, lose, (*Store).Scrub) })
	}
	getEntry := func(s *Store) error { return s.GetLog(33, new(raft.Log)) }
	getVote := func(s *Store) error { _, err := s.Get(voteKey); return err }
	openSnapshot := func(s *Store) error { _, _, err := s.Open(""); return err }
	storeEntry := func(s *Store) error { return s.StoreLogs(entries(45, 45, 3)) }
	for name, meet := range map[string]func(*Store) error{
		"a flip in an entry": getEntry, "a flip in an entry's key": getEntry, "nothing but meta pages": getEntry,
		"a flip in the stable key": getVote, "a flip in the stable record": getVote,
		"a missing snapshot": openSnapshot, "a flip in the snapshot": openSnapshot,
		"an empty database": storeEntry, "zeroed meta pages": storeEntry, "zeroed data pages": storeEntry,
	} {
		t.Run("a call meets "+name, func(t *testing.T) { wantFailure(t, losses[name], meet) })
	}
}

// The last write of usedStore is the vote, which goes with one of the two meta pages.
func TestNothingIsWrittenToADatabaseThatHasGoneBack(t *testing.T) {
	refused := 0
	for page := range 2 {
		s := usedStore(t, disk.OS)
		check(t, overwrite(s.path(databaseFile), func(data []byte) { clear(data[page*pageBytes:][:pageBytes]) }))
		if isDamage(s.SetUint64(termKey, 4)) {
			refused++
		}
	}
	if refused != 1 {
		t.Errorf("the write was refused for %d of the two meta pages", refused)
	}
}

func TestDamageThatTheStartCannotSeeIsNotForgotten(t *testing.T) {
	for _, alone := range []bool{false, true} {
		s := usedStore(t, disk.OS)
		if err := s.write(func() error { panic("page 7 already freed") }); !isDamage(err) {
			t.Fatalf("a panic gives %v", err)
		}
		check(t, s.Close())
		config := memberConfig(s.config.Dir, disk.OS)
		config.Alone = alone
		s = open(t, config)
		if alone {
			wantView(t, reopen(t, s), usedView)
		} else {
			wantNewReplica(t, s, incarnation)
		}
	}
}

// The flips cover one entry as raft-boltdb encodes it, apart from the middle of its data.
func TestNoFlipInAnEntryChangesWhatIsRead(t *testing.T) {
	s := usedStore(t, disk.OS)
	want, noticed := entries(33, 33, 1)[0], 0
	const headBytes, tailBytes = 40, 36
	for offset := range headBytes + tailBytes {
		flipBit := inFile(databaseFile, func(data []byte) {
			eachPlace(entryKey(33), func(key []byte) {
				record := key[8:cap(key)]
				if offset >= headBytes {
					record = record[bytes.Index(record, []byte("Extensions"))-headBytes:]
				}
				record[offset] ^= 1 << (offset % 8)
			})(data)
		})
		sound, err := os.ReadFile(s.path(databaseFile))
		check(t, err, flipBit(s.config.Dir))
		var got raft.Log
		if err := guard(func() error { return s.readEntry(33, &got) }); isDamage(err) {
			noticed++
		} else if err != nil || !(view{entries: []*raft.Log{&got}}).equal(view{entries: []*raft.Log{want}}) {
			t.Fatalf("a flip at %d: read %+v, %v", offset, got, err)
		}
		check(t, overwrite(s.path(databaseFile), func(data []byte) { copy(data, sound) }))
	}
	if noticed < tailBytes { // others are in the time, which is not used
		t.Errorf("only %d flips were noticed", noticed)
	}
}
