package alarm

import (
	"fmt"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/shirou/gopsutil/v4/disk"
)

const (
	// limitInterval is how often the container's limit is read again, as it can be changed in place.
	limitInterval = 10 * time.Second
	// A forced collection that does not help is followed by a pause: backoffFactor times as long, and at least minBackoff.
	minBackoff    = 500 * time.Millisecond
	backoffFactor = 10
)

// A Gauge measures this process and a folder's file system. It is not safe for concurrent use.
type Gauge struct {
	Dir                string
	DiskFreeLimitBytes uint64
	// DiskFreeRatio, unless it is 0, takes the place of that limit, as a multiple of the memory that the process may have.
	DiskFreeRatio float64
	// MemoryLimitBytes is the limit, or else 0 for MemoryWatermark of the memory that the process may have.
	MemoryLimitBytes uint64
	MemoryWatermark  float64

	available                 uint64
	readAt, noCollectionUntil time.Time
}

// Measure takes a reading.
func (g *Gauge) Measure(last State) (Usage, error) {
	space, err := disk.Usage(g.Dir)
	if err != nil {
		return Usage{}, fmt.Errorf("cannot read the free space in %s: %w", g.Dir, err)
	}
	limit, err := g.limit(g.MemoryLimitBytes, g.MemoryLimitBytes == 0, g.MemoryWatermark)
	if err != nil {
		return Usage{}, fmt.Errorf("cannot find out how much memory there is; set a memory limit: %w", err)
	}
	diskLimit, err := g.limit(g.DiskFreeLimitBytes, g.DiskFreeRatio > 0, g.DiskFreeRatio)
	if err != nil {
		return Usage{}, fmt.Errorf("cannot find out how much memory there is; set a limit on free disk space in bytes: %w", err)
	}
	u := Usage{MemoryUsed: memoryUsed(), MemoryLimit: limit, DiskFree: space.Free, DiskFreeLimit: diskLimit}
	// Half of the heap may be garbage. That must not raise an alarm, nor keep one up: with the
	// publishers blocked, the collector would find no cause to run.
	if start := time.Now(); last.after(u).Memory && start.After(g.noCollectionUntil) {
		debug.FreeOSMemory()
		u.MemoryUsed = memoryUsed()
		if last.after(u).Memory {
			g.noCollectionUntil = time.Now().Add(max(minBackoff, backoffFactor*time.Since(start)))
		}
	}
	return u, nil
}

// limit returns bytes or, if the limit is relative, that multiple of the memory that the process may have.
func (g *Gauge) limit(bytes uint64, relative bool, multiple float64) (uint64, error) {
	if !relative {
		return bytes, nil
	}
	if time.Since(g.readAt) > limitInterval {
		available, err := memlimit.FromSystem()
		if err != nil {
			return 0, err
		}
		if container, err := memlimit.FromCgroup(); err == nil {
			available = min(available, container)
		}
		g.available, g.readAt = available, time.Now()
	}
	return uint64(multiple * float64(g.available)), nil
}

// memoryUsed leaves out the pages of files, which the kernel takes back when it needs them.
func memoryUsed() uint64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64() - samples[1].Value.Uint64()
}
