package amqp10

import (
	"slices"
	"strconv"

	"github.com/warrenmq/warren/amqp10/internal/convert"
	"github.com/warrenmq/warren/amqp10/internal/filter"
	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
)

// volatileQueue is the capability of a dynamic source that stands for direct reply-to.
const volatileQueue = "rabbitmq:volatile-queue"

var supportedOutcomes = []string{"amqp:accepted:list", "amqp:rejected:list", "amqp:released:list", "amqp:modified:list"}

// errBrowsing refuses what a JMS queue browser asks for. It does not look at our answer, and would empty the queue.
var errBrowsing = wire.Errorf(wire.NotImplemented, "only a stream has the distribution-mode copy: to read a queue takes its messages")

// errSelector refuses a link whose client may not look at our answer either, and would take others' messages.
var errSelector = wire.Errorf(wire.NotImplemented, "JMS selectors are not supported: route by a headers exchange, or read a stream with amqp:sql-filter")

// outgoing is the part of a link on which we send: a consumer's deliveries, or the management node's replies.
type outgoing struct {
	tag string // its consumer's
	// settled says that the client sends no outcomes. The consumer acks all the same, when a message has been
	// encoded whole, so that one which is left waiting for the window is not lost.
	settled         bool
	fromQueue       bool
	maxMessageBytes uint64   // the client's limit; 0: none
	replies         *replies // nil for a consumer

	limit uint32 // the delivery count up to which the client has given credit; the owner's

	// Guarded by connection.mu.
	count  uint32   // the link's delivery count, with the messages that wait for the window
	unsent []uint64 // the tags of the deliveries that were dropped when it was detached
}

// attachOutgoing sends the answer if it accepts the link.
func (l *link) attachOutgoing(request *wire.Attach, answer wire.Attach) error {
	if request.Source == nil {
		return wire.Errorf(wire.InvalidField, "a link on which the client receives must have a source")
	}
	answer.Target = request.Target
	answer.Source = &wire.Source{
		Terminus: request.Source.Terminus, DistributionMode: "move",
		DefaultOutcome: wire.DeliveryState{Kind: wire.Released}, Outcomes: supportedOutcomes,
	}
	if request.Source.Address == managementAddress {
		return l.attachReplies(request, &answer)
	}
	sub, err := l.subscription(request, answer.Source)
	if err != nil {
		return err
	}
	ch := l.ch
	l.out = &outgoing{
		tag: sub.Tag, fromQueue: !sub.DirectReplies, maxMessageBytes: request.MaxMessageSize,
		settled: request.SenderSettleMode == wire.Settled || sub.DirectReplies,
	}
	ch.conn.mu.Lock()
	ch.consumers[sub.Tag] = l
	ch.conn.mu.Unlock()
	ch.Out.HoldCancels() // and it has no credit yet, so nothing can precede the answer
	defer ch.Out.ReleaseCancels()
	if err := ch.Consumers.Start(sub, nil); err != nil {
		return err
	}
	if sub.DirectReplies {
		answer.Source.Terminus = dynamicTerminus(&request.Source.Terminus, convert.QueueAddress(ch.Consumers.ReplyAddress(sub.Tag)))
	}
	ch.send(&answer)
	return nil
}

// subscription works out what a link is to consume, and describes that in the source of the answer.
func (l *link) subscription(request *wire.Attach, answer *wire.Source) (sub session.Subscription, err error) {
	source := request.Source
	sub = session.Subscription{Tag: strconv.Itoa(int(l.handle)), Credited: true}
	switch {
	case source.Dynamic && slices.Contains(source.Capabilities, volatileQueue):
		sub.DirectReplies, sub.NoAck = true, true
		return sub, requireSettled(request, "direct replies")
	case source.Dynamic:
		sub.Queue, err = l.declareTemporaryQueue()
		answer.Terminus = dynamicTerminus(&source.Terminus, convert.QueueAddress(sub.Queue))
	default:
		sub.Queue, err = l.resolveSource(source.Address)
	}
	if err != nil {
		return sub, err
	}
	if priority := request.Properties.Get("rabbitmq:priority"); !priority.IsNull() {
		number, ok := priority.Int()
		if !ok {
			return sub, wire.Errorf(wire.InvalidField, "rabbitmq:priority must be an integer, and is of type %s", priority.Type())
		}
		sub.Arguments = field.Table{{Name: "x-priority", Value: field.Int(number)}}
	}
	if filter.HasSelector(source.Filter) {
		return sub, errSelector
	}
	// A failure here is left to the consumer's start, which checks the user's right first.
	c := l.ch.conn
	switch d, err := c.Session().Describe(c.Context(), sub.Queue); {
	case err != nil:
		return sub, nil
	case d.Queue.Type == router.Stream:
	case source.DistributionMode == "copy" && l.temporaryQueue == "":
		return sub, errBrowsing
	default:
		return sub, nil
	}
	filters, err := filter.Parse(source.Filter)
	answer.DistributionMode, answer.Filter = "copy", filters.InForce
	sub.Arguments, sub.Filter = sub.Arguments.Merge(filters.Arguments), filters.Match
	return sub, err
}

func requireSettled(request *wire.Attach, what string) error {
	if request.SenderSettleMode == wire.Unsettled {
		return wire.Errorf(wire.InvalidField, "%s are sent settled, so snd-settle-mode cannot be unsettled", what)
	}
	return nil
}

// resolveSource returns the queue that an address stands for.
func (l *link) resolveSource(text string) (queue string, err error) {
	c := l.ch.conn
	a, err := parseAddress(text)
	switch {
	case err != nil:
		return "", err
	case a.isQueue():
		return a.key, c.ensureQueue(&a)
	case !a.v1 || a.exchange == "":
		return "", wire.Errorf(wire.InvalidField, "a source must be /queues/QUEUE, and %.300q is not", text)
	}
	if queue, err = l.declareTemporaryQueue(); err != nil {
		return "", err
	}
	return queue, c.Session().Bind(c.Context(), router.Binding{Source: a.exchange, Destination: queue, Key: a.key})
}

func (l *link) creditConsumer(flow *wire.Flow) {
	l.out.learnCredit(flow)
	l.ch.Consumers.Grant(l.out.tag, session.Credit{Limit: l.out.limit, Drain: flow.Drain, Report: flow.Echo})
}

// cancelConsumer returns when the writer will be given no more for the link.
func (l *link) cancelConsumer() {
	ch := l.ch
	ch.conn.mu.Lock()
	count := l.out.count
	ch.conn.mu.Unlock()
	// Without credit, what is on its way goes back unflagged, and is not sent to a client that has stopped listening.
	ch.Consumers.Grant(l.out.tag, session.Credit{Limit: count})
	if err := ch.Consumers.Cancel(l.out.tag); err != nil {
		ch.Fail(err)
	}
}

// requeue gives back the messages of a detached link.
func (l *link) requeue() {
	ch := l.ch
	var held []uint64
	ch.conn.mu.Lock()
	delete(ch.consumers, l.out.tag)
	for id, d := range ch.unsettled {
		if d.link == l {
			held = append(held, d.tag)
			delete(ch.unsettled, id)
		}
	}
	unsent := l.out.unsent
	l.out.unsent = nil
	ch.conn.mu.Unlock()
	slices.Sort(held)
	ch.settle(session.Lost, held)
	ch.settle(session.Peek, unsent)
}
