package mqtt

import (
	"context"
	"fmt"
	"strings"
	"testing"

	v5 "github.com/eclipse/paho.golang/packets"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/mqtt/internal/packet"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
)

func TestSessions(t *testing.T) {
	runTenants(t, 3, map[string]func(*tenant){
		"resume": testResume, "ends": testSessionEnds, "flapping": testFlappingLosesNothing, "adopt": testAdoption, "deleted": testDeletedQueue,
		"takeover": testTakeover, "wills": testWills, "keep-alive": testKeepAlive,
		"qos2-in": testQoS2FromTheClient, "qos2-out": testQoS2ToTheClient, "qos2-refused": testQoS2IntoAFullQueue, "qos2-drops": testQoS2ThroughDrops,
		"qos2-mixed": testMixedQoSKeepsItsOrder, "qos2-odd-acks": testOddAcknowledgements, "qos2-smaller": testResumingWithASmallerPacketSize,
		"qos2-burst": testQoS2BurstToManyQueues, "unsubscribed": testUnsubscribingCompletesWhatWasSent, "refused-member": testRefusedMemberDeletesNoQueue,
	})
}

func testResume(v *tenant) {
	publisher, c := v.connect(0, "publisher"), v.connect(0, "c", lasting)
	equal(v, "present", c.connack.SessionPresent, false)
	c.subscribeWith(v5.Properties{SubscriptionIdentifier: new(5)}, v5.SubOptions{Topic: "t", QoS: 1})
	publisher.publish("t", "acked", 1)
	publisher.publish("t", "unacked", 1)
	c.expect("t", "acked", 1)
	first := c.peek("t", "unacked", 1)
	equal(v, "DUP", first.Duplicate, false)
	c.disconnect()
	publisher.publish("t", "offline", 1)

	c = v.connect(1, "c", lasting)
	equal(v, "present", c.connack.SessionPresent, true)
	again := c.expect("t", "unacked", 1)
	equal(v, "DUP", again.Duplicate, true)
	equal(v, "the packet ID", again.PacketID, first.PacketID)
	later := c.expect("t", "offline", 1)
	equal(v, "DUP", later.Duplicate, false)
	equal(v, "the identifier", valueOf(later.Properties.SubscriptionIdentifier), 5)
}

func testSessionEnds(v *tenant) {
	start := func() *client {
		c := v.connect(0, "c", lasting).subscribe("t", 2)
		equal(v, "present", c.connack.SessionPresent, false)
		c.publish("other", "", 2)
		return c
	}
	expectEnded := func() {
		for _, name := range sessionQueueNames("c") {
			eventually(v, name+" is deleted", func() bool { return v.queue(name) == nil })
		}
	}
	start().disconnect()
	clean := v.connect(1, "c")
	equal(v, "present after a clean start", clean.connack.SessionPresent, false)
	expectEnded()
	clean.send(&v5.Disconnect{Properties: &v5.Properties{SessionExpiryInterval: new(uint32(5))}})
	clean.expectEnd(packet.ProtocolError)

	start().send(&v5.Disconnect{Properties: &v5.Properties{SessionExpiryInterval: new(uint32(0))}})
	expectEnded()

	forever := v.connect(0, "", func(p *v5.Connect) { p.Properties.SessionExpiryInterval = new(uint32(foreverSeconds)) })
	equal(v, "the capped expiry", valueOf(forever.connack.Properties.SessionExpiryInterval), 86400)
	equal(v, "the assigned ID's length", len(forever.connack.Properties.AssignedClientID), 23)
}

func testFlappingLosesNothing(v *tenant) {
	addr := v.nodes[0].listen(v, Config{DurableQueueType: "quorum"})
	c := v.try(addr, "c", lasting).subscribe("t", 1)
	c.publish("t", "kept", 1)
	for range 23 { // past a quorum queue's default delivery limit
		c.peek("t", "kept", 1)
		c = v.try(addr, "c", lasting)
	}
	equal(v, "the type", v.queue("mqtt-subscription-cqos1").Type, router.Quorum)
}

func testAdoption(v *tenant) {
	options := field.Table{}.With(optionsArgument, field.Nested(field.Table{}.With("id", field.Int(9))))
	migrated := router.QueueDeclaration{Name: "mqtt-subscription-cqos1", Arguments: field.Table{}.With("x-expires", field.Int(86_400_000))}
	v.declareBound(migrated, router.Binding{Key: "a.*", Arguments: options})
	publisher := v.connect(0, "publisher")
	publisher.publish("a/b", "waited", 1)
	for node := range 2 {
		c := v.connect(node, "c", lasting)
		equal(v, "present", c.connack.SessionPresent, true)
		equal(v, "the identifier", valueOf(c.peek("a/b", "waited", 1).Properties.SubscriptionIdentifier), 9)
	}
	equal(v, "UNSUBACK", v.connect(2, "c", lasting).unsubscribe("a/+"), packet.Success)
	equal(v, "PUBACK", publisher.deliver(publisher.message("a/b", "", 1)), packet.NoMatchingSubscribers)
}

func testDeletedQueue(v *tenant) {
	c := v.connect(1, "c", lasting).subscribe("t", 1)
	v.do(func(ctx context.Context, s *session.Session) error {
		_, err := s.Delete(ctx, "mqtt-subscription-cqos1", false, false)
		return err
	})
	c.expectEnd(packet.AdministrativeAction)
	c = v.connect(1, "c", lasting)
	c.publish("t", "again", 1)
	c.expect("t", "again", 1)
}

func testTakeover(v *tenant) {
	watcher := v.connect(0, "watcher").subscribe("will", 1)
	old := v.connect(1, "c", withWill("will", v5.Properties{})).subscribe("t", 1)
	c := v.connect(2, "c").subscribe("u", 1)
	old.expectEnd(packet.SessionTakenOver)
	watcher.expect("will", "gone", 1)
	watcher.publish("t", "for the old", 1)
	watcher.publish("u", "for the new", 1)
	c.expect("u", "for the new", 1)
}

func testWills(v *tenant) {
	watcher := v.connect(0, "watcher").subscribe("will/#", 2)
	v.connect(1, "normal", withWill("will/normal", v5.Properties{})).disconnect()
	v.connect(1, "back", lasting, withWill("will/back", v5.Properties{WillDelayInterval: new(uint32(600))})).drop()
	v.connect(2, "back", lasting)

	v.connect(1, "asks", withWill("will/asks", v5.Properties{})).write("\xe0\x01\x04")
	watcher.expect("will/asks", "gone", 1)

	properties := v5.Properties{WillDelayInterval: new(uint32(1)), User: []v5.User{{Key: "k", Value: "v"}}}
	v.connect(1, "late", lasting, withWill("will/la.te", properties), func(p *v5.Connect) { p.WillRetain = true }).drop()
	equal(v, "the properties", fmt.Sprint(watcher.expect("will/la.te", "gone", 1).Properties.User), "[{k v}]")
	equal(v, "retain", v.connect(2, "later").subscribe("will/#", 1).expect("will/la.te", "gone", 1).Retain, true)
}

func testKeepAlive(v *tenant) {
	watcher := v.connect(0, "watcher").subscribe("will", 1)
	c := v.connect(1, "c", withWill("will", v5.Properties{}), func(p *v5.Connect) { p.KeepAlive = 1 })
	c.expectEnd(packet.KeepAliveTimeout)
	watcher.expect("will", "gone", 1)
	v.expectIncident("keep alive")
}

func testQoS2FromTheClient(v *tenant) {
	v.declareBound(router.QueueDeclaration{Name: "q"}, router.Binding{Key: "t"})
	_, err := v.routes.PutPolicy(v.Context(), router.Policy{Vhost: v.name, Name: "all", Pattern: "mqtt", Definition: field.Table{}.With("max-length", field.Int(0))})
	must(v, err)
	v.permit("^$", ".*", "^$") // the records need no right
	p := &v5.Publish{Topic: "t", QoS: 2, PacketID: 7, Properties: new(v5.Properties)}
	var c *client
	for node := range v.nodes {
		c = v.connect(node, "c", lasting)
		c.send(p, p)
		equal(v, "PUBREC", receive[*v5.Pubrec](c).ReasonCode+receive[*v5.Pubrec](c).ReasonCode, 0)
		equal(v, "the copies", v.depth("q"), 1)
		p.Duplicate = true
	}
	v.do(func(ctx context.Context, s *session.Session) error {
		stray := message.Message{RoutingKey: []byte("amq.warren.mqtt.c"), Properties: plainProperties[1]}
		_, err := s.Publish(ctx, stray, session.PublishOptions{})
		return err
	})
	equal(v, "PUBCOMP", c.release(7), packet.Success)
	c = v.connect(0, "c", lasting)
	equal(v, "PUBCOMP again", c.release(7), packet.Success)
	equal(v, "PUBCOMP in a new session", v.connect(0, "new", lasting).release(7), packet.PacketIDNotFound)
	c.deliver(p)
	equal(v, "the messages under one ID", v.depth("q"), 2)
}

func testQoS2ToTheClient(v *tenant) {
	publisher, c := v.connect(0, "publisher"), v.connect(0, "c", lasting).subscribe("t", 2)
	var ids []uint16
	for _, payload := range []string{"completed", "released", "sent 1", "sent 2"} {
		publisher.publish("t", payload, 2)
		ids = append(ids, c.peek("t", payload, 2).PacketID)
	}
	c.pubrec(ids[0])
	c.pubcomp(ids[0])
	c.pubrec(ids[1])
	for _, node := range []int{1, 2} {
		c = v.connect(node, "c", lasting, window(1))
		equal(v, "PUBREL", receive[*v5.Pubrel](c).PacketID, ids[1])
		again := c.peek("t", "sent 1", 2)
		equal(v, "the packet ID", again.PacketID, ids[2])
		equal(v, "DUP", again.Duplicate, true)
		c.ping()
	}
	c.pubcomp(ids[1])
	c.pubrec(ids[2])
	c.pubcomp(ids[2])
	equal(v, "the packet ID", c.expect("t", "sent 2", 2).PacketID, ids[3])
	c.disconnect()
	publisher.publish("t", "next", 2)
	c = v.connect(0, "c", lasting)
	c.expect("t", "next", 2)
	c.ping()
}

func testQoS2IntoAFullQueue(v *tenant) {
	one := field.Table{}.With("x-max-length", field.Int(1)).With("x-overflow", field.String("reject-publish"))
	v.declareBound(router.QueueDeclaration{Name: "q", Arguments: one}, router.Binding{Key: "t"})
	c := v.connect(1, "c", lasting)
	c.publish("t", "fills it", 2)
	p := c.message("t", "refused", 2)
	c.send(p)
	receive[*v5.Disconnect](c)
	v.expectIncident("is full")
	v.do(func(ctx context.Context, s *session.Session) error { _, err := s.Purge(ctx, "q"); return err })
	equal(v, "PUBREC", v.connect(2, "c", lasting).deliver(p), packet.Success)
	equal(v, "the messages", v.depth("q"), 1)
}

func testMixedQoSKeepsItsOrder(v *tenant) {
	publisher, subscriber := v.connect(0, "publisher", lasting), v.connect(1, "subscriber").subscribe("t", 0)
	var messages []v5.Packet
	for i := range 18 {
		p := publisher.message("t", fmt.Sprint(i), byte(i%3))
		p.Retain = i%4 == 0
		messages = append(messages, p)
	}
	publisher.send(messages...)
	for i := range messages {
		subscriber.expect("t", fmt.Sprint(i), 0)
	}
}

func testOddAcknowledgements(v *tenant) {
	c := v.connect(0, "c", lasting, window(1)).subscribe("t", 2)
	c.send(&v5.Pubrec{PacketID: 1, Properties: new(v5.Properties)}, &v5.Puback{PacketID: 1, Properties: new(v5.Properties)})
	equal(v, "PUBREL for an unknown ID", packet.Reason(receive[*v5.Pubrel](c).ReasonCode), packet.PacketIDNotFound)
	c.publish("t", "refused", 2)
	c.publish("t", "taken", 2)
	c.send(&v5.Pubrec{PacketID: c.peek("t", "refused", 2).PacketID, ReasonCode: byte(packet.Unspecified), Properties: new(v5.Properties)})
	id := c.peek("t", "taken", 2).PacketID
	c.pubcomp(id) // before its time
	c.pubrec(id)
	c.pubrec(id)
	c.pubcomp(id)
	c.disconnect()
	c = v.connect(1, "c", lasting)
	c.publish("t", "next", 2)
	c.expect("t", "next", 2)
	c.ping()
}

func testResumingWithASmallerPacketSize(v *tenant) {
	c, large := v.connect(0, "c", lasting).subscribe("t", 2), strings.Repeat("x", 100)
	c.publish("t", large, 2)
	id := c.peek("t", large, 2).PacketID
	c = v.connect(1, "c", lasting, func(p *v5.Connect) { p.Properties.MaximumPacketSize = new(uint32(64)) })
	equal(v, "PUBREL", receive[*v5.Pubrel](c).PacketID, id)
	c.pubcomp(id)
	c.publish("t", "small", 2)
	c.expect("t", "small", 2)
}

// A client publishes to itself, and moves to the next node in the middle of every step.
func testQoS2ThroughDrops(v *tenant) {
	const total, inFlight, packetsPerConnection = 60, 8, 17
	v.connect(0, "c", lasting).subscribe("t", 2).disconnect()
	var unfinished []v5.Packet // its own PUBLISH and PUBREL packets
	published, delivered, received := 0, 0, map[uint16]bool{}
	for node := 0; delivered < total || len(unfinished) > 0; node++ {
		c := v.connect(node%len(v.nodes), "c", lasting)
		c.send(unfinished...)
		for i := 0; i < packetsPerConnection && (delivered < total || len(unfinished) > 0); i++ {
			for ; published < total && len(unfinished) < inFlight; published++ {
				p := &v5.Publish{Topic: "t", QoS: 2, PacketID: uint16(published%(2*inFlight) + 1), Payload: fmt.Append(nil, published), Properties: new(v5.Properties)}
				unfinished = append(unfinished, p)
				c.send(p)
			}
			switch p := receive[v5.Packet](c).(type) {
			case *v5.Pubrec:
				pubrel := &v5.Pubrel{PacketID: p.PacketID, Properties: new(v5.Properties)}
				for j, each := range unfinished {
					if publish, ok := each.(*v5.Publish); ok && publish.PacketID == p.PacketID {
						unfinished[j] = pubrel
					}
				}
				c.send(pubrel)
			case *v5.Pubcomp:
				equal(v, "PUBCOMP", p.PacketID, unfinished[0].(*v5.Pubrel).PacketID)
				unfinished = unfinished[1:]
			case *v5.Publish:
				if !received[p.PacketID] {
					equal(v, "the next message", string(p.Payload), fmt.Sprint(delivered))
					received[p.PacketID] = true
					delivered++
				}
				c.send(&v5.Pubrec{PacketID: p.PacketID, Properties: new(v5.Properties)})
			case *v5.Pubrel:
				delete(received, p.PacketID)
				c.pubcomp(p.PacketID)
			default:
				v.Fatalf("unexpected: %v", p)
			}
		}
		c.drop()
	}
	equal(v, "what is left", v.depth("mqtt-subscription-cqos1"), 0)
}

// Together the messages are more than a transaction may hold.
func testQoS2BurstToManyQueues(v *tenant) {
	const queues, messages = 8, 1500
	for i := range queues {
		v.connect(0, fmt.Sprint(i)).subscribe("t", 1)
	}
	c := v.connect(0, "c", lasting)
	var burst []v5.Packet
	for range messages {
		burst = append(burst, c.message("t", "", 2))
	}
	c.send(burst...)
	for range messages {
		equal(v, "PUBREC", receive[*v5.Pubrec](c).ReasonCode, 0)
	}
}

func testUnsubscribingCompletesWhatWasSent(v *tenant) {
	c := v.connect(0, "c", lasting, window(1)).subscribe("t", 1)
	c.publish("t", "sent", 1)
	c.publish("t", "waits", 1)
	id := c.peek("t", "sent", 1).PacketID
	equal(v, "UNSUBACK", c.unsubscribe("t"), packet.Success)
	c.disconnect()

	c = v.connect(1, "c", lasting)
	equal(v, "the packet ID", c.expect("t", "sent", 1).PacketID, id)
	c.subscribe("u", 1).publish("u", "next", 1)
	c.expect("u", "next", 1)
}

// A migration leaves a shared queue without members.
func testRefusedMemberDeletesNoQueue(v *tenant) {
	v.declareBound(router.QueueDeclaration{Name: "mqtt-share-g/t"}, router.Binding{Key: "t"})
	v.permit("^$", ".*", ".*")
	c := v.connect(0, "c")
	c.publish("t", "kept", 1)
	equal(v, "SUBACK", c.subscribeWith(v5.Properties{}, v5.SubOptions{Topic: "$share/g/t", QoS: 1}), packet.NotAuthorized)
	v.permit(".*", ".*", ".*")
	c.subscribe("$share/g/t", 1).expect("t", "kept", 1)
}
