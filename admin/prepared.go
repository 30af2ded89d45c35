package admin

import (
	"cmp"
	"encoding/base64"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/warrenmq/warren/audit"
	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
)

const defaultUndecidedIDs = 100

// preparedHandlers list and decide the IDs under which messages are prepared.
type preparedHandlers struct {
	sessions callerSessions
	audit    *audit.Recorder
}

type undecidedList struct {
	Total uint64        `json:"total"`
	Items []undecidedID `json:"items"`
}

type undecidedID struct {
	ID               string   `json:"id"`
	IDBase64         string   `json:"id_base64,omitempty"`
	User             string   `json:"user"`
	Queues           []string `json:"queues"`
	Exchange         string   `json:"exchange"`
	RoutingKey       string   `json:"routing_key"`
	MessageID        string   `json:"message_id"`
	CorrelationID    string   `json:"correlation_id"`
	PreparedAt       int64    `json:"prepared_at"`
	Checks           uint32   `json:"checks"`
	NextCheckAt      int64    `json:"next_check_at"`
	CheckQueue       string   `json:"check_queue"`
	CheckQueueExists bool     `json:"check_queue_exists"`
}

// base64IfBinary returns "" for an ID that JSON can hold. Any other could not be decided by its text.
func base64IfBinary(id string) string {
	if utf8.ValidString(id) {
		return ""
	}
	return base64.StdEncoding.EncodeToString([]byte(id))
}

// maySeeIDsOf reports whether the caller may know under which IDs a user has prepared messages.
func (c *call) maySeeIDsOf(user string) bool {
	return user == c.user.Owner() || c.user.Is(auth.Administrator)
}

// checkQueueOf returns nil if an ID names no queue for its checks, or one that does not exist.
func checkQueueOf(c *call, u *quorum.Undecided) *router.Queue {
	q, _ := c.view.Queue(c.vhost(), u.CheckQueue, router.Owner{})
	return q
}

func newUndecidedID(c *call, u *quorum.Undecided) undecidedID {
	queues := each(u.Queues, func(q *router.Queue) string { return q.Name })
	slices.Sort(queues)
	return undecidedID{
		ID: u.ID, IDBase64: base64IfBinary(u.ID), User: u.User, Queues: queues,
		Exchange: u.Summary.Exchange, RoutingKey: u.Summary.RoutingKey, MessageID: u.Summary.MessageID, CorrelationID: u.Summary.CorrelationID,
		PreparedAt: milliseconds(u.Since), Checks: u.Checks, NextCheckAt: milliseconds(u.NextCheck),
		CheckQueue: u.CheckQueue, CheckQueueExists: checkQueueOf(c, u) != nil,
	}
}

func undecidedQuery(c *call) (query quorum.UndecidedQuery, err error) {
	offset, offsetErr := c.number("offset", 0, math.MaxInt32)
	limit, limitErr := c.number("limit", defaultUndecidedIDs, quorum.MaxPageMessages)
	query = quorum.UndecidedQuery{User: c.query.Get("user"), ID: c.query.Get("id"), Offset: int(offset), Limit: int(limit)}
	if name := c.query.Get("queue"); name != "" {
		query.Queue, err = c.view.Queue(c.vhost(), name, router.Owner{})
	}
	return query, cmp.Or(offsetErr, limitErr, err)
}

func (h preparedHandlers) list(c *call) error {
	query, err := undecidedQuery(c)
	if err != nil {
		return err
	}
	return h.sessions.with(c, func(s *session.Session) error {
		list, total, err := s.Undecided(c.ctx, query)
		if err != nil && c.ctx.Err() != nil {
			return unavailable("the queue that keeps the decisions of vhost '%s' did not answer in time: it may have no leader", c.vhost())
		} else if err != nil {
			return err
		}
		return send(c, undecidedList{total, each(list, func(u quorum.Undecided) undecidedID { return newUndecidedID(c, &u) })})
	})
}

func readDecision(c *call) (d quorum.Decision, err error) {
	spec, err := read[struct {
		ID       string  `json:"id"`
		IDBase64 string  `json:"id_base64"`
		User     *string `json:"user"` // "" is whoever published on a control socket
		Decision string  `json:"decision"`
	}](c)
	if err != nil {
		return d, err
	}
	d = quorum.Decision{Vhost: c.vhost(), User: *cmp.Or(spec.User, new(c.user.Owner())), ID: spec.ID, Commit: spec.Decision == "commit"}
	if spec.IDBase64 != "" {
		id, err := base64.StdEncoding.DecodeString(spec.IDBase64)
		if err != nil {
			return d, badRequest("id_base64 is not base64: %v", err)
		}
		d.ID = string(id)
	}
	switch {
	case d.ID == "":
		return d, missing("id")
	case len(d.ID) > maxShortString:
		return d, badRequest("id is longer than %d bytes", maxShortString)
	case len(d.User) > maxShortString:
		return d, badRequest("user is longer than %d bytes", maxShortString)
	case !d.Commit && spec.Decision != "rollback":
		return d, badRequest("decision must be commit or rollback, not %.40q", spec.Decision)
	}
	return d, nil
}

// decide answers when the decision is durable and its queues have it. An alarm does not block it: the
// messages have their room already, and deciding them may be what ends the alarm.
func (h preparedHandlers) decide(c *call) error {
	d, err := readDecision(c)
	if err != nil {
		return err
	}
	err = h.sessions.with(c, func(s *session.Session) error { return s.Decide(c.ctx, d.User, d.ID, d.Commit) })
	if err == nil {
		class := event.Removal
		if d.User == c.user.Owner() && c.actor().Via == event.HTTP { // an application may decide all its IDs this way
			class = event.Temporary
		}
		details := field.Table{event.Text("prepared_by", d.User), event.Flag("commit", d.Commit)}
		h.audit.Record(c.ctx, event.Event{Kind: event.PreparedDecided, Vhost: d.Vhost, Name: d.ID, Details: details, Class: class})
	}
	return c.done(err)
}
