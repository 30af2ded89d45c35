package disk

import (
	"errors"
	"syscall"
)

// Full reports whether an error is for want of space.
func Full(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// Unreadable reports whether the device has failed a read.
func Unreadable(err error) bool { return errors.Is(err, syscall.EIO) }

// OutOfDescriptors reports whether a file could not be opened because too many are open.
func OutOfDescriptors(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}
