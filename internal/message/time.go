package message

import (
	"math"
	"strconv"
	"time"

	"github.com/warrenmq/warren/internal/field"
)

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

// MaxMilliseconds keeps every time and duration, and their sums, within 64 bits of microseconds.
const MaxMilliseconds = 1 << 51

// Milliseconds reads a header's number in any of the forms that client libraries send one in.
func Milliseconds(v field.Value) (int64, bool) {
	if n, ok := v.Int(); ok {
		return max(-MaxMilliseconds, min(n, MaxMilliseconds)), true
	}
	f, ok := v.Float()
	if text, isText := v.Text(); isText {
		var err error
		f, err = strconv.ParseFloat(text, 64)
		ok = err == nil
	}
	return int64(math.Ceil(max(-MaxMilliseconds, min(f, MaxMilliseconds)))), ok && !math.IsNaN(f)
}
