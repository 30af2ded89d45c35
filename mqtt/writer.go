package mqtt

import (
	"net"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/internal/netbuf"
	"github.com/warrenmq/warren/mqtt/internal/packet"
	"github.com/warrenmq/warren/session"
)

var errQueueFull = packet.Errorf(packet.QuotaExceeded, "a queue has refused a message, as it is full")

// A writer encodes what a connection sends, and adds its answers and waiting deliveries. It is its session.EdgeWriter.
type writer struct {
	conn    *connection
	aliases map[string]uint16 // by topic
	holding bool              // the channel's deliveries
	batch   *netbuf.Batch

	// What the deliveries of one batch have left to do.
	keptBytes   int // of those that were not written, which count toward its limit all the same
	settlements settlements
	refusal     error // the latest reason for a rejection
}

func newWriter(c *connection) *session.Writer {
	return c.NewWriter(&writer{conn: c}, session.WriterOptions{})
}

func (w *writer) Begin() { w.batch = netbuf.NewBatch() }

func (w *writer) Free() {
	w.batch.Free()
	w.batch = nil
}

// Finish adds what this package holds to what the outbox has brought.
func (w *writer) Finish(last bool) {
	c := w.conn
	w.keptBytes = 0
	var refused bool
	w.batch.Frames, refused = c.inbound.appendDue(w.batch.Frames, c.version)
	if refused && c.version < packet.V5 {
		c.Abort(errQueueFull)
	} else if refused {
		c.Record(incident.Channel, errQueueFull)
	}
	if c.Context().Err() == nil {
		w.addWaiting()
	}
	w.settlements.flush(c.channel) // before the write, since QoS 0 is at most once
	if w.refusal != nil {
		c.Record(incident.Channel, w.refusal)
		w.refusal = nil
	}
	if last {
		w.batch.Frames = append(w.batch.Frames, c.lastPacket...)
	}
}

func (w *writer) addWaiting() {
	c := w.conn
	sendable, remain, toMove := c.outbound.takeSendable()
	for _, d := range sendable {
		w.addPublish(d)
	}
	if toMove {
		c.interruptReader()
	}
	if remain != w.holding {
		w.holding = remain
		c.channel.Out.HoldDeliveries(remain)
	}
}

func (w *writer) AddDelivery(_ uint16, from session.Delivery) {
	c := w.conn
	d, wanted := c.resolve(&from)
	if !wanted {
		w.keptBytes += from.Message.ContentBytes()
		w.settlements.add(d.tag, false)
		return
	}
	switch size := d.Size(c.version); {
	case size > c.maxPacketBytes:
		w.keptBytes += size
		w.settlements.add(d.tag, true)
		w.refusal = fault.Errorf(fault.PreconditionFailed,
			"a message on topic '%s' is discarded: it exceeds the client's Maximum Packet Size of %d", d.Topic, c.maxPacketBytes)
	case c.outbound.offer(&d):
		w.addPublish(&d)
	default:
		w.keptBytes += size
	}
}

func (w *writer) addPublish(d *delivery) {
	p := d.Publish
	if p.Expires {
		p.Expiry = uint32(max(d.secondsLeft(w.conn.server.state.Now()), 0))
	}
	if p.QoS == 0 {
		w.settlements.add(d.tag, false)
	}
	w.useAlias(&p)
	w.batch.Frames = p.AppendHead(w.batch.Frames, w.conn.version)
	w.Add(p.Payload)
}

// useAlias gives aliases to the first topics that the client is sent.
func (w *writer) useAlias(p *packet.Publish) {
	c := w.conn
	if c.topicAliases == 0 || p.Size(c.version)+packet.AliasBytes > c.maxPacketBytes {
		return
	}
	if alias, ok := w.aliases[string(p.Topic)]; ok {
		p.Topic, p.TopicAlias = nil, alias
	} else if len(w.aliases) < c.topicAliases {
		if w.aliases == nil {
			w.aliases = map[string]uint16{}
		}
		p.TopicAlias = uint16(len(w.aliases) + 1)
		w.aliases[string(p.Topic)] = p.TopicAlias
	}
}

func (w *writer) AddConfirm(_ uint16, confirm session.Confirm) { w.conn.inbound.confirm(confirm) }

// AddCancel ends the connection, since MQTT cannot tell a client that a subscription is gone.
func (w *writer) AddCancel(_ uint16, consumerTag string) {
	w.conn.Abort(packet.Errorf(packet.AdministrativeAction, "the queue of the subscription '%s' is deleted", consumerTag))
}

func (w *writer) Len() int                      { return w.batch.Len() + w.keptBytes }
func (w *writer) Add(frames []byte) (kept bool) { return w.batch.Add(frames) }
func (w *writer) Send(socket net.Conn) error    { return w.batch.Send(socket) }
