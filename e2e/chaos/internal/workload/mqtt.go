package workload

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/e2e/chaos/internal/history"
	"github.com/warrenmq/warren/e2e/chaos/internal/mqttclient"
)

// mqttWindow is how many messages a publisher leaves unfinished. It must be within the broker's Receive Maximum.
const mqttWindow = 32

const shareName = "chaos"

// A topic has two subscribers. All its clients have persistent sessions, and take turns in the two versions of MQTT.
type topic struct {
	name       string
	qos        byte
	publishers int
	// shared makes the subscribers one shared subscription. Else each gets every message, in order.
	shared bool
}

var mqttTopics = []topic{
	{name: "at-least-once", qos: 1, publishers: 2},
	{name: "exactly-once", qos: 2, publishers: 2},
	{name: "shared-topic", qos: 1, publishers: 1, shared: true},
}

var mqttTraffic = traffic{size: small.size, largestBurst: 16, longestPause: 600 * time.Millisecond, backlog: 100}

func (t topic) subscribers() []string { return []string{t.name + "-0", t.name + "-1"} }

// queues names where each message must arrive, in the history: at each subscriber, or at the shared subscription.
func (t topic) queues() []string {
	if t.shared {
		return []string{t.name}
	}
	return t.subscribers()
}

// brokerQueues names the queues that the broker keeps for the subscribers.
func (t topic) brokerQueues() (names []string) {
	if t.shared {
		return []string{"mqtt-share-" + shareName + "/" + t.name}
	}
	for _, clientID := range t.subscribers() {
		names = append(names, "mqtt-subscription-"+clientID+"qos1") // at QoS 2 as well
	}
	return names
}

func (w *Workload) newIdentity(clientID string) *mqttIdentity {
	count := len(w.identities)
	id := &mqttIdentity{clientID: clientID, version: []mqttclient.Version{mqttclient.Version5, mqttclient.Version311}[count%2]}
	id.state.ReuseIDs = w.seeds.IntN(2) == 0
	w.identities = append(w.identities, id)
	return id
}

// subscribeMQTT makes the subscriptions of every topic, through the nodes in turn. No client subscribes again: that is for its session to remember.
func (w *Workload) subscribeMQTT(nodes []Node) error {
	for _, t := range w.topics {
		filter := t.name
		if t.shared {
			filter = "$share/" + shareName + "/" + t.name
		} else {
			w.history.Ordered = append(w.history.Ordered, t.queues()...)
		}
		if t.qos == 2 {
			w.history.ExactlyOnce = append(w.history.ExactlyOnce, t.queues()...)
		}
		for i, clientID := range t.subscribers() {
			s := &mqttSubscriber{client: w.newClient(clientID), identity: w.newIdentity(clientID), qos: t.qos, queue: t.queues()[i%len(t.queues())]}
			s.loyal = i == int(w.seeds.Uint32N(3))
			w.backlogs[s.queue], w.mqttSubscribers = new(atomic.Int64), append(w.mqttSubscribers, s)
			err := w.connectMQTT(s.identity, nodes[len(w.identities)%len(nodes)], false, func(c *mqttConnection) error {
				suback, err := c.call(mqttclient.Packet{Type: mqttclient.Subscribe, ID: 1, Topic: filter, QoS: t.qos}, mqttclient.Suback)
				if err == nil && suback.Reason != t.qos {
					return refusalMQTT(suback)
				}
				return err
			})
			if err != nil {
				return fmt.Errorf("subscribing to %s: %w", filter, err)
			}
		}
	}
	return nil
}

func (w *Workload) startMQTT() {
	for _, s := range w.mqttSubscribers {
		w.consumers.Go(func() { s.keepConnectedMQTT(w.consuming, s.identity, s.work) })
	}
	for _, t := range w.topics {
		for range t.publishers {
			p := w.newMQTTPublisher(t)
			w.surges = append(w.surges, p.surge)
			w.producers.Go(p.run)
		}
	}
}

// keepConnectedMQTT is keepConnected for MQTT. Its clients move more often, since it is a move that tests a session.
func (c client) keepConnectedMQTT(ctx context.Context, id *mqttIdentity, work func(*mqttConnection) error) {
	c.roam(ctx, func(node Node, _ time.Time) error {
		return c.connectMQTT(id, node, false, func(conn *mqttConnection) error {
			conn.leave = time.Now().Add(c.between(500*time.Millisecond, 6*time.Second))
			return work(conn)
		})
	})
}

// endMQTTSessions has the broker discard every session, and with it the session's queues.
func (w *Workload) endMQTTSessions(node Node) (err error) {
	for _, id := range w.identities {
		err = errors.Join(err, w.connectMQTT(id, node, true, func(*mqttConnection) error { return nil }))
	}
	return err
}

// An mqttPublisher sends each message again on every new connection, until it is answered.
type mqttPublisher struct {
	author
	identity   *mqttIdentity
	topic      topic
	unanswered map[uint16][]int // places in the history, by packet ID
}

func (w *Workload) newMQTTPublisher(t topic) *mqttPublisher {
	a := w.newAuthor("to " + t.name)
	return &mqttPublisher{author: a, identity: w.newIdentity(fmt.Sprint("publisher-", a.id.Publisher)), topic: t, unanswered: map[uint16][]int{}}
}

func (p *mqttPublisher) run() {
	p.keepConnectedMQTT(p.working, p.identity, p.work)
	for p.identity.state.Unfinished() > 0 && p.connected.Err() == nil {
		p.finishThrough(p.nodes[p.IntN(len(p.nodes))], func(*mqttConnection) error { return nil })
	}
}

// publishLast has one node take one message.
func (p *mqttPublisher) publishLast(node Node) {
	for (p.id.Sequence == 0 || p.identity.state.Unfinished() > 0) && p.connected.Err() == nil {
		p.finishThrough(node, func(c *mqttConnection) error {
			if p.id.Sequence > 0 {
				return nil
			}
			return p.publish(c, 1)
		})
	}
	p.await(p.id, p.topic.queues()...)
}

// finishThrough makes one attempt to have all that is unfinished answered, with whatever send adds.
func (p *mqttPublisher) finishThrough(node Node, send func(*mqttConnection) error) {
	err := p.connectMQTT(p.identity, node, false, func(c *mqttConnection) error {
		err := p.resume(c)
		if err == nil {
			err = send(c)
		}
		for err == nil && p.identity.state.Unfinished() > 0 {
			select {
			case packet, open := <-c.in:
				err = p.handle(c, packet, open)
			case <-c.pings.C:
				err = c.ping()
			}
		}
		return err
	})
	if err != nil {
		pause(p.connected, redialPause)
	}
}

func (p *mqttPublisher) work(c *mqttConnection) error {
	err := p.resume(c)
	for next := time.NewTimer(0); err == nil; {
		select {
		case <-p.working.Done():
			return nil
		case <-c.pings.C:
			err = c.ping()
			continue
		case packet, open := <-c.in:
			if open && p.restless(c.transport) && p.oneIn(8) { // it leaves in the middle of a burst
				return p.leaveMQTT()
			}
			err = p.handle(c, packet, open)
			continue
		case <-next.C:
		case <-p.surge:
		}
		err = p.publish(c, p.burst())
		next.Reset(p.between(mqttTraffic.longestPause/8, mqttTraffic.longestPause))
	}
	return err
}

func (p *mqttPublisher) resume(c *mqttConnection) error {
	for _, places := range p.unanswered {
		p.note(places, func(record *history.Publish) { record.Resent = true })
	}
	return c.send(p.identity.state.Resume()...)
}

// burst is how many messages to send now.
func (p *mqttPublisher) burst() int {
	if slices.ContainsFunc(p.topic.queues(), func(queue string) bool { return p.backlogs[queue].Load() > mqttTraffic.backlog }) {
		return 0
	}
	return min(1+p.IntN(mqttTraffic.largestBurst), mqttWindow-p.identity.state.Unfinished())
}

// publish puts a message's ID at the start of its payload, since MQTT 3.1.1 has no properties.
func (p *mqttPublisher) publish(c *mqttConnection, count int) error {
	packets := make([]mqttclient.Packet, count)
	for i := range packets {
		message, places := p.compose(history.Publish{Session: c.number}, mqttTraffic, p.topic.queues()...)
		packets[i] = p.identity.state.Publish(p.topic.name, p.topic.qos, append([]byte(message.MessageId+" "), message.Body...))
		p.unanswered[packets[i].ID] = places
	}
	return c.send(packets...)
}

func (p *mqttPublisher) handle(c *mqttConnection, packet mqttclient.Packet, open bool) error {
	if !open {
		return c.readErr
	}
	event, err := p.identity.state.Handle(packet)
	if err != nil {
		return breach{err}
	}
	if event.Answered {
		answer := history.Confirmed
		if packet.Reason != 0 { // even "no matching subscribers" is wrong here
			answer = history.Nacked
		}
		p.noteAnswer(p.unanswered[packet.ID], answer)
		delete(p.unanswered, packet.ID)
		for _, queue := range p.topic.queues() {
			p.backlogs[queue].Add(1)
		}
	}
	if event.Reply.Type == 0 {
		return nil
	}
	return c.send(event.Reply)
}

type mqttSubscriber struct {
	client
	identity *mqttIdentity
	qos      byte
	queue    string // in the history
	loyal    bool   // see consumer
	// unreleased counts the packet IDs that wait for a PUBREL. One that the broker forgot would swallow a later message.
	unreleased atomic.Int64
}

func (s *mqttSubscriber) work(c *mqttConnection) (err error) {
	for err == nil {
		select {
		case <-s.consuming.Done():
			return nil
		case <-c.pings.C:
			err = c.ping()
		case packet, open := <-c.in:
			if !open {
				return c.readErr
			}
			var reply mqttclient.Packet
			if reply, err = s.handle(c, packet); err != nil {
				return breach{err}
			}
			if !s.loyal && s.restless(c.transport) && s.oneIn(8) { // it leaves the packet unanswered
				return s.leaveMQTT()
			}
			err = c.send(reply)
		}
	}
	return err
}

func (s *mqttSubscriber) handle(c *mqttConnection, packet mqttclient.Packet) (reply mqttclient.Packet, err error) {
	if packet.Type == mqttclient.Publish && packet.QoS != s.qos {
		return reply, fmt.Errorf("a message came at QoS %d, not %d", packet.QoS, s.qos)
	}
	event, err := s.identity.state.Handle(packet)
	s.unreleased.Store(int64(len(s.identity.state.Unreleased())))
	if event.Arrived {
		id, body, _ := bytes.Cut(packet.Payload, []byte(" "))
		s.lowerBacklog(s.queue, mqttTraffic)
		s.recordDelivery(history.Delivery{
			ID: parseID(string(id)), Queue: s.queue, Session: c.number, Checksum: crc32.ChecksumIEEE(body), Redelivered: packet.Duplicate, PacketID: packet.ID,
		})
	}
	return event.Reply, err
}
