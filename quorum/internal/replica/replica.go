// Package replica is the shell around a queue's state machine on one node. It feeds the machine from a
// log, and while it leads it turns lanes' batches into entries, answers them, sends deliveries, forwards
// dead letters and keeps the queue's time.
//
// The leader is level-triggered: all that it does follows from the machine's state and from what edges
// tell it when they attach, so a new one needs nothing from the old.
package replica

import (
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/frame"
	"github.com/warrenmq/warren/quorum/internal/keypage"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/router"
)

// Grace is how long a node may be silent before its lanes are ended.
const Grace = 10 * time.Second

// A Host is the node that a replica runs on. None of its methods blocks.
type Host interface {
	ID() cluster.NodeID
	Now() time.Time
	// Elapsed reads a clock that is never set, and that goes on while the machine is suspended.
	Elapsed() time.Duration
	Peer(cluster.NodeID) cluster.Peer
	Leased() bool
	View() *router.View
	// Leader is the node that last announced that it leads the queue, or 0.
	Leader(router.QueueID) cluster.NodeID
	Send(to cluster.NodeID, queue router.QueueID, f frame.Frame)
	// Admit asks for capacity for deliveries to a node, before their bodies are read. Call release once they are
	// sent. If it is not ok, the queue is woken when it may ask again.
	Admit(to cluster.NodeID, queue router.QueueID, bytes int) (release func(), ok bool)
	// Unanswered returns the batch with that first command, if this node's lane to the queue still has it.
	Unanswered(queue router.QueueID, first uint64) entry.Sealed
	// Announce tells every node that this one leads the queue.
	Announce(queue router.QueueID, term uint64)
	// Resign tells every node that this one leads it no longer.
	Resign(queue router.QueueID, term uint64)
	// Remove has the record of a closed queue removed.
	Remove(router.QueueID)
	// Stale says that a snapshot of the queue would free much.
	Stale(router.QueueID)
	// Unfinished says that the queue, which this node leads, has work that is Unfinished.
	Unfinished(router.QueueID)
	// CannotApply says that the queue's replica has an Err, and must be stopped.
	CannotApply(router.QueueID)
	// Fail says that the node cannot go on.
	Fail(error)
	Logger() *slog.Logger
	KeyFilters() *keypage.Filters
}

// A log is what orders a queue's entries and keeps them: a Raft group, or memory.
type log interface {
	propose(data []byte) error
	// read returns an entry. once says that it will not be needed again soon.
	read(index uint64, once bool) ([]byte, error)
	// unchallenged reports whether this leader has good reason to believe that no other has taken over.
	unchallenged() bool
	// stored is the last entry that a follower on the node is known to have, if there is one.
	stored(cluster.NodeID) uint64
	// followerWithin reports whether that entry, for any follower worth waiting for, is in a range.
	followerWithin(from, to uint64) bool
	// roundTrip is the part of a commit's time that the network takes.
	roundTrip() time.Duration
}

// A Replica is one copy of a queue.
type Replica struct {
	host Host
	id   router.QueueID
	log  log
	// generation is that of the queue's record when the replica started. It must be stopped when that changes.
	generation uint64
	used       atomic.Bool

	mu    sync.Mutex
	queue *machine.Queue
	index uint64      // of the last entry applied since the start
	entry entry.Entry // reused by apply
	err   error       // see Err
	// pinned is what the last snapshot refers to, and released what has died since: both in bytes.
	pinned, released uint64
	gaveWay          bool          // since that snapshot
	heldUntil        time.Time     // see heldForStandby
	entryApplied     chan struct{} // see nextEntry; nil while nobody waits

	leadership sync.Mutex // held while the leader is replaced
	leader     atomic.Pointer[leader]
	stopped    bool
	leaders    sync.WaitGroup
}

// apply folds in a committed entry, and returns the entries that are no longer needed.
func (r *Replica) apply(index, term uint64, data []byte) (freed []uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err != nil {
		return nil
	}
	var effects machine.Effects
	stored := r.queue.StoredBytes()
	err := r.entry.Decode(data)
	if err == nil {
		effects, err = r.queue.Apply(index, &r.entry)
	}
	if err != nil {
		r.err = fmt.Errorf("entry %d cannot be applied: %w", index, err)
		r.host.CannotApply(r.id)
		return nil
	}
	r.index = index
	if r.entryApplied != nil {
		close(r.entryApplied)
		r.entryApplied = nil
	}
	if !r.Used() && slices.ContainsFunc(r.entry.Batches, func(b entry.Batch) bool { return b.Lane.Node != 0 }) {
		r.used.Store(true)
	}
	if r.entry.Bodies() > 0 {
		stored += uint64(len(data))
	}
	r.released += stored - min(stored, r.queue.StoredBytes())
	r.gaveWay = r.gaveWay || effects.GaveWay
	r.host.KeyFilters().Forget(uint64(r.id), effects.KeyPages)
	clear(r.entry.Batches) // an idle queue must not keep its last entry in memory
	if l := r.leader.Load(); l != nil {
		l.applied(term, effects.Lanes)
	}
	return effects.Freed
}

// Err says why the replica has stopped at an entry, or is nil. From then on it applies nothing, answers
// nobody and takes no snapshot: its state may hold a part of that entry, and would differ from its peers'.
func (r *Replica) Err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}

// lead makes the replica's role match its log's: leader of the given term, or follower if that is 0.
func (r *Replica) lead(term uint64) {
	old := r.leader.Load()
	if old != nil && old.term == term {
		return
	}
	if old != nil {
		r.leader.Store(nil)
		close(old.deposed)
		r.host.Resign(r.id, old.term)
	}
	if term != 0 && !r.stopped {
		l := newLeader(r, term)
		r.leader.Store(l)
		r.leaders.Go(l.run)
	}
}

// retire ends the replica's leadership for good. Its goroutine may take until the log stops to leave.
func (r *Replica) retire() {
	r.leadership.Lock()
	defer r.leadership.Unlock()
	r.stopped = true
	r.lead(0)
}

// Generation is the generation of its queue that the replica runs in.
func (r *Replica) Generation() uint64 { return r.generation }

// Term is the term in which this replica leads, or 0.
func (r *Replica) Term() uint64 {
	if l := r.leader.Load(); l != nil {
		return l.term
	}
	return 0
}

// Receive hands the leader a frame. A follower drops it: the sender will hear of the real leader.
func (r *Replica) Receive(from cluster.NodeID, sender router.QueueID, f frame.Frame) {
	if l := r.leader.Load(); l != nil {
		l.post(envelope{from, sender, f})
	}
}

// Wake makes the leader look at the metadata and at its peers again.
func (r *Replica) Wake() {
	if l := r.leader.Load(); l != nil {
		l.wakeUp()
	}
}

// leading returns nil if this replica can answer for its queue. It needs mu.
func (r *Replica) leading() error {
	if l := r.leader.Load(); r.err == nil && (l == nil || l.committed == 0) {
		return ErrBehind
	}
	return r.err
}

// Stats describes the queue, if this replica leads it and has caught up with its log.
func (r *Replica) Stats() (stats machine.Stats, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if l := r.leader.Load(); l == nil || l.committed == 0 {
		return stats, false
	}
	return r.queue.Stats(), true
}

// Lag is how many of the entries that this leader has applied the follower on a node is not known to have.
func (r *Replica) Lag(node cluster.NodeID) uint64 {
	applied := r.Applied()
	return applied - min(applied, r.log.stored(node))
}

// Applied is an index up to which this replica has every body that is still live.
func (r *Replica) Applied() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.index
}

// Used reports whether the replica has applied a client's command since it started. It takes no lock.
func (r *Replica) Used() bool { return r.used.Load() }

// Reader returns a reader of this replica's bodies.
func (r *Replica) Reader() *Reader { return &Reader{log: r.log} }

// A Reader reads bodies. It keeps the last entry, since the next body is usually in it too.
type Reader struct {
	log   log
	once  bool
	index uint64
	entry entry.Entry
}

// Read returns a body, which must not be changed.
func (r *Reader) Read(id entry.ID) ([]byte, error) {
	if id.Index() != r.index {
		r.index = 0
		data, err := r.log.read(id.Index(), r.once)
		if err == nil {
			err = r.entry.Decode(data)
		}
		if err != nil {
			return nil, fmt.Errorf("entry %d: %w", id.Index(), err)
		}
		r.index = id.Index()
	}
	return r.entry.Body(id.Position())
}

func (r *Reader) message(id entry.ID) (message.Message, error) {
	body, err := r.Read(id)
	if err != nil {
		return message.Message{}, err
	}
	return message.Decode(body)
}
