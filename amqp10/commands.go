package amqp10

import (
	"bytes"

	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/session"
)

// frameOverheadBytes is about what a waiting frame costs beyond its body.
const frameOverheadBytes = 64

// commands handles a channel's frames one at a time: on the connection's reader, or on a worker from a step
// that waits until the channel has caught up.
type commands struct {
	work.Sequence[[]byte] // of the bodies of frames
	ch                    *channel
}

// submit handles a frame in its turn. Only the reader calls it. An error ends the connection.
func (q *commands) submit(batch *session.Batch, f *frame) error {
	if q.Busy() && q.Add(bytes.Clone(f.body), len(f.body)+frameOverheadBytes) {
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
	if q.Busy() {
		step()
		return
	}
	q.Start(func() {
		step()
		_ = q.ch.conn.Session().InBatch(q.catchUp)
	})
}

func (q *commands) catchUp(batch *session.Batch) error {
	c := q.ch.conn
	for body, ok := q.Take(); ok; body, ok = q.Take() {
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

// awaitIdle pauses the reader until the channel has no worker. A worker ends with its connection.
func (q *commands) awaitIdle(batch *session.Batch) {
	if q.Busy() {
		batch.Flush()
		q.Wait()
	}
}

// hasBacklog reports whether the worker has taken on frames beyond the step that it began with.
func (q *commands) hasBacklog() bool {
	waiting, taken := q.Backlog()
	return waiting > 0 || taken != nil
}
