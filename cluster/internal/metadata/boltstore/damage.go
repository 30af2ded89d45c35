package boltstore

import (
	"errors"
	"fmt"
)

// A damageError says that a file is missing, or is not what was written. Any other error, such as an
// unknown version or a lack of file descriptors, is no reason to give up the files.
type damageError struct{ error }

func damaged(format string, args ...any) error { return damageError{fmt.Errorf(format, args...)} }

func isDamage(err error) bool { return errors.As(err, new(damageError)) }

var errFlipped = damaged("bits of a record have flipped, which its parity undoes")
