package session

import (
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/session/internal/tagged"
)

// A Confirm tells a publisher that its message is safe in all its queues, or that one has refused it.
type Confirm struct {
	Tag      uint64 // a channel in confirm mode numbers its publishes from 1
	Accepted bool
	Multiple bool // it covers the lower tags too
}

// SelectConfirms makes the channel confirm each publish from now on.
func (ch *Channel) SelectConfirms() error {
	if ch.Transaction.open != nil {
		return fault.Errorf(fault.PreconditionFailed, "cannot switch from tx to confirm mode")
	}
	ch.conn.Outbox.mu.Lock()
	defer ch.conn.Outbox.mu.Unlock()
	if ch.Out.confirms == nil {
		ch.Out.confirms = tagged.NewConfirms()
	}
	return nil
}

// NextConfirmTag is the tag that the next confirmed publish will have. It is for the owner.
func (ch *Channel) NextConfirmTag() uint64 { return ch.meter.forConfirm.Load() + 1 }

func (out *ChannelOutbox) expectConfirm(queues int) (tag uint64) {
	o := &out.ch.conn.Outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	tag = out.confirms.Expect(queues)
	out.ch.meter.forConfirm.Store(tag)
	if queues == 0 && !out.sealed {
		o.confirms++
		out.schedule()
	}
	return tag
}

// withdrawConfirm forgets the tag of a publish that has failed, if that had taken it.
func (out *ChannelOutbox) withdrawConfirm(tag uint64) {
	out.ch.conn.Outbox.mu.Lock()
	defer out.ch.conn.Outbox.mu.Unlock()
	if out.confirms != nil {
		out.confirms.Withdraw(tag)
	}
}

// Confirm implements quorum.Confirmer.
func (p *publisher) Confirm(tags []uint64, accepted bool) {
	o, out := &p.ch.conn.Outbox, &p.ch.Out
	o.mu.Lock()
	defer o.mu.Unlock()
	if out.sealed || tags[0] == 0 { // a request that came before confirm mode has no tag
		return
	}
	before := out.confirms.Decided()
	for _, tag := range tags {
		out.confirms.Answer(tag, accepted)
	}
	if decided := out.confirms.Decided() - before; decided > 0 {
		o.confirms += decided
		out.schedule()
	}
}

// takeConfirms passes on the confirms that are decided. The caller holds Outbox.mu.
func (out *ChannelOutbox) takeConfirms(send func(Confirm)) {
	if out.confirms == nil || out.confirms.Decided() == 0 {
		return
	}
	out.ch.conn.Outbox.confirms -= out.confirms.Decided()
	out.ch.meter.confirmed.Add(uint64(out.confirms.Decided()))
	out.confirms.Flush(func(tag uint64, accepted, multiple bool) { send(Confirm{tag, accepted, multiple}) })
}
