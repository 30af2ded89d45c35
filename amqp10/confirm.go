package amqp10

import (
	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/session"
)

var (
	accepted = wire.DeliveryState{Kind: wire.Accepted}
	refused  = wire.DeliveryState{
		Kind: wire.Rejected, Error: wire.Errorf(wire.ResourceLimitExceeded, "a queue has refused the message: it is full, or has gone with its node"),
	}
)

// confirms are a channel's publishes whose queues have yet to answer.
type confirms struct {
	awaited map[uint64]awaitedConfirm // by confirm tag
	through uint64                    // no tag up to this one is awaited
}

type awaitedConfirm struct {
	link         *link
	id           uint32
	settlesFirst bool
}

func (ch *channel) awaitConfirm(tag uint64, l *link, d delivery) {
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	ch.confirms.awaited[tag] = awaitedConfirm{l, d.id, d.settlesFirst}
	l.in.unconfirmed++
}

// forgetConfirm undoes awaitConfirm for a message that has taken no tag.
func (ch *channel) forgetConfirm(tag uint64) {
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	ch.takeConfirm(tag)
}

// takeConfirm needs connection.mu.
func (ch *channel) takeConfirm(tag uint64) (a awaitedConfirm, ok bool) {
	if a, ok = ch.confirms.awaited[tag]; ok {
		delete(ch.confirms.awaited, tag)
		a.link.in.unconfirmed--
		a.link.renewCreditIfLow()
	}
	return a, ok
}

// AppendConfirm implements session.ChannelEdge. It makes one disposition of each range of consecutive deliveries.
// It leaves out those of detached links, on which some clients end the session.
func (ch *channel) AppendConfirm(frames []byte, confirm session.Confirm) []byte {
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	first := confirm.Tag
	if confirm.Multiple {
		first = ch.confirms.through + 1
	}
	if first == ch.confirms.through+1 {
		ch.confirms.through = confirm.Tag
	}
	ranges := dispositions{frames: frames, channel: ch.number, next: wire.Disposition{Role: wire.Receiver, State: accepted}}
	if !confirm.Accepted {
		ranges.next.State = refused
	}
	for tag := first; tag <= confirm.Tag; tag++ {
		if a, ok := ch.takeConfirm(tag); ok && !a.link.detached {
			ranges.add(a.id, a.settlesFirst)
		}
	}
	return ranges.end()
}

// dispositions joins deliveries that have the same state into ranges.
type dispositions struct {
	frames  []byte
	channel uint16
	next    wire.Disposition
	begun   bool // next has a range
}

func (d *dispositions) add(id uint32, settled bool) {
	// Some clients would loop for ever on a range that wraps.
	if d.begun && id == d.next.Last+1 && id != 0 && settled == d.next.Settled {
		d.next.Last = id
		return
	}
	d.end()
	d.next.First, d.next.Last, d.next.Settled, d.begun = id, id, settled, true
}

// end encodes the range that has been begun, and returns all the frames.
func (d *dispositions) end() []byte {
	if d.begun {
		d.frames = wire.EndFrame(d.next.Append(wire.BeginFrame(d.frames, d.channel)), len(d.frames))
		d.begun = false
	}
	return d.frames
}
