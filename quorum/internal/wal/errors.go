package wal

import (
	"errors"
	"fmt"
)

var (
	// ErrNoBody means that the log holds no data for an index.
	ErrNoBody = errors.New("no such body in the log")
	// ErrLost means that a body was damaged, and that no replica had a good copy.
	ErrLost = errors.New("no replica has a good copy")
	// ErrUnneeded means that every message of an entry has left its queue.
	ErrUnneeded = errors.New("the entry's messages are gone from the queue")
	// ErrClosed means that the log has been closed.
	ErrClosed = errors.New("the log is closed")
	// ErrDropped means that the replica has been dropped from the log.
	ErrDropped = errors.New("the replica has been dropped")

	// errFreed tells a reader that its record has moved or died since it looked it up.
	errFreed = errors.New("the record has moved")
)

// A DamageError reports synced data that is no longer what was written.
type DamageError struct {
	File   string
	Offset int64
	Reason string

	record    *record // as it was read, if only its payload is bad
	transient bool    // the device failed the read, and may not fail the next
}

func damageIn(err error) *DamageError {
	damage, _ := errors.AsType[*DamageError](err)
	return damage
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("the log is damaged in %s at offset %d: %s", e.File, e.Offset, e.Reason)
}
