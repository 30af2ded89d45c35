package admin

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/warrenmq/warren/admin/internal/nodestats"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
	"github.com/warrenmq/warren/session/connstats"
)

const (
	// maxTraceEntries bounds an answer, for which a thousand messages with long stories would be too much.
	maxTraceEntries = 20_000
	// maxIncompleteNames is how many queues the header Warren-Incomplete-Queues names.
	maxIncompleteNames = 20
)

// A traceEntry is one event of one message in one queue.
type traceEntry struct {
	Event         string           `json:"event"`
	Queue         string           `json:"queue"`
	Time          int64            `json:"time"`
	User          string           `json:"user"`
	ClientName    string           `json:"client_name"`
	Reason        string           `json:"reason"`
	OtherQueue    string           `json:"other_queue"`
	ID            quorum.MessageID `json:"id,string"`
	MessageID     string           `json:"message_id"`
	CorrelationID string           `json:"correlation_id"`
	Exchange      string           `json:"exchange"`
	RoutingKey    string           `json:"routing_key"`
	Protocol      string           `json:"protocol"`
	*presence

	exactTime time.Time // orders the events of one millisecond
}

// presence is in the latest entry of a message that is still in its queue.
type presence struct {
	State        string  `json:"state"`
	Deliveries   uint32  `json:"deliveries"`
	DueAt        int64   `json:"due_at,omitempty"`
	ParkedReason string  `json:"parked_reason,omitempty"`
	Holder       *holder `json:"holder,omitempty"`
}

func (h messageHandlers) trace(c *call) error {
	var trace quorum.Trace
	if err := h.sessions.with(c, func(s *session.Session) (err error) {
		trace, err = s.Trace(c.ctx, quorum.Search{MessageID: c.query.Get("message_id"), CorrelationID: c.query.Get("correlation_id")})
		return err
	}); err != nil {
		return err
	}
	trace = keepLatest(trace, maxTraceEntries)
	reportIncomplete(c, trace.Incomplete)
	holderOf := h.stats.holders(c, nodestats.Question{Clients: &connstats.Query{Vhost: c.param("vhost"), Consumers: true}})
	return send(c, timeline(trace.Messages, holderOf))
}

// keepLatest leaves out the earliest messages until so many events are left at most, and calls their queues incomplete.
func keepLatest(trace quorum.Trace, maxEvents int) quorum.Trace {
	events := 0
	for i, m := range slices.Backward(trace.Messages) {
		events += len(m.Story)
		if events > maxEvents {
			cut := each(trace.Messages[:i+1], func(m quorum.Traced) *router.Queue { return m.Queue })
			return quorum.Trace{Messages: trace.Messages[i+1:], Incomplete: slices.Concat(trace.Incomplete, cut)}
		}
	}
	return trace
}

// reportIncomplete tells the caller in which queues there may be more. A queue may be given more than once.
func reportIncomplete(c *call, queues []*router.Queue) {
	names := each(queues, func(q *router.Queue) string { return q.Name })
	slices.Sort(names)
	names = slices.Compact(names)
	if len(names) > 0 {
		c.w.Header().Set("Warren-Incomplete", strconv.Itoa(len(names)))
		c.w.Header().Set("Warren-Incomplete-Queues", strings.Join(each(names[:min(len(names), maxIncompleteNames)], url.PathEscape), ","))
	}
}

// timeline merges the stories of messages in order of time.
func timeline(messages []quorum.Traced, holderOf holderLookup) []traceEntry {
	entries := []traceEntry{}
	for _, m := range messages {
		var latest time.Time
		for i, e := range m.Story {
			// A story keeps its order even if the clock was set back in the middle of it.
			if e.Time.After(latest) {
				latest = e.Time
			}
			entry := traceEntry{
				Event: e.Name, Queue: m.Queue.Name, Time: milliseconds(latest), User: e.User, ClientName: e.Client, Reason: e.Reason, OtherQueue: e.OtherQueue,
				ID: m.ID, MessageID: m.Summary.MessageID, CorrelationID: m.Summary.CorrelationID, Exchange: m.Summary.Exchange, RoutingKey: m.Summary.RoutingKey,
				Protocol: m.Summary.Format.String(), exactTime: latest,
			}
			if m.Present && i == len(m.Story)-1 {
				entry.presence = &presence{stateNames[m.State], m.Deliveries, milliseconds(m.Due), m.ParkedFor, holderOf(m.State, m.Holder)}
			}
			entries = append(entries, entry)
		}
	}
	slices.SortStableFunc(entries, func(a, b traceEntry) int { return a.exactTime.Compare(b.exactTime) })
	return entries
}
