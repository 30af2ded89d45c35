//go:build linux

package main

import (
	"fmt"
	"maps"
	"math"
	"net"
	"strconv"
	"sync"
	"time"
)

// mqttPrefetch is how many messages a subscriber may leave unacknowledged, on both brokers. At RabbitMQ's default
// of 10, a run would measure round trips and not the broker's work.
const mqttPrefetch = 1000

// mqttEnv has a cluster's script turn MQTT on.
var mqttEnv = []string{"EXTRAS=1", "MQTT_PREFETCH=" + strconv.Itoa(mqttPrefetch)}

// mqttOneQueue has two publishers, each with 500 messages unacknowledged, send 1 KiB at QoS 1 to one subscriber with a
// persistent session. Its queue is declared beforehand, so that on both brokers it is a quorum queue with three replicas,
// and its leader, its publishers and its subscriber are on three different nodes.
func mqttOneQueue(c *cluster) []figure {
	const clientID, topic, expiry = "subscriber", "plant/line/1", time.Hour
	const queue = "mqtt-subscription-" + clientID + "qos1"
	l, ch := &load{cluster: c, size: 1024}, c.channel(0)
	arguments := maps.Clone(quorumType)
	arguments["x-expires"] = expiry.Milliseconds()
	declare := func() (consumers int) { // it fails if the broker has put a queue of another type in its place
		q, err := ch.QueueDeclare(queue, true, false, false, false, arguments)
		c.must(err)
		return q.Consumers
	}
	declare()
	subscriber := c.dialMQTT(2, mqttLogin{clientID: clientID, expiry: expiry, readBuffer: 256 << 10})
	c.must(subscriber.subscribe(topic, 1))
	c.await("the subscriber to consume from "+queue, time.Minute, func() bool { return declare() == 1 })

	go l.acknowledgeMQTT(subscriber)
	for range 2 {
		l.publishWith(l.openMQTTPublisher, source{node: 1, keys: []string{topic}, window: 500})
	}
	return steady(l, 1, 3)
}

// openMQTTPublisher publishes at QoS 1 in a clean session. The source's keys are topics. It reports a packet ID in
// place of a sequence number, so its load cannot be timed.
func (l *load) openMQTTPublisher(s source, settled settler) (net.Conn, encoder) {
	conn := l.dialMQTT(s.node, mqttLogin{clientID: fmt.Sprint("publisher-", l.lastPublisher), readBuffer: 64 << 10})
	go func() {
		for {
			_, puback, err := conn.next(mqttPuback)
			if l.over(err) {
				return
			}
			settled(uint64(be.Uint16(puback)), len(puback) == 2 || puback[2] == 0)
		}
	}()
	return conn, func(buffer []byte, seq int, body []byte) []byte {
		return appendMQTTPublish(buffer, s.keys[seq%len(s.keys)], uint16((seq-1)%math.MaxUint16+1), body)
	}
}

// acknowledgeMQTT is consume for MQTT. Each message takes a PUBACK, so those are sent together whenever it has caught up with the socket.
func (l *load) acknowledgeMQTT(conn *mqttLink) {
	var out []byte
	for unacked := 0; ; {
		m, err := conn.receive(1, l.size)
		if l.over(err) {
			return
		}
		l.arrived(m.body)
		l.delivered.Add(1)
		out = append(append(out, mqttPuback, 2), m.packetID...)
		unacked++
		if unacked >= mqttPrefetch/4 || conn.in.Buffered() == 0 {
			if _, err := conn.Write(out); l.over(err) {
				return
			}
			out, unacked = out[:0], 0
		}
	}
}

// mqttClients has many clients with clean sessions connect, evenly to the nodes, and each subscribe to a topic of its
// own. Then each must get the one message that is published to it.
func mqttClients(c *cluster, qos byte) []figure {
	const atOnce = 96 // within RabbitMQ's listen backlog of 128, beyond which the kernel makes a client wait for a second
	clients, topics := make([]*mqttLink, *mqttClientsN), make([]string, *mqttClientsN)
	time.Sleep(settleTime)
	empty, cpu, began := c.heapPerNode(), c.cpu(), time.Now()
	var connecting sync.WaitGroup
	for first := range atOnce {
		connecting.Go(func() {
			for i := first; i < len(clients); i += atOnce {
				topics[i] = fmt.Sprintf("devices/%d/commands", i)
				clients[i] = c.dialMQTT(i, mqttLogin{clientID: fmt.Sprint("device-", i), readBuffer: 512})
				c.must(clients[i].subscribe(topics[i], qos))
			}
		})
	}
	connecting.Wait()
	count, took, used := float64(len(clients)), time.Since(began), c.cpu()-cpu
	time.Sleep(*duration) // both runtimes give back some of what the rush took
	heap := c.heapPerNode()

	l := &load{cluster: c, size: 64}
	l.publishWith(l.openMQTTPublisher, source{node: 1, keys: topics, window: 500, count: len(topics)})
	for i, client := range clients {
		c.must(client.SetReadDeadline(time.Now().Add(2 * time.Minute)))
		m, err := client.receive(qos, l.size)
		c.must(err)
		if string(m.topic) != topics[i] {
			c.must(fmt.Errorf("the subscriber to %s got a message for %s", topics[i], m.topic))
		}
		l.arrived(m.body)
		l.delivered.Add(1)
	}
	l.verify(1)
	for _, client := range clients {
		_ = client.Close() // the next cluster's clients need the file descriptors
	}
	return []figure{
		{"clients subscribed/s", count / took.Seconds(), higher, lead(1)},
		{"broker CPU µs/client", used.Seconds() * 1e6 / count, lower, target{}},
		{"memory MiB/node", heap / mib, lower, lead(2)},
		{"added memory KiB/client", (heap - empty) * nodes / count / 1024, lower, target{}},
	}
}
