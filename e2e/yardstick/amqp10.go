//go:build linux

package main

import (
	"bytes"
	"fmt"
	"net"
	"slices"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/work"
)

// amqp10OneQueue is oneQueue with every client in AMQP 1.0. Besides its own window, a publisher keeps to the link credit
// and the session window that its broker grants by default.
func amqp10OneQueue(c *cluster) []figure {
	l, queues := &load{cluster: c, size: 1024}, c.declare(1)
	for range 2 {
		l.receiveAMQP10(2, 2000, queues[0])
		l.publishWith(l.openAMQP10Publisher, source{node: 1, keys: queues, window: 1000})
	}
	return steady(l, 1, 8)
}

// dataHead is what comes before the bytes of a data section.
func dataHead(size int) []byte {
	return be.AppendUint32([]byte{0, 0x53, amqp10Data, 0xb0}, uint32(size))
}

// A grant is how many messages the broker lets a publisher send, counted from its first. Each message is one transfer, so
// link credit and the session window count alike.
type grant struct {
	link, session atomic.Uint32
	changed       chan struct{}
}

func (g *grant) covers(count int) bool { return count <= int(min(g.link.Load(), g.session.Load())) }

func (g *grant) update(flow amqp10Value) {
	g.session.Store(flow.field(0).number(0) + flow.field(1).number(0))
	if credit := flow.field(6); !bytes.Equal(credit, null) {
		g.link.Store(flow.field(5).number(0) + credit.number(0))
	}
	work.Wake(g.changed)
}

// openAMQP10Publisher sends durable messages to the source's first key, which is a queue. A delivery's ID is one less than its sequence number.
func (l *load) openAMQP10Publisher(s source, settled settler) (net.Conn, encoder) {
	conn, err := dialAMQP10(l.urls[s.node%nodes], s.keys[0], false)
	l.must(err)
	granted := &grant{changed: make(chan struct{}, 1)}
	go l.readOutcomes(conn, granted, settled)

	sections := slices.Concat(described(amqp10Header, yes), dataHead(l.size))
	transfer := described(amqp10Transfer, uintValue(0), uintValue(0), binary8("0000"), uintValue(0), no)
	head := append(amqp10Frame(transfer, len(sections)+l.size), sections...)
	// Past the frame's header, the list's head, the handle and a format code; the tag has a format code and a size.
	const idAt = 8 + 6 + 5 + 1
	const tagAt = idAt + 4 + 2
	return conn, func(buffer []byte, seq int, body []byte) []byte {
		if !granted.covers(seq) {
			_, err := conn.Write(buffer)
			l.must(err)
			buffer = buffer[:0]
			for !granted.covers(seq) {
				<-granted.changed
			}
		}
		be.PutUint32(head[idAt:], uint32(seq-1))
		be.PutUint32(head[tagAt:], uint32(seq-1))
		return append(append(buffer, head...), body...)
	}
}

func (l *load) readOutcomes(conn *amqp10Link, granted *grant, settled settler) {
	for {
		performative, _, err := conn.next()
		if l.over(err) {
			return
		}
		switch performative.descriptor() {
		case amqp10Flow:
			granted.update(performative)
		case amqp10Disposition:
			first := performative.field(1).number(0)
			last, accepted := performative.field(2).number(first), performative.field(4).descriptor() == amqp10Accepted
			for id := first; id <= last; id++ {
				settled(uint64(id)+1, accepted)
			}
		}
	}
}

// receiveAMQP10 is consume for AMQP 1.0. Like the stock clients, it renews its credit when half is used.
func (l *load) receiveAMQP10(node int, credit uint32, queue string) {
	conn, err := dialAMQP10(l.urls[node%nodes], queue, true)
	l.must(err)
	flow := func(received uint32) []byte {
		return amqp10Frame(described(amqp10Flow, uintValue(conn.firstTransfer+received), uintValue(sessionWindow), uintValue(0),
			uintValue(sessionWindow), uintValue(0), uintValue(conn.firstCount+received), uintValue(credit)), 0)
	}
	_, err = conn.Write(flow(0))
	l.must(err)
	go func() {
		head := dataHead(l.size)
		var received, accepted, renewed uint32
		for {
			performative, payload, err := conn.next()
			if l.over(err) {
				return
			}
			if performative.descriptor() != amqp10Transfer {
				continue
			}
			start := len(payload) - l.size
			if start < 0 || !bytes.HasSuffix(payload[:start], head) {
				l.must(fmt.Errorf("a transfer of %d bytes does not end with a data section of %d", len(payload), l.size))
			}
			l.arrived(payload[start:])
			l.delivered.Add(1)
			received++
			if received-accepted < credit/4 && conn.in.Buffered() > 0 {
				continue
			}
			// The session has one link, so the IDs of its deliveries have no gaps.
			last := performative.field(1).number(0)
			out := amqp10Frame(described(amqp10Disposition, yes, uintValue(last-(received-accepted-1)), uintValue(last), yes, described(amqp10Accepted)), 0)
			accepted = received
			if received-renewed >= credit/2 {
				out, renewed = append(out, flow(received)...), received
			}
			if _, err := conn.Write(out); l.over(err) {
				return
			}
		}
	}()
}
