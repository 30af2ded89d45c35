package quorum

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/frame"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/router"
)

const (
	// A batch is sent when it reaches batchBytes. A smaller one waits for the answer to the one before,
	// so commands gather exactly while the queue is busy. A body that is only borrowed fills its batch.
	batchBytes = entry.BorrowBytes
	// laneBytes is how much may be unanswered on a lane before its publishers are made to wait.
	laneBytes = 16 << 20
)

// builders holds the buffers of batches that are being gathered, so that an idle lane has none.
var builders = sync.Pool{New: func() any { return new(entry.Builder) }}

// A lane is this node's ordered, numbered stream of commands to one queue, and of deliveries from it.
// It keeps every batch until the queue has answered it.
type lane struct {
	s     *Service
	queue *router.Queue // as it was when the lane was made
	name  entry.Lane

	unanswered debt
	applied    atomic.Uint64
	over       atomic.Bool // it has ended, or its queue has closed: it takes no more commands
	progress   work.Signal // any of the three has changed

	mu        sync.Mutex
	leader    cluster.NodeID
	numbered  uint64         // commands so far
	open      *entry.Builder // those that are in no batch yet
	urgent    bool           // one of them is more than an ack
	published time.Time      // when the first message in open came
	batches   []sentBatch
	waiters   []waiter // in the order of their numbers
	consumers map[uint64]*Consumer
	consumed  uint64 // consumer numbers given out
	received  uint64 // deliveries up to this number have been handed on
	inline    bool   // reading from this node's replica has failed
	forwards  bool   // the queue has closed with dead letters still on their way
	publish   entry.Publish
	settle    entry.Settle // like publish, kept here so that adding one does not allocate

	inboxMu  sync.Mutex
	inbox    []frame.Frame // bounded by the consumers' credit and the unanswered batches
	draining bool
	early    []*call // answered, but behind deliveries that have not arrived; the drainer's own
}

type sentBatch struct {
	first, last uint64
	data        []byte
	onlyAcks    bool
	published   time.Time // when its first message came, if it has any
}

// A waiter is who wants to know of the answer to a command.
type waiter struct {
	number    uint64
	session   *Session
	bytes     int64
	confirmer Confirmer
	tag       uint64
	call      *call
}

// A call is a command whose sender waits for the reply.
type call struct {
	done  chan struct{}
	reply machine.Reply
	err   error
}

// lane returns the lane to a queue. For one that is gone it is over.
func (s *Service) lane(q *router.Queue) *lane {
	s.mu.Lock()
	l, made := s.lanes[q.ID], false
	if l == nil {
		l, made = s.newLane(q, 1), true
	}
	s.mu.Unlock()
	if made {
		l.attach()
	}
	return l
}

func (s *Service) existingLane(queue router.QueueID) *lane {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.lanes[queue]
}

func (s *Service) allLanes() []*lane {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Collect(maps.Values(s.lanes))
}

// newLane needs s.mu, under which the reconciler also retires the lanes of removed queues.
func (s *Service) newLane(q *router.Queue, epoch uint64) *lane {
	name := entry.Lane{Origin: entry.Origin{Node: uint64(s.node.ID())}, Incarnation: s.node.Incarnation(), Epoch: epoch}
	l := &lane{s: s, queue: q, name: name, consumers: map[uint64]*Consumer{}}
	if s.router.View().Removed(q.ID) {
		l.over.Store(true)
	} else {
		s.lanes[q.ID] = l
	}
	return l
}

// attach tells the queue's leader where this lane stands, and sends it all that is unanswered.
func (l *lane) attach() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.leader = l.s.Leader(l.queue.ID); l.over.Load() {
		return
	}
	l.send(&frame.Attach{Lane: l.name, From: l.received + 1, Inline: l.inline})
	l.inline = false
	for _, b := range l.batches {
		l.send(&frame.Commands{Batch: b.data})
	}
}

// awaitAnswer returns when the queue has answered the commands up to a number, or the lane is over.
func (l *lane) awaitAnswer(ctx context.Context, number uint64) error {
	return l.progress.Await(ctx, func() bool { return l.applied.Load() >= number || l.over.Load() })
}

// batchFrom returns the unanswered batch that starts with a command, or nil.
func (l *lane) batchFrom(first uint64) []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, b := range l.batches {
		if b.first == first {
			return b.data
		}
	}
	return nil
}

// The methods below need l.mu.

func (l *lane) send(f frame.Frame) {
	if l.leader != 0 {
		l.s.send(l.leader, l.queue.ID, f)
	}
}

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
	if settle, ok := command.(*entry.Settle); !ok || settle.Outcome != entry.Ack {
		l.urgent = true
	}
}

// expect makes w wait for the command that was added last.
func (l *lane) expect(w waiter) {
	w.number = l.numbered
	l.waiters = append(l.waiters, w)
	if w.bytes > 0 {
		l.unanswered.add(w.bytes)
		w.session.unanswered.add(w.bytes)
	}
}

// flush sends what is open, unless the queue is busy. The leader may be holding a batch of acks for the
// next entry, so only further acks wait behind one.
func (l *lane) flush() {
	if len(l.batches) == 0 || len(l.batches) == 1 && l.batches[0].onlyAcks && l.urgent {
		l.seal(false)
	}
}

func (l *lane) sealIfFull() {
	if l.open != nil && l.open.Size() >= batchBytes {
		l.seal(false)
	}
}

func (l *lane) seal(atomic bool) {
	b := l.open
	if b == nil {
		return
	}
	small, first := b.Size() <= 2*batchBytes, l.numbered-b.Count()+1
	data := b.Seal(entry.Header{Lane: l.name, First: first, Acknowledged: l.applied.Load(), Atomic: atomic})
	if l.open = nil; small {
		builders.Put(b)
	}
	l.batches = append(l.batches, sentBatch{first, l.numbered, data, !l.urgent, l.published})
	l.send(&frame.Commands{Batch: data, OnlyAcks: !l.urgent})
	l.urgent, l.published = false, time.Time{}
}
