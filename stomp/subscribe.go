package stomp

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
	"github.com/warrenmq/warren/stomp/internal/frame"
)

func (r *reader) subscribe(f *frame.Frame) error {
	c := r.conn
	from, err := c.destinationOf(f)
	if err != nil {
		return err
	}
	sub, err := c.subscriptionOf(f, from)
	if err != nil {
		return err
	}
	r.batch.Flush()
	switch from.kind {
	case toTopic, toExchange:
		return c.subscribeBound(sub, from, f)
	case toQueue:
		if err := c.ensureQueue(sub.queue, f.Headers); err != nil {
			return err
		}
	}
	return c.consume(sub, f)
}

func (c *connection) subscriptionOf(f *frame.Frame, from destination) (*subscription, error) {
	key, err := subscriptionKeyOf(f)
	if err != nil {
		return nil, err
	}
	if c.subscriptions.find(key.tag()) != nil {
		return nil, refuse("Duplicated subscription identifier", "A subscription identified by '%s' already exists.", key.tag())
	}
	mode, known := ackModes[f.Headers.Get("ack")]
	if !known {
		return nil, refuse("Invalid header", "'ack' must be auto, client or client-individual, not %q\n", f.Headers.Get("ack"))
	}
	return &subscription{subscriptionKey: key, mode: mode, queue: strings.Clone(from.key), isTopic: from.kind == toTopic}, nil
}

// subscribeBound gives a subscription a queue of its own. If it fails, it leaves no new queue behind to fill up.
func (c *connection) subscribeBound(sub *subscription, from destination, f *frame.Frame) error {
	defaults, err := subscriptionQueue(from, sub.subscriptionKey, f.Headers)
	if err != nil {
		return err
	}
	status, err := c.declare(defaults, f.Headers)
	if err != nil {
		return err
	}
	sub.queue = status.Name
	err = c.Session().Bind(c.Context(), router.Binding{Source: strings.Clone(from.exchange), Destination: sub.queue, Key: strings.Clone(from.key)})
	if err == nil {
		err = c.consume(sub, f)
	}
	if err != nil && status.Created {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(c.Context()), session.CloseTimeout)
		defer cancel()
		_, _ = c.Session().Delete(ctx, sub.queue, true, false) // the first error is the one to tell
	}
	return err
}

// consume starts a subscription as its frame says.
func (c *connection) consume(sub *subscription, f *frame.Frame) error {
	var prefetch uint64
	arguments, err := consumerArguments(f.Headers)
	if i := f.Headers.Index("prefetch-count"); i >= 0 && err == nil {
		prefetch, err = parseNumber(f.Headers[i], 16)
	}
	if err != nil {
		return err
	}
	filter, err := c.streamFilter(sub.queue, f.Headers)
	if err != nil {
		return err
	}
	var answer session.Encoder
	if id, asked := f.Headers.Lookup("receipt"); asked {
		answer = c.receiptEncoder(id)
	}
	c.channel.Consumers.SetPrefetch(int(prefetch))
	return c.start(sub, session.Subscription{Arguments: arguments, Filter: filter}, answer)
}

// start adds a subscription and its consumer, in that order, so that each delivery finds it.
func (c *connection) start(sub *subscription, options session.Subscription, answer session.Encoder) error {
	options.Tag, options.Queue, options.NoAck = sub.tag(), sub.queue, sub.mode == ackAuto
	c.subscriptions.add(sub)
	return c.channel.Consumers.Start(options, answer)
}

func consumerArguments(headers frame.Headers) (arguments field.Table, err error) {
	for _, name := range []string{"x-priority", consumerTimeoutHeader} {
		if i := headers.Index(name); i >= 0 {
			value, err := typedValue(headers[i], "integer")
			if err != nil {
				return nil, err
			}
			arguments = arguments.With(name, value)
		}
	}
	if text, ok := headers.Lookup("x-stream-offset"); ok {
		arguments = arguments.With("x-stream-offset", streamOffset(text))
	}
	return arguments, nil
}

// streamOffset leaves it to the stream to read any other text, such as first or 7D, or to refuse it.
func streamOffset(text string) field.Value {
	kind, number, _ := strings.Cut(text, "=")
	switch n, err := strconv.ParseInt(number, 10, 64); {
	case err == nil && kind == "offset":
		return field.Int(n)
	case err == nil && kind == "timestamp":
		return field.Time(time.Unix(max(n, 0), 0))
	}
	return field.String(strings.Clone(text))
}

// streamFilter returns nil if the subscription gets every message. Only a stream has a filter, since any
// other queue would lose what that skips.
func (c *connection) streamFilter(queue string, headers frame.Headers) (func(*message.Message) bool, error) {
	list, filtered := headers.Lookup("x-stream-filter")
	if !filtered {
		return nil, nil
	}
	if d, err := c.Session().Describe(c.Context(), queue); err != nil || d.Queue.Type != router.Stream {
		return nil, err
	}
	if len(list) > maxSubscriptionNameBytes {
		return nil, refuse("Invalid header", "'x-stream-filter' may have at most %d bytes\n", maxSubscriptionNameBytes)
	}
	wanted, matchUnfiltered := strings.Split(strings.Clone(list), ","), flag(headers, "x-stream-match-unfiltered", false)
	return func(m *message.Message) bool {
		var p message.Properties
		_ = p.Parse(m.Properties) // they were checked when it was published
		value, _ := p.Header("x-stream-filter-value")
		text, has := value.Text()
		return has && slices.Contains(wanted, text) || !has && matchUnfiltered
	}, nil
}

// unsubscribe leaves what has been delivered to be settled.
func (r *reader) unsubscribe(f *frame.Frame) error {
	c := r.conn
	key, err := subscriptionKeyOf(f)
	if err != nil {
		return err
	}
	sub := c.subscriptions.find(key.tag())
	if sub == nil {
		// Nothing is lost, and the subscription may just have ended with its queue. So the connection stays, as in RabbitMQ.
		err := answering(f, refuse("No subscription found", "UNSUBSCRIBE must refer to an existing subscription.\nSubscription to %s not found.\n", key))
		e, _ := asRefusal(err)
		c.Record(incident.Channel, e)
		c.send(e.frame())
		return nil
	}
	if err := c.channel.Consumers.Cancel(key.tag()); err != nil {
		return err
	}
	c.subscriptions.remove(key.tag())
	if sub.isTopic && durable(f.Headers, false) {
		if _, err := c.Session().Delete(c.Context(), sub.queue, false, false); err != nil {
			return err
		}
	}
	return c.receipt(f)
}
