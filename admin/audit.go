package admin

import (
	"cmp"
	"math"
	"slices"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
)

type auditEntry struct {
	ID      uint64      `json:"id"`
	Time    int64       `json:"time"`
	Event   event.Kind  `json:"event"`
	Vhost   string      `json:"vhost"`
	Name    string      `json:"name"`
	Details field.Table `json:"details"`
	User    string      `json:"user"`
	Address string      `json:"address"`
	Client  string      `json:"client_name"`
	Via     string      `json:"via"`
	Node    string      `json:"node"`
}

func newAuditEntry(entry *router.AuditEntry) *auditEntry {
	e, actor := &entry.Event, &entry.Event.Stamp.Actor
	return &auditEntry{
		ID: entry.ID, Time: e.Stamp.Time().UnixMilli(), Event: e.Kind, Vhost: e.Vhost, Name: e.Name, Details: e.Details,
		User: actor.User, Address: actor.Address, Client: actor.Client, Via: actor.Via.String(), Node: e.Stamp.Node,
	}
}

// Key is the same for all entries, which keeps them in the trail's order.
func (e *auditEntry) Key() (vhost, name string) { return "", "" }

func (e *auditEntry) Aliases() []string { return []string{e.Name, string(e.Event), e.User, e.Address} }

// listAuditTrail answers from this node's copy, which is the same as any other's.
func listAuditTrail(c *call) error {
	since, sinceErr := c.number("since", 0, maxUnixMilliseconds)
	until, untilErr := c.number("until", math.MaxInt64, maxUnixMilliseconds)
	if err := cmp.Or(sinceErr, untilErr); err != nil {
		return err
	}
	asked := func(parameter, value string) bool { return !c.query.Has(parameter) || c.query.Get(parameter) == value }
	kind := c.query.Get("event")
	list := []*auditEntry{}
	for _, entry := range c.view.AuditTrail() {
		e, at := &entry.Event, entry.Event.Stamp.Time().UnixMilli()
		if c.maySeeEvent(e) && c.selects("vhost", e.Vhost) && (kind == "" || e.Kind.Within(kind)) &&
			asked("object", e.Name) && asked("user", e.Stamp.Actor.User) && int64(since) <= at && at < int64(until) {
			list = append(list, newAuditEntry(entry))
		}
	}
	return sendList(c, list)
}

// vhostContents are the subjects of the events about what any user of a vhost can list.
var vhostContents = []string{"queue", "exchange", "binding", "policy", "operator.policy"}

// maySeeEvent lets a monitoring user see the changes to what it can see in the rest of the API.
func (c *call) maySeeEvent(e *event.Event) bool {
	if c.user.Is(auth.Administrator) || e.Kind.Within("node") || e.Kind.Within("cluster") || e.Kind.Within("connection") {
		return true
	}
	return slices.ContainsFunc(vhostContents, e.Kind.Within) && c.may(contentsScope, e.Vhost)
}
