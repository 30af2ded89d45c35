package quorum

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/router"
)

var errLost = fault.Errorf(fault.Unavailable, "this node was out of touch with one of the connection's queues")

// A Conn is one connection's use of the queues. It is safe for concurrent use.
type Conn struct {
	client *Client
	owner  router.Owner
	who    *entry.Client // nil for an operator
	onLost func(error)
	// awaitDisk may be nil. See PauseWidePublishes.
	awaitDisk func(context.Context) error

	lost       atomic.Bool
	unanswered inFlight
	unwritten  *Unwritten
	progress   work.Signal
	consumers  atomic.Int64
	steps      steps
	preparing  preparing

	mu        sync.Mutex // taken before a lane's
	uses      map[router.QueueID]*use
	sweepAt   int // the size of uses at which those of deleted queues are dropped
	unflushed []*use
	exclusive map[router.QueueID]bool
	closed    bool
}

// A use is what a connection has sent on a lane.
type use struct {
	lane      *lane
	last      uint64 // the number of its last command
	unflushed bool
}

// Connect returns a new connection. lost is called if a lane that has work of it ends: its client must then
// be closed with that error, since what it holds has been requeued.
func (c *Client) Connect(lost func(error)) *Conn {
	owner := router.Owner{Node: c.node.ID(), Incarnation: c.node.Incarnation(), Connection: c.connections.Add(1)}
	conn := &Conn{client: c, owner: owner, onLost: lost, uses: map[router.QueueID]*use{}}
	conn.unwritten = conn.NewUnwritten()
	return conn
}

// operator returns a connection for work on a queue that holds nothing, and so needs no Close.
func (c *Client) operator() *Conn {
	return &Conn{client: c, onLost: func(error) {}, uses: map[router.QueueID]*use{}}
}

// maxClientNameBytes is where the names of a user and a client are cut, for the stories of its messages.
const maxClientNameBytes = 255

// Identify names the connection's user and client, for traces. Call it before the connection is used.
func (c *Conn) Identify(user, clientName string) {
	c.who = &entry.Client{User: user[:min(len(user), maxClientNameBytes)], Name: clientName[:min(len(clientName), maxClientNameBytes)]}
}

// identity is who the connection is, as far as that is known.
func (c *Conn) identity() entry.Client {
	if c.who == nil {
		return entry.Client{}
	}
	return *c.who
}

// whoFor is identity, if the queue has any use for it.
func (c *Conn) whoFor(q *router.Queue) entry.Client {
	if !q.Retains() {
		return entry.Client{}
	}
	return c.identity()
}

// Owner names the connection as the owner of its exclusive queues.
func (c *Conn) Owner() router.Owner { return c.owner }

// lose marks the connection as lost, and appends it to list if it was not before.
func (c *Conn) lose(list []*Conn) []*Conn {
	if c.lost.Swap(true) {
		return list
	}
	return append(list, c)
}

// onLane runs f, which adds commands, under the lock of the queue's lane. It returns errGone instead if
// the queue is.
func (c *Conn) onLane(q *router.Queue, f func(*lane)) (*lane, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	u := c.uses[q.ID]
	if u == nil {
		u = c.startUsing(c.client.lane(q))
	}
	for {
		l := u.lane
		l.mu.Lock()
		if c.lost.Load() { // a later command must not overtake those that were lost
			l.mu.Unlock()
			return nil, errLost
		}
		if !l.over.Load() {
			f(l)
			c.used(u)
			l.mu.Unlock()
			return l, nil
		}
		l.mu.Unlock()
		next := c.client.lane(q)
		if next.name.Epoch <= l.name.Epoch {
			return l, errGone
		}
		u.lane, u.last = next, 0
	}
}

func (c *Conn) startUsing(l *lane) *use {
	if len(c.uses) >= c.sweepAt {
		maps.DeleteFunc(c.uses, func(_ router.QueueID, u *use) bool { return u.lane.over.Load() })
		c.sweepAt = 2*len(c.uses) + 16
	}
	u := &use{lane: l}
	c.uses[l.queue.ID] = u
	return u
}

// used notes the commands just added. It needs the connection's lock and the lane's.
func (c *Conn) used(u *use) {
	u.lane.sealIfFull()
	u.last = u.lane.numbered
	if !u.unflushed {
		u.unflushed, c.unflushed = true, append(c.unflushed, u)
	}
}

// Flush sends what the connection has gathered. Call it before waiting for more input.
func (c *Conn) Flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, u := range c.unflushed {
		u.unflushed = false
		u.lane.mu.Lock()
		u.lane.flush()
		u.lane.mu.Unlock()
	}
	clear(c.unflushed)
	c.unflushed = c.unflushed[:0]
}

// Drain waits until the queues have answered all that the connection has sent so far. It fails if one has ended its lane first.
// It does not wait for a temporary queue whose node is absent.
func (c *Conn) Drain(ctx context.Context) error {
	c.Flush()
	if err := c.steps.awaitAll(ctx); err != nil {
		return err
	}
	var uses []use
	c.mu.Lock()
	for _, u := range c.uses {
		uses = append(uses, *u)
	}
	c.mu.Unlock()
	for _, u := range uses {
		u.lane.giveBackGets() // the client may go on through another node
	}
	var lost error
	for _, u := range uses {
		l := u.lane
		if err := l.progress.Await(ctx, func() bool { return l.hasAnswered(u.last) || l.absent() }); err != nil {
			return err
		}
		if l.ended.Load() && l.applied.Load() < u.last {
			lost = errLost
		}
	}
	if c.lost.Load() {
		return errLost
	}
	return lost
}

// call sends a command and waits for its reply. command runs under the lane's lock.
func (c *Conn) call(ctx context.Context, q *router.Queue, command func(*lane) entry.Command) (machine.Reply, error) {
	if err := c.steps.awaitDecisions(ctx); err != nil {
		return machine.Reply{}, err
	}
	var pending *call
	_, err := c.onLane(q, func(l *lane) {
		next := command(l)
		if _, onlyCounts := next.(*entry.Inspect); !onlyCounts {
			l.giveBackAll()
		}
		l.add(next)
		pending = l.expectCall(c)
	})
	if err != nil {
		return machine.Reply{}, err
	}
	c.Flush()
	return c.await(ctx, pending)
}

// expectCall returns the call that the reply to the last command will complete. It needs l.mu.
func (l *lane) expectCall(c *Conn) *call {
	pending := &call{done: make(chan struct{})}
	l.expect(waiter{conn: c, call: pending})
	return pending
}

func (c *Conn) await(ctx context.Context, pending *call) (machine.Reply, error) {
	select {
	case <-pending.done:
		return pending.reply, pending.err
	case <-ctx.Done():
		return machine.Reply{}, context.Cause(ctx)
	case <-c.client.tasks.Context().Done():
		return machine.Reply{}, errShutdown
	}
}

// own notes an exclusive queue, to be deleted with the connection.
func (c *Conn) own(id router.QueueID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		c.client.reconciler.Remove(id)
		return
	}
	if c.exclusive == nil {
		c.exclusive = map[router.QueueID]bool{}
	}
	// Auto-delete and expiry remove queues without the connection's knowing; they must not pile up here.
	if n := len(c.exclusive); n >= 16 && n&(n-1) == 0 {
		view := c.client.router.View()
		maps.DeleteFunc(c.exclusive, func(id router.QueueID, _ bool) bool { return view.Removed(id) })
	}
	c.exclusive[id] = true
}

// Close deletes the connection's exclusive queues. That goes on in the background if ctx ends first. Its
// consumers must be closed already. What it has published is still sent.
func (c *Conn) Close(ctx context.Context) error {
	c.Flush()
	c.mu.Lock()
	ids := slices.Sorted(maps.Keys(c.exclusive))
	c.closed, c.exclusive = true, nil
	c.mu.Unlock()
	if len(ids) == 0 {
		return nil
	}
	return c.client.finish(ctx, func(ctx context.Context) error {
		for _, id := range ids {
			// A queue with dead letters on their way must be closed first, and may have to go on sending them.
			if q := c.client.router.View().QueueByID(id); q != nil && q.Settings.DeadLetter && !q.Deleted() {
				_, _ = c.delete(ctx, q, &entry.Delete{}) // if that failed, the record goes next
			}
		}
		view := c.client.router.View()
		return c.client.router.RemoveQueues(ctx, slices.DeleteFunc(ids, func(id router.QueueID) bool {
			q := view.QueueByID(id)
			return q != nil && q.Deleted()
		})...)
	})
}
