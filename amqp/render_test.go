package amqp

import (
	"bytes"
	"strings"
	"testing"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/session"
)

func withHeaders(encoded string) []byte {
	var p message.Properties
	p.Set(message.Headers, []byte(encoded))
	return p.Append(nil)
}

// propertiesOf returns properties of just so many bytes, with one header.
func propertiesOf(size int) []byte {
	return withHeaders(string(field.Table{{Name: "h", Value: field.String(strings.Repeat("h", size-13))}}.Append(nil)))
}

// dialProduct connects as a client library, with channel 1.
func (n *testNode) dialProduct(t *testing.T, product, version string, frameMax uint32) *client {
	t.Helper()
	c, login := n.greeted(t), plain("guest", "guest")
	login.Properties = login.Properties.With("product", field.String(product)).With("version", field.String(version))
	call[*wire.ConnectionTune](c, 0, login)
	c.send(0, &wire.ConnectionTuneOk{FrameMax: frameMax})
	call[*wire.ConnectionOpenOk](c, 0, &wire.ConnectionOpen{Vhost: "/"})
	call[*wire.ChannelOpenOk](c, 1, &wire.ChannelOpen{})
	return c
}

func (c *client) expectProperties(want []byte) {
	c.t.Helper()
	if got, _ := c.content(); !bytes.Equal(got, want) {
		c.t.Fatalf("got %d bytes of properties, %.200q\nwant %d, %.200q", len(got), got, len(want), want)
	}
}

// awaitGet fetches a message as soon as there is one, and leaves its content to be read.
func (c *client) awaitGet(queue string) (tag uint64) {
	c.t.Helper()
	c.awaitCounts(queue, 1, 0)
	return call[*wire.BasicGetOk](c, 1, &wire.BasicGet{Queue: queue}).DeliveryTag
}

func TestLongsAreDeliveredWithRabbitMQsTag(t *testing.T) {
	c := single(t).dial(t)
	const long = "\x00\x00\x01\xa0\xc4\x50\x6c\x00"
	headers := func(tag string) []byte {
		return withHeaders("\x01L" + tag + long + "\x01sS\x00\x00\x00\x01L" + "\x01fF\x00\x00\x00\x10" + "\x01aA\x00\x00\x00\x09" + tag + long)
	}
	c.fill("q", nil)
	c.write(c.publishing(1, "nowhere", true, headers("L"), "m"))
	receive[*wire.BasicReturn](c)
	c.expectProperties(headers("l"))

	c.write(c.publishing(1, "q", false, headers("L"), "m"))
	c.awaitGet("q")
	c.expectProperties(headers("l"))

	call[*wire.BasicConsumeOk](c, 1, &wire.BasicConsume{Queue: "q"})
	c.write(c.publishing(1, "q", false, headers("L"), "m"))
	receive[*wire.BasicDeliver](c)
	c.expectProperties(headers("l"))
}

func TestArgumentsMeanTheSameWithEitherTagOfALong(t *testing.T) {
	c := single(t).dial(t)
	table := func(name, tag string) field.Table {
		parsed, err := field.Parse([]byte(string(rune(len(name))) + name + tag + "\x00\x00\x00\x01\x00\x00\x00\x00"))
		must(t, err)
		return parsed
	}
	c.fill("q", table("x-message-ttl", "L"))
	c.fill("q", table("x-message-ttl", "l"))
	call[*wire.QueueBindOk](c, 1, &wire.QueueBind{Queue: "q", Exchange: "amq.match", Arguments: table("id", "L")})
	publish := wire.Append(nil, 1, &wire.BasicPublish{Exchange: []byte("amq.match")})
	c.write(wire.AppendContent(publish, 1, withHeaders(string(table("id", "l").Append(nil))), nil, c.frameMax))
	c.awaitCounts("q", 1, 0)
}

func TestEachLibraryGetsFieldsThatItCanRead(t *testing.T) {
	n := single(t)
	const short, millis = "\x01ss\xff\xfe", "\x00\x00\x01\xa0\xc4\x50\x6c\x00"
	const minusTwo = "\xff\xff\xff\xff\xff\xff\xff\xfe"
	crowd := "\x00\x00\x20\x01" + strings.Repeat("V", 8193)
	for _, test := range []struct{ product, version, published, want string }{
		{"py-amqp", "", short, "\x01sI\xff\xff\xff\xfe"},
		{"py-amqp", "5.3.1", "\x01aL" + minusTwo + "\x01bL" + millis, "\x01aL" + minusTwo + "\x01bl" + millis},
		{"Pika Python Client Library", "1.3.2", "\x01al" + minusTwo, "\x01aL" + minusTwo},
		{"RabbitMQ", "5.24.0", "\x01aL" + minusTwo, "\x01al" + minusTwo},
		{"Pika Python Client Library", "1.2.0", short + "\x01tT" + millis, short + "\x01tl" + millis},
		{"AMQP 0.9.1 Client", "1.17.0", "\x01aA" + crowd, "\x01ax" + crowd},
		{"AMQP 0.9.1 Client", "1.10.0", "\x01aA" + crowd, "\x01aA" + crowd},
		{"RabbitMQ", "5.25.0", short + "\x01tT" + millis, short + "\x01tT" + millis},
	} {
		c, queue := n.dialProduct(t, test.product, test.version, wire.MaxFrameMax), test.product+test.version
		c.fill(queue, nil)
		c.write(c.publishing(1, queue, false, withHeaders(test.published), "m"))
		c.awaitGet(queue)
		c.expectProperties(withHeaders(test.want))
	}
}

func TestPropertiesThatFillAFrameStayDeliverable(t *testing.T) {
	n := single(t)
	for name, frameMax := range map[string]uint32{"wide": wire.MaxFrameMax, "narrow": wire.MinFrameMax} {
		c := n.dialTuned(t, wire.ConnectionTuneOk{FrameMax: frameMax})
		full, stream := propertiesOf(int(frameMax)-wire.HeaderOverhead), name+"-stream"
		c.fill(name, field.Table{{Name: "x-dead-letter-exchange", Value: field.String("")}, {Name: "x-queue-type", Value: field.String("quorum")}})
		c.write(c.publishing(1, name, false, full, "m"))
		for _, requeue := range []bool{true, true, false, true, false, false} { // a dead letter comes back to this queue
			tag := c.awaitGet(name)
			c.expectProperties(full)
			c.send(1, &wire.BasicReject{DeliveryTag: tag, Requeue: requeue})
		}

		c.fill(stream, field.Table{{Name: "x-queue-type", Value: field.String("stream")}})
		call[*wire.BasicQosOk](c, 1, &wire.BasicQos{PrefetchCount: 1})
		call[*wire.BasicConsumeOk](c, 1, &wire.BasicConsume{Queue: stream})
		c.write(c.publishing(1, stream, false, full, "m"))
		receive[*wire.BasicDeliver](c)
		c.expectProperties(full)
	}
}

func TestPropertiesThatNoConsumerCouldGetAreRefused(t *testing.T) {
	n := single(t)
	c := n.dial(t)
	c.write(c.publishing(1, "q", false, propertiesOf(wire.MaxFrameMax-wire.HeaderOverhead+1), "m"))
	c.send(1, &wire.BasicQos{})
	c.expectChannelClose(reply.PreconditionFailed, "properties")

	// The address that takes the place of this reply-to is longer.
	var p message.Properties
	must(t, p.Parse(propertiesOf(wire.MaxFrameMax-wire.HeaderOverhead-1-len(session.ReplyQueue))))
	p.Set(message.ReplyTo, []byte(session.ReplyQueue))
	call[*wire.BasicConsumeOk](c, 2, &wire.BasicConsume{Queue: session.ReplyQueue, NoAck: true})
	c.write(c.publishing(2, "q", false, p.Append(nil), "m"))
	c.send(2, &wire.BasicQos{})
	c.expectChannelClose(reply.PreconditionFailed, "properties")
}

func TestLibrariesThatReadAnyFrameGetAllProperties(t *testing.T) {
	n := single(t)
	wide, large := n.dial(t), propertiesOf(3*wire.MinFrameMax)
	wide.fill("q", nil)
	wide.write(wide.publishing(1, "q", false, large, "m"))
	wide.awaitCounts("q", 1, 0)

	strict := n.dialProduct(t, "amqplib", "0.10.6", wire.MinFrameMax)
	strict.send(1, &wire.BasicGet{Queue: "q"})
	strict.expectChannelClose(reply.PreconditionFailed, "frame_max is 4096")

	lenient := n.dialProduct(t, "amqplib", "0.10.7", wire.MinFrameMax)
	lenient.awaitGet("q")
	lenient.expectProperties(large)
}
