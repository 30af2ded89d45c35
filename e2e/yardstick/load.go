//go:build linux

package main

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A load is publishers with confirms and consumers with manual acks. Every body starts with
// its send time, its publisher and its sequence number, and the rest is incompressible.
type load struct {
	*cluster
	size int

	sent, confirmed, nacked, delivered atomic.Int64
	sentSum, deliveredSum              atomic.Uint64 // of the bodies' identities: equal counts and sums mean equal sets
	stopped                            atomic.Bool
	publishers                         sync.WaitGroup
	lastPublisher                      uint64

	timed               bool // keep per-message times; only for slow loads
	confirms, transfers samples
}

// A source describes one publisher.
type source struct {
	node     int
	exchange string
	keys     []string      // used in turn
	window   int           // unconfirmed messages at most
	every    time.Duration // zero: as fast as the window allows
	count    int           // zero: until stopped
	// If orderKeys is not zero, each message has an ID of its own, and one of so many correlation IDs.
	orderKeys int
}

var epoch = time.Now()

// An encoder appends the message with a sequence number to what a publisher is about to send.
type encoder func(buffer []byte, seq int, body []byte) []byte

// A settler is told of each publish that the broker has confirmed or refused.
type settler func(seq uint64, confirmed bool)

// An opener connects a publisher, in one protocol.
type opener func(source, settler) (net.Conn, encoder)

// publish starts a publisher in AMQP 0-9-1, or in NATS.
func (l *load) publish(s source) {
	open := l.openAMQPPublisher
	if l.broker.jetStream {
		open = l.openJetStreamPublisher
	}
	l.publishWith(open, s)
}

func (l *load) publishWith(open opener, s source) {
	l.lastPublisher++
	identity := l.lastPublisher << 40
	credit := make(chan struct{}, s.window)
	sendTimes := make([]atomic.Int64, 1<<16)
	conn, appendMessage := open(s, func(seq uint64, confirmed bool) {
		if l.timed {
			l.confirms.add(time.Duration(sendTimes[uint16(seq)].Load()))
		}
		if confirmed {
			l.confirmed.Add(1)
		} else {
			l.nacked.Add(1)
		}
		<-credit
	})
	noise := make([]byte, 4<<20+l.size)
	_, _ = rand.NewChaCha8([32]byte{byte(l.lastPublisher)}).Read(noise)

	l.publishers.Go(func() {
		var buffer []byte
		began := time.Since(epoch)
		flush := func() {
			_, err := conn.Write(buffer)
			l.must(err)
			buffer = buffer[:0]
		}
		for seq := 1; !l.stopped.Load() && (s.count == 0 || seq <= s.count); seq++ {
			if s.every > 0 {
				time.Sleep(began + time.Duration(seq)*s.every - time.Since(epoch))
			}
			credit <- struct{}{}
			now := time.Since(epoch)
			sendTimes[uint16(seq)].Store(int64(now))
			l.sentSum.Add(mix(identity + uint64(seq)))
			l.sent.Add(1)
			body := noise[seq*l.size%(len(noise)-l.size):][:l.size]
			be.PutUint64(body, uint64(now))
			be.PutUint64(body[8:], identity+uint64(seq))
			buffer = appendMessage(buffer, seq, body)
			if s.every > 0 || len(credit) == cap(credit) || len(buffer) >= 64<<10 {
				flush()
			}
		}
		flush()
	})
}

func (l *load) openAMQPPublisher(s source, settled settler) (net.Conn, encoder) {
	conn, err := dial(l.urls[s.node%nodes], method(1, confirmSelect, byte(0)))
	l.must(err)
	go l.readConfirms(conn, settled)

	heads := make([][]byte, len(s.keys))
	for i, key := range s.keys {
		persistent := encode(uint16(60), uint16(0), uint64(l.size), uint16(1<<12), byte(2))
		if s.orderKeys > 0 {
			persistent = encode(uint16(60), uint16(0), uint64(l.size), uint16(1<<12|1<<10|1<<7), byte(2), blankID, blankID)
		}
		heads[i] = slices.Concat(method(1, basicPublish, uint16(0), s.exchange, key, byte(0)),
			frame(frameHeader, 1, persistent))
	}
	return conn, func(buffer []byte, seq int, body []byte) []byte {
		buffer = append(buffer, heads[seq%len(heads)]...)
		if s.orderKeys > 0 {
			fillIDs(buffer, uint64(seq*7919%s.orderKeys), be.Uint64(body[8:]))
		}
		return appendBody(buffer, body)
	}
}

const blankID = "0000000000000000"

// fillIDs writes the correlation ID and the message ID of the content header at the end of frames.
func fillIDs(frames []byte, ids ...uint64) {
	rest := frames[len(frames)-1-len(ids)*(1+len(blankID)):]
	for i, id := range ids {
		var raw [8]byte
		be.PutUint64(raw[:], id)
		hex.Encode(rest[i*(1+len(blankID))+1:], raw[:])
	}
}

func (l *load) readConfirms(conn *link, settled settler) {
	floor, early := uint64(1), map[uint64]bool{} // all below floor are settled, and so are those in early
	for {
		kind, payload, err := conn.next()
		if l.over(err) {
			return
		}
		if kind != frameMethod || (be.Uint32(payload) != basicAck && be.Uint32(payload) != basicNack) {
			continue
		}
		last := be.Uint64(payload[4:])
		first := last
		if payload[12]&1 != 0 {
			first = floor
		}
		for tag := first; tag <= last; tag++ {
			if early[tag] {
				continue
			}
			if tag == floor {
				floor++
			} else {
				early[tag] = true
			}
			settled(tag, be.Uint32(payload) == basicAck)
		}
		for ; early[floor] || (first < last && floor <= last); floor++ {
			delete(early, floor)
		}
	}
}

// consume reads the queues on one connection, and acks whenever it has caught up with the socket.
func (l *load) consume(node, prefetch int, queues ...string) {
	if l.broker.jetStream {
		l.pull(node, prefetch, queues)
		return
	}
	conn, err := dial(l.urls[node%nodes], method(1, basicQos, uint32(0), uint16(prefetch), byte(0)))
	l.must(err)
	for _, queue := range queues {
		_, err := conn.Write(method(1, basicConsume, uint16(0), queue, queue, byte(0), uint32(0)))
		l.must(err)
	}
	go func() {
		var tag uint64
		for unacked, received := 0, 0; ; {
			kind, payload, err := conn.next()
			if l.over(err) {
				return
			}
			if kind == frameMethod && be.Uint32(payload) == basicDeliver {
				tag = be.Uint64(payload[5+int(payload[4]):])
			}
			if kind != frameBody {
				continue
			}
			if want := min(l.size-received, maxPayload); len(payload) != want {
				l.must(fmt.Errorf("a body frame of %d bytes, not %d", len(payload), want))
			}
			if received == 0 {
				l.arrived(payload)
			}
			received = (received + len(payload)) % l.size
			if received > 0 {
				continue
			}
			l.delivered.Add(1)
			unacked++
			if unacked >= prefetch/4 || conn.in.Buffered() == 0 {
				unacked = 0
				if _, err := conn.Write(method(1, basicAck, tag, byte(1))); l.over(err) {
					return
				}
			}
		}
	}()
}

// arrived notes the time and the identity at the start of a delivered body.
func (l *load) arrived(body []byte) {
	if l.timed {
		l.transfers.add(time.Duration(be.Uint64(body)))
	}
	l.deliveredSum.Add(mix(be.Uint64(body[8:])))
}

// over reports whether a connection has ended, which is a failure while the load runs.
func (l *load) over(err error) bool {
	if err != nil && !l.stopped.Load() && !errors.Is(err, net.ErrClosed) {
		l.must(err)
	}
	return err != nil
}

// fill publishes count messages to a queue, and returns how many were confirmed each second.
func (l *load) fill(count int, queue string) float64 {
	began := time.Now()
	l.publish(source{node: 1, keys: []string{queue}, window: 2000, count: count})
	l.publishers.Wait()
	l.settle()
	return float64(count) / time.Since(began).Seconds()
}

// rate is the deliveries a second while a function runs.
func (l *load) rate(during func()) float64 {
	delivered, began := l.delivered.Load(), time.Now()
	during()
	return float64(l.delivered.Load()-delivered) / time.Since(began).Seconds()
}

// settle stops publishing and waits for every confirm.
func (l *load) settle() {
	l.stopped.Store(true)
	l.await("confirms", 2*time.Minute, func() bool { return l.confirmed.Load()+l.nacked.Load() >= l.sent.Load() })
	l.publishers.Wait()
	l.await("confirms", 2*time.Minute, func() bool { return l.confirmed.Load()+l.nacked.Load() >= l.sent.Load() })
}

// verify fails the run unless exactly what was sent has arrived, copies times.
func (l *load) verify(copies int64) {
	l.settle()
	if n := l.nacked.Load(); n > 0 {
		l.must(fmt.Errorf("%d messages were nacked", n))
	}
	l.await("deliveries", 5*time.Minute, func() bool { return l.delivered.Load() >= copies*l.sent.Load() })
	if l.deliveredSum.Load() != uint64(copies)*l.sentSum.Load() {
		l.must(errors.New("what was delivered is not what was sent"))
	}
}

func mix(x uint64) uint64 {
	x *= 0x9E3779B97F4A7C15
	return x ^ x>>29
}

// samples holds how long each message took, and the longest pause between two of them.
type samples struct {
	mu          sync.Mutex
	took        []time.Duration
	last, pause time.Duration
}

func (s *samples) add(sentAt time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Since(epoch)
	if s.last > 0 {
		s.pause = max(s.pause, now-s.last)
	}
	s.took, s.last = append(s.took, now-sentAt), now
}

func (s *samples) reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.took, s.pause = nil, 0
}

// ms is the given quantile in milliseconds.
func (s *samples) ms(quantile float64) float64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	slices.Sort(s.took)
	return s.took[int(quantile*float64(len(s.took)-1))].Seconds() * 1e3
}

func (s *samples) pauseMs() float64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pause.Seconds() * 1e3
}
