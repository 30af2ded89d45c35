package admin

import "github.com/warrenmq/warren/admin/internal/nodestats"

// memoryStrategy is RabbitMQ's name for counting what the runtime holds, rather than what the system says is resident.
const memoryStrategy = "allocated"

// memoryParts add up to a node's mem_used. They have the names of RabbitMQ's nearest categories.
// Go does not tell whose an object is, so there are none for queues or connections.
type memoryParts struct {
	Processes uint64 `json:"other_proc"` // the heap's objects and the goroutines' stacks
	Runtime   uint64 `json:"other_system"`
	Unused    uint64 `json:"allocated_unused"`
}

type memoryUse struct {
	memoryParts
	Strategy string `json:"strategy"`
	Total    struct {
		InUse     uint64 `json:"erlang"`
		Allocated uint64 `json:"allocated"`
		Resident  uint64 `json:"rss,omitempty"`
	} `json:"total"`
}

func newMemoryUse(m nodestats.Memory) *memoryUse {
	use := &memoryUse{memoryParts: memoryParts{m.Heap + m.Stacks, m.Runtime, m.Unused}, Strategy: memoryStrategy}
	use.Total.InUse = use.Processes + use.Runtime
	use.Total.Allocated, use.Total.Resident = use.Total.InUse+use.Unused, m.Resident
	return use
}

func sendMemory[T any](c *call, memory T) error {
	return send(c, struct {
		Memory T `json:"memory"`
	}{memory})
}

func (h nodeHandlers) getMemory(c *call) error {
	n, err := h.findRunning(c)
	if err != nil {
		return err
	}
	return sendMemory(c, newMemoryUse(n.status.Process.Memory))
}

// getMemoryShares gives each part in per cent, rounded up as RabbitMQ does.
func (h nodeHandlers) getMemoryShares(c *call) error {
	n, err := h.findRunning(c)
	if err != nil {
		return err
	}
	use := newMemoryUse(n.status.Process.Memory)
	share := func(bytes uint64) uint64 { return (100*bytes + use.Total.Allocated - 1) / use.Total.Allocated }
	return sendMemory(c, struct {
		memoryParts
		Total int `json:"total"`
	}{memoryParts{share(use.Processes), share(use.Runtime), share(use.Unused)}, 100})
}
