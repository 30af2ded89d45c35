package transfer

import (
	"fmt"

	"github.com/cespare/xxhash/v2"
)

type state uint8

const (
	unsent state = iota
	sent
	accepted
	dropped
	acked // ahead of an earlier one
)

type entry struct {
	Message
	tag   uint64
	bytes int
	state state
	unfit string // why it can never be published
}

// A window holds the messages that the source has delivered and that are not yet acked, and decides what to publish and
// to ack. After a failure it publishes nothing until all is answered and retry is called. Then it begins again with
// the first message that was not accepted, alone, and lets one more be unanswered for each that is accepted.
type window struct {
	entries []*entry // in the order of delivery
	next    int      // no entry before this is unsent, unless failed is set
	isShut  bool

	publishes  []*entry // by their sequence number, from answeredTo+1 on; nil once answered
	answeredTo uint64
	unanswered int
	// returns has, for each digest that has come back, the latest sequence number at that time. A return does not
	// say which publish it is of, so it counts for every unanswered one that looks the same.
	returns map[uint64]uint64

	failed    bool
	failedTag uint64 // of the first message that has failed since the last retry
	reason    string // why it has
	failures  int    // rounds in a row in which nothing was accepted
	allowance int    // bounds unanswered, unless it is 0
}

// maxAllowance is where a window that has recovered from a failure stops counting.
const maxAllowance = 1 << 16

func (w *window) add(e *entry) { w.entries = append(w.entries, e) }

// shut ends publishing.
func (w *window) shut() { w.isShut = true }

// take appends the messages to publish next, in order, until they have so many bytes.
func (w *window) take(batch []*Message, bytes int) []*Message {
	for ; !w.failed && !w.isShut && w.next < len(w.entries) && bytes > 0; w.next++ {
		e := w.entries[w.next]
		if e.state != unsent {
			continue
		}
		if e.unfit != "" || w.allowance > 0 && w.unanswered >= w.allowance {
			break
		}
		e.state = sent
		w.publishes = append(w.publishes, e)
		w.unanswered++
		batch, bytes = append(batch, &e.Message), bytes-e.bytes
	}
	return batch
}

// limited reports whether an answer may have given the sender something to do.
func (w *window) limited() bool { return w.failed || w.allowance > 0 }

// digestOf leaves the properties out, since a broker may change them before it returns a message.
func digestOf(exchange, routingKey string, body []byte) uint64 {
	return (xxhash.Sum64String(exchange)*31+xxhash.Sum64String(routingKey))*31 + xxhash.Sum64(body)
}

func (w *window) returned(digest uint64) {
	if len(w.returns) >= len(w.entries)+maxAllowance { // no broker returns more than it was sent
		return
	}
	if w.returns == nil {
		w.returns = map[uint64]uint64{}
	}
	w.returns[digest] = w.answeredTo + uint64(len(w.publishes))
}

// confirm ignores a number that is not unanswered.
func (w *window) confirm(sequence uint64, multiple bool, refusal string) {
	if sequence <= w.answeredTo || sequence-w.answeredTo > uint64(len(w.publishes)) {
		return
	}
	last := int(sequence - w.answeredTo - 1)
	first := last
	if multiple {
		first = 0
	}
	for i := first; i <= last; i++ {
		if e := w.publishes[i]; e != nil {
			w.publishes[i] = nil
			w.answer(e, w.answeredTo+uint64(i)+1, refusal)
		}
	}
	for len(w.publishes) > 0 && w.publishes[0] == nil {
		w.publishes, w.answeredTo = w.publishes[1:], w.answeredTo+1
	}
	if w.unanswered == 0 {
		w.returns = nil
	}
}

func (w *window) answer(e *entry, sequence uint64, refusal string) {
	w.unanswered--
	switch {
	case refusal != "":
		w.fail(e, func() string { return refusal })
	case w.returns != nil && sequence <= w.returns[digestOf(e.Exchange, e.RoutingKey, e.Body)]:
		w.fail(e, e.noRoute)
	default:
		e.state = accepted
		if !w.failed {
			w.failures, w.reason = 0, ""
		}
		if w.allowance > 0 {
			w.allowance = (w.allowance + 1) % maxAllowance
		}
	}
}

func (e *entry) noRoute() string {
	if e.Exchange == "" {
		return fmt.Sprintf("a message has no route: the destination has no queue '%s'", e.RoutingKey)
	}
	return fmt.Sprintf("a message has no route: the destination's exchange '%s' leads to no queue for the key '%s'", e.Exchange, e.RoutingKey)
}

// fail keeps the reason of the first message, since a Warren refuses the later ones only for its sake.
func (w *window) fail(e *entry, reason func() string) {
	e.state = unsent
	if !w.failed {
		w.failures++
	}
	if !w.failed || e.tag < w.failedTag {
		w.failed, w.failedTag, w.reason = true, e.tag, reason()
	}
}

// restart is for a new publisher, after the last has ended for this reason. What was unanswered has failed.
func (w *window) restart(reason string) {
	for _, e := range w.publishes {
		if e != nil {
			w.fail(e, func() string { return reason })
		}
	}
	w.publishes, w.answeredTo, w.unanswered, w.returns = nil, 0, 0, nil
}

// retryDue reports whether the window waits for retry, and after how many failures.
func (w *window) retryDue() (failures int, due bool) {
	return w.failures, w.failed && w.unanswered == 0
}

func (w *window) retry() { w.failed, w.next, w.allowance = false, 0, 1 }

// obstacle says what holds messages up, or is "". One failure is none, as the retry mostly succeeds.
func (w *window) obstacle() string {
	if w.failures > 1 {
		return w.reason
	}
	if w.next < len(w.entries) {
		return w.entries[w.next].unfit
	}
	return ""
}

// A settlement is what to ack: all up to a tag, unless that is 0, and some single ones.
type settlement struct {
	upTo           uint64
	singles        []uint64
	carried, bytes int
	nextOffset     int64 // of the last message that has none waiting before it
}

// collect returns what can be acked, and forgets it. Messages that have overtaken one which waits are acked singly.
func (w *window) collect() (s settlement) {
	done := 0
	for ; done < len(w.entries) && w.entries[done].state >= accepted; done++ {
		e := w.entries[done]
		s.nextOffset = e.nextOffset
		if e.state != acked {
			s.upTo = e.tag
			s.count(e)
		}
	}
	clear(w.entries[:done])
	w.entries, w.next = w.entries[done:], max(w.next-done, 0)
	if _, due := w.retryDue(); !due && !w.isShut {
		return s
	}
	for _, e := range w.entries {
		if e.state == accepted || e.state == dropped {
			s.singles = append(s.singles, e.tag)
			s.count(e)
		}
	}
	return s
}

func (s *settlement) count(e *entry) {
	if e.state == accepted {
		s.carried++
	}
	s.bytes += e.bytes
	e.state = acked
}
