package settings

import (
	"errors"
	"time"

	"github.com/spf13/pflag"
)

// DurationOrNone makes a flag's value of a time that can be turned off, by "none" or 0. It is then negative.
func DurationOrNone(d *time.Duration) pflag.Value { return (*durationOrNone)(d) }

type durationOrNone time.Duration

func (d *durationOrNone) Type() string { return "time" }

func (d *durationOrNone) String() string {
	if *d < 0 {
		return None
	}
	if *d == 0 { // not set, so that the help shows no default
		return "0"
	}
	return time.Duration(*d).String()
}

func (d *durationOrNone) Set(text string) error {
	parsed, err := time.ParseDuration(text)
	switch {
	case text == None || err == nil && parsed == 0:
		*d = -1
	case err != nil || parsed < 0:
		return errors.New("it must be a time with its unit, such as 30s or 1h, or none")
	default:
		*d = durationOrNone(parsed)
	}
	return nil
}
