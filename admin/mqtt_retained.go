package admin

import (
	"cmp"
	"encoding/base64"
	"iter"
	"strings"
	"unicode/utf8"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/session/mqttstate"
)

// retainedPreviewBytes is how much of a payload a list shows.
const retainedPreviewBytes = 128

// A retainedHead is what a list and a single message have in common.
type retainedHead struct {
	Vhost     string `json:"vhost"`
	Topic     string `json:"topic"`
	QoS       uint8  `json:"qos"`
	StoredAt  int64  `json:"stored_at"`
	ExpiresAt int64  `json:"expires_at,omitempty"`
}

func newRetainedHead(vhost string, r *mqttstate.Retained) retainedHead {
	return retainedHead{vhost, r.Topic, r.QoS, milliseconds(r.Stored), milliseconds(r.Expires)}
}

type listedRetained struct {
	retainedHead
	Payload      string `json:"payload"`
	PayloadBytes int    `json:"payload_bytes"`
	Encoding     string `json:"payload_encoding"`
	Truncated    bool   `json:"truncated"`

	body []byte
}

func (r *listedRetained) Key() (vhost, name string) { return r.Vhost, r.Topic }

func addPreviews(items []*listedRetained) {
	for _, r := range items {
		end := min(len(r.body), retainedPreviewBytes)
		for end < len(r.body) && end > retainedPreviewBytes-utf8.UTFMax && !utf8.RuneStart(r.body[end]) {
			end--
		}
		r.Payload, r.Encoding, r.Truncated = string(r.body[:end]), "string", end < len(r.body)
		if !utf8.ValidString(r.Payload) {
			r.Payload, r.Encoding = base64.StdEncoding.EncodeToString(r.body[:end]), "base64"
		}
	}
}

// mayReadRetained asks for the rights with which the caller could subscribe to the topic, or for the tag that may see any message.
func mayReadRetained(guard *auth.Guard, r *mqttstate.Retained) error {
	if guard.Is(auth.MessageBrowser) && guard.Enter() == nil {
		return nil
	}
	exchange := string(r.Message.Exchange)
	return cmp.Or(guard.Exchange(auth.Read, exchange), guard.Topic(auth.Read, exchange, string(r.Message.RoutingKey)))
}

// retainedFilter reads the parameter "filter", which is empty if there is none.
func retainedFilter(c *call) (string, error) {
	filter := c.query.Get("filter")
	levels := strings.Split(filter, "/")
	for i, level := range levels {
		if strings.ContainsAny(level, "+#") && level != "+" && (level != "#" || i < len(levels)-1) {
			return "", badRequest("in a topic filter, + and # must each be a whole level, and # the last: %.200q", filter)
		}
	}
	return filter, nil
}

// retainedIn yields the messages that match a filter, or all if it is empty.
func (h mqttHandlers) retainedIn(vhost, filter string) iter.Seq[mqttstate.Retained] {
	if filter == "" {
		return h.store.AllRetained(vhost)
	}
	return h.store.Retained(vhost, filter)
}

// listRetained leaves out what the caller may not read.
func (h mqttHandlers) listRetained(c *call) error {
	filter, err := retainedFilter(c)
	if err != nil {
		return err
	}
	var all []*listedRetained
	for _, vhost := range c.vhosts(contentsScope) {
		guard := guardOf(c, h.auth, vhost.Name)
		for r := range h.retainedIn(vhost.Name, filter) {
			if err := c.ctx.Err(); err != nil { // patterns can be slow
				return err
			}
			if mayReadRetained(guard, &r) == nil {
				all = append(all, &listedRetained{retainedHead: newRetainedHead(vhost.Name, &r), PayloadBytes: len(r.Message.Body), body: r.Message.Body})
			}
		}
	}
	list, err := selectPage(c, all, addPreviews)
	if err != nil {
		return err
	}
	return sendPage(c, list)
}

func (h mqttHandlers) findRetained(c *call) (mqttstate.Retained, error) {
	if !strings.ContainsAny(c.name(), "+#") {
		for r := range h.store.Retained(c.vhost(), c.name()) {
			return r, nil
		}
	}
	return mqttstate.Retained{}, notFound("no retained message on topic '%.200s' in vhost '%s'", c.name(), c.vhost())
}

func (h mqttHandlers) getRetained(c *call) error {
	r, err := h.findRetained(c)
	if err != nil {
		return err
	}
	if err := mayReadRetained(guardOf(c, h.auth, c.vhost()), &r); err != nil {
		return err
	}
	whole, err := newContent(&r.Message, len(r.Message.Body), false)
	if err != nil {
		return err
	}
	return send(c, struct {
		retainedHead
		content
	}{newRetainedHead(c.vhost(), &r), whole})
}

func (h mqttHandlers) deleteRetained(c *call) error {
	if _, err := h.findRetained(c); err != nil {
		return err
	}
	_, err := h.clearRetained(c, c.name())
	return c.done(err)
}

func (h mqttHandlers) deleteMatchingRetained(c *call) error {
	filter, err := retainedFilter(c)
	if err != nil {
		return err
	}
	if filter == "" {
		return badRequest("give a topic filter as the parameter 'filter': # is every topic that does not begin with $")
	}
	deleted, err := h.clearRetained(c, filter)
	if err != nil {
		return err
	}
	return send(c, struct {
		Deleted int `json:"deleted"`
	}{deleted})
}

// clearRetained deletes the messages that match a filter, or none unless the caller may publish to all their topics.
func (h mqttHandlers) clearRetained(c *call, filter string) (deleted int, err error) {
	matching, guard := h.store.Retained(c.vhost(), filter), guardOf(c, h.auth, c.vhost())
	for r := range matching {
		if err := cmp.Or(c.ctx.Err(), guard.Publish(r.Message.Exchange, r.Message.RoutingKey)); err != nil {
			return 0, err
		}
	}
	var commits []mqttstate.Commit
	for r := range matching {
		commits = append(commits, h.store.Retain(c.ctx, c.vhost(), mqttstate.Retained{Topic: r.Topic}))
	}
	if len(commits) > 0 { // they go on even if the caller stops waiting
		h.audit.Record(c.ctx, event.Event{
			Kind: event.MQTTRetainedDeleted, Vhost: c.vhost(), Name: incident.Cut(filter),
			Details: field.Table{event.Number("messages", int64(len(commits)))}, Class: event.Removal,
		})
	}
	return len(commits), awaitCommits(c, commits)
}

// awaitCommits returns the first refusal.
func awaitCommits(c *call, commits []mqttstate.Commit) (first error) {
	for _, commit := range commits {
		first = cmp.Or(first, commit.Wait(c.ctx))
	}
	return first
}
