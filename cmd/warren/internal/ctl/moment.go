package ctl

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/warrenmq/warren/internal/field"
)

// preciseLayout is RFC 3339 to the millisecond, so that a time that is printed can be given to a command again.
const preciseLayout = "2006-01-02T15:04:05.000Z07:00"

// An integer between these is Unix milliseconds from 1973 to 9999. A smaller one is likely to be seconds or
// an age that lacks its unit, and as a time in 1970 it would choose every message.
const minUnixMilliseconds, maxUnixMilliseconds = 100_000_000_000, 253_402_300_799_999

// momentLayouts also take a fraction after the seconds. Those with no zone are local.
var momentLayouts = []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly}

const momentForms = "2026-03-02T06:00:00Z, a local time such as '2026-03-02 07:00', Unix milliseconds, or an age such as 2h"

// parseMoment reads a time in one of momentForms. An age counts back from now, whose zone is the local one.
func parseMoment(text string, now time.Time) (time.Time, error) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		if n != 0 && (n < minUnixMilliseconds || n > maxUnixMilliseconds) {
			return time.Time{}, errors.New("a number must be Unix milliseconds, not seconds, and an age needs a unit, as in 2h")
		}
		return time.UnixMilli(n), nil
	}
	if age, ok := parseAge(text); ok {
		return notBefore1970(now.Add(-age)), nil
	}
	for _, layout := range momentLayouts {
		if t, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location()); err == nil {
			return notBefore1970(t), nil
		}
	}
	return time.Time{}, errors.New("it must be like " + momentForms)
}

// parseAge takes Go's durations, such as 1h30m, and the ages of x-retain, such as 7D. It takes 7d too.
func parseAge(text string) (time.Duration, bool) {
	if age, err := time.ParseDuration(text); err == nil {
		return age, age >= 0
	}
	return field.String(strings.Replace(text, "d", "D", 1)).Age()
}

// notBefore1970 keeps a time within what the API takes.
func notBefore1970(t time.Time) time.Time { return time.UnixMilli(max(t.UnixMilli(), 0)) }
