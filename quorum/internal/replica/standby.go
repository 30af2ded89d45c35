package replica

import (
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/machine"
)

const (
	// A standby can have a queue keep its copies of forwarded messages for standbyHoldTime, however often it asks.
	// The queue does so only while it has fewer than standbyHoldMessages, so that its forwarding never waits.
	standbyHoldTime     = 2 * time.Second
	standbyHoldMessages = 4096
)

// A Head is where a queue's log ends. Every message that was confirmed before it was asked for is in the entries up to Index.
type Head struct {
	_                 struct{} `cbor:",toarray"`
	Generation, Index uint64
	Messages          uint64
}

// Head returns the zero value unless this replica can be sure that it leads.
func (r *Replica) Head() (h Head) {
	now := r.host.Now().UnixMicro()
	r.mu.Lock()
	if r.leading() == nil {
		h.Generation, h.Index = r.generation, r.index
		for _, count := range r.queue.Counts() {
			h.Messages += count
		}
		r.queue.KeepChanges(now)
	}
	r.mu.Unlock()
	if h.Index == 0 || !r.log.unchallenged() {
		return Head{}
	}
	return h
}

// A ChangesQuery asks what a standby lacks.
type ChangesQuery struct {
	Generation uint64
	From       machine.Cursor
	WithFates  bool
	Hold       bool // until the next query
	MaxBytes   uint64
}

// Changes answer it.
type Changes struct {
	machine.Changes
	Messages []byte // each a Listed
}

// changes returns no Changes if the queue has been revived since, or the standby has read a later leader.
func (r *Replica) changes(query ChangesQuery) (a Answer, err error) {
	now := r.host.Now().UnixMicro()
	r.mu.Lock()
	if query.Generation != r.generation || r.index < max(query.From.Read, query.From.Index) {
		r.mu.Unlock()
		return a, nil
	}
	if !query.Hold {
		r.heldUntil = time.Time{}
	} else if r.heldUntil.IsZero() || r.queue.Forwarding() == 0 {
		r.heldUntil = time.Now().Add(standbyHoldTime)
	}
	found, list := r.queue.Changes(query.From, query.WithFates, query.MaxBytes, now)
	r.mu.Unlock()

	items, c := list(), codec.Encoder(nil)
	var read []Listed
	for l, err := range r.read(r.passingReader(), slices.Values(items), Query{BodyBytes: 1 << 32}) {
		if err != nil {
			return a, err
		}
		read = append(read, l)
	}
	if len(read) < len(items) {
		r.mu.Lock()
		found.Escaped, found.FirstOffset = r.queue.Escaped(query.From), r.queue.FirstOffset()
		r.mu.Unlock()
	}
	for i := range read {
		if read[i].Offset >= found.FirstOffset { // a gap would shift the offsets of a stream's copy
			read[i].Code(c)
		}
	}
	return Answer{Changes: &Changes{found, c.Encoded()}}, nil
}

// heldForStandby reports whether the queue is to keep what it has forwarded. A hold that has run out ends only here,
// where the messages are then let go, so no message is kept through two. The caller holds Replica.mu.
func (l *leader) heldForStandby() bool {
	if l.queue.Forwarding() >= standbyHoldMessages || l.queue.WaitsForForwarded() || !time.Now().Before(l.heldUntil) {
		l.heldUntil = time.Time{}
	}
	return !l.heldUntil.IsZero()
}

// promoteIfDue ends the queue's following once its vhost is no longer that link's standby. A link starts only when every
// node with a lease knows of it, so with a lease its absence is proof. The caller holds Replica.mu.
func (l *leader) promoteIfDue(b *entry.Builder, vhost string) {
	switch link := l.queue.FollowedLink(); {
	case link == 0:
	case !l.host.Leased():
		l.wakeIn(retryPause)
	case l.host.View().StandbySince(vhost) != link:
		b.Add(&entry.Promote{Link: link})
	}
}
