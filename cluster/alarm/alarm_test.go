package alarm

import (
	"math"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
)

func TestAlarmsClearOnlyWithAMargin(t *testing.T) {
	var state State
	for i, step := range []struct {
		used, free uint64
		raised     bool
	}{{1000, 1000, false}, {1001, 999, true}, {1000, 1000, true}, {951, 1049, true}, {950, 1050, false}, {1000, 1000, false}} {
		state = state.after(Usage{MemoryUsed: step.used, MemoryLimit: 1000, DiskFree: step.free, DiskFreeLimit: 1000})
		if state.Memory != step.raised || state.Disk != step.raised {
			t.Errorf("step %d: %+v", i, state)
		}
	}
	if !(State{Disk: true}).after(Usage{DiskFree: math.MaxUint64 / 2, DiskFreeLimit: math.MaxUint64}).Disk {
		t.Error("the margin has overflowed")
	}
}

func TestMemoryInUseRaisesAnAlarmAndGarbageDoesNot(t *testing.T) {
	const ballastBytes = 64 << 20
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	limit := memoryUsed() + ballastBytes/2
	measure := func(last State) State {
		usage, err := (&Gauge{Dir: t.TempDir(), MemoryLimitBytes: limit}).Measure(last)
		if err != nil {
			t.Fatal(err)
		}
		return last.after(usage)
	}
	ballast := make([]byte, ballastBytes)
	state := measure(State{})
	runtime.KeepAlive(ballast)
	if !state.Memory {
		t.Errorf("with the ballast: %+v", state)
	}
	state = measure(state)
	if state.Memory {
		t.Errorf("without it: %+v", state)
	}
}

func TestGaugeReadsTheMachine(t *testing.T) {
	gauge := Gauge{Dir: t.TempDir(), MemoryWatermark: 0.5}
	usage, err := gauge.Measure(State{})
	if err != nil || usage.DiskFree == 0 || usage.MemoryUsed == 0 || usage.MemoryLimit < 64<<20 || usage.MemoryLimit != gauge.available/2 {
		t.Errorf("got %+v, %v", usage, err)
	}
	gauge.Dir = filepath.Join(gauge.Dir, "missing")
	if _, err := gauge.Measure(State{}); err == nil || !strings.Contains(err.Error(), gauge.Dir) {
		t.Errorf("for a missing folder: %v", err)
	}
}
