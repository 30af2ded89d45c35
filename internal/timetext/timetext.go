// Package timetext writes spans of time for people, in the form that the console uses.
package timetext

import (
	"fmt"
	"time"
)

var units = []struct {
	size time.Duration
	name string
}{{24 * time.Hour, "d"}, {time.Hour, "h"}, {time.Minute, "min"}, {time.Second, "s"}}

// Duration gives the largest unit of d and the next, rounded down: "7 d", "3 h 20 min", "250 ms".
// A negative d, as from two clocks that differ, counts as 0.
func Duration(d time.Duration) string {
	for i, unit := range units {
		if d < unit.size {
			continue
		}
		text := fmt.Sprintf("%d %s", d/unit.size, unit.name)
		if rest := d % unit.size; i+1 < len(units) && rest >= units[i+1].size {
			text += fmt.Sprintf(" %d %s", rest/units[i+1].size, units[i+1].name)
		}
		return text
	}
	if d < time.Millisecond {
		return "0 s"
	}
	return fmt.Sprintf("%d ms", d.Milliseconds())
}
