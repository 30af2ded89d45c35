//go:build linux

package main

import (
	"math/rand/v2"
	"net/http"
	"syscall"
	"time"

	"github.com/warrenmq/warren/e2e/chaos/internal/schedule"
)

// inflict takes the steps of a schedule. Time that a step takes delays the rest, so faults overlap in
// the same way on a slow machine as on a fast one.
func (r *round) inflict(faults []schedule.Fault) {
	r.Cleanup(r.calls.Wait)
	undo := map[*schedule.Fault]func(){}
	var now time.Duration
	for _, step := range schedule.Steps(faults) {
		time.Sleep(step.At - now)
		now = step.At
		if len(r.violations) > 0 {
			r.Fatalf("the remaining faults were left out")
		}
		if f := step.Fault; step.Undo {
			r.Logf("at %v: end of %v", r.clients.Now(), f)
			undo[f]()
		} else {
			undo[f] = r.begin(f)
		}
	}
}

func (r *round) begin(f *schedule.Fault) (undo func()) {
	random := rand.New(rand.NewPCG(f.Seed, 0))
	if f.Kind.Destroys() {
		r.awaitHealing()
	}
	if queues := append(r.clients.Queues(), r.clients.OwnQueues()...); f.AtLeader {
		if leader, ok := r.leader(queues[random.IntN(len(queues))]); ok {
			f.Promote(leader)
		}
	}
	r.clients.Surge()
	time.Sleep(upTo(random, 8*time.Millisecond))
	r.Logf("at %v: %v", r.clients.Now(), f)
	r.total.faults[f.Kind]++
	if f.Kind.OfNetwork() {
		return r.troubleNetwork(f, random)
	}
	return r.hurtNodes(f, random)
}

func upTo(random *rand.Rand, most time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(most)))
}

func (r *round) hurtNodes(f *schedule.Fault, random *rand.Rand) (undo func()) {
	n := r.nodes[f.Nodes[0]]
	restart := func() { r.launch(n) }
	switch f.Kind {
	case schedule.KillMajority:
		return r.killMany(f.Nodes[:len(f.Nodes)/2+1], random)
	case schedule.KillAll:
		return r.killMany(f.Nodes, random)
	case schedule.Terminate:
		n.signal(syscall.SIGTERM)
		return func() {
			if status := n.Wait(); status != 0 {
				r.Errorf("%s: exit status %d after SIGTERM", n.Name, status)
			}
			restart()
		}
	case schedule.Freeze:
		n.signal(syscall.SIGSTOP)
		return func() { n.Thaw(); n.serving = true }
	case schedule.FailedWrite:
		r.failWrites(n)
		return func() { n.end(); restart() }
	case schedule.FullDisk:
		return r.fillDisk(n, random)
	case schedule.Drain:
		n.drained = true
		r.calls.Go(func() { _ = n.call(http.MethodPost, "nodes/"+n.Name+"/drain") })
		return func() { r.calls.Go(func() { _ = n.revive() }) } // awaitHealing sees to one that fails
	case schedule.Join:
		n.member = true
		r.launch(n)
		return func() {}
	case schedule.Leave:
		r.forget(n, r.nodes[f.Nodes[1]])
		return n.Wipe
	case schedule.Wipe:
		n.kill()
		n.Wipe()
	case schedule.Flip:
		n.kill()
		r.flipBits(n, random)
	default:
		n.kill()
	}
	return restart
}

// killMany kills nodes all at once, or one after another so that the last ones live through the others' deaths.
func (r *round) killMany(numbers []int, random *rand.Rand) (undo func()) {
	staggered := random.IntN(2) == 0
	for _, number := range numbers {
		r.nodes[number].signal(syscall.SIGKILL)
		if staggered {
			r.clients.Surge()
			time.Sleep(upTo(random, 300*time.Millisecond))
		}
	}
	return func() {
		for _, number := range numbers {
			r.nodes[number].Wait()
			r.launch(r.nodes[number])
		}
	}
}

// forget takes a node out of the cluster for good. That waits for new replicas to catch up, as awaitHealing does.
func (r *round) forget(n, through *node) {
	r.clients.Ease(true)
	defer r.clients.Ease(false)
	n.kill()
	n.member, n.drained = false, false
	r.await("the cluster forgets "+n.Name, func() error { return through.call(http.MethodDelete, "nodes/"+n.Name) })
}
