package boltstore

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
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

// losses are beyond parity.
var losses = map[string]damage{
	"a missing database":        remove(databaseFile),
	"an empty database":         truncate(databaseFile, 0),
	"half a meta page":          truncate(databaseFile, pageBytes/2),
	"nothing but meta pages":    truncate(databaseFile, 2*pageBytes),
	"a truncated database":      truncate(databaseFile, 4*pageBytes),
	"zeroed meta pages":         inFile(databaseFile, func(data []byte) { clear(data[:2*pageBytes]) }),
	"zeroed data pages":         inFile(databaseFile, func(data []byte) { clear(data[2*pageBytes:]) }),
	"a zeroed entry":            inFile(databaseFile, eachPlace(strings.Repeat("33.1 ", 30), zero)),
	"a zeroed state record":     inFile(databaseFile, eachPlace("CurrentTerm", zero)),
	"a flip in the state's key": inFile(databaseFile, eachPlace(stateKey, flip)),
	"a missing snapshot":        remove(snapshotFile),
	"a truncated snapshot":      truncate(snapshotFile, 20),
}

// flips are within parity.
var flips = map[string]damage{
	"a flip in an entry":     inFile(databaseFile, eachPlace(strings.Repeat("33.1 ", 30), flip)),
	"a flip in the state":    inFile(databaseFile, eachPlace("CurrentTerm", flip)),
	"a flip in the snapshot": inFile(snapshotFile, eachPlace("the state", flip)),
}

func wantNewReplica(t *testing.T, s *Store, rebuilt uint64) {
	t.Helper()
	if got := viewOf(t, s); !got.equal(view{}) || s.Rebuilt() != rebuilt {
		t.Fatalf("got %v, rebuilt in %d; want nothing, rebuilt in %d", got, s.Rebuilt(), rebuilt)
	}
}

func TestALossMakesANewReplica(t *testing.T) {
	for name, lose := range losses {
		t.Run(name, func(t *testing.T) {
			s := usedStore(t, disk.OS)
			check(t, s.Close(), lose(s.config.Dir))
			for _, damaged := range []uint64{1, 0} {
				s = reopen(t, s)
				wantNewReplica(t, s, incarnation)
				if s.Damaged() != damaged {
					t.Errorf("damage was counted %d times, want %d", s.Damaged(), damaged)
				}
			}
			if _, err := os.Stat(s.files.path(databaseFile + damagedSuffix)); err != nil && name != "a missing database" {
				t.Errorf("the database was not kept: %v", err)
			}
		})
	}
}

func TestASingleNodeRefusesALossAndKeepsItsFiles(t *testing.T) {
	s := usedStore(t, disk.OS)
	path := s.files.path(snapshotFile)
	check(t, s.Close(), os.Rename(path, path+".away"))
	config := memberConfig(s.config.Dir, disk.OS)
	config.Alone = true
	if _, err := Open(config); err == nil || !strings.Contains(err.Error(), "no other node has a copy") {
		t.Fatalf("got %v", err)
	}
	check(t, os.Rename(path+".away", path))
	wantView(t, open(t, config), usedView, 0)
}

func TestParityUndoesAFlip(t *testing.T) {
	for name, flip := range flips {
		t.Run(name, func(t *testing.T) {
			s := usedStore(t, disk.OS)
			check(t, s.Close(), flip(s.config.Dir))
			s = reopen(t, s)
			wantView(t, s, usedView, 1)
			wantView(t, reopen(t, s), usedView, 0)
		})
	}
}

func TestTheScrubWritesDamagedFilesAgain(t *testing.T) {
	for _, kinds := range []map[string]damage{losses, flips} {
		for name, damage := range kinds {
			t.Run(name, func(t *testing.T) {
				s := usedStore(t, disk.OS)
				check(t, s.Scrub(), damage(s.config.Dir), s.Scrub(), s.Scrub())
				wantView(t, s, usedView, 1)
				wantView(t, reopen(t, s), usedView, 0)
			})
		}
	}
}

func TestAWriteThatMeetsDamageWritesTheFilesAgain(t *testing.T) {
	for _, name := range []string{"a missing database", "an empty database", "nothing but meta pages", "zeroed meta pages", "zeroed data pages"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel() // two of them wait for lockTimeout
			s := usedStore(t, disk.OS)
			check(t, losses[name](s.config.Dir), s.StoreLogs(entries(45, 45, 3)))
			want := usedView
			want.entries = slices.Concat(want.entries, entries(45, 45, 3))
			wantView(t, s, want, 1)
			wantView(t, reopen(t, s), want, 0)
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
				check(t, write(s), s.Close(), overwrite(s.files.path(databaseFile), func(data []byte) { clear(data[page*pageBytes:][:pageBytes]) }))
				if again := reopen(t, s); again.Rebuilt() == 0 {
					wantView(t, again, viewOf(t, s), 0)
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
		if stoppedEarly := next.Damaged() > 0; stoppedEarly {
			wantNewReplica(t, next, incarnation+1)
		} else {
			wantNewReplica(t, next, incarnation)
		}
		if _, err := os.Stat(next.files.path(snapshotFile)); !errors.Is(err, fs.ErrNotExist) {
			t.Fatalf("the old replica's snapshot is still there: %v", err)
		}
		check(t, next.Close())
	})
}
