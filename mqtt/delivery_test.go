package mqtt

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	v5 "github.com/eclipse/paho.golang/packets"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/mqtt/internal/packet"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
	"github.com/warrenmq/warren/session/mqttstate"
)

func TestDeliveries(t *testing.T) {
	runTenants(t, 3, map[string]func(*tenant){
		"qos": testQoS, "matching": testMatching, "overlap": testOverlap, "replace": testReplacingLosesNothing,
		"options": testSubscriptionOptions, "properties": testProperties, "aliases": testTopicAliases, "expiry": testMessageExpiry,
		"window": testReceiveMaximum, "sizes": testPacketSizes, "order": testAnswersKeepTheirOrder,
		"retained": testRetained, "replaced-retained": testReplacedRetainedIsNotSentLate,
		"shared": testShared, "shared-qos2": testSharedQoS2GoesToOneClient, "other-protocols": testOtherProtocols,
		"dead-letters": testRefusedDeliveryIsDeadLettered, "copies": testCarbonCopies,
	})
}

func testQoS(v *tenant) {
	publisher := v.connect(0, "publisher")
	equal(v, "without subscribers", publisher.deliver(publisher.message("t", "", 1)), packet.NoMatchingSubscribers)
	var subscribers []*client
	for qos := range byte(3) {
		subscribers = append(subscribers, v.connect(int(qos), fmt.Sprint("s", qos)).subscribe("t", qos))
	}
	for published := range byte(3) {
		publisher.publish("t", "hello", published)
		for granted, subscriber := range subscribers {
			subscriber.expect("t", "hello", min(published, byte(granted)))
		}
	}
	for _, name := range []string{"mqtt-subscription-s0qos0", "mqtt-subscription-s1qos1", "mqtt-subscription-s2qos1"} {
		if q := v.queue(name); q == nil || !q.Exclusive || len(q.Replicas) > 0 {
			v.Errorf("%s is %+v, want a temporary queue", name, q)
		}
	}
	equal(v, "the publisher's queue", v.queue("mqtt-subscription-publisherqos1"), nil)
}

func testMatching(v *tenant) {
	topics := []string{"a", "a/b", "a.b", "a/b.c", "a/b/c", "a.b/c", "a/", "/a", "/", "a/*", "$SYS/a", "a/$b"}
	publisher := v.connect(0, "publisher")
	for filter, want := range map[string][]string{
		"#":      slices.DeleteFunc(slices.Clone(topics), func(topic string) bool { return topic == "$SYS/a" }),
		"+":      {"a", "a.b"},
		"a/b":    {"a/b"},
		"a.b":    {"a.b"},
		"a/+":    {"a/b", "a/b.c", "a/", "a/*", "a/$b"},
		"a/*":    {"a/*"},
		"+/c":    {"a.b/c"},
		"+/a":    {"/a"},
		"a/b/#":  {"a/b", "a/b/c"},
		"$SYS/#": {"$SYS/a"},
	} {
		subscriber := v.connect(1, "subscriber").subscribe(filter, 1).subscribe("$end", 1)
		for _, topic := range append(slices.Clone(topics), "$end") {
			publisher.publish(topic, filter, 1)
		}
		for _, topic := range append(want, "$end") {
			subscriber.expect(topic, filter, 1)
		}
		subscriber.disconnect()
	}
	for _, filter := range []string{"", "a/#/b", "a+", "a/b#", "$share/", "$share/g", "$share/+/a", strings.Repeat("a", 256)} {
		equal(v, filter, publisher.subscribeWith(v5.Properties{}, v5.SubOptions{Topic: filter}), packet.TopicFilterInvalid)
	}
	equal(v, "a long topic", publisher.deliver(publisher.message(strings.Repeat("a", 256), "", 2)), packet.TopicNameInvalid)
}

func testOverlap(v *tenant) {
	publisher := v.connect(0, "publisher")
	c := v.connect(1, "subscriber").subscribe("other", 0).subscribe("+/b", 0).subscribe("x/+", 0).subscribe("a/#", 2).subscribe("a/c", 0)
	for _, each := range []struct {
		topic string
		qos   byte
	}{{"a/b", 2}, {"x/b", 0}, {"a/c", 2}, {"other", 0}} {
		publisher.publish(each.topic, "once", 2)
		c.expect(each.topic, "once", each.qos)
	}
	equal(v, "UNSUBACK", c.unsubscribe("a/#"), packet.Success)
	equal(v, "UNSUBACK", c.unsubscribe("a/#"), packet.NoSubscriptionExisted)
	equal(v, "PUBACK", publisher.deliver(publisher.message("a/d", "", 1)), packet.NoMatchingSubscribers)
	publisher.publish("a/b", "last", 2)
	c.expect("a/b", "last", 0)
	c.ping()
}

func testReplacingLosesNothing(v *tenant) {
	publisher := v.connect(0, "publisher")
	c := v.connect(1, "subscriber", window(1)).subscribe("block", 1).subscribe("up", 0).subscribe("down", 1)
	publisher.publish("block", "1", 1)
	first := c.peek("block", "1", 1)
	publisher.publish("down", "waits", 1)
	publisher.publish("up", "before", 1)
	c.subscribe("up", 1).subscribe("down", 0)
	c.expect("up", "before", 0)
	c.ack(first)
	c.expect("down", "waits", 0)
	publisher.publish("up", "after", 1)
	c.expect("up", "after", 1)
}

func testSubscriptionOptions(v *tenant) {
	c, other := v.connect(0, "c"), v.connect(1, "other")
	c.subscribeWith(v5.Properties{SubscriptionIdentifier: new(300)}, v5.SubOptions{Topic: "t", QoS: 1, NoLocal: true, RetainAsPublished: true})
	other.subscribe("t", 1)
	c.publish("t", "own", 1)
	other.expect("t", "own", 1)
	other.retain("t", "theirs", 1)
	equal(v, "retain", other.expect("t", "theirs", 1).Retain, false)
	p := c.expect("t", "theirs", 1)
	equal(v, "retain as published", p.Retain, true)
	equal(v, "the identifier", valueOf(p.Properties.SubscriptionIdentifier), 300)

	c.subscribeWith(v5.Properties{SubscriptionIdentifier: new(7)}, v5.SubOptions{Topic: "+", QoS: 0, RetainHandling: packet.SendNoRetained})
	other.publish("t", "", 0)
	want := "\x30\x09\x00\x01t\x05\x0b\xac\x02\x0b\x07" // Paho keeps only one identifier
	got, err := c.in.Peek(len(want))
	must(v, err)
	equal(v, "a delivery for two subscriptions", string(got), want)

	c.send(&v5.Subscribe{PacketID: 9, Properties: new(v5.Properties), Subscriptions: []v5.SubOptions{{Topic: "$share/g/t", NoLocal: true}}})
	c.expectEnd(packet.ProtocolError)
}

func testProperties(v *tenant) {
	publisher, subscriber := v.connect(0, "publisher"), v.connect(1, "subscriber", lasting).subscribe("t", 2)
	for qos := range byte(3) {
		p := publisher.message("t", "\x00\xff", qos)
		p.Properties = &v5.Properties{
			PayloadFormat: new(byte(0)), ContentType: strings.Repeat("long", 100), ResponseTopic: "re.ply/here", CorrelationData: []byte{0, 0xff},
			User: []v5.User{{Key: "b", Value: "1"}, {Key: "CC", Value: "x"}, {Key: "b", Value: "2"}, {Key: "", Value: ""}},
		}
		publisher.deliver(p)
		got := subscriber.expect("t", "\x00\xff", qos)
		equal(v, "the properties", got.Properties.String(), p.Properties.String())
	}
}

func testTopicAliases(v *tenant) {
	publisher := v.connect(0, "publisher")
	equal(v, "the maximum", valueOf(publisher.connack.Properties.TopicAliasMaximum), 16)
	subscriber := v.connect(1, "subscriber", func(p *v5.Connect) { p.Properties.TopicAliasMaximum = new(uint16(1)) }).subscribe("#", 1)
	aliased := func(topic string, alias uint16) *v5.Publish {
		p := publisher.message(topic, "x", 1)
		p.Properties.TopicAlias = &alias
		return p
	}
	for _, each := range []struct {
		sent, received string
		alias          uint16
	}{{"a", "a", 1}, {"", "", 1}, {"b", "b", 0}, {"", "b", 0}} {
		publisher.deliver(aliased(each.sent, 16))
		equal(v, "the alias", valueOf(subscriber.expect(each.received, "x", 1).Properties.TopicAlias), each.alias)
	}
	publisher.send(aliased("a", 17))
	publisher.expectEnd(packet.TopicAliasInvalid)
	publisher = v.connect(0, "publisher")
	publisher.send(aliased("", 16))
	publisher.expectEnd(packet.ProtocolError)
}

func testMessageExpiry(v *tenant) {
	v.connect(0, "subscriber", lasting).subscribe("t", 1).disconnect()
	publisher := v.connect(1, "publisher")
	for _, seconds := range []uint32{100, 1} {
		p := publisher.message("t", fmt.Sprint(seconds), 1)
		p.Retain, p.Properties.MessageExpiry = true, &seconds
		publisher.deliver(p)
	}
	eventually(v, "the retained message expires", func() bool { return len(slices.Collect(v.nodes[2].state.Retained(v.name, "t"))) == 0 })
	publisher.publish("t", "last", 1)
	subscriber := v.connect(2, "subscriber", lasting)
	if left := valueOf(subscriber.expect("t", "100", 1).Properties.MessageExpiry); left == 0 || left >= 100 {
		v.Errorf("%d of 100 seconds are left", left)
	}
	equal(v, "the expiry", subscriber.expect("t", "last", 1).Properties.MessageExpiry, nil)
}

func testReceiveMaximum(v *tenant) {
	publisher := v.connect(0, "publisher")
	c := v.connect(1, "subscriber", window(2)).subscribe("own", 2).subscribe("$share/g/shared", 1)
	publisher.publish("own", "1", 2)
	first := c.peek("own", "1", 2)
	publisher.publish("own", "2", 1)
	c.peek("own", "2", 1)
	publisher.publish("shared", "3", 1)
	eventually(v, "the third has left its queue", func() bool { return v.depth("mqtt-share-g/shared") == 0 })
	c.pubrec(first.PacketID)
	c.ping()
	c.pubcomp(first.PacketID)
	c.peek("shared", "3", 1)

	var unreleased []v5.Packet
	for range valueOf(publisher.connack.Properties.ReceiveMaximum) + 1 {
		unreleased = append(unreleased, publisher.message("nobody", "", 2))
	}
	publisher.send(unreleased...)
	for range len(unreleased) - 1 {
		receive[*v5.Pubrec](publisher)
	}
	publisher.expectEnd(packet.ReceiveMaximumExceeded)
}

func testPacketSizes(v *tenant) {
	publisher, large := v.connect(0, "publisher"), strings.Repeat("x", messageLimit)
	small := v.connect(1, "small", window(1), func(p *v5.Connect) { p.Properties.MaximumPacketSize = new(uint32(64)) }).subscribe("t", 1)
	unlimited := v.connect(2, "unlimited", lasting).subscribe("t", 2)
	fits := large[:64-8]
	for _, payload := range []string{large, fits + "x", fits} {
		publisher.publish("t", payload, 2)
		equal(v, "the payload", string(unlimited.expect("t", payload, 2).Payload) == payload, true)
	}
	small.expect("t", fits, 1)
	v.expectIncident("exceeds the client's Maximum Packet Size")
	publisher.send(publisher.message("t", large+"x", 0))
	publisher.expectEnd(packet.PacketTooLarge)
}

func testAnswersKeepTheirOrder(v *tenant) {
	v.declareBound(router.QueueDeclaration{Name: "slow"}, router.Binding{Key: "durable"})
	full := field.Table{}.With("x-max-length", field.Int(0)).With("x-overflow", field.String("reject-publish"))
	v.declareBound(router.QueueDeclaration{Name: "full", Arguments: full}, router.Binding{Key: "full"})
	c, topics := v.connect(1, "publisher"), []string{"durable", "nobody", "full"}
	var messages []v5.Packet
	for i := range 300 {
		messages = append(messages, c.message(topics[i%3], "", 1))
	}
	c.send(messages...)
	for i := range messages {
		p := receive[*v5.Puback](c)
		equal(v, "the packet ID", p.PacketID, uint16(i+1))
		equal(v, "the reason", packet.Reason(p.ReasonCode), []packet.Reason{packet.Success, packet.NoMatchingSubscribers, packet.QuotaExceeded}[i%3])
	}
	equal(v, "the confirmed messages", v.depth("slow"), 100)

	old := v.dial3("old")
	old.write("\x32\x08\x00\x04full\x00\x01")
	old.expectBytes("") // it has no PUBACK that refuses
}

func testRetained(v *tenant) {
	publisher := v.connect(0, "publisher")
	for qos, topic := range []string{"r/0", "r/1.x", "r/2"} {
		publisher.retain(topic, "old", 1)
		publisher.retain(topic, "new", byte(qos))
	}
	publisher.retain("$r/hidden", "x", 1)
	publisher.retain("r/cleared", "x", 1)
	publisher.retain("r/cleared", "", 1)
	equal(v, "a large one", publisher.retain("r/2", strings.Repeat("x", retainedLimit), 2), packet.ImplementationSpecific)

	c := v.connect(1, "subscriber", lasting, window(1))
	for _, each := range []struct {
		handling byte
		sent     bool
	}{{packet.SendRetainedIfNew, true}, {packet.SendRetainedIfNew, false}, {packet.SendNoRetained, false}, {packet.SendRetained, true}} {
		c.subscribeWith(v5.Properties{}, v5.SubOptions{Topic: "#", QoS: 2, RetainHandling: each.handling})
		for qos, topic := range []string{"r/0", "r/1.x", "r/2"} {
			if each.sent {
				equal(v, "retain", c.expect(topic, "new", byte(qos)).Retain, true)
			}
		}
		publisher.publish("live", "", 1)
		c.expect("live", "", 1)
	}
	publisher.retain("r/0", strings.Repeat("x", retainedLimit), 0)
	c.expect("r/0", strings.Repeat("x", retainedLimit), 0)
	equal(v, "what a large one of QoS 0 leaves", len(slices.Collect(v.nodes[0].state.Retained(v.name, "r/0"))), 0)

	c.subscribe("r/1.x", 1).peek("r/1.x", "new", 1)
	c.drop()
	again := v.connect(2, "subscriber", lasting).expect("r/1.x", "new", 1)
	equal(v, "retained and repeated", again.Retain && again.Duplicate, true)
}

func testReplacedRetainedIsNotSentLate(v *tenant) {
	publisher := v.connect(0, "publisher")
	publisher.retain("a", "1", 1)
	publisher.retain("b", "stale", 1)
	c := v.connect(1, "subscriber", window(1)).subscribe("+", 1)
	first := c.peek("a", "1", 1)
	publisher.retain("b", "fresh", 1)
	c.ack(first)
	c.expect("b", "fresh", 1)
}

func testShared(v *tenant) {
	const filter, queue = "$share/g/jobs/+", "mqtt-share-g/jobs/+"
	publisher := v.connect(0, "publisher")
	publisher.retain("jobs/old", "not for shares", 1)
	a, b := v.connect(1, "a", window(1)).subscribe(filter, 1), v.connect(2, "b", window(1), lasting).subscribe(filter, 1)
	otherGroup := v.connect(0, "c").subscribe("$share/h/jobs/+", 0)
	for range 2 {
		publisher.publish("jobs/x", "job", 1)
		otherGroup.expect("jobs/x", "job", 0)
	}
	a.peek("jobs/x", "job", 1)
	b.expect("jobs/x", "job", 1)
	a.drop()
	b.expect("jobs/x", "job", 1)
	b.disconnect()
	publisher.publish("jobs/x", "kept", 1)
	b = v.connect(0, "b", lasting)
	b.expect("jobs/x", "kept", 1)
	equal(v, "UNSUBACK", b.unsubscribe(filter), packet.Success)
	eventually(v, "the queue goes with its last member", func() bool { return v.queue(queue) == nil })
	b.ping()
}

func testSharedQoS2GoesToOneClient(v *tenant) {
	publisher, a := v.connect(0, "publisher"), v.connect(1, "a").subscribe("$share/g/t", 2)
	publisher.publish("t", "for a", 2)
	a.peek("t", "for a", 2)
	b := v.connect(2, "b").subscribe("$share/g/t", 2)
	a.disconnect()
	publisher.publish("t", "for b", 2)
	b.expect("t", "for b", 2)
}

func testOtherProtocols(v *tenant) {
	v.declareBound(router.QueueDeclaration{Name: "q"}, router.Binding{Key: "a.b.c"})
	c := v.connect(1, "c").subscribe("in/+", 2)
	p := c.message("a/b.c", "body", 1)
	p.Properties = &v5.Properties{
		ContentType: "text/plain", CorrelationData: []byte("42"), ResponseTopic: "re/ply", MessageExpiry: new(uint32(60)), User: []v5.User{{Key: "k", Value: "v"}},
	}
	c.deliver(p)
	var properties message.Properties
	v.do(func(ctx context.Context, s *session.Session) error {
		d, _, _, err := s.Get(ctx, "q", true)
		must(v, err)
		equal(v, "the key", string(d.Message.RoutingKey), "a.b.c")
		return properties.Parse(d.Message.ForAMQP091().Properties)
	})
	for id, want := range map[message.Property]string{
		message.ContentType: "text/plain", message.CorrelationID: "42", message.Expiration: "60000", message.DeliveryMode: "\x02",
	} {
		equal(v, fmt.Sprint("property ", id), string(properties.Get(id)), want)
	}
	want := field.Table{}.With(responseTopicHeader, field.String("re.ply")).With("k", field.String("v"))
	equal(v, "the headers", properties.Headers().String(), want.String())

	properties.SetHeaders(want.With("n", field.Int(7)).With("list", field.Array()).With("bad", field.String("\xff")))
	for _, to := range [][2]string{{"amq.topic", "in.x"}, {"", "mqtt-subscription-cqos1"}} {
		v.do(func(ctx context.Context, s *session.Session) error {
			m := message.Message{Exchange: []byte(to[0]), RoutingKey: []byte(to[1]), Properties: properties.Append(nil), Body: []byte("back")}
			_, err := s.Publish(ctx, m, session.PublishOptions{})
			return err
		})
	}
	p.Properties.User = append(p.Properties.User, v5.User{Key: "n", Value: "7"})
	equal(v, "the properties", c.expect("in/x", "back", 1).Properties.String(), p.Properties.String())
	c.expect("mqtt-subscription-cqos1", "back", 1)
}

func testRefusedDeliveryIsDeadLettered(v *tenant) {
	definition := field.Table{}.With("dead-letter-exchange", field.String("amq.topic")).With("dead-letter-routing-key", field.String("dead.#"))
	_, err := v.routes.PutPolicy(v.Context(), router.Policy{Vhost: v.name, Name: "p", Pattern: "^mqtt-subscription-c", Definition: definition})
	must(v, err)
	watcher, c := v.connect(0, "watcher").subscribe("dead/+", 1), v.connect(1, "c", lasting).subscribe("a.b", 1)
	p := c.message("a.b", "bad", 1)
	p.Properties.MessageExpiry = new(uint32(600))
	c.deliver(p)
	c.send(&v5.Puback{PacketID: c.peek("a.b", "bad", 1).PacketID, ReasonCode: byte(packet.Unspecified), Properties: new(v5.Properties)})
	equal(v, "a dead letter's expiry", watcher.expect("dead/_", "bad", 1).Properties.MessageExpiry, nil)
}

// Two filters overlap if any topic matches both, which a small alphabet can check in full.
func TestOverlapAgreesWithMatching(t *testing.T) {
	names := func(levels ...string) (all []string) {
		longest := levels
		for range 3 {
			all = append(all, longest...)
			var next []string
			for _, name := range longest {
				for _, level := range levels {
					next = append(next, name+"/"+level)
				}
			}
			longest = next
		}
		return all
	}
	topics := names("a", "a.b", "")
	filters := slices.DeleteFunc(names("a", "a.b", "", "+", "#"), func(filter string) bool { _, _, err := parseFilter(filter); return err != nil })
	for _, a := range filters {
		equal(t, "the filter of its key", filterOf(bindingKey(a)), a)
		for _, b := range filters {
			want := slices.ContainsFunc(topics, func(topic string) bool { return mqttstate.Matches(a, topic) && mqttstate.Matches(b, topic) })
			equal(t, a+" and "+b, overlap(bindingKey(a), bindingKey(b)), want)
		}
	}
}

func testCarbonCopies(v *tenant) {
	c := v.connect(1, "c").subscribe("copy/+", 1)
	for _, header := range []string{ccHeader, bccHeader} {
		var properties message.Properties
		properties.SetHeaders(field.Table{}.With(header, field.Array(field.String("other"), field.String("copy."+header))))
		v.do(func(ctx context.Context, s *session.Session) error {
			m := message.Message{Exchange: []byte("amq.topic"), RoutingKey: []byte("original"), Properties: properties.Append(nil), Body: []byte("body")}
			_, err := s.Publish(ctx, m, session.PublishOptions{})
			return err
		})
		c.expect("copy/"+header, "body", 0)
	}
}
