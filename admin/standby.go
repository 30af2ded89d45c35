package admin

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/audit"
	"github.com/warrenmq/warren/bridge"
	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/timetext"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/router/linkspec"
	"github.com/warrenmq/warren/session/mqttstate"
)

// standbyHandlers make a vhost follow another site, say how far behind it is, and promote it.
type standbyHandlers struct {
	router  *router.Router
	browser *quorum.Browser
	mqtt    *mqttstate.Store
	links   linkHandlers
	audit   *audit.Recorder
	now     func() time.Time // the cluster's
}

// A standby's times are Unix milliseconds. What has never been is null.
type standby struct {
	Vhost string   `json:"vhost"`
	URIs  []string `json:"uris"`
	// CompleteAt is the latest instant such that every message that was confirmed before it is here, or has been acked.
	CompleteAt      *int64   `json:"complete_at"`
	LagSeconds      *float64 `json:"lag_seconds"`
	ContactAt       *int64   `json:"contact_at"`
	SilentSeconds   *float64 `json:"silent_seconds"`
	MissingMessages uint64   `json:"missing_messages"`
	Summary         string   `json:"summary"`
	Link            *link    `json:"link,omitempty"`
}

func (s standby) Key() (vhost, name string) { return s.Vhost, s.Vhost }

func standbyParameter(view *router.View, vhost string) *router.Parameter {
	return view.Parameter(vhost, linkspec.StandbyComponent, linkspec.StandbyName)
}

func describeStandby(view *router.View, record *router.Standby, now time.Time) standby {
	s := standby{Vhost: record.Vhost, MissingMessages: record.Missing}
	spec, _ := linkspec.ParseStandby(standbyParameter(view, record.Vhost).Value) // it was checked before it was stored
	s.URIs = each(spec.URLs, linkspec.APIURL.String)
	age := func(microseconds int64) (at *int64, seconds *float64) {
		if t := message.Time(microseconds); !t.IsZero() {
			return new(t.UnixMilli()), new(float64(max(now.Sub(t), 0).Milliseconds()+1) / 1000) // rounded up
		}
		return nil, nil
	}
	s.CompleteAt, s.LagSeconds = age(record.Through)
	s.ContactAt, s.SilentSeconds = age(record.Contact)
	if s.ContactAt == nil {
		s.Summary = "It has copied nothing from the first site yet."
		return s
	}
	s.Summary = "It has no complete copy yet."
	if s.CompleteAt != nil {
		s.Summary = fmt.Sprintf("It has every unacked message that the first site confirmed until %s, %s ago.",
			message.Time(record.Through).UTC().Format("2006-01-02 15:04:05.0 MST"), inWords(*s.LagSeconds))
	}
	s.Summary += fmt.Sprintf(" It last read the first site %s ago. Messages known to be missing then: %d.", inWords(*s.SilentSeconds), record.Missing)
	return s
}

func inWords(seconds float64) string {
	if seconds < 60 {
		return fmt.Sprintf("%.1f s", seconds)
	}
	return timetext.Duration(time.Duration(seconds) * time.Second)
}

func (h standbyHandlers) collect(c *call) (list []standby) {
	links := h.links.collect(c, bridge.Standby)
	view := h.router.View() // which is now later than the call's
	for _, vhost := range c.vhosts(contentsScope) {
		if record := view.Standby(vhost.Name); record != nil {
			s := describeStandby(view, record, h.now())
			if i := slices.IndexFunc(links, func(l linkStatus) bool { return l.Vhost == vhost.Name }); i >= 0 {
				s.Link = new(newLink(links[i]))
			}
			list = append(list, s)
		}
	}
	return list
}

func (h standbyHandlers) list(c *call) error { return sendList(c, h.collect(c)) }

func noStandby(vhost string) error { return notFound("vhost '%s' is no standby", vhost) }

func (h standbyHandlers) get(c *call) error {
	found := h.collect(c)
	if len(found) == 0 {
		return noStandby(c.vhost())
	}
	return send(c, found[0])
}

// follow makes the vhost if need be. For a standby it replaces the URLs.
func (h standbyHandlers) follow(c *call) error {
	value, err := read[json.RawMessage](c)
	if err != nil {
		return err
	}
	spec, err := linkspec.ParseStandby(value)
	if err != nil {
		return badRequest("invalid standby: %v", err)
	}
	old := c.view.Standby(c.vhost())
	if old == nil && !spec.Discard {
		if err := h.checkEmpty(c); err != nil {
			return err
		}
	}
	if !c.view.HasVhost(c.vhost()) {
		if _, err := h.router.PutVhost(c.ctx, router.VhostChange{Name: c.vhost()}); err != nil {
			return err
		}
	}
	created, err := h.router.PutParameter(c.ctx, router.Parameter{
		Vhost: c.vhost(), Component: linkspec.StandbyComponent, Name: linkspec.StandbyName, Value: value, Creator: c.delegate(),
	})
	if err == nil && old != nil {
		err = h.followAgain(c, old, spec.Discard)
	}
	return c.put(created, err)
}

// followAgain restarts the link, so that no state from before is taken for that of the new URLs.
func (h standbyHandlers) followAgain(c *call, old *router.Standby, anySite bool) error {
	if anySite {
		if err := h.router.NoteStandby(c.ctx, router.Standby{Vhost: old.Vhost, Since: old.Since, Administrators: old.Administrators}); err != nil {
			return err
		}
	}
	for _, l := range h.links.visible(c, bridge.Standby) {
		if err := h.links.links.Restart(c.ctx, l); err != nil {
			return err
		}
	}
	return nil
}

// checkEmpty spares a vhost's clients a following that could not go ahead. The link checks again once they are gone.
func (h standbyHandlers) checkEmpty(c *call) error {
	const shown = 5
	var queues []router.QueueID
	for q := range c.view.QueuesIn(c.vhost()) {
		queues = append(queues, q.ID)
	}
	var total uint64
	var holders []string
	for _, head := range h.browser.Heads(c.ctx, queues) {
		if total += head.Messages; head.Messages > 0 {
			holders = append(holders, fmt.Sprintf("%d in '%s'", head.Messages, c.view.QueueByID(router.QueueID(head.Queue)).Name))
		}
	}
	if total == 0 {
		return nil
	}
	if len(holders) > shown {
		holders = append(holders[:shown], fmt.Sprintf("and more in %d other queues", len(holders)-shown))
	}
	return fail(http.StatusConflict, "vhost '%s' holds messages that following would delete, and the other site may never have had them: %s. "+
		"Consume them or save them with warren backup, and then follow with --discard", c.vhost(), strings.Join(holders, ", "))
}

// promote answers with the standby as it was. It asks nothing of the first site or of the link, which may both be gone.
func (h standbyHandlers) promote(c *call) error {
	if c.view.Standby(c.vhost()) == nil {
		return noStandby(c.vhost())
	}
	if err := h.mqtt.RestartExpiry(c.ctx, c.vhost()); err != nil {
		return err
	}
	view := h.router.View()
	record := view.Standby(c.vhost())
	if record == nil {
		return noStandby(c.vhost())
	}
	if err := h.router.DeleteParameter(router.WhileStandby(c.ctx, record.Vhost, record.Since), record.Vhost, linkspec.StandbyComponent, linkspec.StandbyName); err != nil {
		return err
	}
	was := describeStandby(view, record, h.now())
	h.audit.Record(c.ctx, event.Event{
		Kind: event.StandbyPromoted, Vhost: was.Vhost, Name: was.Vhost, Class: event.Administration,
		Details: field.Table{event.Number("complete_at", *cmp.Or(was.CompleteAt, new(int64))), event.Number("missing_messages", int64(was.MissingMessages))},
	})
	return send(c, was)
}

// checkActive refuses a change to a standby, but for the routes that are for one.
func checkActive(c *call, r *route) error {
	if err := c.view.CheckActive(c.vhost()); err != nil && !r.forStandby {
		return fail(http.StatusConflict, "%s", asFailure(err).Reason)
	}
	return nil
}
