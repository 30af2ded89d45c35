//go:build unix

package protocols

import (
	"slices"
	"strconv"
	"strings"
	"testing"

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
	// A session that has published at QoS 2 has a queue of packet IDs, which must not count as left behind.
	lasting := guest(e)
	lasting.session = "publisher"
	publisher := mqtt5.connect(e, nodes[2], lasting)
	e.Chan(0).BoundQueue("amq.topic", "readings", nil)
	e.Must(Err(publisher.publishOriginal("readings")))
	publisher.close()
	e.True(slices.ContainsFunc(get[[]struct{ Name string }](e, "queues/"+e.Vhost), func(q struct{ Name string }) bool {
		return q.Name == "amq.warren.mqtt.publisher"
	}), "the session has no queue of packet IDs")

	target.AwaitReady()
	said := warren(e, "migrate", "--yes", "--vhost", e.Vhost, "--from", nodes[0].APIURL(), "--to", target.APIURL())
	for _, text := range []string{"retained messages and wills stay at the source", "without its packet IDs", "only the properties that AMQP 0-9-1 has"} {
		e.True(strings.Contains(said, text), "the plan does not say %q:\n%s", text, said)
	}
	for _, a := range absences {
		e.Equal("the message in "+a.name, Receive(e, "the message in "+a.name, a.comeBack(e, target)).message, a.carries(m))
	}
}
