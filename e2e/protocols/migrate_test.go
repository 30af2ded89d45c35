//go:build unix

package protocols

import (
	"strconv"
	"strings"
	"testing"

	paho3 "github.com/eclipse/paho.mqtt.golang"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

func TestSubscribersFindTheirMessagesAfterAMigration(t *testing.T) {
	e := New(t)
	target := testcluster.New(t, 1, testcluster.AllProtocols).Nodes[0]
	target.Launch()
	var absences []absence
	m := message{body: "\x00\xff", persistent: true, contentType: "application/x-order", correlationID: "basket-7", colour: "red", origin: "shop"}
	for i, p := range protocols {
		a := leave(e, p, "session-"+strconv.Itoa(i))
		e.Must(p.connect(e, nodes[2], guest(e)).publish(a.key, p.carries(m)))
		absences = append(absences, a)
	}
	leavePacketIDs(e)
	owed := leaveRetainedNotice(e)

	target.AwaitReady()
	said := warren(e, "migrate", "--yes", "--vhost", e.Vhost, "--from", nodes[0].APIURL(), "--to", target.APIURL())
	for _, text := range []string{"retained messages and wills stay at the source", "without its packet IDs", "only the properties that AMQP 0-9-1 has"} {
		e.True(strings.Contains(said, text), "the plan does not say %q:\n%s", text, said)
	}
	for _, a := range absences {
		e.Equal("the message in "+a.name, Receive(e, "the message in "+a.name, a.comeBack(e, target)).message, a.carries(m))
	}
	arrived := On(t, []string{target.URL()})
	arrived.Vhost = e.Vhost
	arrived.Chan(0).Holds(owed)
}

// leavePacketIDs has a lasting session publish at QoS 2. Its queue of packet IDs must not count as left behind.
func leavePacketIDs(e *Env) {
	lasting := guest(e)
	lasting.session = "publisher"
	publisher := mqtt5.connect(e, nodes[2], lasting)
	e.Must(Err(publisher.publishOriginal("readings")))
	publisher.close()
	e.Chan(0).WaitCounts("amq.warren.mqtt.publisher", 2, 0)
}

// leaveRetainedNotice returns the queue of a session that has not acknowledged a retained message.
func leaveRetainedNotice(e *Env) (queue string) {
	const topic = "door"
	l, received := guest(e), make(chan struct{}, 1)
	c := paho3.NewClient(paho3.NewClientOptions().AddBroker("tcp://" + nodes[1].MQTTAddr).SetUsername(l.mqttUser()).SetPassword(l.password).
		SetClientID("owed").SetCleanSession(false).SetAutoAckDisabled(true).SetAutoReconnect(false))
	e.Must(await(c.Connect()))
	e.Must(await(c.Publish(topic, 1, true, "open")))
	e.Must(await(c.Subscribe(topic, 1, func(paho3.Client, paho3.Message) { received <- struct{}{} })))
	Receive(e, "the retained message", received)
	c.Disconnect(uint(Patience.Milliseconds()))
	queue = "mqtt-subscription-owedqos1"
	e.Chan(0).WaitCounts(queue, 1, 0)
	return queue
}
