package headers

import (
	"github.com/cespare/xxhash/v2"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/router"
)

// OrderKeyText returns what a queue orders a message by. It is empty if the message has no key.
func OrderKeyText(by router.OrderedBy, m *message.Message, p *message.Properties) []byte {
	switch by.Source {
	case router.ByRoutingKey:
		return m.RoutingKey
	case router.ByCorrelationID:
		return p.Get(message.CorrelationID)
	case router.ByGroupID:
		return p.Get(message.AppID)
	case router.ByHeader:
		if v, ok := p.Header(by.Header); ok && !v.IsVoid() {
			return keyText(v)
		}
	}
	return nil
}

// OrderKey is the hash of OrderKeyText, or 0. It has 56 bits, and so takes eight bytes as a varint. Two keys that
// share one only wait for each other. Stored messages have theirs, so the function must never change.
func OrderKey(by router.OrderedBy, m *message.Message, p *message.Properties) uint64 {
	text := OrderKeyText(by, m, p)
	if len(text) == 0 {
		return 0
	}
	return max(xxhash.Sum64(text)>>8, 1)
}
