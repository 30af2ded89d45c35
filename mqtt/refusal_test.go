package mqtt

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	v5 "github.com/eclipse/paho.golang/packets"
	v3 "github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/cluster/alarm"
	"github.com/warrenmq/warren/mqtt/internal/packet"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session/connstats"
)

func TestRefusals(t *testing.T) {
	runTenants(t, 1, map[string]func(*tenant){
		"openings": testBadOpenings, "packets": testBadPackets, "logins": testLogins, "permissions": testPermissions,
		"certificates": testCertificateLoginOverEachTransport,
	})
}

// dial3 connects a client of version 3.1.1, of which only the raw bytes can be used.
func (v *tenant) dial3(id string) *client {
	v.Helper()
	c := v.dial(v.nodes[0].addr)
	must(v, (&v3.ConnectPacket{
		FixedHeader: v3.FixedHeader{MessageType: v3.Connect}, ProtocolName: "MQTT", ProtocolVersion: 4, CleanSession: true, ClientIdentifier: id,
		UsernameFlag: true, Username: v.name + ":" + v.name, PasswordFlag: true, Password: []byte(v.name),
	}).Write(c.socket))
	c.expectNext("\x20\x02\x00\x00")
	return c
}

func (c *client) expectNext(want string) {
	c.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(c.in, got)
	must(c, err)
	equal(c, "the next bytes", fmt.Sprintf("%q", got), fmt.Sprintf("%q", want))
}

func testBadOpenings(v *tenant) {
	for _, each := range []struct{ sent, answer, incident string }{
		{"GET / HTTP/1.1\r\n", "", "speaks HTTP"},
		{"\xc0\x00", "", "but this port is for MQTT"},
		{"\x10\xff\xff\xff\x7f", "", "larger than the limit"},
		{"\x10\xff\xff\xff\xff", "", "more than four bytes"},
		{"\x10\x0a\x00\x02hj\x04\x02\x00\x00\x00\x00", "", `its protocol is "hj"`},
		{"\x10\x0c\x00\x04MQTT\x06\x02\x00\x00\x00\x00", "\x20\x02\x00\x01", "level 6"},
		{"\x10\x0c\x00\x04MQTT\x04\x03\x00\x00\x00\x00", "", "its flags are 00000011"},
		{"\x10\x0c\x00\x04MQTT\x04\x00\x00\x00\x00\x00", "\x20\x02\x00\x02", "an empty client ID"},
	} {
		c := v.dial(v.nodes[0].addr)
		c.write(each.sent)
		c.expectBytes(each.answer)
		v.expectIncident(each.incident)
	}
	for reason, option := range map[packet.Reason]connectOption{
		packet.BadAuthenticationMethod: func(p *v5.Connect) { p.Properties.AuthMethod = "SCRAM-SHA-1" },
		packet.ProtocolError:           window(0),
		packet.ClientIDInvalid:         func(p *v5.Connect) { p.ClientID = strings.Repeat("c", maxClientIDBytes+1) },
		packet.TopicNameInvalid:        withWill("a/#", v5.Properties{}),
	} {
		equal(v, "CONNACK", packet.Reason(v.try(v.nodes[0].addr, "c", option).connack.ReasonCode), reason)
	}
	v.connect(0, strings.Repeat("c", maxClientIDBytes), lasting).subscribe("t", 2).publish("t", "", 2)
}

func testBadPackets(v *tenant) {
	bystander := v.connect(0, "bystander").subscribe("t", 1)
	for _, each := range []struct {
		sent   string
		reason packet.Reason
		words  string
	}{
		{"\x30\xff\xff\xff\x7f", packet.PacketTooLarge, "a PUBLISH of 268435460 bytes"},
		{"\x82\x80\x80\x20", packet.PacketTooLarge, "a SUBSCRIBE of 524292 bytes"},
		{"\x36\x06\x00\x01t\x00\x01\x00", packet.Malformed, "its QoS is 3"},
		{"\x32\x06\x00\x01t\x00\x00\x00", packet.ProtocolError, "packet identifier is 0"},
		{"\x30\x04\x00\x01+\x00", packet.TopicNameInvalid, "holds a wildcard"},
		{"\x30\x04\x00\x01\xff\x00", packet.Malformed, "not UTF-8"},
		{"\x30\x04\x00\x01t\x7f", packet.Malformed, "in the middle of a field"},
		{"\x30\x08\x00\x01t\x04\x01\x00\x01\x00", packet.ProtocolError, "twice"},
		{"\x30\x06\x00\x01t\x02\x0b\x01", packet.Malformed, "the property 0x0b"},
		{"\x30\x07\x00\x01t\x03\x23\x00\x00", packet.TopicAliasInvalid, "alias is 0"},
		{"\x80\x07\x00\x01\x00\x00\x01t\x00", packet.Malformed, "reserved flags"},
		{"\x82\x07\x00\x01\x00\x00\x01t\x30", packet.ProtocolError, "the options 00110000"},
		{"\xc0\x01\x00", packet.Malformed, "follow its last field"},
		{"\x10\x00", packet.ProtocolError, "may not send CONNECT"},
		{"\xf0\x00", packet.ProtocolError, "may not send AUTH"},
	} {
		c := v.connect(0, "c")
		c.write("\x32\x07\x00\x01t\x00\x01\x00!" + each.sent)
		equal(v, "what came before", receive[*v5.Puback](c).ReasonCode, 0)
		c.expectEnd(each.reason)
		v.expectIncident(each.words)
		bystander.expect("t", "!", 1)
	}
}

func testLogins(v *tenant) {
	n := v.nodes[0]
	user := func(name, password string) connectOption {
		return func(p *v5.Connect) {
			p.Username, p.Password, p.UsernameFlag, p.PasswordFlag = name, []byte(password), name != "", name != ""
		}
	}
	vhostOf := func(c *client) string {
		equal(v, "CONNACK", c.connack.ReasonCode, 0)
		name := c.socket.LocalAddr().String() + " -> " + c.socket.RemoteAddr().String()
		shown := n.Connections(connstats.Query{Name: &name})[0]
		equal(v, "the protocol", shown.Protocol, "MQTT 5-0")
		return shown.Vhost
	}
	refusal := func(addr string, option connectOption) packet.Reason {
		return packet.Reason(v.try(addr, "c", option).connack.ReasonCode)
	}
	equal(v, "a wrong password", refusal(n.addr, user(v.name, "wrong")), packet.BadCredentials)
	equal(v, "a forbidden vhost", refusal(n.addr, user(v.name, v.name)), packet.NotAuthorized)
	equal(v, "no credentials", refusal(n.listen(v, Config{RefuseAnonymous: true}), user("", "")), packet.BadCredentials)
	equal(v, "the anonymous user's vhost", vhostOf(v.try(n.addr, "c", user("", ""))), "/")
	equal(v, "the listener's vhost", vhostOf(v.try(n.listen(v, Config{Vhost: v.name}), "c", user(v.name, v.name))), v.name)

	mapped := n.listen(v, Config{})
	_, port, _ := net.SplitHostPort(mapped)
	mapping, _ := json.Marshal(map[string]string{port: v.name})
	_, err := v.routes.PutGlobalParameter(v.Context(), router.GlobalParameter{Name: "mqtt_port_to_vhost_mapping", Value: mapping})
	must(v, err)
	equal(v, "the port's vhost", vhostOf(v.try(mapped, "c", user(v.name, v.name))), v.name)

	must(v, v.routes.Auth().SetUserLimits(v.Context(), v.name, auth.Limits{auth.MaxConnections: 0}))
	equal(v, "over a limit", refusal(mapped, user(v.name, v.name)), packet.QuotaExceeded)
}

func testPermissions(v *tenant) {
	own := `^devices\.{client_id}\.`
	_, err := v.routes.Auth().PutTopicPermission(v.Context(), auth.TopicPermission{User: v.name, Vhost: v.name, Exchange: "amq.topic", Write: own, Read: own})
	must(v, err)
	equal(v, "a forbidden will", packet.Reason(v.try(v.nodes[0].addr, "c", withWill("x", v5.Properties{})).connack.ReasonCode), packet.NotAuthorized)
	c := v.connect(0, "c", lasting).subscribe("devices/c/#", 1)
	for _, filter := range []string{"#", "$share/g/#"} {
		equal(v, filter, c.subscribeWith(v5.Properties{}, v5.SubOptions{Topic: filter}), packet.NotAuthorized)
	}
	for qos := range byte(2) {
		equal(v, "a forbidden topic", c.deliver(c.message("devices/d/x", "", qos+1)), packet.NotAuthorized)
		equal(v, "a forbidden retained one", c.retain("devices/d/x", "x", qos+1), packet.NotAuthorized)
	}
	for range v.nodes[0].state.AllRetained(v.name) {
		v.Error("a forbidden message is retained")
	}
	v.permit("^mqtt-subscription-", ".*", ".*")
	equal(v, "a forbidden share", c.subscribeWith(v5.Properties{}, v5.SubOptions{Topic: "$share/g/devices/c/x"}), packet.NotAuthorized)
	c = v.connect(0, "c", lasting)
	c.publish("devices/c/x.y", "allowed", 1)
	c.expect("devices/c/x.y", "allowed", 1)
	c.publish("devices/d/x", "", 0)
	c.expectEnd(packet.NotAuthorized)

	old := v.dial3("old")
	old.write("\x82\x06\x00\x01\x00\x01#\x00")
	old.expectNext("\x90\x03\x00\x01\x80")
	old.write("\x32\x05\x00\x01t\x00\x01")
	old.expectBytes("")
}

func TestAlarmsStopOnlyPublishes(t *testing.T) {
	t.Parallel()
	v := newTenant(t, startCluster(t, 1))
	n := v.nodes[0]
	v.declareBound(router.QueueDeclaration{Name: "q"}, router.Binding{Key: "blocked"})
	c := v.connect(0, "c", window(1)).subscribe("t", 1)
	c.publish("t", "1", 1)
	c.publish("t", "2", 1)
	first := c.peek("t", "1", 1)

	n.Usage.Store(&alarm.Usage{MemoryUsed: 1})
	eventually(t, "the alarm is raised", n.Config.Alarms.Blocking)
	c.send(c.message("blocked", "", 1))
	c.ack(first)
	c.send(new(v5.Pingreq))
	receive[*v5.Pingresp](c)
	c.peek("t", "2", 1)
	equal(t, "the messages during the alarm", v.depth("q"), 0)

	n.Usage.Store(&alarm.Usage{})
	receive[*v5.Puback](c)
	equal(t, "the messages after it", v.depth("q"), 1)

	go n.stop()
	c.expectEnd(packet.ServerShuttingDown)
}
