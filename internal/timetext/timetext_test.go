package timetext

import (
	"math"
	"testing"
	"time"
)

func TestDuration(t *testing.T) {
	for d, want := range map[time.Duration]string{
		-time.Hour:                   "0 s",
		0:                            "0 s",
		250 * time.Millisecond:       "250 ms",
		1999 * time.Millisecond:      "1 s",
		90 * time.Second:             "1 min 30 s",
		time.Hour + 59*time.Second:   "1 h",
		3*time.Hour + 20*time.Minute: "3 h 20 min",
		168 * time.Hour:              "7 d",
		math.MaxInt64:                "106751 d 23 h",
	} {
		if got := Duration(d); got != want {
			t.Errorf("Duration(%v) = %q, want %q", d, got, want)
		}
	}
}
