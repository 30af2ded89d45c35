package federation

import (
	"slices"
	"strings"

	"github.com/warrenmq/warren/bridge/internal/transfer"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/router/linkspec"
	"github.com/warrenmq/warren/session"
)

// An origin is where a link's messages come from. It records that in their headers, as RabbitMQ does.
type origin struct {
	uri, cluster, vhost string
	name                string // of the exchange or the queue
	trustUserID         bool
}

// bareURI has neither the user nor the options, which are none of a consumer's business.
func bareURI(uri linkspec.URI) string {
	text, _, _ := strings.Cut(uri.String(), "?")
	scheme, rest, _ := strings.Cut(text, "://")
	return scheme + "://" + rest[strings.LastIndexByte(rest, '@')+1:]
}

// stampCopy marks a message from an upstream exchange, unless the limit stops it. The upstream has applied
// the limit already, if it has the exchange type for that.
func (o *origin) stampCopy(m *transfer.Message, limit *router.HopLimit) (keep bool) {
	earlier := hopsOf(m)
	o.stamp(m, field.Table{
		{Name: "uri", Value: field.String(o.uri)},
		{Name: "exchange", Value: field.String(o.name)},
		{Name: "redelivered", Value: field.Bool(m.Redelivered)},
		{Name: "cluster-name", Value: field.String(o.cluster)},
		{Name: "vhost", Value: field.String(o.vhost)},
	}, earlier)
	return !limit.Stops(earlier)
}

// stampMove marks a message from an upstream queue, and reports whether a link has moved it into that queue.
// It keeps one entry for each queue, so that the header does not grow however often a message moves.
func (o *origin) stampMove(m *transfer.Message) (movedBefore bool) {
	visits := int64(1)
	earlier := slices.DeleteFunc(hopsOf(m), func(item field.Value) bool {
		hop, _ := item.Table()
		_, fromQueue := hop.Get("queue")
		// A link publishes to the default exchange. By any other, an application has published the message again.
		movedBefore = movedBefore || fromQueue && m.Exchange == ""
		same := textIn(hop, "uri") == o.uri && textIn(hop, "queue") == o.name
		if same {
			visits = integerIn(hop, "visit-count") + 1
		}
		return same
	})
	o.stamp(m, field.Table{
		{Name: "uri", Value: field.String(o.uri)},
		{Name: "queue", Value: field.String(o.name)},
		{Name: "redelivered", Value: field.Bool(m.Redelivered)},
		{Name: "visit-count", Value: field.Int(visits)},
	}, earlier)
	if !movedBefore {
		m.Headers["x-original-exchange"], m.Headers["x-original-routing-key"] = m.Exchange, m.RoutingKey
	}
	// Further keys would name further queues here.
	if copies, found := m.Headers["CC"]; found {
		m.Headers["x-original-cc"] = copies
	}
	delete(m.Headers, "CC")
	delete(m.Headers, "BCC")
	return movedBefore
}

func (o *origin) stamp(m *transfer.Message, hop field.Table, earlier []field.Value) {
	m.SetHeader(router.ReceivedFromHeader, prepend(hop, earlier))
	if !o.trustUserID {
		m.UserId = ""
	}
}

func hopsOf(m *transfer.Message) []field.Value {
	header, _ := m.Header(router.ReceivedFromHeader)
	hops, _ := header.Array()
	return hops
}

// stampRestore readies a message for session.RestoreExchange. A classic queue of RabbitMQ's says only whether a delivery has failed.
func stampRestore(m *transfer.Message) {
	var failures int64
	if m.Redelivered {
		failures = max(m.DeliveryCount, 1)
	}
	m.SetHeader(session.RestoreHeader, field.Array(field.String(m.Exchange), field.String(m.RoutingKey), field.Int(failures)))
	delete(m.Headers, session.TicketHeader)
}

func prepend(first field.Table, rest []field.Value) field.Value {
	return field.Array(append([]field.Value{field.Nested(first)}, rest...)...)
}

// These return the zero value for an entry that is missing or of another type, as any client may have written it.

func arrayIn(t field.Table, name string) []field.Value {
	value, _ := t.Get(name)
	items, _ := value.Array()
	return items
}

func textIn(t field.Table, name string) string {
	value, _ := t.Get(name)
	text, _ := value.Text()
	return text
}

func integerIn(t field.Table, name string) int64 {
	value, _ := t.Get(name)
	n, _ := value.Int()
	return n
}
