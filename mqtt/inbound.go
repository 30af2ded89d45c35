package mqtt

import (
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/warrenmq/warren/mqtt/internal/packet"
	"github.com/warrenmq/warren/session"
)

const (
	// receiveMaximum is how many publishes a client of version 5 is asked to leave unfinished. It is enforced only
	// at QoS 2: some libraries pay it no heed, and at QoS 1 the queues slow them down.
	receiveMaximum = 4096
	// maxAnswers is what a client can be owed that does not reuse a packet ID too early.
	maxAnswers = 2 * math.MaxUint16
	// maxIdleItems is the capacity that a list may keep while it is empty.
	maxIdleItems = 128
)

// An answer is a PUBACK, PUBREC or PUBCOMP that the client is owed.
type answer struct {
	packet.Ack
	confirmTag uint64 // that it waits for, or 0
}

// inbound is the state of a client's publishes. It puts the confirms, which come in any order, into that of the publishes.
type inbound struct {
	mu      sync.Mutex
	answers []answer // next first
	// received has the packet IDs of QoS 2 messages that have been taken, and not yet released.
	received map[uint16]struct{}

	confirmedThrough uint64          // all tags up to it are decided
	exceptions       map[uint64]bool // the refusals, and the acceptances that came ahead of their turn
}

// owe adds an answer, and reports whether the writer could send one.
func (in *inbound) owe(a answer) (due bool, err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.answers) >= maxAnswers {
		return false, packet.Errorf(packet.ReceiveMaximumExceeded, "the client has sent %d packets without waiting for their answers", len(in.answers))
	}
	in.answers = append(in.answers, a)
	_, due = in.outcome(in.answers[0].confirmTag)
	return due, nil
}

func (in *inbound) confirm(c session.Confirm) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if c.Accepted && (c.Multiple || c.Tag == in.confirmedThrough+1) {
		in.confirmedThrough = max(in.confirmedThrough, c.Tag)
		return
	}
	if in.exceptions == nil {
		in.exceptions = map[uint64]bool{}
	}
	in.exceptions[c.Tag] = c.Accepted
}

func (in *inbound) outcome(tag uint64) (accepted, decided bool) {
	if accepted, ok := in.exceptions[tag]; ok {
		return accepted, true
	}
	return true, tag <= in.confirmedThrough
}

// appendDue encodes the answers whose turn has come, and reports whether a queue has refused a message. Before
// version 5 no answer can say so, and it stops at that message.
func (in *inbound) appendDue(b []byte, version packet.Version) (_ []byte, refused bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	sent := 0
	for _, a := range in.answers {
		accepted, decided := in.outcome(a.confirmTag)
		refused = refused || !accepted
		if !decided || !accepted && version < packet.V5 {
			break
		}
		if !accepted {
			a.Reason = packet.QuotaExceeded
			delete(in.received, a.PacketID)
		}
		delete(in.exceptions, a.confirmTag)
		in.confirmedThrough = max(in.confirmedThrough, a.confirmTag)
		b = a.Append(b, version)
		sent++
	}
	in.answers = dropFront(in.answers, sent)
	return b, refused
}

// dropFront removes the first n items of a list, and lets go of its memory if that is large and no longer in use.
func dropFront[T any](list []T, n int) []T {
	clear(list[:n])
	switch {
	case n < len(list):
		return list[n:]
	case cap(list) > maxIdleItems:
		return nil
	default:
		return list[:0]
	}
}

// receive notes a message of QoS 2, and returns how many are then unreleased. It is not new if its ID is among them already.
func (in *inbound) receive(id uint16) (isNew bool, unreleased int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.received == nil {
		in.received = map[uint16]struct{}{}
	}
	_, known := in.received[id]
	in.received[id] = struct{}{}
	return !known, len(in.received)
}

// release frees a packet ID, and reports whether it was in use.
func (in *inbound) release(id uint16) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	_, known := in.received[id]
	delete(in.received, id)
	return known
}

func (in *inbound) receivedIDs() []uint16 {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Collect(maps.Keys(in.received))
}
