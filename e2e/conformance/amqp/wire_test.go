//go:build unix

package amqp_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/warrenmq/warren/e2e/internal/harness"
)

// declareRaw declares an exclusive, server-named queue on channel 1.
func declareRaw(r *Raw) string {
	return r.Call(1, QueueDeclare, Ticket, "", Bits(0, 0, 1), Table{}).Short()
}

// getRaw fetches a message, without acknowledgement, on channel 1.
func getRaw(r *Raw, q string) string {
	r.Call(1, BasicGet, Ticket, q, Bits(1))
	body, _ := r.Content(1)
	return body
}

func TestWireHandshake(t *testing.T) {
	e := New(t)
	for name, header := range map[string]string{"unknown version": "AMQP\x00\x00\x07\x07", "not AMQP": "GET / HT"} {
		// RabbitMQ also speaks AMQP 1.0 and may offer that version.
		e.Case("protocol header/"+name, func(e *Env) {
			r := e.Socket()
			r.Write([]byte(header))
			reply := r.Hangup()
			e.True(len(reply) == 8 && bytes.HasPrefix(reply, []byte("AMQP")), "reply %q is not a protocol header", reply)
		})
	}
	e.Case("connection.start", func(e *Env) {
		f := e.Socket().Greet()
		e.Equal("version", []int{f.Uint(1), f.Uint(1)}, []int{0, 9})
		f.Long()
		mechanisms := strings.Fields(f.Long())
		e.True(slices.Contains(mechanisms, "PLAIN") && slices.Contains(mechanisms, "AMQPLAIN"), "mechanisms %q", mechanisms)
		e.Equal("locales", f.Long(), "en_US")
	})
	e.Case("server properties", func(e *Env) {
		properties := e.Conn(0).Properties
		for _, key := range []string{"product", "version", "platform", "cluster_name"} {
			value, _ := properties[key].(string)
			e.True(value != "", "no %s in %v", key, properties)
		}
		capabilities, _ := properties["capabilities"].(Table)
		for _, key := range []string{"publisher_confirms", "exchange_exchange_bindings", "basic.nack", "consumer_cancel_notify",
			"connection.blocked", "consumer_priorities", "authentication_failure_close", "per_consumer_qos", "direct_reply_to"} {
			e.Equal(key, capabilities[key], true)
		}
	})
	e.Case("AMQPLAIN is a table without its length", func(e *Env) {
		r := e.Socket()
		r.Greet()
		r.StartOk("AMQPLAIN", string(Encode(Table{"LOGIN": e.Username(), "PASSWORD": e.Password()})[4:]))
		r.Expect(0, ConnectionTune)
	})
	e.Case("default limits", func(e *Env) {
		e.Equal("connection.tune", e.Socket().Login(), Tune{ChannelMax: 2047, FrameMax: 131072, Heartbeat: 60})
	})
	for name, limits := range map[string]Tune{
		"frame-max too small":   {ChannelMax: 16, FrameMax: 1024},
		"frame-max too large":   {ChannelMax: 16, FrameMax: 1 << 30},
		"channel-max too large": {ChannelMax: 65535, FrameMax: 8192},
	} {
		e.Case(name, func(e *Env) {
			r := e.Socket()
			r.Login()
			r.Open(limits, e.Vhost)
			r.Refused()
		})
	}
	e.Case("close-ok ends the connection before the socket closes", func(e *Env) {
		r := e.Raw()
		q := declareRaw(r)
		r.Call(0, ConnectionClose, uint16(200), "bye", Method(0))
		e.Conn(0).WaitQueueGone(q)
	})
}

func TestWireHeartbeat(t *testing.T) {
	e := New(t)
	limits := Tune{ChannelMax: 16, FrameMax: 8192, Heartbeat: 1}
	e.Case("exchanged on an idle connection", func(e *Env) {
		r := e.RawTuned(limits)
		for start := time.Now(); time.Since(start) < 4*time.Second; {
			r.Write(Frame(FrameHeartbeat, 0, nil))
			kind, channel, f := r.Read()
			e.Equal("type, channel and size", []int{int(kind), int(channel), len(f.Rest)}, []int{FrameHeartbeat, 0, 0})
		}
		r.Call(2, ChannelOpen, "")
	})
	e.Case("a silent peer is dropped", func(e *Env) {
		r := e.RawTuned(limits)
		start := time.Now()
		r.Hangup()
		took := time.Since(start)
		e.True(took > 900*time.Millisecond && took < 10*time.Second, "dropped after %v", took)
	})
}

func TestWireViolation(t *testing.T) {
	e := New(t)
	publish, qos := PublishFrame(1, "", "k"), MethodFrame(1, BasicQos, uint32(0), uint16(1), Bits())
	for _, c := range []struct {
		name   string
		code   int
		frames [][]byte
	}{
		{"frame over frame-max", 501, [][]byte{publish, HeaderFrame(1, 9000), Frame(FrameBody, 1, make([]byte, 9000))}},
		{"bad frame end", 501, [][]byte{qos[:len(qos)-1], {0}}},
		{"unknown frame type", 501, [][]byte{Frame(9, 1, nil)}},
		{"heartbeat on a channel", 505, [][]byte{Frame(FrameHeartbeat, 1, nil)}},
		{"header without a method", 505, [][]byte{HeaderFrame(1, 1)}},
		{"body without a header", 505, [][]byte{publish, BodyFrame(1, "m")}},
		{"method inside content", 505, [][]byte{publish, HeaderFrame(1, 2), BodyFrame(1, "m"), qos}},
		{"method on an unopened channel", 504, [][]byte{MethodFrame(2, BasicQos, uint32(0), uint16(1), Bits())}},
		{"channel method on channel 0", 504, [][]byte{MethodFrame(0, ChannelOpen, "")}},
		{"reopening an open channel", 504, [][]byte{MethodFrame(1, ChannelOpen, "")}},
		{"immediate", 540, [][]byte{MethodFrame(1, BasicPublish, Ticket, "", "k", Bits(0, 1)), HeaderFrame(1, 0)}},
		{"prefetch-size", 540, [][]byte{MethodFrame(1, BasicQos, uint32(1024), uint16(0), Bits())}},
	} {
		e.Case(c.name, func(e *Env) {
			r := e.Raw()
			r.Write(c.frames...)
			r.Closed(0, c.code)
		})
	}
	for name, frame := range map[string][]byte{
		"unknown class":    MethodFrame(1, 99<<16|10),
		"unknown method":   MethodFrame(1, 60<<16|99),
		"truncated method": MethodFrame(1, QueueDeclare, Ticket, uint8(200)),
	} {
		e.Case(name, func(e *Env) {
			r := e.Raw()
			r.Write(frame)
			r.Refused()
		})
	}
	e.Case("more channels than channel-max", func(e *Env) {
		r := e.RawTuned(Tune{ChannelMax: 2, FrameMax: 8192})
		r.Call(2, ChannelOpen, "")
		r.Send(3, ChannelOpen, "")
		r.Closed(0, 530, "channel_max")
	})
	// RabbitMQ objects only once it has the whole body, so the test sends it all.
	e.Case("a body over the default limit of 16 MiB", func(e *Env) {
		r := e.RawTuned(Tune{ChannelMax: 16, FrameMax: 131072})
		r.Write(publish, HeaderFrame(1, 16<<20+1))
		r.Write(slices.Repeat([][]byte{Frame(FrameBody, 1, make([]byte, 1<<16))}, 256)...)
		r.Write(BodyFrame(1, "!"))
		r.Closed(1, 406, "message size 16777217")
	})
}

func TestWireChannel(t *testing.T) {
	e := New(t)
	e.Case("after an error, frames are ignored until close-ok", func(e *Env) {
		r := e.Raw()
		q := declareRaw(r)
		r.Send(1, QueuePurge, Ticket, "no-such-queue", Bits())
		e.Equal("blamed method", r.Closed(1, 404), QueuePurge)
		r.Publish(1, "", q, "ignored")
		r.Send(1, QueueDelete, Ticket, q, Bits())
		r.Send(1, ChannelClose+1)
		r.Call(1, ChannelOpen, "")
		r.Send(1, BasicGet, Ticket, q, Bits(1))
		r.Expect(1, BasicGetEmpty)
	})
	e.Case("crossing closes are both answered", func(e *Env) {
		r := e.Raw()
		r.Send(1, QueuePurge, Ticket, "no-such-queue", Bits())
		r.Closed(1, 404)
		r.Call(1, ChannelClose, uint16(200), "", Method(0))
		r.Send(1, ChannelClose+1)
		r.Call(2, ChannelOpen, "")
	})
	e.Case("no-wait methods act without a reply", func(e *Env) {
		r := e.Raw()
		q, x, y := e.Unique("q"), e.Unique("x"), e.Unique("x")
		for _, name := range []string{x, y} {
			r.Send(1, ExchangeDeclare, Ticket, name, "fanout", Bits(0, 1, 0, 0, 1), Table{})
		}
		r.Send(1, ExchangeBind, Ticket, y, x, "", Bits(1), Table{})
		r.Send(1, QueueDeclare, Ticket, q, Bits(0, 1, 0, 0, 1), Table{})
		r.Send(1, QueueBind, Ticket, q, y, "", Bits(1), Table{})
		r.Send(1, QueuePurge, Ticket, q, Bits(1))
		r.Send(1, BasicConsume, Ticket, q, "tag", Bits(0, 1, 0, 1), Table{})
		r.Publish(1, x, "", "m")
		e.Equal("consumer tag", r.Expect(1, BasicDeliver).Short(), "tag")
		r.Content(1)
		r.Send(1, BasicCancel, "tag", Bits(1))
		r.Send(1, ExchangeUnbind, Ticket, y, x, "", Bits(1), Table{})
		r.Send(1, ExchangeDelete, Ticket, y, Bits(0, 1))
		r.Send(1, QueueDelete, Ticket, q, Bits(0, 0, 1))
		r.Send(1, ConfirmSelect, Bits(1))
		r.Publish(1, x, "", "m")
		e.Equal("confirmed", r.Expect(1, BasicAck).Uint(8), 1)
		r.Send(1, QueuePurge, Ticket, q, Bits(1))
		r.Closed(1, 404)
	})
	e.Case("an empty name means the queue last declared", func(e *Env) {
		r := e.Raw()
		declareRaw(r)
		q := declareRaw(r)
		// With both empty, the binding key is the queue's name as well.
		r.Call(1, QueueBind, Ticket, "", "amq.direct", "", Bits(), Table{})
		r.Publish(1, "amq.direct", q, "m")
		e.Equal("body", getRaw(r, ""), "m")
		r.Call(2, ChannelOpen, "")
		r.Send(2, BasicGet, Ticket, "", Bits(1))
		r.Closed(2, 404)
	})
	e.Case("consume-ok, with a generated tag, precedes deliveries", func(e *Env) {
		_, q := filled(e, Table{"x-queue-type": "quorum"}, "m")
		r := e.Raw()
		tag := r.Call(1, BasicConsume, Ticket, q, "", Bits(0, 1), Table{}).Short()
		e.True(strings.HasPrefix(tag, "amq.ctag-"), "generated tag %q", tag)
		e.Equal("consumer tag", r.Expect(1, BasicDeliver).Short(), tag)
	})
	e.Case("no basic.cancel for a client without the capability", func(e *Env) {
		ch := e.Chan(0)
		q := ch.Queue(nil)
		r := e.Raw()
		r.Call(1, BasicConsume, Ticket, q, "tag", Bits(), Table{})
		e.Must(Err(ch.QueueDelete(q, false, false, false)))
		time.Sleep(Silence)
		r.Call(1, BasicQos, uint32(0), uint16(1), Bits())
	})
}

func TestWireContent(t *testing.T) {
	e := New(t)
	e.Case("interleaved on two channels", func(e *Env) {
		r := e.Raw()
		a, b := declareRaw(r), declareRaw(r)
		r.Call(2, ChannelOpen, "")
		r.Call(2, ConfirmSelect, Bits())
		r.Write(PublishFrame(1, "", a), PublishFrame(2, "", b), HeaderFrame(2, 4), HeaderFrame(1, 4),
			BodyFrame(1, "a1"), Frame(FrameHeartbeat, 0, nil), BodyFrame(2, "b1"), BodyFrame(1, "a2"), BodyFrame(2, "b2"))
		r.Expect(2, BasicAck)
		e.Equal("bodies", []string{getRaw(r, a), getRaw(r, b)}, []string{"a1a2", "b1b2"})
	})
	e.Case("split to the receiver's frame-max", func(e *Env) {
		body := strings.Repeat("0123456789", 5000)
		_, q := filled(e, nil, body)
		r := e.Raw()
		r.Call(1, BasicGet, Ticket, q, Bits(1))
		got, largest := r.Content(1)
		e.True(got == body && largest <= 8192, "%d bytes in frames of up to %d", len(got), largest)
	})
	e.Case("an empty body has no body frame", func(e *Env) {
		r := e.Raw()
		q := declareRaw(r)
		r.Write(PublishFrame(1, "", q), HeaderFrame(1, 0))
		e.Equal("body", getRaw(r, q), "")
		r.Call(2, ChannelOpen, "")
	})
	e.Case("one byte at a time", func(e *Env) {
		r := e.Raw()
		q := declareRaw(r)
		for _, b := range slices.Concat(PublishFrame(1, "", q), HeaderFrame(1, 4), BodyFrame(1, "slow")) {
			r.Write([]byte{b})
			time.Sleep(time.Millisecond)
		}
		e.Equal("body", getRaw(r, q), "slow")
	})
	e.Both("all 14 properties", func(e *Env) {
		q := e.Chan(0).Queue(nil)
		r := e.Raw()
		r.Call(1, BasicConsume, Ticket, q, "tag", Bits(0, 1), Table{})
		header := Encode(uint16(60), uint16(0), uint64(0), uint16(0xFFFC), "type", "encoding", Table{"h": "v"}, uint8(2), uint8(3),
			"correlation", "reply", "600000", "id", uint64(1700000000), "kind", e.Username(), "app", "cluster")
		r.Write(PublishFrame(1, "", q), Frame(FrameHeader, 1, header))
		r.Expect(1, BasicDeliver)
		e.Equal("content header", r.ExpectFrame(FrameHeader, 1).Rest, header)
	})
}
