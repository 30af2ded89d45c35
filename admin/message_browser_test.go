package admin_test

import (
	"errors"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
)

// supportDesk starts a node whose queue "orders" holds one message. The user "support" has the tag
// message_browser and three empty patterns. So has "watcher", but with all of RabbitMQ's tags instead.
func supportDesk(t *testing.T) (n *node, support caller) {
	n = start(t, broker.Config{})
	const nothing = `"vhost":"/","configure":"","write":"","read":""`
	n.operator.do("POST /api/definitions", `{"vhosts":[{"name":"other"}],
		"users":[{"name":"support","password":"secret","tags":"message_browser"},
			{"name":"watcher","password":"secret","tags":"administrator,monitoring,policymaker,management,impersonator"}],
		"permissions":[{"user":"support",`+nothing+`},{"user":"watcher",`+nothing+`}],
		"queues":[{"vhost":"/","name":"orders","durable":true,"arguments":{"x-retain":"1h"}},
			{"vhost":"/","name":"spare","durable":true},{"vhost":"other","name":"orders","durable":true}]}`).is(204)
	n.guest.do("POST /api/exchanges/%2F/amq.default/publish", `{"routing_key":"orders","payload":"first","properties":{"message_id":"m1"}}`).is(200)
	return n, n.guest.as("support", "secret")
}

func TestMessageBrowserSeesTheMessagesOfItsOwnVhosts(t *testing.T) {
	n, support := supportDesk(t)
	const orders, trace = "GET /api/queues/%2F/orders", "GET /api/trace/%2F?message_id=m1"
	support.do(orders+"/messages", "").is(200).has("messages.#.payload", `["first"]`)
	support.do(orders+"/keys", "").is(200)
	support.do(trace, "").is(200).has("#.queue", `["orders"]`)
	support.do("GET /api/queues/other/orders/messages", "").is(401)
	support.do("GET /api/nodes", "").is(401)

	_, err := n.channel(t, "owner").QueueDeclare("private", false, false, true, false, nil)
	must(t, err)
	support.do("GET /api/queues/%2F/private/messages", "").mentions("exclusive access")

	watcher := n.guest.as("watcher", "secret")
	watcher.do(orders+"/messages", "").is(401)
	watcher.do(trace, "").is(200).has("#", "0")
	// An administrator may name any vhost, but the tag counts only where it has a permission.
	n.guest.do("PUT /api/users/watcher", `{"password":"secret","tags":"administrator,message_browser"}`).is(204)
	watcher.do(orders+"/messages", "").is(200)
	watcher.do("GET /api/queues/other/orders/messages", "").is(401)

	exported := n.guest.do("GET /api/definitions", "").is(200).body
	n.guest.do("PUT /api/users/support", `{"password":"secret","tags":"management"}`).is(204)
	support.do(orders+"/messages", "").is(401)
	n.guest.do("DELETE /api/users/support", "").is(204)
	n.guest.do("POST /api/definitions", exported).is(204)
	support.do(orders+"/messages", "").is(200)
	support.do("DELETE /api/queues/%2F/orders/contents", "").is(401)
}

func TestMessageBrowserChangesNothing(t *testing.T) {
	n, support := supportDesk(t)
	const orders = " /api/queues/%2F/orders"
	for _, r := range [][2]string{
		{"DELETE" + orders, ""},
		{"DELETE" + orders + "/contents", ""},
		{"PUT" + orders, `{"durable":true}`},
		{"POST" + orders + "/get", `{"count":1,"ackmode":"ack_requeue_true"}`},
		{"POST" + orders + "/get", `{"count":1,"ackmode":"ack_requeue_false"}`},
		{"POST" + orders + "/action", `{"verb":"discard","all":true}`},
		{"POST" + orders + "/action", `{"verb":"release","all":true}`},
		{"POST" + orders + "/action", `{"verb":"replay","all":true}`},
		{"POST" + orders + "/action", `{"verb":"move","all":true,"target":"spare"}`},
		{"DELETE" + orders + "/action/1", ""},
		{"POST" + orders + "/rewind", `{"since":0}`},
		{"POST" + orders + "/backup", ""},
		{"POST /api/exchanges/%2F/amq.default/publish", `{"routing_key":"orders","payload":"second"}`},
		{"POST /api/bindings/%2F/e/amq.fanout/q/orders", `{}`},
		{"PUT /api/policies/%2F/empty", `{"pattern":"","definition":{"max-length":0}}`},
		{"POST /api/prepared/%2F", `{"id":"x","user":"guest","decision":"rollback"}`},
	} {
		support.do(r[0], r[1]).is(401)
	}

	conn, err := amqp.Dial("amqp://support:secret@" + n.AMQPAddr())
	must(t, err)
	defer conn.Close()
	for name, attempt := range map[string]func(*amqp.Channel) error{
		"purge":  func(ch *amqp.Channel) error { _, err := ch.QueuePurge("orders", false); return err },
		"delete": func(ch *amqp.Channel) error { _, err := ch.QueueDelete("orders", false, false, false); return err },
		"get":    func(ch *amqp.Channel) error { _, _, err := ch.Get("orders", false); return err },
		"bind":   func(ch *amqp.Channel) error { return ch.QueueBind("orders", "", "amq.fanout", false, nil) },
		"consume": func(ch *amqp.Channel) error {
			_, err := ch.Consume("orders", "", false, false, false, false, nil)
			return err
		},
		// An empty pattern matches the empty name, which stands for the channel's last queue.
		"purge with no name": func(ch *amqp.Channel) error {
			_, err := ch.QueueDeclarePassive("orders", true, false, false, false, nil)
			must(t, err)
			_, err = ch.QueuePurge("", false)
			return err
		},
	} {
		ch, err := conn.Channel()
		must(t, err)
		err = attempt(ch)
		if refusal, ok := errors.AsType[*amqp.Error](err); !ok || refusal.Code != amqp.AccessRefused {
			t.Errorf("%s gives %v, want 403", name, err)
		}
	}
	support.do("GET"+orders+"/messages", "").has("messages.#.[payload,deliveries]", `[["first",0]]`)
}
