//go:build linux

package main

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/warrenmq/warren/e2e/chaos/internal/workload"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

const (
	// waitTimeout bounds each wait for the cluster. It is for a starved machine: a healthy one needs a second or two.
	waitTimeout = 90 * time.Second
	poll        = 100 * time.Millisecond

	copies = 3
	// What a node may use when it has no queue. The heap holds the log's caches.
	diskAllowance = 256 << 20
	heapAllowance = 128 << 20
)

// await polls until check returns nil. The round ends if that takes too long, or if a member stops by itself.
func (r *round) await(what string, check func() error) {
	start := time.Now()
	for err := check(); err != nil; err = check() {
		for _, n := range r.members() {
			if !n.Running() {
				r.Fatalf("%s has exited by itself, with status %d", n.Name, n.Wait())
			}
		}
		if time.Since(start) > waitTimeout {
			r.keepState()
			r.Fatalf("no recovery: gave up waiting until %s: %v", what, err)
		}
		time.Sleep(poll)
	}
	r.Logf("waited %v until %s", time.Since(start).Round(time.Millisecond), what)
}

// keepState saves what helps to see why a cluster is stuck.
func (r *round) keepState() {
	for _, n := range r.members() {
		replicas, _ := n.Replicas()
		stacks, _ := n.Stacks()
		r.keep(n.Name+".state", fmt.Sprintf("ready: %v\nreplicas: %+v\n\n%s", n.Ready(), replicas, stacks))
	}
}

// awaitHealing waits until the cluster can afford to lose a node's data. A replica needs spare capacity to
// catch up, since a majority does not wait for it, so the heavy load is held back meanwhile.
func (r *round) awaitHealing() {
	r.clients.Ease(true)
	defer r.clients.Ease(false)
	r.calls.Wait()
	r.await("every node is ready", func() error {
		for _, n := range r.members() {
			if err := n.Ready(); err != nil && n.drained {
				_ = n.revive() // the next turn shows whether that worked
				return fmt.Errorf("%s, which was drained: %w", n.Name, err)
			} else if err != nil {
				return fmt.Errorf("%s: %w", n.Name, err)
			}
		}
		return nil
	})
	// Queues come and go meanwhile, so there may be no moment at which all are whole. Each that exists now
	// must be so once. One that is made later starts on nodes that are all there.
	var newest uint64
	healed := map[uint64]bool{}
	r.await("the queues are listed", func() error {
		return r.everyQueue(func(replicas []replica) error { newest = replicas[0].ID; return nil })
	})
	r.await("every queue is whole", func() error {
		return r.everyQueue(func(replicas []replica) (err error) {
			if id := replicas[0].ID; id <= newest && !healed[id] {
				err = whole(replicas)
				healed[id] = err == nil
			}
			return err
		})
	})
}

// A replica is a copy of a queue, and where it is.
type replica struct {
	testcluster.Replica
	node string
}

// everyQueue calls check with the replicas of each queue that has any, the oldest queue first.
func (r *round) everyQueue(check func([]replica) error) error {
	queues := map[uint64][]replica{}
	for _, n := range r.members() {
		replicas, err := n.Replicas()
		if err != nil {
			return fmt.Errorf("%s: %w", n.Name, err)
		}
		for _, each := range replicas {
			queues[each.ID] = append(queues[each.ID], replica{each, n.Name})
		}
	}
	for _, id := range slices.Sorted(maps.Keys(queues)) {
		if err := check(queues[id]); err != nil {
			return fmt.Errorf("%w: %+v", err, queues[id])
		}
	}
	return nil
}

func whole(replicas []replica) error {
	switch {
	case len(replicas) < copies || slices.ContainsFunc(replicas, func(r replica) bool { return r.Replicas != len(replicas) }):
		return errors.New("a queue has too few or too many replicas")
	case slices.ContainsFunc(replicas, func(r replica) bool { return !r.CaughtUp }):
		return errors.New("a replica lags, or has no vote")
	}
	return nil
}

func equal(replicas []replica) error {
	if slices.ContainsFunc(replicas, func(r replica) bool { return r.State != replicas[0].State }) {
		return errors.New("a queue's replicas differ")
	}
	return whole(replicas)
}

func (r *round) empty(replicas []replica) error {
	if first := replicas[0]; slices.Contains(r.clients.Queues(), first.Queue) && first.Ready+first.Unacked > 0 {
		return errors.New("a queue holds messages that reach no consumer")
	}
	return equal(replicas)
}

// awaitRecovery demands, once the faults are over, all that a history cannot show.
func (r *round) awaitRecovery() {
	r.awaitHealing()
	r.mustServe(r.clients.Stop(waitTimeout))
	members := r.members()
	r.await("every ID is decided", members[0].allDecided)
	// What enters a stream after its last message would never be waited for.
	r.awaitNothingPrepared()
	r.await("the replicas are equal", func() error { return r.everyQueue(equal) })

	r.mustServe(r.clients.Drain(waitTimeout, addresses(members)))
	r.await("the last messages have come", r.clients.Drained)
	r.await("the queues are drained", func() error { return r.everyQueue(r.empty) })
	// The workers' inputs are gone now, but the last outputs may have been hidden when their queues were found empty.
	r.awaitNothingPrepared()
	r.await("the workers' outputs are drained", func() error { return r.everyQueue(r.empty) })
	r.drained = true
	r.await("no channel holds a delivery either", members[0].channelsEmpty)
	r.clients.StopConsumers()
	if slices.Contains(r.clients.Queues(), workload.Retained) {
		r.rewind(members[0])
	}

	for _, queue := range r.clients.OwnQueues() {
		r.await(queue+" has no open ID, and can be deleted", func() error { return members[0].call(http.MethodDelete, queuePath(queue)) })
	}
	r.await("no replica is left of the deleted queues", func() error {
		// Again each time, since a declare whose client has gone may yet take effect.
		r.mustServe(r.clients.DeleteQueues(waitTimeout, addresses(members)[0]))
		return r.everyQueue(func([]replica) error { return errors.New("a replica is left") })
	})
	r.await("disk and memory are given back", r.checkUsage)
}

func (r *round) awaitNothingPrepared() {
	for _, queue := range r.clients.Targets() {
		r.await(queue+" holds nothing prepared", func() error { return r.members()[0].nothingPrepared(queue) })
	}
}

// rewind has a queue send all its past again, for the checker to compare with what was consumed.
func (r *round) rewind(through *node) {
	copies, err := through.rewind(workload.Retained, workload.RewindTarget)
	r.mustServe(err)
	queue, err := through.queue(workload.Retained)
	r.mustServe(err)
	r.mustServe(r.clients.ReadRewind(waitTimeout, addresses([]*node{through})[0], copies, queue.GaveWay > 0))
}

func (r *round) mustServe(err error) {
	if err != nil {
		r.keepState()
		r.Fatalf("no recovery: %v", err)
	}
}

func (r *round) checkUsage() error {
	var disk, heap int64
	for _, n := range r.members() {
		disk, heap = max(disk, n.DiskBytes()), max(heap, n.HeapBytes())
	}
	r.usage = fmt.Sprintf("a node ends with at most %s of disk and %s of heap", humanize.IBytes(uint64(disk)), humanize.IBytes(uint64(heap)))
	if disk > diskAllowance || heap > heapAllowance {
		return errors.New(r.usage)
	}
	return nil
}
