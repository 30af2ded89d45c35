package amqp

import (
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/session"
)

const (
	// maxBacklogBytes bounds a connection's commands that wait behind slow ones. When it is reached, the
	// reader waits for the channel whose command does not fit.
	maxBacklogBytes = 4 << 20
	// commandOverheadBytes is about what a waiting command costs beyond its frames.
	commandOverheadBytes = 256
)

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

// workers are the goroutines on which a connection's channels wait for the cluster.
type workers struct {
	running sync.WaitGroup

	mu           sync.Mutex // also guards each channel's backlog
	backlogBytes int        // of all channels
}

// commands executes a channel's commands one at a time: on the connection's reader, or on a worker from
// a command that waits until the channel has caught up.
type commands struct {
	ch        *channel
	hasWorker atomic.Bool // set by the reader; cleared by the worker under workers.mu
	worker    sync.WaitGroup

	// Guarded by workers.mu.
	backlog    []command
	publishing bool // the command last taken from the backlog is a publish
}

// busy reports whether a worker owns the channel. If not, the reader does.
func (q *commands) busy() bool { return q.hasWorker.Load() }

// submit executes a command in its turn. Only the reader calls it, with its batch.
func (q *commands) submit(batch *session.Batch, cmd command) {
	if q.busy() && q.enqueue(cmd) {
		return
	}
	q.awaitIdle(batch)
	if !cmd.waits {
		q.ch.failOn(cmd.execute(batch), cmd.id)
		return
	}
	q.hasWorker.Store(true)
	q.worker.Add(1)
	q.ch.conn.workers.running.Go(func() {
		defer q.worker.Done()
		q.work(cmd)
	})
}

// enqueue adds a command to the backlog, unless that is full or the worker has just left.
func (q *commands) enqueue(cmd command) bool {
	w := &q.ch.conn.workers
	w.mu.Lock()
	defer w.mu.Unlock()
	cmd.bytes += commandOverheadBytes
	if !q.busy() || w.backlogBytes+cmd.bytes > maxBacklogBytes {
		return false
	}
	w.backlogBytes += cmd.bytes
	q.backlog = append(q.backlog, cmd)
	return true
}

// dequeue takes the next command. If there is none, the channel is the reader's again.
func (q *commands) dequeue() (cmd command, ok bool) {
	w := &q.ch.conn.workers
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(q.backlog) == 0 {
		q.backlog, q.publishing = nil, false
		q.hasWorker.Store(false)
		return cmd, false
	}
	cmd, q.backlog[0] = q.backlog[0], command{}
	q.backlog = q.backlog[1:]
	w.backlogBytes -= cmd.bytes
	q.publishing = cmd.id == wire.BasicPublishID
	return cmd, true
}

func (q *commands) work(first command) {
	c := q.ch.conn
	_ = c.Session().InBatch(func(batch *session.Batch) error {
		for cmd, ok := first, true; ok; cmd, ok = q.dequeue() {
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
	if q.busy() {
		batch.Flush()
		q.worker.Wait()
	}
}

// hasBacklog reports whether the worker has more to do than to wait for an answer.
func (q *commands) hasBacklog() bool {
	w := &q.ch.conn.workers
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(q.backlog) > 0 || q.publishing
}
