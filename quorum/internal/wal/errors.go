package wal

import (
	"errors"
	"fmt"
)

var (
	// ErrNoBody means that the log holds no data for an index.
	ErrNoBody = errors.New("no such body in the log")
	// ErrClosed means that the log has been closed.
	ErrClosed = errors.New("the log is closed")
	// ErrDropped means that the replica has been dropped from the log.
	ErrDropped = errors.New("the replica has been dropped")

	// errFreed tells a reader that its record has moved or died since it looked it up.
	errFreed = errors.New("the segment has been freed")
)

// A DamageError reports synced data that is no longer what was written.
type DamageError struct {
	File   string
	Offset int64
	Reason string
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("the log is damaged in %s at offset %d: %s", e.File, e.Offset, e.Reason)
}
