package message

import "time"

// Time reads a time that is kept with a message: Unix microseconds, or 0 for none.
func Time(microseconds int64) time.Time {
	if microseconds == 0 {
		return time.Time{}
	}
	return time.UnixMicro(microseconds)
}

// Microseconds is the inverse of Time.
func Microseconds(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMicro()
}
