package replica

// What the state machine keeps for a message depends on its kind, so these are estimates, in bytes.
const (
	waitingMessageBytes   = 16
	unackedMessageBytes   = 64
	deduplicationKeyBytes = 64
	orderedMessageBytes   = 40 // more than a plain one
	preparedMessageBytes  = 400
)

// A Weight is what a replica takes of its node.
type Weight struct{ Messages, MemoryBytes, DiskBytes uint64 }

// Weight counts the bodies as on disk, where a durable replica has them.
func (r *Replica) Weight() Weight {
	r.mu.Lock()
	stats, keys := r.queue.Stats(), uint64(r.queue.KeysInMemory())
	r.mu.Unlock()
	waiting := stats.Ready + stats.Delayed + stats.Forwarding + stats.Parked
	return Weight{
		Messages: waiting + stats.Unacked + stats.Prepared,
		MemoryBytes: waiting*waitingMessageBytes + stats.Unacked*unackedMessageBytes + keys*deduplicationKeyBytes +
			(stats.Keys+stats.BehindKey)*orderedMessageBytes + (stats.Prepared+stats.Undecided)*preparedMessageBytes,
		DiskBytes: stats.StoredBytes,
	}
}

// Weight counts the bodies where they are now.
func (m *Memory) Weight() Weight {
	weight, entries := m.Replica.Weight(), m.entries.Usage()
	weight.MemoryBytes += uint64(entries.Memory)
	weight.DiskBytes = uint64(entries.Disk)
	return weight
}
