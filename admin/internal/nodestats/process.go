package nodestats

import (
	"os"
	"runtime"
	"runtime/metrics"
	"time"

	"github.com/prometheus/procfs"

	"github.com/warrenmq/warren/admin/internal/rate"
	"github.com/warrenmq/warren/cluster/alarm"
)

// A Process is what the Go runtime and the system count of a node. What the system does not tell is 0.
type Process struct {
	MemoryUsed, DiskFree, OpenFiles, Goroutines rate.Meter
	Collections, CollectedBytes                 rate.Meter // of garbage
	ReadBytes, WrittenBytes                     rate.Meter // of disks
	Runnable                                    uint64     // goroutines that wait for a processor
	Memory                                      Memory
}

func (p *Process) meters() []*rate.Meter {
	return []*rate.Meter{&p.MemoryUsed, &p.DiskFree, &p.OpenFiles, &p.Goroutines, &p.Collections, &p.CollectedBytes, &p.ReadBytes, &p.WrittenBytes}
}

// Memory is in bytes. All but Resident add up to what the memory alarm counts.
type Memory struct {
	Heap     uint64 // objects, some of which may be garbage
	Stacks   uint64
	Unused   uint64 // kept for the heap to grow into
	Runtime  uint64 // its own tables
	Resident uint64
}

// readRuntime returns 0 for a metric that this release of Go lacks.
func readRuntime(names ...string) []uint64 {
	samples, values := make([]metrics.Sample, len(names)), make([]uint64, len(names))
	for i, name := range names {
		samples[i].Name = name
	}
	metrics.Read(samples)
	for i, s := range samples {
		if s.Value.Kind() == metrics.KindUint64 {
			values[i] = s.Value.Uint64()
		}
	}
	return values
}

func readMemory() Memory {
	const class = "/memory/classes/"
	bytes := readRuntime(class+"total:bytes", class+"heap/released:bytes", class+"heap/objects:bytes",
		class+"heap/stacks:bytes", class+"heap/free:bytes", class+"heap/unused:bytes")
	total, released, objects, stacks, free, unused := bytes[0], bytes[1], bytes[2], bytes[3], bytes[4], bytes[5]
	return Memory{Heap: objects, Stacks: stacks, Unused: free + unused, Runtime: total - released - objects - stacks - free - unused}
}

// readProcess reads the meters, and no more.
func readProcess(resources alarm.State) Process {
	counts := readRuntime("/gc/cycles/total:gc-cycles", "/gc/heap/frees:bytes")
	p := Process{
		MemoryUsed: rate.Of(resources.MemoryUsed), DiskFree: rate.Of(resources.DiskFree), Goroutines: rate.Of(uint64(runtime.NumGoroutine())),
		Collections: rate.Of(counts[0]), CollectedBytes: rate.Of(counts[1]),
	}
	if self, err := procfs.Self(); err == nil {
		open, _ := self.FileDescriptorsLen()
		disks, _ := self.IO()
		p.OpenFiles, p.ReadBytes, p.WrittenBytes = rate.Of(uint64(open)), rate.Of(disks.ReadBytes), rate.Of(disks.WriteBytes)
	}
	return p
}

func (s *Collector) status(now time.Time) Status {
	resources := s.Alarms.Local()
	process := readProcess(resources)
	s.process.Measure(struct{}{}, now, process.meters())
	process.Runnable, process.Memory = readRuntime("/sched/goroutines/runnable:goroutines")[0], readMemory()
	status := Status{
		Version: s.Version, DataDir: s.Node.Folder.Path(), Uptime: time.Since(s.started), Resources: resources, Listeners: s.Listeners, Process: process,
		Processors: runtime.GOMAXPROCS(0), PID: os.Getpid(), Goroutines: int(process.Goroutines.Count), OpenFiles: process.OpenFiles.Count,
		Secrets: s.Node.SecretFingerprints(), Certificates: s.Certificates(),
	}
	if self, err := procfs.Self(); err == nil {
		limits, _ := self.Limits()
		stat, _ := self.Stat()
		status.MaxFiles, status.Process.Memory.Resident = limits.OpenFiles, uint64(stat.ResidentMemory())
	}
	for _, member := range s.Node.Members.List() {
		if !s.reachable(member.ID) {
			status.Unreachable = append(status.Unreachable, member.Name)
		}
		if member.ID != s.Node.ID() && s.Node.Peers.Peer(member.ID).Alive {
			status.Links = append(status.Links, Link{member.Name, s.Node.Peers.Address(member.ID)})
		}
	}
	status.Logins = loginsOf(s.Router.Auth().Attempts.ByProtocol())
	return status
}
