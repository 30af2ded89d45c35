package mqtt

import (
	"math"
	"sync"

	"github.com/warrenmq/warren/mqtt/internal/packet"
	"github.com/warrenmq/warren/session"
)

// maxRecordedBytes bounds the messages in a session's journal, but for the latest. A reconnect reads them all at once.
const maxRecordedBytes = 4 << 20

// A delivery is a message on its way to the client.
type delivery struct {
	packet.Publish
	receivedAt int64  // when its expiry began, in Unix milliseconds, or 0 if that is not known
	tag        uint64 // by which its queue still holds it, or 0
	messageID  uint64 // the same at each redelivery

	// moves says that it must leave its queue, by a commit, before it is sent. It moves into the journal if it is recorded.
	moves, recorded bool
}

// A stage is how far the exchange for a packet ID has come.
type stage uint8

const (
	unsent stage = iota
	sent
	awaitingPubcomp
)

// An exchange is a delivery of QoS 1 or 2 that has a packet ID.
type exchange struct {
	tag      uint64 // as the delivery's
	bytes    int32  // its part of recordedBytes
	qos      uint8
	stage    stage
	recorded bool
	counted  bool // against the window
}

// outbound is the state of a client's deliveries. It gives them their packet IDs, and lets them go in order, as
// the window and their commits allow.
type outbound struct {
	window int // fixed by the handshake

	mu            sync.Mutex
	exchanges     map[uint16]exchange
	inWindow      int
	recordedBytes int
	// waiting cannot be sent yet, next first. The writer takes no more from the channel while there are any.
	waiting  []*delivery
	admitted int         // how many at the front of waiting have their place in the window
	toMove   []*delivery // those of the admitted that the reader has yet to take
}

// offer reports whether a delivery is to be sent at once. If not, it keeps a copy for takeSendable.
func (out *outbound) offer(d *delivery) (sendNow bool) {
	out.mu.Lock()
	defer out.mu.Unlock()
	if len(out.waiting) == 0 && !d.moves && out.admit(d, sent) {
		return true
	}
	out.waiting = append(out.waiting, new(*d))
	return false
}

// admit gives a delivery its packet ID and its place in the window, if it can have them.
func (out *outbound) admit(d *delivery, at stage) bool {
	if d.QoS == 0 {
		return true
	}
	isNew := d.PacketID == 0
	if out.inWindow >= out.window || isNew && (len(out.exchanges) == math.MaxUint16 || d.recorded && out.recordedBytes >= maxRecordedBytes) {
		return false
	}
	if isNew {
		d.PacketID = out.freeID(d.messageID)
	}
	e := exchange{qos: d.QoS, stage: at, recorded: d.recorded, counted: true}
	if !d.moves {
		e.tag = d.tag
	}
	if d.recorded {
		e.bytes = int32(d.Size(packet.V5))
	}
	out.inWindow++
	out.recordedBytes += int(e.bytes)
	out.put(d.PacketID, e)
	return true
}

// freeID derives a packet ID from a message's own. So a message that is sent again, by any node, has the ID that it
// had, unless another delivery has that.
func (out *outbound) freeID(messageID uint64) uint16 {
	const goldenRatio = 0x9e3779b97f4a7c15 // spreads near numbers far apart
	for id := uint16(messageID * goldenRatio >> 48); ; id++ {
		if _, taken := out.exchanges[id]; id != 0 && !taken {
			return id
		}
	}
}

func (out *outbound) put(id uint16, e exchange) {
	if out.exchanges == nil {
		out.exchanges = map[uint16]exchange{}
	}
	out.exchanges[id] = e
}

// takeSendable returns the waiting deliveries whose turn has come. It reports whether any others remain, and
// whether the reader has some to move.
func (out *outbound) takeSendable() (sendable []*delivery, remain, toMove bool) {
	out.mu.Lock()
	defer out.mu.Unlock()
	for ; out.admitted < len(out.waiting) && out.admit(out.waiting[out.admitted], unsent); out.admitted++ {
		if d := out.waiting[out.admitted]; d.moves {
			out.toMove, toMove = append(out.toMove, d), true
		}
	}
	for _, d := range out.waiting[:out.admitted] {
		if d.moves {
			break
		}
		if e, ok := out.exchanges[d.PacketID]; ok {
			e.stage = sent
			out.exchanges[d.PacketID] = e
		}
		sendable = append(sendable, d)
	}
	out.waiting, out.admitted = dropFront(out.waiting, len(sendable)), out.admitted-len(sendable)
	return sendable, len(out.waiting) > 0, toMove
}

// takeToMove returns the deliveries that wait for their commit. They do not change until moved.
func (out *outbound) takeToMove() []*delivery {
	out.mu.Lock()
	defer out.mu.Unlock()
	toMove := out.toMove
	out.toMove = nil
	return toMove
}

// moved follows the commit.
func (out *outbound) moved(deliveries []*delivery) {
	out.mu.Lock()
	defer out.mu.Unlock()
	for _, d := range deliveries {
		d.moves, d.tag = false, 0
	}
}

// resumeSending takes a delivery from the journal, to be sent again under its packet ID.
func (out *outbound) resumeSending(d *delivery) {
	out.mu.Lock()
	defer out.mu.Unlock()
	out.put(d.PacketID, exchange{qos: 2, recorded: true})
	out.waiting = append(out.waiting, d)
}

// resumeReleased takes a packet ID from the journal that waits for its PUBCOMP.
func (out *outbound) resumeReleased(id uint16) {
	out.mu.Lock()
	defer out.mu.Unlock()
	out.put(id, exchange{qos: 2, stage: awaitingPubcomp, recorded: true})
}

// An effect is what an acknowledgement does to its exchange.
type effect uint8

const (
	unknown   effect = iota // there is none
	ignored                 // it answers an earlier connection's packet, which is about to be sent again
	released                // the client has the message of QoS 2
	repeated                // it has said so before
	completed               // the packet ID is free
)

// acknowledge returns the exchange as it was, and reports whether the writer may now have more to send.
func (out *outbound) acknowledge(ack packet.Ack) (before exchange, _ effect, wakes bool) {
	out.mu.Lock()
	defer out.mu.Unlock()
	e, ok := out.exchanges[ack.PacketID]
	isPubrec, wakes := ack.Type == packet.TypePubrec && e.qos == 2, len(out.waiting) > 0
	switch {
	case !ok:
		return e, unknown, false
	case isPubrec && e.stage == awaitingPubcomp:
		return e, repeated, false
	case isPubrec && e.stage == sent && !ack.Reason.Failed():
		out.recordedBytes -= int(e.bytes)
		out.exchanges[ack.PacketID] = exchange{qos: 2, stage: awaitingPubcomp, recorded: e.recorded, counted: e.counted}
		return e, released, wakes
	case isPubrec && e.stage == sent,
		ack.Type == packet.TypePuback && e.qos == 1 && e.stage == sent,
		ack.Type == packet.TypePubcomp && e.stage == awaitingPubcomp:
		out.recordedBytes -= int(e.bytes)
		delete(out.exchanges, ack.PacketID)
		if e.counted {
			out.inWindow--
		}
		return e, completed, wakes
	default:
		return e, ignored, false
	}
}

// settlements gather the ends of deliveries, so that their queues hear of many at once.
type settlements struct{ acked, rejected []uint64 }

// add takes a delivery's tag, or 0 for one that no queue holds.
func (s *settlements) add(tag uint64, rejected bool) {
	switch {
	case tag == 0:
	case rejected:
		s.rejected = append(s.rejected, tag)
	default:
		s.acked = append(s.acked, tag)
	}
}

func (s *settlements) flush(channel *session.Channel) {
	if len(s.acked) > 0 {
		channel.Unacked.SettleNow(session.Ack, s.acked)
	}
	if len(s.rejected) > 0 {
		channel.Unacked.SettleNow(session.Reject, s.rejected)
	}
	s.acked, s.rejected = dropFront(s.acked, len(s.acked)), nil
}
