package replica

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/headers"
	"github.com/warrenmq/warren/quorum/internal/history"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/router"
)

// A Question is for a queue's leader, and has exactly one of its pointers set. It travels between nodes as CBOR,
// and so does its Answer.
type Question struct {
	HeldKeys *struct{}        `cbor:",omitempty"`
	OpenIDs  *OpenIDFilter    `cbor:",omitempty"`
	Count    *entry.Selection `cbor:",omitempty"` // what a rewind would bring
	Trace    *history.Term    `cbor:",omitempty"`
	Keys     *KeyCursor       `cbor:",omitempty"`
	Changes  *ChangesQuery    `cbor:",omitempty"`
	// Heads is for the node, which answers for each of these queues that it leads.
	Heads  []router.QueueID `cbor:",omitempty"`
	Demand *DemandWatch     `cbor:",omitempty"`

	Offset, Limit int
}

// Searches reports whether answering may take reading the whole queue, or its whole past.
func (q *Question) Searches() bool { return q.Count != nil || q.Trace != nil }

// An Answer has the list that was asked for, if any, and the length that it would have had without a Limit.
type Answer struct {
	HeldKeys []HeldKey `cbor:",omitempty"`
	OpenIDs  []OpenID  `cbor:",omitempty"`
	Traces   []Trace   `cbor:",omitempty"`
	Heads    []Head    `cbor:",omitempty"`
	Changes  *Changes  `cbor:",omitempty"`

	Keys     []byte   `cbor:",omitempty"` // joined
	LastPage entry.ID `cbor:",omitempty"` // that those are from, or 0 if no more follow

	Total, Bytes uint64
	Incomplete   bool // a trace has run out of time or room
}

// A Summary is what tells a message from others.
type Summary struct {
	Exchange, RoutingKey     string
	MessageID, CorrelationID string
	Format                   message.Format `cbor:",omitempty"`
}

func summaryOf(m *message.Message) Summary {
	var p message.Properties
	_ = p.Parse(m.Properties) // they were checked when it was published
	return Summary{string(m.Exchange), string(m.RoutingKey), string(p.Get(message.MessageID)), string(p.Get(message.CorrelationID)), m.Format}
}

// Answer answers a question, with no lock held while it reads.
func (r *Replica) Answer(ctx context.Context, q Question) (Answer, error) {
	r.mu.Lock()
	err := r.leading()
	r.mu.Unlock()
	switch {
	case err != nil:
		return Answer{}, ErrBehind // if the replica has stopped, another will lead
	case q.HeldKeys != nil:
		return r.heldKeys(q.Limit)
	case q.OpenIDs != nil:
		return r.openIDs(*q.OpenIDs, q.Offset, q.Limit), nil
	case q.Count != nil:
		return r.count(ctx, *q.Count)
	case q.Trace != nil:
		return r.trace(ctx, *q.Trace, q.Limit)
	case q.Keys != nil:
		return r.keysAfter(*q.Keys)
	case q.Changes != nil:
		return r.changes(*q.Changes)
	case q.Demand != nil:
		return r.awaitDemand(ctx, *q.Demand)
	}
	return Answer{}, errors.New("this node does not know the question")
}

func (r *Replica) count(ctx context.Context, s entry.Selection) (a Answer, err error) {
	r.mu.Lock()
	past := r.past()
	r.mu.Unlock()
	a.Total, a.Bytes, err = past.Count(ctx, s)
	return a, err
}

// maxKeyBytes is where the text of a held key is cut, as a header may be long.
const maxKeyBytes = 255

// A HeldKey is one with its text, which is by the queue's present setting, and the message that holds it.
type HeldKey struct {
	machine.HeldKey
	Key       string
	Summary   Summary
	Published int64
}

func (r *Replica) heldKeys(limit int) (a Answer, err error) {
	r.mu.Lock()
	list := r.queue.HeldKeys(limit)
	r.mu.Unlock()
	record, from := r.host.View().QueueByID(r.id), r.source()
	if record == nil {
		return a, ErrBehind
	}
	var held []machine.HeldKey
	held, a.Total = list()
	for _, each := range held {
		m, err := history.ReadMessage(from, each.Head.Message)
		if errors.Is(err, history.ErrGone) {
			continue
		} else if err != nil {
			return a, err
		}
		var p message.Properties
		_ = p.Parse(m.Properties) // they were checked when it was published
		key := headers.OrderKeyText(record.Settings.OrderedBy, &m, &p)
		a.HeldKeys = append(a.HeldKeys, HeldKey{each, string(key[:min(len(key), maxKeyBytes)]), summaryOf(&m), from.reader.entry.Time})
	}
	return a, nil
}

// An OpenIDFilter chooses among a coordinator's undecided IDs. A field that is zero chooses all.
type OpenIDFilter struct {
	User  string
	ID    entry.PreparedID
	Queue uint64
}

// An OpenID is an undecided ID, with one of its messages. Times are by the clock.
type OpenID struct {
	message.Preparation
	Summary    Summary
	Queues     []uint64
	Checks     uint32
	Since, Due int64
}

// openIDs lists the oldest first. Only a filter by user reads more messages than are listed.
func (r *Replica) openIDs(filter OpenIDFilter, offset, limit int) (a Answer) {
	r.mu.Lock()
	all := r.queue.OpenIDs()
	r.mu.Unlock()
	var chosen []machine.OpenID
	for open, due := range all {
		named := filter.ID == entry.PreparedID{} || filter.ID == open.ID
		if named && open.Verdict == entry.Undecided && (filter.Queue == 0 || slices.Contains(open.Queues.IDs(), filter.Queue)) {
			open.Due = due
			chosen = append(chosen, open)
		}
	}
	slices.SortFunc(chosen, func(a, b machine.OpenID) int {
		return cmp.Or(cmp.Compare(a.Since, b.Since), cmp.Compare(a.Message, b.Message))
	})
	reader := r.passingReader()
	for _, open := range chosen {
		listed := a.Total >= uint64(offset) && len(a.OpenIDs) < limit
		if !listed && filter.User == "" {
			a.Total++
			continue
		}
		m, ok := reader.Prepared(open.Message)
		if !ok || filter.User != "" && m.Annotations.Prepared.User != filter.User {
			continue
		}
		a.Total++
		if listed {
			a.OpenIDs = append(a.OpenIDs, OpenID{*m.Annotations.Prepared, summaryOf(&m), open.Queues.IDs(), open.Checks, open.Since, open.Due})
		}
	}
	return a
}
