package admin

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/warrenmq/warren/admin/internal/nodestats"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
)

// What a page holds unless the query says otherwise.
const (
	defaultPageMessages = 50
	defaultBodyBytes    = 4 << 10
)

var stateNames = []string{
	quorum.StateReady: "ready", quorum.StateUnacked: "unacked", quorum.StateDelayed: "delayed",
	quorum.StateRetrying: "retrying", quorum.StateForwarding: "forwarding", quorum.StateParked: "parked", quorum.StatePrepared: "prepared",
}

func parseState(name string) (quorum.State, error) {
	if i := slices.Index(stateNames, name); i >= 0 {
		return quorum.State(i), nil
	}
	return 0, badRequest("a state is ready, unacked, delayed, retrying, forwarding, parked or prepared, not %.40q", name)
}

type messagePage struct {
	Counts   stateCounts     `json:"counts"`
	State    string          `json:"state"`
	Offset   uint64          `json:"offset"`
	Messages []storedMessage `json:"messages"`
}

type stateCounts struct {
	Ready      uint64 `json:"ready"`
	Unacked    uint64 `json:"unacked"`
	Delayed    uint64 `json:"delayed"`
	Retrying   uint64 `json:"retrying"`
	Forwarding uint64 `json:"forwarding"`
	Parked     uint64 `json:"parked"`
	Prepared   uint64 `json:"prepared"`
}

type storedMessage struct {
	ID    quorum.MessageID `json:"id,string"` // too large for JavaScript's numbers
	State string           `json:"state"`
	content
	Truncated    bool        `json:"truncated"`
	PublishedAt  int64       `json:"published_at"`
	Deliveries   uint32      `json:"deliveries"`
	Redelivered  bool        `json:"redelivered"`
	DueAt        int64       `json:"due_at,omitempty"`
	ExpiresAt    int64       `json:"expires_at,omitempty"`
	StreamOffset *uint64     `json:"stream_offset,omitempty"`
	DeadLetter   *deadLetter `json:"dead_letter,omitempty"`
	ParkedReason string      `json:"parked_reason,omitempty"`
	DeathReason  string      `json:"death_reason,omitempty"` // of a dead letter that has yet to leave this queue
	Holder       *holder     `json:"holder,omitempty"`
	*preparation
}

// A preparation says whose decision a message waits for. One that a transaction holds has none.
type preparation struct {
	ID       string `json:"prepare_id,omitempty"` // only for a caller who may decide it
	IDBase64 string `json:"prepare_id_base64,omitempty"`
	User     string `json:"prepare_user"`
}

func newPreparation(c *call, p *message.Preparation) *preparation {
	switch {
	case p == nil:
		return nil
	case !c.maySeeIDsOf(p.User):
		return &preparation{User: p.User}
	}
	return &preparation{p.ID, base64IfBinary(p.ID), p.User}
}

type deadLetter struct {
	Queue  string `json:"queue"`
	Reason string `json:"reason"`
}

type holder struct {
	Node       string `json:"node"`
	Connection string `json:"connection,omitempty"`
	ClientName string `json:"client_name,omitempty"`
	Channel    string `json:"channel,omitempty"`
	Tag        string `json:"consumer_tag,omitempty"`
	User       string `json:"user,omitempty"`
}

func browseQuery(c *call) (quorum.Query, error) {
	state, stateErr := parseState(cmp.Or(c.query.Get("state"), stateNames[quorum.StateReady]))
	offset, offsetErr := c.number("offset", 0, math.MaxInt64)
	limit, limitErr := c.number("limit", defaultPageMessages, quorum.MaxPageMessages)
	bodyBytes, bodyErr := c.number("truncate", defaultBodyBytes, math.MaxInt32)
	return quorum.Query{State: state, Offset: offset, Limit: int(limit), BodyBytes: int(bodyBytes)}, cmp.Or(stateErr, offsetErr, limitErr, bodyErr)
}

func (h messageHandlers) browse(c *call) error {
	query, err := browseQuery(c)
	if err != nil {
		return err
	}
	var page quorum.Page
	if err := h.sessions.with(c, func(s *session.Session) (err error) {
		page, err = s.Browse(c.ctx, c.name(), query)
		return err
	}); err != nil {
		return explainTimeout(c, err)
	}
	q, err := findQueue(c)
	if err != nil {
		return err
	}
	answer := messagePage{
		stateCounts{page.Ready, page.Unacked, page.Delayed, page.Retrying, page.Forwarding, page.Parked, page.Prepared},
		stateNames[query.State], query.Offset, make([]storedMessage, len(page.Messages)),
	}
	holderOf := h.stats.holders(c, consumersOf(c.vhost(), c.name()))
	for i := range page.Messages {
		stored, shown := &page.Messages[i], &answer.Messages[i]
		*shown, err = newStoredMessage(stored)
		if err != nil {
			return err
		}
		shown.Holder, shown.preparation = holderOf(stored.State, stored.Holder), newPreparation(c, stored.Preparation)
		if q.Type == router.Stream {
			shown.StreamOffset = &stored.Offset
		}
	}
	return send(c, answer)
}

// explainTimeout replaces a timeout with its likely cause.
func explainTimeout(c *call, err error) error {
	if c.ctx.Err() != nil {
		return unavailable("the leader of queue '%s' did not answer in time: the queue may have none", c.name())
	}
	return err
}

func newStoredMessage(s *quorum.Stored) (m storedMessage, err error) {
	m = storedMessage{
		ID: s.ID, State: stateNames[s.State], Truncated: len(s.Message.Body) < s.BodyBytes,
		PublishedAt: milliseconds(s.Published), DueAt: milliseconds(s.Due), ExpiresAt: milliseconds(s.Expires),
		Deliveries: s.Deliveries, Redelivered: s.Deliveries > 1 || s.Deliveries == 1 && s.State != quorum.StateUnacked,
		ParkedReason: s.ParkedFor, DeathReason: s.Died,
	}
	if m.Truncated {
		s.Message.Body = withoutSplitRune(s.Message.Body)
	}
	m.content, err = newContent(&s.Message, s.BodyBytes, false)
	if err != nil {
		return m, err
	}
	if queue, dead := s.DiedIn(); dead {
		value, _ := m.Properties.Header("x-last-death-reason")
		reason, _ := value.Text()
		m.DeadLetter = &deadLetter{queue, reason}
	}
	return m, nil
}

// withoutSplitRune keeps a text that was cut within a character from being taken for binary.
func withoutSplitRune(body []byte) []byte {
	for end := len(body); end >= 0 && end > len(body)-utf8.UTFMax; end-- {
		if !utf8.FullRune(body[end:]) && utf8.Valid(body[:end]) {
			return body[:end]
		}
	}
	return body
}

// A holderLookup describes the consumer that has a message. It returns nil for one that is not unacked.
type holderLookup func(quorum.State, quorum.ConsumerID) *holder

// holders asks every node for the consumers that a question selects, when the first is looked up.
func (s clusterStats) holders(c *call, consumers nodestats.Question) holderLookup {
	lookup := sync.OnceValue(func() func(quorum.ConsumerID) *holder { return holdersAmong(s.collect(c, consumers)) })
	return func(state quorum.State, id quorum.ConsumerID) *holder {
		if state != quorum.StateUnacked {
			return nil
		}
		return lookup()(id)
	}
}

func holdersAmong(answers nodestats.Answers) func(quorum.ConsumerID) *holder {
	known := map[quorum.ConsumerID]*holder{}
	for k := range subscriptions(clientsOf(answers)) {
		known[k.id()] = &holder{k.client.node.Name, k.client.Facts.Name, k.client.givenName(), k.client.channelName(k.channel), k.Tag, k.client.Facts.User}
	}
	return func(id quorum.ConsumerID) *holder { return cmp.Or(known[id], &holder{Node: answers.Name(id.Node)}) }
}
