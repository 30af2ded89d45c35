//go:build unix

package protocols

import (
	"errors"
	"io"
	"net"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	. "github.com/warrenmq/warren/e2e/internal/harness"
)

type recentError struct {
	Reason string
	Client struct{ Connection string }
}

// errorOf waits for the entry of a connection in the errors. A later one with the same reason would take its place.
func errorOf(e *Env, what string, conn net.Conn) (found recentError) {
	e.Helper()
	e.Eventually(what+" is in the errors", func() bool {
		for _, found = range get[[]recentError](e, "errors") {
			if from, _, _ := strings.Cut(found.Client.Connection, " "); from == conn.LocalAddr().String() {
				return true
			}
		}
		return false
	})
	return found
}

// ends waits until a subscription has ended, with nothing delivered.
func ends(e *Env, what string, deliveries <-chan delivery) {
	e.Helper()
	select {
	case d, open := <-deliveries:
		e.True(!open, "%s has got %+v", what, d)
	case <-time.After(Patience):
		e.Fatalf("%s goes on", what)
	}
}

func TestTheWrongProtocolIsNamedInTheErrors(t *testing.T) {
	e, n := New(t), nodes[1]
	openings := map[string]string{
		"AMQP 0-9-1": ProtocolHeader,
		"AMQP 1.0":   "AMQP\x03\x01\x00\x00",
		"MQTT":       "\x10\x0d\x00\x04MQTT\x04\x02\x00\x00\x00\x01a",
		"STOMP":      "CONNECT\naccept-version:1.2\n\n\x00",
		"HTTP":       "GET /ws HTTP/1.1\r\nHost: localhost\r\n\r\n",
		"TLS":        "\x16\x03\x01\x00\x08\x01\x00\x00\x04\x03\x03\x00\x00",
	}
	for _, port := range []struct{ name, address, expects string }{
		{"AMQP", n.AMQPAddr, "AMQP"}, {"MQTT", n.MQTTAddr, "MQTT"}, {"STOMP", n.STOMPAddr, "STOMP"},
		{"Web MQTT", n.WebMQTTAddr, "HTTP"}, {"Web STOMP", n.WebSTOMPAddr, "HTTP"},
	} {
		for spoken, opening := range openings {
			if strings.HasPrefix(spoken, port.expects) {
				continue
			}
			what, conn := spoken+" on the port of "+port.name, dialTCP(e, port.address)
			e.Must(Err(io.WriteString(conn, opening)))
			e.Must(conn.SetReadDeadline(time.Now().Add(Patience)))
			e.True(!errors.Is(Err(io.Copy(io.Discard, conn)), os.ErrDeadlineExceeded), "%s is left open", what)
			if reason := errorOf(e, what, conn).Reason; !strings.Contains(reason, "speaks "+spoken) {
				t.Errorf("%s: the reason is %q", what, reason)
			}
		}
	}
}

var tooLarge = regexp.MustCompile("large|exceeds")

func TestABadFrameCostsOnlyItsConnection(t *testing.T) {
	e, n := New(t), nodes[1]
	for _, p := range protocols {
		key := e.Unique("key")
		bystander := p.connect(e, n, guest(e))
		deliveries := p.subscribe(e, bystander, key)
		for fault, frame := range map[string]string{"a malformed frame": p.malformed, "an oversized frame": p.oversized} {
			what, conn := fault+" of "+p.name, p.dial(e, n)
			offender, err := p.open(e, n, conn, guest(e))
			e.Must(err)
			own := p.subscribe(e, offender, "nothing")
			e.Must(Err(io.WriteString(conn, frame)))
			ends(e, "the sender of "+what, own)
			if reason := errorOf(e, what, conn).Reason; tooLarge.MatchString(reason) != (frame == p.oversized) {
				t.Errorf("%s: the reason is %q", what, reason)
			}
		}
		e.Must(bystander.publish(key, message{body: "unharmed", persistent: true}))
		e.Equal("the bystander's message", Receive(e, "a message in "+p.name, deliveries).body, "unharmed")
	}
}
