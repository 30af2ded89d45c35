package quorum

import (
	"iter"

	"github.com/warrenmq/warren/cluster/alarm"
	"github.com/warrenmq/warren/router"
)

// Weigh yields each queue that has a replica on this node, with what that takes of alarm.Memory or alarm.Disk.
func (r *Reports) Weigh(resource string) iter.Seq[alarm.Queue] {
	return func(yield func(alarm.Queue) bool) {
		view := r.router.View()
		for _, id := range r.replicas.Queues() {
			record := view.QueueByID(id)
			if record == nil {
				continue
			}
			weight := r.replicas.Weight(id)
			q := alarm.Queue{Vhost: record.Vhost, Name: record.Name, Messages: weight.Messages, Bytes: weight.DiskBytes}
			if resource == alarm.Memory {
				q.Bytes = weight.MemoryBytes
			}
			if !yield(q) {
				return
			}
		}
	}
}

// MemoryBytes estimates what the messages and keys of a queue take of this node's memory, as Weigh does.
func (r *Reports) MemoryBytes(id router.QueueID) uint64 { return r.replicas.Weight(id).MemoryBytes }
