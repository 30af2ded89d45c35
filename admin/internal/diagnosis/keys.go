package diagnosis

import (
	"fmt"
	"strings"

	"github.com/warrenmq/warren/quorum"
)

// A HeldKey is an order key that is held up.
type HeldKey struct {
	quorum.HeldKey
	Holder Holder // of a message that is unacked
}

// A Holder is whoever has a message. What is not known is empty.
type Holder struct{ Node, Tag, ClientName, User string }

// keys says how many messages wait for their key, and what holds those keys. To wait is normal: only a
// parked message holds its key until somebody acts.
func (e *checker) keys() {
	r := e.Report
	if r.BehindKey == 0 {
		return
	}
	text := are(r.BehindKey) + " behind an earlier one with the same key, and no consumer may take such a message yet."
	if e.HeldKeyCount > 0 {
		text += " " + countOf(e.HeldKeyCount, "key is", "keys are") + " held up."
	}
	e.find("held_keys", false, text)
	for _, k := range e.HeldKeys {
		head := "a message"
		if k.Summary.MessageID != "" {
			head = "message " + quote(k.Summary.MessageID)
		}
		e.find("held_key", k.State == quorum.StateParked, fmt.Sprintf("Key %s is held by %s, published %s ago, which %s. %s behind it.",
			quote(k.Key), head, e.since(k.Published), e.whereabouts(&k), are(k.Behind)))
	}
}

func (e *checker) whereabouts(k *HeldKey) string {
	deliveries := countOf(uint64(k.Deliveries), "delivery", "deliveries")
	switch k.State {
	case quorum.StateUnacked:
		return "is unacked with " + k.Holder.String()
	case quorum.StateRetrying:
		return fmt.Sprintf("will be retried in %s, after %s", roughly(k.Due.Sub(e.Now)), deliveries)
	case quorum.StateParked:
		return "is parked after " + deliveries + ", until you release, move or discard it"
	default:
		return "is on the way to another queue"
	}
}

func (h Holder) String() string {
	if h.Tag == "" { // a basic.get, or a consumer on a node that has not answered
		return "a client of node " + quote(h.Node)
	}
	details := []string{"user " + quote(h.User), "node " + quote(h.Node)}
	if h.ClientName != "" {
		details = append([]string{"client " + quote(h.ClientName)}, details...)
	}
	return fmt.Sprintf("consumer %s (%s)", quote(h.Tag), strings.Join(details, ", "))
}
