package amqp

import "github.com/warrenmq/warren/amqp/internal/wire"

const (
	// maxBacklogBytes bounds a connection's commands that wait behind slow ones. When it is reached, the
	// reader waits for the channel whose command does not fit.
	maxBacklogBytes = 4 << 20
	// commandOverheadBytes is about what a waiting command costs beyond its frames.
	commandOverheadBytes = 256
)

// A command is a method that has been read, with its content.
type command struct {
	id    wire.ID
	bytes int
	waits bool // on the cluster
	run   func() error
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

// submit runs a command in its turn: here on the reader if it can, and otherwise on the channel's worker.
func (ch *channel) submit(cmd command) {
	if ch.busy.Load() && ch.enqueue(cmd) {
		return
	}
	ch.awaitIdle()
	if !cmd.waits {
		ch.check(cmd.run(), cmd.id)
		return
	}
	ch.busy.Store(true)
	ch.worker.Add(1)
	ch.conn.workers.Go(func() {
		defer ch.worker.Done()
		ch.work(cmd)
	})
}

// enqueue adds a command to the backlog, unless that is full or the worker has just left.
func (ch *channel) enqueue(cmd command) bool {
	c := ch.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	cmd.bytes += commandOverheadBytes
	if !ch.busy.Load() || c.backlogBytes+cmd.bytes > maxBacklogBytes {
		return false
	}
	c.backlogBytes += cmd.bytes
	ch.backlog.Push(cmd)
	return true
}

// dequeue takes the next command. If there is none, the channel is the reader's again.
func (ch *channel) dequeue() (cmd command, ok bool) {
	c := ch.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if ch.backlog.Len() == 0 {
		ch.busy.Store(false)
		ch.publishing = false
		return cmd, false
	}
	cmd = ch.backlog.Items()[0]
	ch.backlog.Drop(1)
	c.backlogBytes -= cmd.bytes
	ch.publishing = cmd.id == wire.BasicPublishID
	return cmd, true
}

func (ch *channel) work(cmd command) {
	c := ch.conn
	for ok := true; ok; cmd, ok = ch.dequeue() {
		c.awaitRoom()
		if cmd.waits {
			c.session.Flush()
		}
		ch.check(cmd.run(), cmd.id)
	}
	c.session.Flush()
}

// awaitIdle pauses the reader until the channel has no worker. A worker ends with its connection.
func (ch *channel) awaitIdle() {
	if ch.busy.Load() {
		ch.conn.session.Flush()
		ch.worker.Wait()
	}
}

// hasBacklog reports whether the worker has more to do than to wait for an answer.
func (ch *channel) hasBacklog() bool {
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	return ch.backlog.Len() > 0 || ch.publishing
}
