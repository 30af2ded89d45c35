package admin

import (
	"slices"

	"github.com/warrenmq/warren/admin/internal/nodestats"
	"github.com/warrenmq/warren/bridge"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/router"
)

// linkHandlers serve the status of links to other brokers. What defines a link is a parameter: see componentHandlers.
type linkHandlers struct {
	stats  clusterStats
	links  *bridge.Service
	router *router.Router
}

// A linkStatus is a link with what its node says of it.
type linkStatus struct {
	bridge.Link
	bridge.Status
	NodeName string // "" if it has no node
}

// troubled reports whether a person should look at the link.
func (l linkStatus) troubled() bool {
	return l.State == bridge.Down || l.State == bridge.Waiting || l.State == bridge.Unknown
}

// visible returns the links of the path's vhost, or of all that the caller can see, of some kinds or else of all.
func (h linkHandlers) visible(c *call, kinds ...bridge.Kind) []bridge.Link {
	vhosts := map[string]bool{}
	for _, vhost := range c.vhosts(contentsScope) {
		vhosts[vhost.Name] = true
	}
	return slices.DeleteFunc(h.links.Links(), func(l bridge.Link) bool {
		return !vhosts[l.Vhost] || len(kinds) > 0 && !slices.Contains(kinds, l.Kind)
	})
}

// collect returns the visible links with their statuses.
func (h linkHandlers) collect(c *call, kinds ...bridge.Kind) []linkStatus {
	return h.statusesOf(c, h.visible(c, kinds...))
}

func (h linkHandlers) statusesOf(c *call, links []bridge.Link) []linkStatus {
	var answers nodestats.Answers
	if slices.ContainsFunc(links, func(l bridge.Link) bool { return l.Node != 0 }) {
		answers = h.stats.collect(c, nodestats.Question{LinkStatuses: true})
	}
	reports := map[cluster.NodeID]map[string]bridge.Status{}
	for member, report := range answers.Reports() {
		reports[member.ID] = report.LinkStatuses
	}
	return each(links, func(l bridge.Link) linkStatus {
		statuses, answered := reports[l.Node]
		described := linkStatus{Link: l, Status: l.StatusFrom(statuses, answered)}
		if l.Node != 0 {
			described.NodeName = answers.Name(l.Node)
		}
		return described
	})
}

type link struct {
	ID          string       `json:"id"`
	Kind        bridge.Kind  `json:"kind"`
	Vhost       string       `json:"vhost"`
	Name        string       `json:"name"`
	User        string       `json:"user"`
	Node        *string      `json:"node"`
	State       bridge.State `json:"state"`
	Reason      string       `json:"reason,omitempty"`
	Since       int64        `json:"since,omitempty"`
	From        linkEnd      `json:"from"`
	To          linkEnd      `json:"to"`
	Carried     *uint64      `json:"carried,omitempty"`
	Failures    *uint64      `json:"failures,omitempty"`
	LagMessages *uint64      `json:"lag_messages,omitempty"`
	LagSeconds  *float64     `json:"lag_seconds,omitempty"`
	LastError   string       `json:"last_error,omitempty"`
	LastErrorAt int64        `json:"last_error_at,omitempty"`
}

func (l link) Key() (vhost, name string) { return l.Vhost, l.Name }

// Aliases lets a search find a link by its ends.
func (l link) Aliases() []string { return []string{l.From.Description, l.To.Description} }

type linkEnd struct {
	Description string   `json:"description"`
	Host        string   `json:"host,omitempty"`
	Vhost       string   `json:"vhost"`
	Queue       string   `json:"queue,omitempty"`
	Exchange    string   `json:"exchange,omitempty"`
	RoutingKey  string   `json:"routing_key,omitempty"`
	URIs        []string `json:"uris,omitempty"`
}

func newLinkEnd(e bridge.End) linkEnd {
	return linkEnd{e.String(), e.Host, e.Vhost, e.Queue, e.Exchange, e.RoutingKey, e.URIs}
}

// newLink leaves out the figures that no node has given.
func newLink(l linkStatus) link {
	described := link{
		ID: l.ID, Kind: l.Kind, Vhost: l.Vhost, Name: l.Name, User: l.User, Node: orNull(l.NodeName),
		State: l.State, Reason: l.Reason, Since: milliseconds(l.Since), From: newLinkEnd(l.From), To: newLinkEnd(l.To),
		LastError: l.LastError, LastErrorAt: milliseconds(l.LastErrorAt),
	}
	if !l.Since.IsZero() {
		described.Carried, described.Failures = &l.Carried, &l.Failures
	}
	if l.Lag != nil {
		described.LagMessages, described.LagSeconds = &l.Lag.Messages, new(rounded(l.Lag.Time.Seconds()))
	}
	return described
}

func (h linkHandlers) list(c *call) error {
	links := h.collect(c)
	if c.flag("troubled") {
		links = slices.DeleteFunc(links, func(l linkStatus) bool { return !l.troubled() })
	}
	return sendList(c, each(links, newLink))
}

// findByID finds the link whose ID stands in the place of the path's name.
func (h linkHandlers) findByID(c *call, kinds ...bridge.Kind) (bridge.Link, error) {
	for _, l := range h.visible(c, kinds...) {
		if l.ID == c.name() {
			return l, nil
		}
	}
	return bridge.Link{}, notFound("no link with the ID '%s' in vhost '%s'", c.name(), c.vhost())
}

func (h linkHandlers) restart(c *call) error {
	l, err := h.findByID(c)
	if err != nil {
		return err
	}
	return c.done(h.links.Restart(c.ctx, l))
}
