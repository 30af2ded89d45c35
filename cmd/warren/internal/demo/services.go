package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/cmd/warren/internal/amqpclient"
)

const (
	prefetch       = 5
	paymentTimeout = 2 * time.Minute
	// bankOutage outlasts a payment's retries. Replayed after that, the payment goes through.
	bankOutage = 40 * time.Second
)

var services = []service{
	{"storefront", storefront},
	{"order-service", consumer("orders", acknowledge)},
	{"payment-service", consumer("payments", charge)},
	{"timeout-watcher", consumer("payment-timeouts", acknowledge)},
	{"warehouse", transactional(consumer("shipping", ship))},
	{"parcel-tracker-1", consumer("parcel-scans", track)},
	{"parcel-tracker-2", consumer("parcel-scans", track)},
	{"refund-desk", refundDesk},
	{"refund-checker", consumer(refundChecks, answerCheck)},
	{"accounts", consumer("refunds", acknowledge)},
	{"mailer", consumer("emails", acknowledge)},
	{"invoice-printer", consumer("invoices", hang)},
	{"legacy-reports", redeclare},
}

type order struct {
	ID       int64     `json:"order_id"`
	Customer string    `json:"customer"`
	Items    []item    `json:"items"`
	Cents    int       `json:"total_cents"`
	Bank     string    `json:"bank"`
	Address  string    `json:"address"`
	PlacedAt time.Time `json:"placed_at"`
}

type item struct {
	Product  string `json:"product"`
	Quantity int    `json:"quantity"`
}

var products = []string{"carrots", "clover hay", "willow tunnel", "dandelion tea", "radish seeds"}

const (
	unreliableBank = "Foxhole Trust"
	closedBank     = "Stoat & Sons"
	unknownAddress = "The old oak, third root"
)

// newOrder makes the nth order of a run. The faults come early, so that nobody waits long to see them.
func newOrder(n int) (o order, key string) {
	now := time.Now()
	o = order{
		ID: now.UnixMilli(), Customer: fmt.Sprintf("c-%04d", rand.IntN(10_000)), Cents: 250 + rand.IntN(9_000),
		Items: []item{{products[rand.IntN(len(products))], 1 + rand.IntN(4)}}, Bank: "Meadow Savings",
		Address: fmt.Sprintf("%d Burrow Lane", 1+rand.IntN(99)), PlacedAt: now.UTC().Truncate(time.Second),
	}
	switch {
	case n%25 == 1:
		o.Bank = unreliableBank
	case n%100 == 3:
		o.Bank = closedBank
	case n%50 == 0:
		o.Address = unknownAddress
	}
	if n%15 == 2 {
		return o, "order.eu.created" // one word too many for order.*
	}
	return o, "order.created"
}

// reference is the correlation ID of all that follows from an order.
func (o order) reference() string { return "order-" + strconv.FormatInt(o.ID, 36) }

func (o order) message() amqp.Publishing {
	body, _ := json.Marshal(o) // it has nothing that can fail
	return amqp.Publishing{
		ContentType: "application/json", DeliveryMode: amqp.Persistent, Body: body,
		MessageId: o.reference(), CorrelationId: o.reference(), Timestamp: o.PlacedAt, AppId: "shop",
	}
}

// storefront takes two or three orders a second, in slow waves.
func storefront(ctx context.Context, channel *amqpclient.Channel) error {
	for n := 0; ctx.Err() == nil; n++ {
		o, key := newOrder(n)
		timeout := o.message()
		timeout.Headers = amqp.Table{"x-deliver-at": o.PlacedAt.Add(paymentTimeout).UnixMilli()}
		if err := errors.Join(
			channel.Publish(events, key, false, false, o.message()),
			channel.Publish(events, "timeout.payment", false, false, timeout),
		); err != nil {
			return err
		}
		perSecond := 2.5 + math.Sin(float64(time.Now().Unix())/25)
		pause(ctx, time.Duration((0.7+0.6*rand.Float64())/perSecond*float64(time.Second)))
	}
	return ctx.Err()
}

func consumer(queue string, handle func(*amqpclient.Channel, amqp.Delivery) error) program {
	return func(_ context.Context, channel *amqpclient.Channel) error {
		if err := channel.Qos(prefetch, 0, false); err != nil {
			return err
		}
		deliveries, err := channel.Consume(queue, queue+"-worker", false, false, false, false, nil)
		if err != nil {
			return err
		}
		for delivery := range deliveries {
			if err := handle(channel, delivery); err != nil {
				return err
			}
		}
		return errors.New("the consumer was cancelled")
	}
}

func acknowledge(_ *amqpclient.Channel, d amqp.Delivery) error { return d.Ack(false) }

// hang fills its prefetch, and so its queue is stuck.
func hang(*amqpclient.Channel, amqp.Delivery) error { return nil }

func charge(channel *amqpclient.Channel, d amqp.Delivery) error {
	var o order
	if json.Unmarshal(d.Body, &o) != nil || o.Bank == closedBank {
		return d.Reject(false)
	}
	if o.Bank == unreliableBank && time.Since(o.PlacedAt) < bankOutage {
		return d.Nack(false, true)
	}
	invoice := amqp.Publishing{
		ContentType: "application/pdf", CorrelationId: o.reference(),
		Body: fmt.Appendf(nil, "%%PDF-1.7\n%%\xe2\xe3\xcf\xd3\n%% Invoice for order %d\n%%%%EOF\n", o.ID),
	}
	return errors.Join(
		channel.Publish(events, "payment.captured", false, false, o.message()),
		channel.Publish(events, "invoice.due", false, false, invoice),
		d.Ack(false),
	)
}

// redeclare is an old program, which still believes in a queue's former arguments and is refused with 406.
func redeclare(ctx context.Context, channel *amqpclient.Channel) error {
	_, err := channel.QueueDeclare("orders", true, false, false, false, retained(amqp.Table{
		"x-queue-type": "quorum", "x-queue-leader-locator": "balanced", "x-max-length": 500, "x-message-ttl": 60_000,
	}))
	pause(ctx, 2*time.Minute)
	return err
}
