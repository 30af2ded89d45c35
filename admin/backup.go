package admin

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/warrenmq/warren/audit"
	"github.com/warrenmq/warren/cluster/alarm"
	"github.com/warrenmq/warren/internal/backupformat"
	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
)

// backupHandlers export and import a queue's messages.
type backupHandlers struct {
	queues          *quorum.Client
	router          *router.Router
	now             func() time.Time // the cluster's
	alarms          *alarm.Monitor
	audit           *audit.Recorder
	maxMessageBytes int
}

const (
	// An export may take exportTimeout in all, and make no progress for exportStallTimeout, whether the
	// queue has no majority or its client does not read.
	exportTimeout      = 24 * time.Hour
	exportStallTimeout = time.Minute
	// maxImportBytes is what an import may hold beside one message of the largest size.
	maxImportBytes = 16 << 20
)

// positionFormat holds a queue's ID and an index of its log.
const positionFormat = "%d-%d"

// parsePosition returns 0 for no position, and for one in an earlier queue of the same name.
func parsePosition(text string, q *router.Queue) (index uint64, err error) {
	if text == "" {
		return 0, nil
	}
	var id uint64
	if _, err := fmt.Sscanf(text, positionFormat, &id, &index); err != nil || fmt.Sprintf(positionFormat, id, index) != text {
		return 0, badRequest("since must be the %s of an earlier export, not %.40q", backupformat.PositionHeader, text)
	}
	if id != uint64(q.ID) {
		return 0, nil
	}
	return index, nil
}

// putHold starts or renews a hold, during which queues keep their copies of what they forward.
func (h backupHandlers) putHold(c *call) error {
	return c.put(h.router.Hold(c.ctx, c.name(), h.now()))
}

func (h backupHandlers) deleteHold(c *call) error {
	return c.done(h.router.EndHold(c.ctx, c.name()))
}

// exportMessages streams a copy of all that a queue holds, or of what has come since an earlier export.
func (h backupHandlers) exportMessages(c *call) error {
	q, err := findQueue(c)
	if err != nil {
		return err
	}
	since, err := parsePosition(c.query.Get("since"), q)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	stall := time.AfterFunc(exportStallTimeout, cancel)
	defer stall.Stop()

	through, err := h.queues.Position(ctx, q)
	if err == nil && c.flag("count") {
		var count uint64
		count, err = h.queues.Count(ctx, q)
		c.w.Header().Set(backupformat.CountHeader, strconv.FormatUint(count, 10))
	}
	if err != nil && ctx.Err() != nil {
		return unavailable("%s has no leader", q)
	} else if err != nil {
		return err
	}
	c.w.Header().Set(backupformat.PositionHeader, fmt.Sprintf(positionFormat, uint64(q.ID), through))

	var extended time.Time // zero until the answer has begun
	write := func(record *backupformat.Message) error {
		if now := time.Now(); now.Sub(extended) > time.Second {
			extended = now
			stall.Reset(exportStallTimeout)
			_ = http.NewResponseController(c.w).SetWriteDeadline(now.Add(exportStallTimeout)) // the write fails too
		}
		return backupformat.Write(c.w, record)
	}
	c.w.Header().Set("Content-Type", backupformat.ContentType)
	if q.Coordinates() {
		err = h.queues.ExportDecisions(ctx, q, through, func(decisions []byte) error { return write(&backupformat.Message{Decisions: decisions}) })
	} else {
		err = h.queues.Export(ctx, q, since, through, func(m quorum.Stored) error { return write(m.Record()) })
	}
	switch {
	case err != nil && !extended.IsZero():
		panic(http.ErrAbortHandler) // the only way left to say that the answer is not whole
	case err != nil && ctx.Err() != nil:
		return unavailable("%s has no leader", q)
	}
	return err
}

// importMessages appends exported messages to a queue, and answers when it has committed them.
func (h backupHandlers) importMessages(c *call) error {
	q, err := findQueue(c)
	if err != nil {
		return err
	}
	if len(h.alarms.Raised()) > 0 {
		return unavailable("publishing is blocked by a memory or disk alarm")
	}
	// The body is decoded twice, to check it all before any is taken. Decoded, small messages take many times their size.
	body, err := c.body()
	if err != nil {
		return err
	}
	for m, err := range backupformat.Read(bytes.NewReader(body)) {
		if err != nil {
			return unreadable(err)
		}
		if err := h.checkRecord(q, m); err != nil {
			return err
		}
	}
	into, records := h.queues.Import(q), int64(0)
	for m := range backupformat.Read(bytes.NewReader(body)) {
		if q.Coordinates() {
			err = into.AddDecisions(c.ctx, m.Decisions)
		} else {
			err = into.Add(c.ctx, quorum.StoredFrom(m))
		}
		if err != nil {
			return err
		}
		records++
	}
	err = into.Confirm(c.ctx)
	if err == nil && records > 0 {
		h.audit.Record(c.ctx, event.Event{
			Kind: event.QueueRestored, Vhost: q.Vhost, Name: q.Name, Details: field.Table{event.Number("messages", records)}, Class: event.Declaration,
		})
	}
	return c.done(err)
}

func (h backupHandlers) checkRecord(q *router.Queue, m *backupformat.Message) error {
	switch stored := quorum.StoredFrom(m); {
	case q.Coordinates() != (len(m.Decisions) > 0):
		return badRequest("the queue %s takes decisions and no messages, and no other takes decisions", backupformat.DecisionsQueue)
	case len(m.Decisions)%backupformat.DecisionBytes != 0:
		return badRequest("a decision takes %d bytes, and %d is no multiple of that", backupformat.DecisionBytes, len(m.Decisions))
	case q.Coordinates():
		return nil
	case m.Retained != stored.Settled():
		return badRequest("a message is retained if, and only if, its story has an end")
	}
	if err := m.CheckSize(h.maxMessageBytes); err != nil {
		return badRequest("%v", err)
	}
	return nil
}
