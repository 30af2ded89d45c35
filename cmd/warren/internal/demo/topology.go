package demo

import (
	"context"
	"maps"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/cmd/warren/internal/amqpclient"
)

// The shop's exchanges.
const (
	events        = "shop"
	notifications = "notifications"
	graveyard     = "shop.dead"
)

var exchanges = []struct{ name, kind string }{{events, "topic"}, {notifications, "fanout"}, {graveyard, "fanout"}}

// retained adds to a queue's arguments those that make it keep its past.
func retained(arguments amqp.Table) amqp.Table {
	arguments["x-retain"], arguments["x-retain-bytes"] = "1h", 16<<20
	return arguments
}

var queues = []struct {
	name      string
	exchange  string // or "" if the queue is reached by its name alone
	key       string
	arguments amqp.Table
}{
	{"orders", events, "order.*", retained(amqp.Table{"x-max-length": 10_000})},
	{"payments", events, "order.created", retained(amqp.Table{
		"x-max-length": 10_000, "x-delivery-limit": 3, "x-dead-letter-exchange": graveyard,
		"x-delayed-retry-type": "all", "x-delayed-retry-backoff": "exponential", "x-delayed-retry-min": 2_000,
	})},
	{"payment-timeouts", events, "timeout.payment", amqp.Table{"x-max-length": 10_000}},
	{"shipping", events, "payment.captured", retained(amqp.Table{"x-max-length": 10_000, "x-dead-letter-exchange": graveyard})},
	{"parcel-scans", events, "scan.*", retained(amqp.Table{
		"x-max-length": 10_000, "x-ordered-by": "header:" + parcelHeader,
		"x-delayed-retry-type": "all", "x-delayed-retry-min": 10_000, "x-delayed-retry-max": 30_000,
	})},
	{"invoices", events, "invoice.#", amqp.Table{"x-max-length": 2_000}},
	{"refunds", events, "refund.due", retained(amqp.Table{"x-max-length": 10_000})},
	{refundChecks, "", "", amqp.Table{"x-max-length": 10_000}},
	{"emails", notifications, "", retained(amqp.Table{"x-max-length": 10_000})},
	{"text-messages", notifications, "", amqp.Table{"x-message-ttl": 45_000}}, // nobody reads it
	{"dead-letters", graveyard, "", retained(amqp.Table{"x-max-length": 500})},
}

func declare(_ context.Context, channel *amqpclient.Channel) error {
	for _, x := range exchanges {
		if err := channel.ExchangeDeclare(x.name, x.kind, true, false, false, false, nil); err != nil {
			return err
		}
	}
	for _, q := range queues {
		arguments := amqp.Table{"x-queue-type": "quorum", "x-queue-leader-locator": "balanced"}
		maps.Copy(arguments, q.arguments)
		if _, err := channel.QueueDeclare(q.name, true, false, false, false, arguments); err != nil {
			return err
		}
		if q.exchange == "" {
			continue
		}
		if err := channel.QueueBind(q.name, q.key, q.exchange, false, nil); err != nil {
			return err
		}
	}
	return channel.ExchangeBind(notifications, "parcel.*", events, false, nil)
}
