package ctl

import (
	"strings"
	"testing"
	"time"
)

func TestMoments(t *testing.T) {
	now := time.Date(2026, 3, 9, 12, 0, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"2026-03-02T06:00:00Z":          "2026-03-02T06:00:00.000Z",
		"2026-03-02T06:00:00.123-05:00": "2026-03-02T11:00:00.123Z",
		"2026-03-02T06:00Z":             "2026-03-02T06:00:00.000Z",
		"2026-03-02 07:00":              "2026-03-02T06:00:00.000Z",
		"2026-03-02T07:00:30.5":         "2026-03-02T06:00:30.500Z",
		"2026-03-02":                    "2026-03-01T23:00:00.000Z",
		"1772431200001":                 "2026-03-02T06:00:00.001Z",
		"0":                             "1970-01-01T00:00:00.000Z",
		"2h":                            "2026-03-09T09:00:00.000Z",
		"1h30m":                         "2026-03-09T09:30:00.000Z",
		"7D":                            "2026-03-02T11:00:00.000Z",
		"7d":                            "2026-03-02T11:00:00.000Z",
		"9999Y":                         "1970-01-01T00:00:00.000Z",
		"1772431200":                    "not seconds",
		"1772431200000000":              "Unix milliseconds",
		"2":                             "needs a unit",
		"-2h":                           "it must be like",
		"2026-02-30":                    "it must be like",
		"yesterday":                     "it must be like",
		"":                              "it must be like",
	} {
		moment, err := parseMoment(text, now)
		got := moment.UTC().Format(preciseLayout)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q is %s, want %s", text, got, want)
		}
	}
}
