package amqp

import (
	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/session"
)

// commandOverheadBytes is about what a waiting command costs beyond its frames.
const commandOverheadBytes = 256

// A command is a method that has been read, with its content.
type command struct {
	id      wire.ID
	bytes   int
	waits   bool // on the cluster
	execute func(*session.Batch) error
}

// waits reports whether a method may have to wait on the cluster.
func waits(m wire.Method) bool {
	switch m.(type) {
	case *wire.BasicAck, *wire.BasicNack, *wire.BasicReject, *wire.BasicQos, *wire.BasicRecover, *wire.BasicRecoverAsync,
		*wire.ConfirmSelect, *wire.TxSelect, *wire.TxRollback, *wire.ChannelFlow, *wire.ChannelCloseOk:
		return false
	}
	return true
}

// commands executes a channel's commands one at a time: on the connection's reader, or on a worker from
// a command that waits until the channel has caught up.
type commands struct {
	work.Sequence[command]
	ch *channel
}

// submit executes a command in its turn. Only the reader calls it, with its batch. It waits for the worker if
// the command does not fit the connection's backlog.
func (q *commands) submit(batch *session.Batch, cmd command) {
	if q.Busy() && q.Add(cmd, cmd.bytes+commandOverheadBytes) {
		return
	}
	q.awaitIdle(batch)
	if cmd.waits {
		q.Start(func() { q.catchUp(cmd) })
	} else {
		q.ch.failOn(cmd.execute(batch), cmd.id)
	}
}

func (q *commands) catchUp(first command) {
	c := q.ch.conn
	_ = c.Session().InBatch(func(batch *session.Batch) error {
		for cmd, ok := first, true; ok; cmd, ok = q.Take() {
			c.AwaitOutbox()
			if cmd.waits {
				batch.Flush()
			}
			q.ch.failOn(cmd.execute(batch), cmd.id)
		}
		return nil
	})
}

// awaitIdle pauses the reader until the channel has no worker. A worker ends with its connection.
func (q *commands) awaitIdle(batch *session.Batch) {
	if q.Busy() {
		batch.Flush()
		q.Wait()
	}
}

// hasBacklog reports whether the worker has more to do than to wait for an answer.
func (q *commands) hasBacklog() bool {
	waiting, taken := q.Backlog()
	return waiting > 0 || taken.id == wire.BasicPublishID
}
