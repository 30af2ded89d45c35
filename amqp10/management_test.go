package amqp10

import (
	"reflect"
	"strings"
	"testing"

	goamqp "github.com/Azure/go-amqp"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/session"
)

// A manager is a client of the management node.
type manager struct {
	*testNode
	requests *goamqp.Sender
	replies  *goamqp.Receiver
	sent     uint64
}

type object = map[string]any

func (n *testNode) manager() *manager {
	s, paired, settled := n.dial(), object{"paired": true}, goamqp.SenderSettleModeSettled.Ptr()
	return &manager{
		testNode: n,
		requests: n.sender(s, managementAddress, &goamqp.SenderOptions{Name: "pair", Properties: paired, SettlementMode: settled}),
		replies:  n.receiver(s, managementAddress, &goamqp.ReceiverOptions{Name: "pair", Properties: paired, RequestedSenderSettleMode: settled}),
	}
}

// try takes a request such as "GET /queues/q".
func (m *manager) try(request string, body any) (*goamqp.Message, error) {
	method, path, _ := strings.Cut(request, " ")
	m.sent++
	properties := &goamqp.MessageProperties{MessageID: m.sent, Subject: &method, To: &path, ReplyTo: new("$me")}
	if err := m.requests.Send(m.ctx, &goamqp.Message{Properties: properties, Value: body}, nil); err != nil {
		return nil, err
	}
	return m.replies.Receive(m.ctx, nil)
}

// expect returns the body of the reply.
func (m *manager) expect(status, request string, body any) any {
	m.t.Helper()
	reply, err := m.try(request, body)
	must(m.t, err)
	if p := reply.Properties; *p.Subject != status || p.CorrelationID != any(m.sent) {
		m.t.Fatalf("%s: got %s for request %v, want %s for %d: %v", request, *p.Subject, p.CorrelationID, status, m.sent, reply.Value)
	}
	return reply.Value
}

func (m *manager) expectValue(status, request string, body, want any) {
	m.t.Helper()
	if got := m.expect(status, request, body); !reflect.DeepEqual(got, want) {
		m.t.Fatalf("%s:\n got %#v\nwant %#v", request, got, want)
	}
}

func TestManagement(t *testing.T) {
	t.Parallel()
	var users *auth.Service
	n := startNode(t, func(c *session.Config, _ *Config) { users = c.Router.Auth() })
	_, err := users.PutPermission(n.ctx, auth.Permission{User: "guest", Vhost: "/", Configure: "^[^!]", Write: "^[^!]", Read: "^[^!]"})
	must(t, err)

	n.run("queues", func(t *testing.T, n *testNode) {
		m, path, arguments := n.manager(), "/queues/a%2Fb%20c+d", object{"x-queue-type": "quorum", "x-max-length": int32(5)}
		want := object{
			"name": "a/b c+d", "vhost": "/", "type": "quorum", "durable": true, "exclusive": false, "auto_delete": false, "arguments": arguments,
			"leader": "node", "replicas": []string{"node"}, "message_count": uint64(0), "consumer_count": uint32(0),
		}
		m.expect("404", "GET "+path, nil)
		m.expectValue("201", "PUT "+path, object{"arguments": arguments}, want)
		m.expectValue("200", "PUT "+path, object{"arguments": arguments, "durable": true}, want)
		m.expect("409", "PUT "+path, object{"arguments": object{"x-queue-type": "quorum"}})
		n.fill(path, "1", "2")
		want["message_count"] = uint64(2)
		m.expectValue("200", "GET "+path, nil, want)
		m.expectValue("200", "DELETE "+path+"/messages", nil, object{"message_count": uint64(2)})
		n.fill(path, "3")
		m.expectValue("200", "DELETE "+path, nil, object{"message_count": uint64(1)})
		m.expectValue("200", "DELETE "+path, nil, object{"message_count": uint64(0)})
		m.expect("404", "DELETE "+path+"/messages", nil)

		m.expect("201", "PUT /queues/mine", object{"exclusive": true})
		n.manager().expect("400", "DELETE /queues/mine", nil)
	})

	n.run("exchanges and bindings", func(t *testing.T, n *testNode) {
		m := n.manager()
		m.expect("204", "PUT /exchanges/first", object{"type": "headers"})
		m.expect("204", "PUT /exchanges/second", object{})
		m.expect("409", "PUT /exchanges/second", object{"type": "topic"})
		m.expect("201", "PUT /queues/bound", object{})
		const key, escaped = "a;b&c=d+e f", "a%3Bb%26c%3Dd%2Be%20f"
		toExchange := object{"source": "first", "destination_exchange": "second", "binding_key": key, "arguments": object{"kind": "order"}}
		toQueue := object{"source": "second", "destination_queue": "bound", "binding_key": key, "arguments": map[any]any{}}
		m.expect("204", "POST /bindings", toExchange)
		m.expect("204", "POST /bindings", toQueue)
		sender := n.sender(n.dial(), "/exchanges/first/"+escaped, nil)
		routed := func() bool {
			_, accepted := n.outcome(sender, &goamqp.Message{ApplicationProperties: object{"kind": "order"}, Data: [][]byte{{}}}).(*goamqp.StateAccepted)
			return accepted
		}
		if !routed() {
			t.Fatal("the bindings do not route")
		}

		query := "GET /bindings?src=first&dste=second&key=" + escaped
		found := m.expect("200", query, nil).([]any)
		toExchange["location"] = found[0].(object)["location"]
		m.expectValue("200", query, nil, []any{toExchange})
		m.expectValue("200", query+"x", nil, []any(nil))
		m.expect("204", "DELETE /bindings/src=first;dste=second;key="+escaped+";args=", nil)
		m.expect("204", "DELETE /bindings/src=first;dste=second;key="+escaped+";args=another", nil)
		if !routed() {
			t.Fatal("a binding with other arguments was removed")
		}
		m.expect("204", "DELETE "+toExchange["location"].(string), nil)
		if routed() {
			t.Fatal("the binding is still there")
		}

		query = "GET /bindings?src=second&dstq=bound&key=" + escaped
		toQueue["location"] = "/bindings/src=second;dstq=bound;key=" + escaped + ";args="
		m.expectValue("200", query, nil, []any{toQueue})
		m.expect("204", "DELETE /bindings/src=second;dstq=bound;key=a%3Bb&c=d+e%20f;args=", nil)
		m.expectValue("200", query, nil, []any(nil))

		m.expect("204", "DELETE /exchanges/second", nil)
		m.expect("204", "PUT /exchanges/second", object{"type": "topic"})
	})

	n.run("the address of direct replies", func(t *testing.T, n *testNode) {
		m := n.manager()
		address := n.receiver(n.dial(), "", &goamqp.ReceiverOptions{
			DynamicAddress: true, SourceCapabilities: []string{"rabbitmq:volatile-queue"}, SourceExpiryPolicy: goamqp.ExpiryPolicyLinkDetach,
			RequestedSenderSettleMode: goamqp.SenderSettleModeSettled.Ptr(),
		}).Address()
		if got := m.expect("200", "GET "+address, nil).(object); got["consumer_count"] != any(uint32(1)) || got["vhost"] != "/" {
			t.Errorf("got %v", got)
		}
		m.expect("404", "GET "+address+"x", nil)
	})

	n.run("a bad request costs only its reply", func(t *testing.T, n *testNode) {
		m := n.manager()
		for _, c := range []struct {
			request       string
			body          any
			status, cause string
		}{
			{"PATCH /queues/q", nil, "400", "no such request"},
			{"GET queues", nil, "400", "no such request"},
			{"GET /queues/%zz", nil, "400", "not percent-encoded"},
			{"PUT /queues/", object{}, "400", "empty name"},
			{"PUT /queues/a%0Ab", object{}, "400", "line feed"},
			{"PUT /queues/" + strings.Repeat("q", 256), object{}, "400", "the limit is 255"},
			{"PUT /queues/amq.q", object{}, "403", "reserved prefix"},
			{"PUT /queues/q", "text", "400", "must be a map"},
			{"PUT /queues/q", object{"colour": "red"}, "400", `cannot have "colour"`},
			{"PUT /queues/q", object{"durable": "yes"}, "400", `"durable" cannot be of type string`},
			{"PUT /queues/q", object{"arguments": map[any]any{int64(1): 1}}, "400", "a key must be a string"},
			{"PUT /queues/q", object{"arguments": object{"x-message-ttl": "soon"}}, "400", "x-message-ttl"},
			{"PUT /exchanges/x", object{"type": "unheard-of"}, "400", "unheard-of"},
			{"PUT /exchanges/", object{}, "403", "default"},
			{"DELETE /exchanges/amq.topic", nil, "403", "amq.topic"},
			{"POST /bindings", object{"source": "amq.topic"}, "400", "either destination_queue or"},
			{"POST /bindings", object{"source": "", "destination_queue": "q"}, "403", "default exchange"},
			{"POST /bindings", object{"source": "amq.topic", "destination_queue": "missing"}, "400", "no queue 'missing'"},
			{"GET /bindings?src=a&key=", nil, "400", "either dstq or dste"},
			{"DELETE /bindings/nonsense", nil, "400", "either dstq or dste"},
			{"PUT /auth/tokens", "text", "400", "must be a binary"},
		} {
			if got := m.expect(c.status, c.request, c.body).(string); !strings.Contains(got, c.cause) {
				t.Errorf("%s: want %q, and got %q", c.request, c.cause, got)
			}
		}
		m.expect("204", "PUT /auth/tokens", []byte("token"))
		n.awaitIncident(`cannot have "colour"`)
	})

	n.run("a missing permission ends the session", func(t *testing.T, n *testNode) {
		n.declare("!theirs")
		for request, body := range map[string]any{
			"PUT /queues/!new": object{}, "DELETE /queues/!theirs": nil, "DELETE /queues/!theirs/messages": nil, "PUT /exchanges/!new": object{},
			"POST /bindings": object{"source": "amq.topic", "destination_queue": "!theirs"},
			"DELETE /bindings/src=amq.topic;dstq=!theirs;key=;args=": nil,
		} {
			_, err := n.manager().try(request, body)
			expectError(t, err, "amqp:unauthorized-access")
		}
	})
}
