package admin

import (
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/session"
)

const defaultHeldKeys = 50

type heldKeyList struct {
	Total uint64    `json:"total"`
	Keys  []heldKey `json:"keys"`
}

// A heldKey is an order key with the message that holds it.
type heldKey struct {
	Key           string           `json:"key"`
	Behind        uint64           `json:"messages_behind"`
	ID            quorum.MessageID `json:"id,string"`
	MessageID     string           `json:"message_id"`
	CorrelationID string           `json:"correlation_id"`
	State         string           `json:"state"`
	PublishedAt   int64            `json:"published_at"`
	DueAt         int64            `json:"due_at,omitempty"`
	Deliveries    uint32           `json:"deliveries"`
	Holder        *holder          `json:"holder,omitempty"`
}

func (h messageHandlers) listHeldKeys(c *call) error {
	limit, err := c.number("limit", defaultHeldKeys, quorum.MaxPageMessages)
	if err != nil {
		return err
	}
	var keys []quorum.HeldKey
	var total uint64
	if err := h.sessions.with(c, func(s *session.Session) (err error) {
		keys, total, err = s.HeldKeys(c.ctx, c.name(), int(limit))
		return err
	}); err != nil {
		return explainTimeout(c, err)
	}
	holderOf := h.stats.holders(c, consumersOf(c.vhost(), c.name()))
	return send(c, heldKeyList{total, each(keys, func(k quorum.HeldKey) heldKey {
		return heldKey{
			Key: k.Key, Behind: k.Behind, ID: k.ID, MessageID: k.Summary.MessageID, CorrelationID: k.Summary.CorrelationID, State: stateNames[k.State],
			PublishedAt: milliseconds(k.Published), DueAt: milliseconds(k.Due), Deliveries: k.Deliveries, Holder: holderOf(k.State, k.Holder),
		}
	})})
}
