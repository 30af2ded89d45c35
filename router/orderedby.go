package router

import (
	"strings"

	"github.com/warrenmq/warren/internal/field"
)

// OrderedBy says where a queue finds the key by which it keeps messages in order. With the zero value none has one.
type OrderedBy struct {
	Source KeySource
	Header string // for ByHeader
}

// A KeySource is a part of a message.
type KeySource uint8

// The sources.
const (
	Unordered KeySource = iota
	ByRoutingKey
	ByCorrelationID
	ByHeader
	ByGroupID // AMQP 1.0's, which is app_id in 0-9-1
)

var orderedByForm = Form{Type: "string", Allowed: "routing-key, correlation-id, group-id or header:NAME"}

func parseOrderedBy(value field.Value) (OrderedBy, bool) {
	text, _ := value.Text()
	switch text {
	case "routing-key":
		return OrderedBy{Source: ByRoutingKey}, true
	case "correlation-id":
		return OrderedBy{Source: ByCorrelationID}, true
	case "group-id":
		return OrderedBy{Source: ByGroupID}, true
	}
	// A name with a space at either end is as good as always a slip, and would leave every message without a key.
	name, isHeader := strings.CutPrefix(text, "header:")
	return OrderedBy{ByHeader, name}, isHeader && name != "" && name == strings.TrimSpace(name) && len(name) <= maxShortString
}
