package mesh

import (
	"log/slog"
	"testing"
	"time"
)

func TestTheClusterClockIsRightAsSoonAsTheMachineResumes(t *testing.T) {
	keys, err := DeriveKeys("")
	if err != nil {
		t.Fatal(err)
	}
	var suspended time.Duration
	m := New(Config{Self: 1, Keys: keys, Logger: slog.New(slog.DiscardHandler), uptime: func() time.Duration { return uptime() + suspended }})
	defer m.cancel()
	suspended = time.Hour
	if wrong := time.Until(m.Now()) - suspended; wrong.Abs() > time.Minute {
		t.Errorf("the clock is wrong by %v", wrong)
	}
}
