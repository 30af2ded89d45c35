package commit

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/machine"
)

// A cluster is real state machines, the lanes to them, and tasks that run one at a time. So its seed decides all.
type cluster struct {
	t      *testing.T
	seed   uint64
	random *rand.Rand
	log    []string

	queues []*queue // by ID
	lanes  []*lane  // all there ever were
	tasks  []*task
	losing bool // a Forget may be lost
}

func (c *cluster) note(format string, args ...any) {
	c.log = append(c.log, fmt.Sprintf(format, args...))
}

func (c *cluster) fail(format string, args ...any) {
	c.t.Helper()
	c.t.Fatalf("seed %d: %s\n%s", c.seed, fmt.Sprintf(format, args...), strings.Join(c.log, "\n"))
}

func (c *cluster) oneIn(n int) bool { return c.random.IntN(n) == 0 }

func pick[T any](c *cluster, list []T) T { return list[c.random.IntN(len(list))] }

type queue struct {
	*machine.Queue
	id, index uint64
	deleted   bool
}

func (c *cluster) apply(q *queue, batch []byte) {
	var e entry.Entry
	q.index++
	err := e.Decode(entry.Encode(int64(q.index), batch))
	if err == nil {
		_, err = q.Apply(q.index, &e)
	}
	if err != nil {
		c.fail("queue %d: %v", q.id, err)
	}
}

// lead applies a command of the queue's leader.
func (c *cluster) lead(q *queue, command entry.Command) {
	var b entry.Builder
	b.Add(command)
	c.apply(q, b.Seal(entry.Header{}))
}

func (c *cluster) restore(q *queue) {
	restored, err := machine.Read(bytes.NewReader(q.Snapshot()))
	if err != nil {
		c.fail("the snapshot of queue %d: %v", q.id, err)
	}
	q.Queue = restored
}

// A lane is a node's way to a queue. Its batches arrive in order, whenever the cluster moves it.
type lane struct {
	name     entry.Lane
	queue    *queue
	numbered uint64
	pending  []*request
	ended    bool // as far as its node knows
}

// A request is a batch, and what has come of its last command.
type request struct {
	what             string
	batch            []byte
	last             uint64
	done, gone, lost bool
	result           machine.Result
}

func (l *lane) send(atomic bool, commands ...entry.Command) *request {
	var b entry.Builder
	for _, command := range commands {
		b.Add(command)
		if p, ok := command.(*entry.Publish); ok {
			b.AddBody(make([]byte, p.BodyBytes+1))
		}
	}
	r := &request{what: fmt.Sprintf("%T%v", commands[0], commands[0]), last: l.numbered + b.Count()}
	r.batch = b.Seal(entry.Header{Lane: l.name, First: l.numbered + 1, Atomic: atomic})
	l.numbered, l.pending = r.last, append(l.pending, r)
	return r
}

// move lets the lane's oldest batch arrive.
func (c *cluster) move(l *lane) {
	r := l.pending[0]
	l.pending = l.pending[1:]
	r.done, r.gone = true, l.queue.deleted
	if !r.gone {
		c.apply(l.queue, r.batch)
		answer := l.queue.Answer(l.name)
		r.lost, l.ended = answer.Applied < r.last, answer.State == machine.Ended
		for _, reply := range answer.Replies {
			if reply.Last == r.last {
				r.result = reply.Result
			}
		}
	}
	c.note("node %d to queue %d: %s: result %d, gone %t, lost %t", l.name.Node, l.queue.id, r.what, r.result, r.gone, r.lost)
}

// A node is one incarnation. What it has sent may still arrive after its death.
type node struct {
	id, incarnation uint64
	lanes           map[*queue]*lane
}

func (c *cluster) lane(n *node, q *queue) *lane {
	l := n.lanes[q]
	if l == nil || l.ended {
		name := entry.Lane{Origin: entry.Origin{Node: n.id}, Incarnation: n.incarnation, Epoch: uint64(len(c.lanes)) + 1}
		l = &lane{name: name, queue: q}
		n.lanes[q], c.lanes = l, append(c.lanes, l)
	}
	return l
}

// A task is a goroutine of a node. It implements Queues.
type task struct {
	cluster *cluster
	node    *node
	yield   func(*request) bool
	awaited *request
	resume  func() (*request, bool)
	stop    func()
}

func (c *cluster) start(n *node, run func(*task)) {
	k := &task{cluster: c, node: n}
	k.resume, k.stop = iter.Pull(func(yield func(*request) bool) {
		k.yield = yield
		run(k)
	})
	c.tasks = append(c.tasks, k)
}

// await reports false if the node has died.
func (k *task) await(r *request) bool { return k.yield(r) }

func (k *task) Call(_ context.Context, queues []uint64, command entry.Command) (results []machine.Result, err error) {
	send := func(id uint64) *request { return k.cluster.lane(k.node, k.cluster.queues[id]).send(false, command) }
	var requests []*request
	for _, id := range queues {
		requests = append(requests, send(id))
	}
	for i, r := range requests {
		for {
			if !k.await(r) {
				return nil, context.Canceled
			}
			if !r.lost {
				break
			}
			r = send(queues[i])
		}
		results = append(results, r.result)
	}
	return results, nil
}

func (k *task) Forget(t entry.Prepare, _ entry.Verdict) {
	c := k.cluster
	for _, id := range t.Queues.IDs() {
		if !c.losing || !c.oneIn(4) {
			c.lane(k.node, c.queues[id]).send(false, &entry.Forget{ID: t.ID})
		}
	}
}

func (c *cluster) kill(n *node) {
	c.note("node %d dies", n.id)
	c.tasks = slices.DeleteFunc(c.tasks, func(k *task) bool {
		if k.node == n {
			k.stop()
		}
		return k.node == n
	})
}

// step moves a lane or resumes a task, of any node but paused. It reports false if there is none to.
func (c *cluster) step(paused uint64) bool {
	var choices []func()
	for _, l := range c.lanes {
		if len(l.pending) > 0 && l.name.Node != paused {
			choices = append(choices, func() { c.move(l) })
		}
	}
	for i, k := range c.tasks {
		if (k.awaited == nil || k.awaited.done) && k.node.id != paused {
			choices = append(choices, func() {
				var running bool
				if k.awaited, running = k.resume(); !running {
					c.tasks = slices.Delete(c.tasks, i, i+1)
				}
			})
		}
	}
	if len(choices) > 0 {
		pick(c, choices)()
	}
	return len(choices) > 0
}

// settle runs until nothing is left to do.
func (c *cluster) settle() {
	for steps := 0; c.step(0); steps++ {
		if steps > 10_000 {
			c.fail("the nodes never come to rest")
		}
	}
}
