package boltstore

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"runtime/debug"
	"syscall"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/disk"
)

// A damageError says that a file is missing, or is not what was written. Any other error, such as an
// unknown version or a lack of file descriptors, is no reason to give up the files.
type damageError struct{ error }

func damaged(format string, args ...any) error { return damageError{fmt.Errorf(format, args...)} }

func isDamage(err error) bool { return errors.As(err, new(damageError)) }

// readError takes a failed read for damage, unless the cause lies with the system.
func readError(what string, err error) error {
	if err == nil || errors.As(err, new(syscall.Errno)) && !disk.Unreadable(err) && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return damaged("%s: %w", what, err)
}

// guard runs calls into Bolt, and returns a panic or a memory fault as damage.
func guard(calls func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if reason := recover(); reason != nil {
			err = damaged("%s has a page that Bolt cannot read: %v", databaseFile, reason)
		}
	}()
	return calls()
}

// use is guard for an open store, which fails at damage.
func (s *Store) use(calls func() error) error {
	if err := s.Err(); err != nil {
		return err
	}
	err := guard(calls)
	if !isDamage(err) || s.Err() != nil {
		return err
	}
	if notice, err := s.config.Disk.Create(s.path(noticeFile)); err == nil { // or else it is found again
		_ = notice.Close()
	}
	return s.fail(fmt.Errorf("the metadata is damaged (%w): when the node is restarted, it will fetch the metadata again from the other nodes, if there are any", err))
}

func read[T uint64 | stableRecord | snapshot](s *Store, get func() (T, error)) (value T, err error) {
	err = s.use(func() (err error) {
		value, err = get()
		return err
	})
	return value, err
}

func (s *Store) fail(cause error) error {
	if first := s.failure.CompareAndSwap(nil, &cause); first {
		s.config.Fail(cause)
	}
	return s.Err()
}

// Err returns why the store can no longer be used, or nil.
func (s *Store) Err() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Scrub checks the files as the next start would.
func (s *Store) Scrub() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	err := s.use(func() error {
		if err := s.checkFile(); err != nil {
			return err
		}
		return s.checkRecords()
	})
	if disk.OutOfDescriptors(err) {
		return nil // the next scrub makes up for it
	}
	return err
}

// checkFile reads the database plainly, which gets an error where Bolt would fault or make a new one.
func (s *Store) checkFile() error {
	data, err := disk.ReadFile(s.config.Disk, s.path(databaseFile))
	if err == nil && len(data) == 0 {
		return damaged("%s is empty", databaseFile)
	}
	return readError(databaseFile, err)
}

// checkRecords reads every record. The log must have no gap, also to the snapshot, and reach the mark.
func (s *Store) checkRecords() error {
	latest, err := s.readSnapshot()
	if err != nil {
		return err
	}
	s.snapshot.Store(&latest.Meta)
	first, firstErr := s.db.FirstIndex()
	last, lastErr := s.db.LastIndex()
	if err := errors.Join(firstErr, lastErr); err != nil || first > last {
		return errors.Join(damaged("the log runs from entry %d to entry %d", first, last), err)
	}
	for index := min(first, latest.Meta.Index+1); last > 0 && index <= last; index++ {
		if err := s.readEntry(index, new(raft.Log)); err != nil {
			return damaged("entry %d: %w", index, err)
		}
	}
	return s.checkMark()
}

// A mark is the high-water mark: how far the files have durably got. Without it, a database that has gone
// back a transaction would pass, short of a vote or an entry. Its file is synced only when it is lowered,
// so after a power cut it may be behind, torn or absent, but it is never ahead.
type mark struct {
	index    uint64 // the last that the log or the snapshot holds
	revision uint64 // of the stable record
}

func (s *Store) position() (mark, error) {
	last, lastErr := s.db.LastIndex()
	record, err := s.readStable()
	return mark{max(last, s.snapshot.Load().Index), record.Revision}, errors.Join(lastErr, err)
}

func (s *Store) checkMark() error {
	now, err := s.position()
	if err == nil && (now.index < s.reached.index || now.revision < s.reached.revision) {
		return damaged("the files have gone back from %+v to %+v", s.reached, now)
	}
	return err
}

func (s *Store) raiseMark() error {
	now, err := s.position()
	if err != nil {
		return err
	}
	return s.writeMark(mark{max(now.index, s.reached.index), max(now.revision, s.reached.revision)})
}

func (s *Store) lowerMark(index uint64) error {
	if err := s.writeMark(mark{max(index, s.snapshot.Load().Index), s.reached.revision}); err != nil {
		return err
	}
	return s.mark.Sync()
}

func (s *Store) writeMark(m mark) error {
	s.reached = m
	_, err := s.mark.WriteAt(seal(binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, m.index), m.revision)), 0)
	return err
}

// readMark passes over a mark that is missing or torn.
func (s *Store) readMark() error {
	b, err := disk.ReadFile(s.config.Disk, s.path(markFile))
	if len(b) == crc32.Size+16 && intact(b) {
		s.reached = mark{binary.LittleEndian.Uint64(b[crc32.Size:]), binary.LittleEndian.Uint64(b[crc32.Size+8:])}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return readError(markFile, err)
}
