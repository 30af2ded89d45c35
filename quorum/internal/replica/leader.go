package replica

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/frame"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/router"
)

// retryPause is the wait before trying again what failed for want of a lease, a leader or a body.
const retryPause = 100 * time.Millisecond

// A leader is one term of a replica's leadership: one goroutine that does, turn by turn, whatever the
// machine's state and its inbox call for.
type leader struct {
	*Replica
	term    uint64
	deposed chan struct{}
	wake    chan struct{}

	inbox work.Mailbox[envelope] // bounded by the senders: a node has only so many bytes unanswered

	// Guarded by Replica.mu.
	committed uint64 // entries of this term that have been applied
	touched   []entry.Origin

	awaitsFollower atomic.Bool
	// gathering is how many more bytes of batches can wait in the inbox for the next commit, with no turn of their own.
	gathering atomic.Int64

	// The rest belongs to the goroutine.
	proposed    uint64
	uncommitted uncommitted
	overlapsFor time.Duration // see noteDistance
	lag         lagWatch
	flow        flowControl
	throttle    throttle
	clients     map[entry.Origin]*client
	backlog     []batch // waiting for an entry
	wakeAt      time.Time
	maintenance
	keyPaging
	sealedAt    uint64 // the proposal of the latest page of the past
	sealAgainAt time.Time
	rewinder    rewinder
	forwarders  map[router.QueueID]*forwarder
	servedLast  router.QueueID // the target of the latest batch of dead letters
	search      routeSearch
	stamp       clockReading // of the latest proposal
	loggedAt    time.Time
}

// An envelope is a frame from a node. sender is the queue that answers, if it is an Answer.
type envelope struct {
	from   cluster.NodeID
	sender router.QueueID
	frame  frame.Frame
}

// A client is the owner of a lane, as the leader knows it.
type client struct {
	node           cluster.NodeID
	lane           entry.Lane
	answerDue      bool              // it must be answered even if nothing has changed
	refused        bool              // it has sent what cannot be read, so its lane must end
	held           []batch           // see releaseHeld
	answered       uint64            // the Applied of its last answer
	state          machine.LaneState // of its last answer
	toldToGiveBack bool              // what it has read ahead
	cursor
}

type batch struct {
	origin entry.Origin
	data   entry.Sealed
	bodies int
	keys   []entry.Key
	due    time.Time // zero unless it only acks, and so may wait
}

func newLeader(r *Replica, term uint64) *leader {
	return &leader{
		Replica: r, term: term, deposed: make(chan struct{}), wake: make(chan struct{}, 1),
		clients: map[entry.Origin]*client{}, forwarders: map[router.QueueID]*forwarder{},
	}
}

func (l *leader) wakeUp() {
	work.Wake(l.wake)
}

func (l *leader) post(m envelope) {
	l.inbox.Put(m)
	if f, ok := m.frame.(*frame.Commands); !ok || l.gathering.Add(-int64(f.Batch.Len())) <= 0 {
		l.wakeUp()
	}
}

// applied notes an entry. The caller holds Replica.mu.
func (l *leader) applied(term uint64, lanes []entry.Origin) {
	if term == l.term {
		l.committed++
		l.touched = append(l.touched, lanes...)
		l.wakeUp()
	}
}

// wakeIn asks for another turn within d. Each turn starts with none asked for, so an idle queue has no timer.
func (l *leader) wakeIn(d time.Duration) {
	if at := time.Now().Add(d); l.wakeAt.IsZero() || at.Before(l.wakeAt) {
		l.wakeAt = at
	}
}

func (l *leader) run() {
	l.host.Announce(l.id, l.term)
	defer l.forgetKeyFilters()
	defer l.rewinder.reset()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-l.deposed:
			return
		case <-l.wake:
		case <-timer.C:
		}
		l.wakeAt = time.Time{}
		if l.turn() != nil {
			return // the term is over, or the replica cannot go on
		}
		if l.wakeAt.IsZero() {
			timer.Stop()
		} else {
			timer.Reset(time.Until(l.wakeAt))
		}
	}
}

func (l *leader) turn() error {
	l.gathering.Store(0) // first, so that what Take misses asks for a turn
	for _, m := range l.inbox.Take() {
		l.receive(m)
	}
	l.releaseHeld()

	l.mu.Lock()
	committed, applied, touched, err := l.committed, l.index, l.touched, l.err
	hasKeys, unfinished := l.queue.HasKeys(), l.queue.HasUnfinished()
	chunk, unsealed := l.queue.UnsealedChunk()
	l.touched = nil
	l.mu.Unlock()
	if err != nil {
		return err
	}
	l.proposed = max(l.proposed, committed) // an earlier leader's proposal may have landed in this term
	l.noteCommits(committed)

	// Until an entry of its own term is applied, the machine may be behind what edges already know.
	if committed > 0 {
		l.answer(touched)
	}
	l.awaitsFollower.Store(false)
	if err := l.propose(committed, applied); err != nil || committed == 0 {
		return err
	}
	l.gather()
	l.deliver()
	l.sendDeadLetters()
	if unfinished {
		l.host.Unfinished(l.id)
	}
	if unsealed {
		if err := l.sealChunk(chunk, committed, applied); err != nil {
			return err
		}
	}
	if hasKeys || len(l.drops) > 0 {
		return l.pageKeys(committed, applied)
	}
	return nil
}

func (l *leader) receive(m envelope) {
	switch f := m.frame.(type) {
	case *frame.Attach:
		if old := l.clients[f.Lane.Origin]; old == nil || !f.Lane.Before(old.lane) {
			c := l.attach(m.from, f.Lane)
			c.answerDue, c.cursor = true, cursor{next: f.From, inline: f.Inline, pending: true}
		}
	case *frame.Commands:
		l.accept(m.from, f)
	case *frame.Poll:
		l.answerPoll(m.from, f)
	case *frame.Answer:
		// An answer from before the target's revival could be about letters that its survivor never had.
		if target := l.host.View().QueueByID(m.sender); target == nil || f.Lane == l.laneTo(target) {
			l.targetAnswered(m.sender, f.Answer)
		}
	}
}

// attach starts a client afresh. It is about to resend, so what it sent before need not be proposed.
func (l *leader) attach(node cluster.NodeID, lane entry.Lane) *client {
	l.backlog = slices.DeleteFunc(l.backlog, func(b batch) bool { return b.origin == lane.Origin })
	c := &client{node: node, lane: lane}
	l.clients[lane.Origin] = c
	return c
}

func (l *leader) accept(from cluster.NodeID, f *frame.Commands) {
	b, err := entry.Check(f.Batch)
	if err != nil {
		l.refuse(b.Lane, err)
		return
	}
	c := l.clients[b.Lane.Origin]
	if source := router.QueueID(b.Lane.Queue); source != 0 && !l.host.View().Removed(source) {
		c = l.attach(from, b.Lane) // a queue sends one batch at a time, and needs no Attach
	}
	if c == nil || c.lane != b.Lane {
		return
	}
	l.mu.Lock()
	wanted, keys := l.queue.Wants(&b), l.queue.AppendKeysAtCommit(b.Keys, &b)
	l.mu.Unlock()
	if !wanted {
		c.answerDue = true
		return
	}
	next := batch{origin: b.Lane.Origin, data: f.Batch, bodies: b.Bodies(), keys: keys}
	if f.OnlyAcks {
		next.due = time.Now().Add(ackDelay)
	}
	if len(c.held) > 0 || l.silent(c) {
		c.held = append(c.held, next)
	} else {
		l.backlog = append(l.backlog, next)
	}
}

// silent reports whether a client is a node whose lane would be ended as soon as it held a message.
func (l *leader) silent(c *client) bool {
	return c.lane.Queue == 0 && l.host.Peer(c.node).Silent >= Grace
}

// releaseHeld moves to the backlog what nodes sent while they counted as silent. Behind a one-way firewall a
// node's stream works, and its pings do not. If its commands were taken, its consumers would get messages
// and lose them at once, again and again, until the delivery limit dropped them.
func (l *leader) releaseHeld() {
	for _, c := range l.clients {
		switch {
		case len(c.held) == 0:
		case l.silent(c):
			l.wakeIn(retryPause)
		default:
			l.backlog, c.held = append(l.backlog, c.held...), nil
		}
	}
}

// refuse ends the lane of a batch that cannot be read. Its owner would otherwise wait for good, since no
// later command may overtake that batch. A queue's own lane cannot end, and sends its dead letters again.
func (l *leader) refuse(lane entry.Lane, err error) {
	l.logFault("a node sent commands that this one cannot read", err)
	if c := l.clients[lane.Origin]; c != nil && c.lane == lane && lane.Queue == 0 {
		c.refused = true
	}
}

// answer tells each client whose lane has moved where it stands.
func (l *leader) answer(touched []entry.Origin) {
	for _, origin := range touched {
		if c := l.clients[origin]; c != nil {
			c.pending, c.answerDue = origin.Queue == 0, c.answerDue || origin.Queue != 0
		}
	}
	for _, c := range l.clients {
		l.mu.Lock()
		a := l.queue.Answer(c.lane)
		news := l.err == nil && (c.answerDue || c.lane.Queue == 0 && (a.Applied != c.answered || a.State != c.state || a.GiveBack && !c.toldToGiveBack))
		c.toldToGiveBack = a.GiveBack
		if news {
			a.Replies = slices.Clone(a.Replies)
		}
		l.mu.Unlock()
		if news {
			c.answerDue, c.answered, c.state = false, a.Applied, a.State
			l.host.Send(c.node, l.id, &frame.Answer{Lane: c.lane, Answer: a, Window: l.throttle.window})
			if c.lane.Queue != 0 {
				delete(l.clients, c.lane.Origin) // its next batch brings it back, if only as a repeat
			}
		}
	}
}

// logFault logs a fault that may well come up again in every turn.
func (l *leader) logFault(what string, err error) {
	if time.Since(l.loggedAt) > time.Minute {
		l.loggedAt = time.Now()
		l.host.Logger().Error(what, "queue", l.id, "error", err)
	}
}
