package quorum

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/frame"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/router"
)

const (
	// A batch is sent when it reaches batchBytes. A body that the builder only refers to fills its batch.
	batchBytes = entry.ByReferenceBytes
	// A smaller one is sent while fewer than eagerBatches are unanswered. Commands had best wait at the leader,
	// where its next entry takes them all. One that waits here for an answer misses that entry.
	eagerBatches = 64
)

// builders holds the buffers of batches that are being gathered, so that an idle lane has none.
var builders = sync.Pool{New: func() any { return new(entry.Builder) }}

// A lane is this node's ordered, numbered stream of commands to one queue, and of deliveries from it.
// It keeps every batch until the queue has answered it.
type lane struct {
	client *Client
	queue  *router.Queue // as it was when the lane was made
	name   entry.Lane

	unanswered inFlight
	applied    atomic.Uint64
	over       atomic.Bool   // it has ended, or its queue has closed: it takes no more commands
	ended      atomic.Bool   // it is over although its queue goes on
	progress   work.Signal   // any of the three has changed
	window     atomic.Uint64 // of the leader's last answer

	mu         sync.Mutex
	numbered   uint64         // commands so far
	open       *entry.Builder // those that are in no batch yet
	urgent     bool           // one of them is more than an ack
	flushDue   bool           // one of them is to go with the next flush: see addUnhurried
	published  time.Time      // when the first message in open came
	out        outbox
	waiters    []waiter // in the order of their numbers
	consumers  map[uint64]*Consumer
	buffers    map[uint64]*buffer // that may have messages, here or on their way
	gets       *buffer            // nil before the first get
	held       heldKeys
	consumed   uint64        // consumer numbers given out
	received   uint64        // deliveries up to this number have been handed on
	inline     bool          // reading from this node's replica has failed
	forwards   bool          // the queue has closed with dead letters still on their way
	publisher  *entry.Client // the last that was identified to the queue
	publish    entry.Publish
	settle     entry.Settle // like publish, kept here so that adding one does not allocate
	lastChange uint64       // the number of the last command that is no Get
	// lastExcused is the number of the last message that was confirmed without the queue's answer.
	lastExcused uint64

	polls       polls
	awaitedGets atomic.Int64 // that have been sent, and not answered

	spilling sync.Mutex  // held by spillBatches, and taken before mu
	givenUp  atomic.Bool // giveUp has been called

	inbox    work.Mailbox[frame.Frame] // bounded by the consumers' credit and the unanswered batches
	early    []*call                   // answered, but behind deliveries that have not arrived; only drain touches it
	deferred deferred
}

// A waiter is who wants to know of the answer to a command.
type waiter struct {
	number    uint64
	conn      *Conn
	bytes     int64
	confirmer Confirmer
	tag       uint64
	call      *call
	takers    *takers
	extraCopy bool // it counts against nodeCopyBytes
	excusable bool // it need not wait for a queue whose node is absent
}

// A call is a command whose sender waits for the reply.
type call struct {
	done  chan struct{}
	reply machine.Reply
	err   error
}

func (c *call) isDone() bool { return work.Closed(c.done) }

// awaitAnswer returns when the queue has answered the commands up to a number, or the lane is over.
func (l *lane) awaitAnswer(ctx context.Context, number uint64) error {
	return l.progress.Await(ctx, func() bool { return l.hasAnswered(number) })
}

func (l *lane) hasAnswered(number uint64) bool { return l.applied.Load() >= number || l.over.Load() }

// The methods below need l.mu.

// add numbers a command. It goes out with the next flush. A lane that is over ignores it.
func (l *lane) add(command entry.Command) {
	if l.over.Load() {
		return
	}
	if l.open == nil {
		l.open = builders.Get().(*entry.Builder)
	}
	l.numbered++
	l.open.Add(command)
	if _, gets := command.(*entry.Get); !gets {
		l.lastChange = l.numbered
	}
	l.urgent, l.flushDue = l.urgent || isUrgent(command), true
}

// addUnhurried runs add, whose commands then stay in the open batch until another takes them along. That is only
// for while a buffer has messages: its next request or its timer sends them.
func (l *lane) addUnhurried(add func()) {
	due := l.flushDue
	add()
	l.flushDue = due
}

// isUrgent reports whether the leader must make an entry for a command even if the queue has no message ready.
func isUrgent(command entry.Command) bool {
	switch c := command.(type) {
	case *entry.Settle:
		return c.Outcome != entry.Ack
	case *entry.HandOver, *entry.ReadAhead:
		return false
	}
	return true
}

// expect makes w wait for the command that was added last.
func (l *lane) expect(w waiter) {
	w.number = l.numbered
	l.waiters = append(l.waiters, w)
	if w.bytes > 0 {
		l.unanswered.add(w.bytes)
		w.conn.unanswered.add(w.bytes)
	}
	if w.extraCopy {
		l.client.copies.add(w.bytes)
	}
}

// flush sends what is open, unless many batches are unanswered. The leader may be holding batches of acks for
// the next entry, so only further acks wait behind those.
func (l *lane) flush() {
	if l.flushDue && (len(l.out.batches) < eagerBatches || l.urgent && l.out.onlyAcks()) {
		l.seal(false)
	}
}

func (l *lane) sealIfFull() {
	if l.open != nil && l.open.Size() >= batchBytes {
		l.seal(false)
	}
}

// seal closes the open batch, and sends it.
func (l *lane) seal(atomic bool) {
	b := l.open
	if b == nil {
		return
	}
	small, first := b.Size() <= 2*batchBytes, l.numbered-b.Count()+1
	data := b.SealShared(entry.Header{Lane: l.name, First: first, Acknowledged: l.applied.Load(), Atomic: atomic})
	l.open = nil
	if small {
		builders.Put(b)
	}
	l.enqueue(batch{first: first, last: l.numbered, data: data, bytes: data.Len(), onlyAcks: !l.urgent, published: l.published})
	l.urgent, l.flushDue, l.published = false, false, time.Time{}
}
