package amqp10

import (
	"cmp"
	"slices"
	"sync"

	"github.com/warrenmq/warren/amqp10/internal/convert"
	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/session"
)

// maxUncommitted bounds a channel's outcomes that wait for a commit before we settle them. Beyond it the channel's
// frames wait too.
const maxUncommitted = 1 << 16

// unsettled is a delivery of ours whose outcome the client has yet to give.
type unsettled struct {
	link *link
	tag  uint64
	id   uint32
}

// outcomes are those that a channel's owner has read and not passed on. Most clients accept one message at a time,
// and so the queues hear of a whole read buffer's at once.
type outcomes struct {
	accepted    []uint64 // tags
	uncommitted []uncommitted
	selected    []unsettled // working space
}

// uncommitted is an outcome that the client has not settled. It waits for us to, once the queue has committed it.
type uncommitted struct {
	link                              *link
	id                                uint32
	kind                              wire.StateKind
	deliveryFailed, undeliverableHere bool
}

// commits are the outcomes that have gone to their queues, and that the next wait for those will cover.
type commits struct {
	pending []uncommitted
	running bool // a goroutine is at it
	waiter  sync.WaitGroup
}

func (ch *channel) handleDisposition(f *frame) error {
	var d wire.Disposition
	if err := d.Decode(f.fields); err != nil {
		return err
	}
	switch kind := d.State.Kind; {
	case d.Role == wire.Sender: // we keep nothing of a delivery once we have given its outcome
		return nil
	case kind == wire.Transactional:
		ch.Fail(errTransactions)
		return nil
	case kind != wire.NoState && kind != wire.Received:
	case d.Settled:
		d.State = wire.DeliveryState{Kind: wire.Released} // the default outcome
	default:
		return nil
	}
	o := &ch.outcomes
	o.selected = ch.takeUnsettled(o.selected[:0], d.First, d.Last)
	ch.apply(&d.State, o.selected)
	for i := 0; i < len(o.selected) && !d.Settled; i++ {
		u := &o.selected[i]
		o.uncommitted = append(o.uncommitted, uncommitted{u.link, u.id, d.State.Kind, d.State.DeliveryFailed, d.State.UndeliverableHere})
	}
	return nil
}

// takeUnsettled moves the deliveries in a range of IDs to a list, in order. The range may wrap, and have gaps.
func (ch *channel) takeUnsettled(list []unsettled, first, last uint32) []unsettled {
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	span := last - first
	if int64(span) < int64(len(ch.unsettled)) {
		for i := range span + 1 {
			if d, ok := ch.unsettled[first+i]; ok {
				list = append(list, d)
				delete(ch.unsettled, d.id)
			}
		}
		return list
	}
	for id, d := range ch.unsettled {
		if id-first <= span {
			list = append(list, d)
			delete(ch.unsettled, id)
		}
	}
	slices.SortFunc(list, func(a, b unsettled) int { return cmp.Compare(a.tag, b.tag) })
	return list
}

// apply passes an outcome on to the queues. That of accepted waits for flushOutcomes.
func (ch *channel) apply(state *wire.DeliveryState, deliveries []unsettled) {
	if state.Kind == wire.Accepted {
		for _, d := range deliveries {
			ch.outcomes.accepted = append(ch.outcomes.accepted, d.tag)
		}
		return
	}
	ch.flushOutcomes()
	outcome := session.Return
	if state.Kind == wire.Rejected || state.UndeliverableHere {
		outcome = session.Reject
	} else if state.DeliveryFailed {
		outcome = session.Fail
	}
	if len(state.Annotations) == 0 {
		tags := make([]uint64, len(deliveries))
		for i, d := range deliveries {
			tags[i] = d.tag
		}
		ch.settle(outcome, tags)
		return
	}
	annotations, err := convert.Modifications(state.Annotations)
	for i := 0; i < len(deliveries) && err == nil; i++ {
		err = ch.Unacked.Modify(outcome, deliveries[i].tag, annotations)
	}
	if err != nil {
		ch.Fail(err)
	}
}

// settle ends deliveries. Anyone may call it.
func (ch *channel) settle(outcome session.Outcome, tags []uint64) {
	next := func() (session.Tags, bool) {
		if len(tags) == 0 {
			return session.Tags{}, false
		}
		tag := tags[0]
		tags = tags[1:]
		return session.Tags{Tag: tag}, true
	}
	if first, ok := next(); ok {
		if err := ch.Unacked.Settle(outcome, first, next); err != nil {
			ch.Fail(err)
		}
	}
}

// flushOutcomes passes on what the owner has gathered.
func (ch *channel) flushOutcomes() {
	o := &ch.outcomes
	if len(o.accepted) > 0 {
		ch.settle(session.Ack, o.accepted)
		o.accepted = o.accepted[:0]
	}
	if len(o.uncommitted) > 0 {
		ch.settleWhenCommitted(o.uncommitted)
		o.uncommitted = o.uncommitted[:0]
	}
}

func (ch *channel) settleWhenCommitted(list []uncommitted) {
	if !ch.Open() { // the outcomes may have come too late
		return
	}
	c, commits := ch.conn, &ch.commits
	c.mu.Lock()
	commits.pending = append(commits.pending, list...)
	full, running := len(commits.pending) > maxUncommitted, commits.running
	commits.running = true
	c.mu.Unlock()
	if !running {
		commits.waiter.Add(1)
		c.workers.Go(ch.awaitCommits)
	}
	if full {
		commits.waiter.Wait()
	}
}

// awaitCommits settles the pending outcomes as their queues commit them, until there are none.
func (ch *channel) awaitCommits() {
	c, commits := ch.conn, &ch.commits
	defer commits.waiter.Done()
	for {
		c.mu.Lock()
		list := commits.pending
		commits.pending, commits.running = nil, len(list) > 0
		c.mu.Unlock()
		if len(list) == 0 {
			return
		}
		if err := c.Session().Drain(c.Context()); err != nil {
			c.Abort(err)
			return
		}
		ch.Out.Send(func(frames []byte) []byte { return ch.appendSettlements(frames, list) })
	}
}

func (ch *channel) appendSettlements(frames []byte, list []uncommitted) []byte {
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	ranges := dispositions{frames: frames, channel: ch.number, next: wire.Disposition{Role: wire.Sender}}
	for _, u := range list {
		if s := &ranges.next.State; s.Kind != u.kind || s.DeliveryFailed != u.deliveryFailed || s.UndeliverableHere != u.undeliverableHere {
			ranges.end()
			s.Kind, s.DeliveryFailed, s.UndeliverableHere = u.kind, u.deliveryFailed, u.undeliverableHere
		}
		if !u.link.detached {
			ranges.add(u.id, true)
		}
	}
	return ranges.end()
}
