package amqp

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/amqp/internal/ledger"
	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/quorum"
)

type channelState uint32

const (
	channelOpen    channelState = iota
	channelClosing              // we have sent channel.close, and ignore all but its answer
	channelEnded
)

var (
	commandPool ledger.Pool[command]
	unackedPool ledger.Pool[ledger.Entry[unacked]]
)

// A channel runs its commands one at a time. Whoever runs them is its owner: the connection's
// reader, or a worker while busy is set.
type channel struct {
	conn   *connection
	number uint16
	state  atomic.Uint32 // a channelState; changed under mu

	meter   meter
	partial *partial // the reader's

	busy       atomic.Bool // set by the reader; cleared by the worker under conn.mu
	worker     sync.WaitGroup
	backlog    ledger.Queue[command] // guarded by conn.mu
	publishing bool                  // the command last taken from the backlog is a publish; guarded by conn.mu

	// The owner's.
	lastQueue    string // what an empty queue name stands for
	replyAddress string // of the direct reply-to consumer, if there is one
	used         bool   // it has given the queues work that a close should wait for
	tx           *transaction

	// mu makes a delivery's tag, its place in the output and the calls about its ticket one step, so
	// that a close comes wholly before or after them.
	mu             sync.Mutex
	consumers      map[string]*consumer
	retired        map[*consumer]struct{} // cancelled, with deliveries still unacked
	lastTag        uint64
	unacked        ledger.Ledger[unacked]
	uncommitted    []settlement // taken from unacked by the open transaction
	committing     bool         // uncommitted is in use, so releasing must wait
	transactional  bool
	prefetch       int         // for consumers yet to start; 0: no limit
	sharedPrefetch int         // for all consumers together; 0: no limit
	inFlight       int         // the deliveries that count against it
	alarm          *time.Timer // runs only while something unacked has a deadline
	alarmAt        instant     // never while it does not run

	// Guarded by conn.out.mu.
	confirms *ledger.Confirms // nil before confirm.select; the owner may compare it with nil unlocked
	ready    []*consumer      // those with something to write, next first
	listed   bool             // in conn.out.ready
	sealed   bool             // the channel's last frame is in the output
}

func newChannel(c *connection, number uint16) *channel {
	return &channel{
		conn:    c,
		number:  number,
		backlog: ledger.NewQueue(&commandPool),
		unacked: ledger.New(&unackedPool),
		alarmAt: never,
	}
}

func (ch *channel) is(state channelState) bool { return channelState(ch.state.Load()) == state }

// handle runs any method but basic.publish.
func (ch *channel) handle(method wire.Method) error {
	switch method.(type) {
	case *wire.ChannelClose:
		ch.closeForClient()
		return nil
	case *wire.ChannelCloseOk:
		if ch.is(channelClosing) {
			ch.forget()
		}
	}
	if !ch.is(channelOpen) {
		return nil
	}
	switch m := method.(type) {
	case *wire.ChannelFlow:
		if !m.Active {
			return reply.Errorf(reply.NotImplemented, "active=false")
		}
		return ch.answer(false, &wire.ChannelFlowOk{Active: true}, nil)
	case *wire.AccessRequest: // from AMQP 0-8; some clients still send it
		return ch.answer(false, &wire.AccessRequestOk{Ticket: 1}, nil)
	case *wire.ExchangeDeclare:
		return ch.answer(m.NoWait, &wire.ExchangeDeclareOk{}, ch.declareExchange(m))
	case *wire.ExchangeDelete:
		return ch.answer(m.NoWait, &wire.ExchangeDeleteOk{}, ch.deleteExchange(m))
	case *wire.ExchangeBind:
		return ch.answer(m.NoWait, &wire.ExchangeBindOk{}, ch.bindExchange(m))
	case *wire.ExchangeUnbind:
		return ch.answer(m.NoWait, &wire.ExchangeUnbindOk{}, ch.unbindExchange(m))
	case *wire.QueueDeclare:
		return ch.declareQueue(m)
	case *wire.QueueBind:
		return ch.answer(m.NoWait, &wire.QueueBindOk{}, ch.bindQueue(m))
	case *wire.QueueUnbind:
		return ch.answer(false, &wire.QueueUnbindOk{}, ch.unbindQueue(m))
	case *wire.QueuePurge:
		return ch.purgeQueue(m)
	case *wire.QueueDelete:
		return ch.deleteQueue(m)
	case *wire.BasicQos:
		return ch.answer(false, &wire.BasicQosOk{}, ch.qos(m))
	case *wire.BasicConsume:
		return ch.consume(m)
	case *wire.BasicCancel:
		return ch.answer(m.NoWait, &wire.BasicCancelOk{Tag: m.Tag}, ch.cancel(m.Tag))
	case *wire.BasicGet:
		return ch.get(m)
	case *wire.BasicAck:
		return ch.settle(m.DeliveryTag, m.Multiple, quorum.Ack)
	case *wire.BasicNack:
		return ch.settle(m.DeliveryTag, m.Multiple, refusal(m.Requeue, quorum.Return))
	case *wire.BasicReject:
		return ch.settle(m.DeliveryTag, false, refusal(m.Requeue, quorum.Fail))
	case *wire.BasicRecover:
		return ch.answer(false, &wire.BasicRecoverOk{}, ch.requeueAll(m.Requeue))
	case *wire.BasicRecoverAsync:
		return ch.requeueAll(m.Requeue)
	case *wire.ConfirmSelect:
		return ch.answer(m.NoWait, &wire.ConfirmSelectOk{}, ch.selectConfirms())
	case *wire.TxSelect:
		return ch.answer(false, &wire.TxSelectOk{}, ch.selectTransactions())
	case *wire.TxCommit:
		return ch.answer(false, &wire.TxCommitOk{}, ch.commit())
	case *wire.TxRollback:
		return ch.answer(false, &wire.TxRollbackOk{}, ch.rollBack())
	}
	return reply.Errorf(reply.CommandInvalid, "unimplemented method")
}

// answer sends m unless the method failed or wants no answer. It returns err.
func (ch *channel) answer(noWait bool, m wire.Method, err error) error {
	if err == nil && !noWait {
		ch.send(m, nil)
	}
	return err
}

// check closes the channel, or the connection, if a command has failed.
func (ch *channel) check(err error, cause wire.ID) {
	if err != nil {
		ch.mu.Lock()
		defer ch.mu.Unlock()
		ch.fail(blame(err, cause))
	}
}

// fail raises an exception. It frees the channel's messages without waiting for the client, which
// may have stopped reading. The caller holds mu.
func (ch *channel) fail(e exception) {
	if e.fault.Code.Hard() {
		ch.leaveOpen(channelEnded)
		ch.conn.abort(e)
	} else if ch.leaveOpen(channelClosing) {
		ch.seal(&wire.ChannelClose{Code: uint16(e.fault.Code), Text: e.fault.Text, Cause: e.cause})
		ch.conn.note(incident.Channel, e.whole)
		level := slog.LevelDebug
		if e.cause == 0 { // no call of the client's returns this error, so it may go unseen
			level = slog.LevelWarn
		}
		ch.conn.log(level, "AMQP channel closed", "channel", ch.number, "reason", e.fault.Text)
	}
}

// end frees the channel's messages and reports whether it was still open.
func (ch *channel) end() bool {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	return ch.leaveOpen(channelEnded)
}

// leaveOpen moves an open channel to another state, and reports whether it did. The caller holds mu.
func (ch *channel) leaveOpen(to channelState) bool {
	if !ch.state.CompareAndSwap(uint32(channelOpen), uint32(to)) {
		return false
	}
	if !ch.committing {
		ch.release()
	}
	return true
}

// release gives all that the channel holds back to the queues. The caller holds mu.
func (ch *channel) release() {
	ch.restoreUncommitted()
	var fetched []quorum.Ticket
	ch.unacked.RemoveThrough(ch.lastTag, func(_ uint64, u unacked) {
		if u.consumer == nil {
			fetched = append(fetched, u.ticket)
		}
	})
	if len(fetched) > 0 {
		ch.conn.session.Settle(quorum.Lost, fetched)
	}
	for _, k := range ch.consumers {
		k.count(-1)
		k.stop()
		k.close()
	}
	for k := range ch.retired {
		k.close()
	}
	ch.consumers, ch.retired = nil, nil
	ch.stopAlarm()
}

func (ch *channel) closeForClient() {
	if !ch.end() {
		if ch.is(channelClosing) { // the closes crossed; the client still answers ours
			ch.conn.out.send(ch.number, &wire.ChannelCloseOk{})
		}
		return
	}
	if ch.used {
		ctx, cancel := context.WithTimeout(ch.conn.ctx, drainTimeout)
		defer cancel()
		_ = ch.conn.session.Drain(ctx) // the work goes on after a timeout
	}
	// One step for the reader, so that a client which has seen close-ok finds the channel's place free.
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	ch.seal(&wire.ChannelCloseOk{})
	ch.conn.drop(ch)
}

func (ch *channel) forget() {
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	ch.state.Store(uint32(channelEnded))
	ch.conn.drop(ch)
}

// drop takes a channel off the books, and keeps its counts. The caller holds mu, and owns the channel.
func (c *connection) drop(ch *channel) {
	if c.channels[ch.number] != ch {
		return
	}
	delete(c.channels, ch.number)
	ch.dropTransaction()
	traffic := ch.meter.read()
	c.closedTraffic.Add(&traffic)
	c.server.channelsClosed.Add(1)
	c.server.quotas.Release(c.channelKey())
}
