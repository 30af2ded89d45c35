package admin

import (
	"net/http"
	"slices"
	"strconv"

	"github.com/warrenmq/warren/admin/internal/nodestats"
	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
)

var verbNames = []string{
	quorum.VerbMove: "move", quorum.VerbReplay: "replay", quorum.VerbDiscard: "discard", quorum.VerbRelease: "release", quorum.VerbRewind: "rewind",
}

func readAction(c *call) (a quorum.Action, err error) {
	spec, err := read[struct {
		Verb   string   `json:"verb"`
		Target string   `json:"target"`
		IDs    []string `json:"ids"`
		All    boolean  `json:"all"`
		States []string `json:"states"`
	}](c)
	if err != nil {
		return a, err
	}
	verb := slices.Index(verbNames, spec.Verb)
	if verb == int(quorum.VerbRewind) {
		return a, badRequest("a rewind has a route of its own: POST to the queue's /rewind")
	} else if verb <= 0 {
		return a, badRequest("verb must be replay, move, release or discard, not %.40q", spec.Verb)
	}
	a = quorum.Action{Verb: quorum.Verb(verb), All: bool(spec.All)}
	for _, text := range spec.IDs {
		id, err := strconv.ParseUint(text, 10, 64)
		if err != nil {
			return a, badRequest("%.40q is not the id of a message", text)
		}
		a.Chosen = append(a.Chosen, quorum.MessageID(id))
	}
	for _, name := range spec.States {
		state, err := parseState(name)
		if err != nil {
			return a, err
		}
		a.States = append(a.States, state)
	}
	if spec.Target != "" {
		a.Target, err = c.view.Queue(c.vhost(), spec.Target, router.Owner{})
	}
	return a, err
}

// startAction answers when the queue has committed the action, which then goes on whatever happens to this node.
func (h messageHandlers) startAction(c *call) error {
	action, err := readAction(c)
	if err != nil {
		return err
	}
	return h.sessions.with(c, func(s *session.Session) error {
		number, partial, err := s.Act(c.ctx, c.name(), action)
		if err != nil {
			return err
		}
		details := field.Table{event.Text("verb", verbNames[action.Verb]), event.Flag("all", action.All), event.Number("chosen", int64(len(action.Chosen)))}
		if action.Target != nil {
			details = append(details, event.Text("target", action.Target.Name))
		}
		h.recordAction(c, event.QueueActionStarted, number, details...)
		return sendAs(c, http.StatusAccepted, struct {
			Number  uint64 `json:"number"`
			Partial bool   `json:"partial"`
		}{number, partial})
	})
}

func (h messageHandlers) haltAction(c *call) error {
	number, err := strconv.ParseUint(c.params["count"], 10, 64)
	if err != nil {
		return badRequest("%.40q is not the number of an action", c.params["count"])
	}
	err = h.sessions.with(c, func(s *session.Session) error { return s.Halt(c.ctx, c.name(), number) })
	if err == nil {
		h.recordAction(c, event.QueueActionHalted, number)
	}
	return c.done(err)
}

func (h messageHandlers) recordAction(c *call, kind event.Kind, number uint64, details ...field.Entry) {
	details = append(details, event.Number("action", int64(number)))
	h.audit.Record(c.ctx, event.Event{Kind: kind, Vhost: c.vhost(), Name: c.name(), Details: details, Class: event.Removal})
}

type progress struct {
	Number     uint64 `json:"number"`
	Verb       string `json:"verb,omitempty"`
	Target     string `json:"target,omitempty"`
	StartedAt  int64  `json:"started_at,omitempty"`
	Total      uint64 `json:"total"`
	Done       uint64 `json:"done"`
	Skipped    uint64 `json:"skipped"`
	Moving     uint64 `json:"moving"`
	Running    bool   `json:"running"`
	Halted     bool   `json:"halted"`
	TargetGone bool   `json:"target_gone"`
	TargetFull bool   `json:"target_full"`
}

func (h messageHandlers) getAction(c *call) error {
	q, err := findQueue(c)
	if err != nil {
		return err
	}
	_, leaders := h.stats.collectQueues(c, nodestats.Question{}, queueLeaderTimeout, q)
	leader, known := leaders[q.ID]
	if !known {
		return unavailable("%s has no leader", q)
	}
	a := leader.Facts.Action
	p := progress{a.Number, verbNames[a.Verb], "", milliseconds(a.Started), a.Total, a.Done, a.Skipped, a.Moving, a.Running, a.Halted, a.TargetGone, a.TargetFull}
	if target := c.view.QueueByID(a.Target); target != nil {
		p.Target = target.Name
	}
	return send(c, p)
}
