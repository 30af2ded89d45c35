// Package hosting runs the replicas that the metadata gives this node.
//
// A Reconciler compares each queue's record with what the node runs, and closes the difference: it starts
// and stops replicas, takes snapshots, changes the members of the groups that it leads, and has damaged
// replicas repaired or replaced.
//
// Invariants:
//   - Data is deleted only on a committed removal, never because a record seems to be missing.
//   - One goroutine at a time reconciles a queue.
package hosting

import (
	"maps"
	"slices"
	"sync"

	"github.com/warrenmq/warren/quorum/internal/replica"
	"github.com/warrenmq/warren/router"
)

// Replicas lists the replicas that are running on this node. The zero value is empty.
type Replicas struct {
	mu      sync.RWMutex // never held while a replica's lock is taken
	durable map[router.QueueID]*replica.Durable
	memory  map[router.QueueID]*replica.Memory
}

// Get returns this node's replica of a queue, or nil.
func (r *Replicas) Get(id router.QueueID) *replica.Replica {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if d := r.durable[id]; d != nil {
		return &d.Replica
	}
	if m := r.memory[id]; m != nil {
		return &m.Replica
	}
	return nil
}

// Durable is Get for a replica in a Raft group.
func (r *Replicas) Durable(id router.QueueID) *replica.Durable {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.durable[id]
}

// Weight is what this node's replica of a queue takes, or zero if there is none.
func (r *Replicas) Weight(id router.QueueID) replica.Weight {
	r.mu.RLock()
	d, m := r.durable[id], r.memory[id]
	r.mu.RUnlock()
	switch {
	case d != nil:
		return d.Weight()
	case m != nil:
		return m.Weight()
	}
	return replica.Weight{}
}

// Queues lists the queues that have a replica here.
func (r *Replicas) Queues() []router.QueueID {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.AppendSeq(slices.Collect(maps.Keys(r.durable)), maps.Keys(r.memory))
}

func (r *Replicas) addDurable(id router.QueueID, d *replica.Durable) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.durable == nil {
		r.durable = map[router.QueueID]*replica.Durable{}
	}
	r.durable[id] = d
}

func (r *Replicas) addMemory(id router.QueueID, m *replica.Memory) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.memory == nil {
		r.memory = map[router.QueueID]*replica.Memory{}
	}
	r.memory[id] = m
}

// stop stops this node's replica of a queue, if it has one, and keeps its data.
func (r *Replicas) stop(id router.QueueID) {
	r.mu.Lock()
	d, m := r.durable[id], r.memory[id]
	delete(r.durable, id)
	delete(r.memory, id)
	r.mu.Unlock()
	if d != nil {
		d.Stop()
	}
	if m != nil {
		m.Stop()
	}
}

func (r *Replicas) stopAll() {
	var stops sync.WaitGroup
	for _, id := range r.Queues() {
		stops.Go(func() { r.stop(id) })
	}
	stops.Wait()
}
