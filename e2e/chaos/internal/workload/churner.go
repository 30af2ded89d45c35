package workload

import (
	"errors"
	"fmt"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/chaos/internal/history"
)

const (
	churners = 3
	// All churners work on the same three names, and change them every so often. A call with an unknown
	// outcome may take effect at any time, so a name that has seen many proves little.
	generation = 4 * time.Second
	// Churners act on a common beat, so that their calls race.
	beat = 250 * time.Millisecond
)

// The kinds of object, which begin their names.
const queueKind, exchangeKind, bindingKind = "queue", "exchange", "binding"

func kindOf(object string) string {
	kind, _, _ := strings.Cut(object, ".")
	return kind
}

// A churner declares, deletes and looks for queues, exchanges and bindings.
type churner struct{ client }

func (c churner) work(s *session) error {
	for !c.restless(s.transport) {
		pause(c.working, beat-c.Now()%beat)
		if c.working.Err() != nil {
			break
		}
		kinds, now := []string{queueKind, exchangeKind, bindingKind}, c.Now()
		op := history.Operation{
			Object:  fmt.Sprintf("%s.%d", kinds[int(now/beat)%len(kinds)], now/generation),
			Verb:    []history.Verb{history.Declare, history.Delete, history.Look}[c.IntN(3)],
			Session: s.number,
		}
		if op.Verb == history.Declare {
			op.Variant = 1
			if kindOf(op.Object) != bindingKind {
				op.Variant += c.IntN(2)
			}
		}
		if err := c.perform(s, op); err != nil {
			return err
		}
	}
	return nil
}

func (c churner) perform(s *session, op history.Operation) error {
	ch, err := s.connection.Channel() // one for each call, as a refusal closes it
	if err != nil {
		return err
	}
	op.Called = c.Now()
	err = call(ch, op)
	op.Returned = c.Now()
	refusal, refused := errors.AsType[*amqp.Error](err)
	switch {
	case err == nil:
		op.Result = history.OK
	case op.Verb == history.Look && (errors.Is(err, errUnroutable) || refused && refusal.Code == amqp.NotFound):
		op.Result, err = history.Absent, nil
	case op.Verb == history.Declare && refused && refusal.Code == amqp.PreconditionFailed:
		op.Result, err = history.Conflict, nil
	}
	c.record(func(h *history.History) { h.Operations = append(h.Operations, op) })
	if err != nil {
		return fmt.Errorf("%s %s: %w", op.Verb, op.Object, err)
	}
	return ch.Close()
}

func call(ch *amqp.Channel, op history.Operation) (err error) {
	type method struct {
		kind string
		verb history.Verb
	}
	switch name := op.Object; (method{kindOf(name), op.Verb}) {
	case method{queueKind, history.Declare}:
		_, err = ch.QueueDeclare(name, true, false, false, false, amqp.Table{"x-queue-type": "quorum", "x-max-length": op.Variant})
	case method{queueKind, history.Delete}:
		_, err = ch.QueueDelete(name, false, false, false)
	case method{queueKind, history.Look}:
		_, err = ch.QueueDeclarePassive(name, true, false, false, false, nil)
	case method{exchangeKind, history.Declare}:
		err = ch.ExchangeDeclare(name, []string{amqp.ExchangeDirect, amqp.ExchangeTopic}[op.Variant-1], true, false, false, false, nil)
	case method{exchangeKind, history.Delete}:
		err = ch.ExchangeDelete(name, false, false)
	case method{exchangeKind, history.Look}:
		err = ch.ExchangeDeclarePassive(name, amqp.ExchangeDirect, true, false, false, false, nil)
	case method{bindingKind, history.Declare}:
		err = ch.QueueBind(sink, name, exchange, false, nil)
	case method{bindingKind, history.Delete}:
		err = ch.QueueUnbind(sink, name, exchange, nil)
	case method{bindingKind, history.Look}:
		err = probe(ch, name)
	}
	return err
}

var errUnroutable = errors.New("the message was returned")

// probe finds out whether a key is bound, as a publisher would.
func probe(ch *amqp.Channel, key string) error {
	returned := ch.NotifyReturn(make(chan amqp.Return, 1))
	if err := ch.Confirm(false); err != nil {
		return err
	}
	confirm, err := ch.PublishWithDeferredConfirm(exchange, key, true, false, amqp.Publishing{})
	switch {
	case err != nil:
		return err
	case !confirm.Wait():
		return amqp.ErrClosed
	case len(returned) > 0:
		return errUnroutable
	}
	return nil
}
