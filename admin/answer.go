package admin

import (
	"context"
	"net/http"
	"slices"

	"github.com/warrenmq/warren/internal/connlimit"
)

// An answerWriter keeps a client that does not read from holding what other calls wait for. A handler
// writes its whole answer at once. The writer then frees what the call has taken, and holds only room
// for the answer's bytes while the client reads them.
type answerWriter struct {
	http.ResponseWriter
	ctx  context.Context // the request's
	conn *connlimit.Conn
	pool *transferPool
	held []func() // each frees something that the call has taken

	// streaming is for an answer in many writes, whose call goes on working between them.
	streaming bool
	// whole says that the answer has been written to its end, for a client that had not hung up.
	whole bool
}

func newAnswerWriter(w http.ResponseWriter, r *http.Request, pool *transferPool) *answerWriter {
	return &answerWriter{ResponseWriter: w, ctx: r.Context(), conn: connOf(r), pool: pool}
}

// Unwrap serves http.ResponseController.
func (w *answerWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// hold has release called when the call has its answer.
func (w *answerWriter) hold(release func()) { w.held = append(w.held, release) }

// markBusy keeps the connection open while the node works for it.
func (w *answerWriter) markBusy() error {
	if !w.conn.MarkBusy() {
		return unavailable("this node has too many requests under way")
	}
	return nil
}

// endWork says that all that is left is for the client to read. It may be called again.
func (w *answerWriter) endWork() {
	for _, release := range slices.Backward(w.held) {
		release()
	}
	w.held = nil
	w.conn.MarkTransferring()
}

func (w *answerWriter) Write(answer []byte) (int, error) {
	switch {
	case w.streaming:
		return w.ResponseWriter.Write(answer)
	case len(answer) <= smallTransferBytes:
		w.endWork()
		return w.writeEnd(answer)
	}
	return w.writeLarge(answer)
}

func (w *answerWriter) writeLarge(answer []byte) (written int, err error) {
	ctx, cancel := context.WithTimeout(w.ctx, writeTimeout)
	defer cancel()
	// The call keeps its slot until there is room, which bounds the answers that are outside the pool.
	room, err := w.pool.reserve(ctx, int64(len(answer)), func() { _ = w.conn.Close() })
	if err != nil {
		return 0, err
	}
	defer room.release()
	w.endWork()

	last := len(answer) - 1
	for chunk := range slices.Chunk(answer[:last], chunkBytes) {
		n, err := w.ResponseWriter.Write(chunk)
		written += n
		if err != nil {
			return written, err
		}
		room.movedChunk()
	}
	room.complete()
	n, err := w.writeEnd(answer[last:])
	return written + n, err
}

// writeEnd writes the last bytes of an answer. A write to a client that has hung up may succeed, so the
// request's context is asked too. That comes first, since a client that has its answer may hang up at once.
func (w *answerWriter) writeEnd(end []byte) (int, error) {
	present := w.ctx.Err() == nil
	n, err := w.ResponseWriter.Write(end)
	w.whole = present && err == nil
	return n, err
}

// flushWhole reports whether the client has been sent all of its answer.
func (w *answerWriter) flushWhole() bool {
	return w.whole && http.NewResponseController(w.ResponseWriter).Flush() == nil
}
