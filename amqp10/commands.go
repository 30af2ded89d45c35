package amqp10

import (
	"bytes"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/session"
)

const (
	// maxBacklogBytes bounds a connection's frames that wait behind slow ones. When it is reached, the reader
	// waits for the channel whose frame does not fit.
	maxBacklogBytes = 4 << 20
	// frameOverheadBytes is about what a waiting frame costs beyond its body.
	frameOverheadBytes = 64
)

// workers are the goroutines on which a connection's channels wait for the cluster.
type workers struct {
	running sync.WaitGroup

	mu           sync.Mutex // also guards each channel's backlog
	backlogBytes int        // of all channels
}

// commands handles a channel's frames one at a time: on the connection's reader, or on a worker from a step
// that waits until the channel has caught up.
type commands struct {
	ch        *channel
	hasWorker atomic.Bool // set by the reader; cleared by the worker under workers.mu
	worker    sync.WaitGroup
	backlog   [][]byte // the bodies of frames
}

// busy reports whether a worker owns the channel. If not, the reader does.
func (q *commands) busy() bool { return q.hasWorker.Load() }

// submit handles a frame in its turn. Only the reader calls it. An error ends the connection.
func (q *commands) submit(batch *session.Batch, f *frame) error {
	if q.busy() && q.enqueue(f.body) {
		return nil
	}
	q.awaitIdle(batch)
	return q.ch.handle(batch, f)
}

// finishSlowly runs the last step of a frame's handling, which waits on the cluster. It may go on after the
// return, so the step must not refer to the frame's bytes, and the caller must leave the channel alone.
func (q *commands) finishSlowly(batch *session.Batch, step func()) {
	q.ch.flushOutcomes()
	batch.Flush()
	if q.busy() {
		step()
		return
	}
	q.hasWorker.Store(true)
	q.worker.Add(1)
	q.ch.conn.workers.running.Go(func() {
		defer q.worker.Done()
		step()
		_ = q.ch.conn.Session().InBatch(q.catchUp)
	})
}

func (q *commands) catchUp(batch *session.Batch) error {
	c := q.ch.conn
	for body := q.dequeue(); body != nil; body = q.dequeue() {
		c.AwaitOutbox()
		f := frame{body: body}
		_ = f.parse() // the reader has checked it
		if err := q.ch.handle(batch, &f); err != nil {
			q.ch.Close()
			c.Abort(err)
		}
		q.ch.flushOutcomes()
	}
	return nil
}

// enqueue copies a frame's body to the backlog, unless that is full or the worker has just left.
func (q *commands) enqueue(body []byte) bool {
	w := &q.ch.conn.workers
	w.mu.Lock()
	defer w.mu.Unlock()
	if !q.busy() || w.backlogBytes+len(body)+frameOverheadBytes > maxBacklogBytes {
		return false
	}
	w.backlogBytes += len(body) + frameOverheadBytes
	q.backlog = append(q.backlog, bytes.Clone(body))
	return true
}

// dequeue takes the next body. If there is none, the channel is the reader's again.
func (q *commands) dequeue() (body []byte) {
	w := &q.ch.conn.workers
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(q.backlog) == 0 {
		q.backlog = nil
		q.hasWorker.Store(false)
		return nil
	}
	body, q.backlog[0] = q.backlog[0], nil
	q.backlog = q.backlog[1:]
	w.backlogBytes -= len(body) + frameOverheadBytes
	return body
}

// awaitIdle pauses the reader until the channel has no worker. A worker ends with its connection.
func (q *commands) awaitIdle(batch *session.Batch) {
	if q.busy() {
		batch.Flush()
		q.worker.Wait()
	}
}

// hasBacklog reports whether the worker has taken on frames beyond the step that it began with.
func (q *commands) hasBacklog() bool {
	w := &q.ch.conn.workers
	w.mu.Lock()
	defer w.mu.Unlock()
	return q.backlog != nil
}
