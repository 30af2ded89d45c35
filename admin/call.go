package admin

import (
	"context"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/router"
)

// A call is one request to the API and its caller. A handler either sends its answer or returns an error.
type call struct {
	ctx    context.Context
	w      *answerWriter
	r      *http.Request
	params params
	query  url.Values
	user   *auth.Principal
	entry  vhostEntry   // of user
	view   *router.View // the metadata as of the request
	stale  bool         // the view may lack changes
	// byHeader says that the caller has logged in with this request, and not by a cookie.
	byHeader bool
	// received is the body, once the call is admitted and until it has its answer.
	received []byte
}

// newCall is the operator's until a login says otherwise. It has a copy of the request, because net/http
// still needs the original's body when the call has replaced its own.
func newCall(w http.ResponseWriter, r *http.Request, answers *transferPool) *call {
	return &call{w: newAnswerWriter(w, r, answers), r: r.WithContext(r.Context()), query: r.URL.Query(), user: operator, entry: vhostEntry{user: operator}}
}

func (c *call) vhost() string { return c.params["vhost"] }
func (c *call) name() string  { return c.params["name"] }

// param returns nil if the route's path has no such part.
func (c *call) param(word string) *string {
	if value, ok := c.params[word]; ok {
		return &value
	}
	return nil
}

// selects reports whether the path names value in the place of word, or has no such place.
func (c *call) selects(word, value string) bool {
	named, ok := c.params[word]
	return !ok || named == value
}

func (c *call) flag(name string) bool { return c.query.Get(name) == "true" }

// vhosts returns the vhost in the path, or else all that the caller can see in a scope.
func (c *call) vhosts(s scope) (vhosts []*router.Vhost) {
	if name := c.param("vhost"); name != nil {
		return []*router.Vhost{c.view.Vhost(*name)}
	}
	for vhost := range c.view.Vhosts() {
		if c.may(s, vhost.Name) {
			vhosts = append(vhosts, vhost)
		}
	}
	return vhosts
}

// number reads a parameter of the query.
func (c *call) number(name string, fallback, limit uint64) (uint64, error) {
	if !c.query.Has(name) {
		return fallback, nil
	}
	n, err := strconv.ParseUint(c.query.Get(name), 10, 64)
	if err != nil || n > limit {
		return 0, badRequest("%s must be a number from 0 to %d, not %.40q", name, limit, c.query.Get(name))
	}
	return n, nil
}

func (c *call) from() netip.AddrPort {
	from, _ := netip.ParseAddrPort(c.r.RemoteAddr) // no address is not loopback
	return netip.AddrPortFrom(from.Addr().Unmap(), from.Port())
}

// asClient names the caller in recent errors and among the publishers of unroutable messages.
func (c *call) asClient(user string) incident.Client {
	return incident.Client{User: incident.Cut(user), Name: incident.Cut(c.r.UserAgent()), From: c.from()}
}

// actor names the caller in events.
func (c *call) actor() event.Actor {
	actor := event.Actor{Via: event.Console, User: c.user.Owner(), Address: c.from().String(), Client: incident.Cut(c.r.UserAgent())}
	if c.user == operator {
		return event.Actor{Via: event.ControlSocket}
	} else if c.byHeader {
		actor.Via = event.HTTP
	}
	return actor
}

// internalName is the caller's name if its permissions are those of an internal user, and otherwise "".
func (c *call) internalName() string {
	if c.user.Authz != "" {
		return ""
	}
	return c.user.Name
}

// delegate is the record by which a link acts with the caller's rights.
func (c *call) delegate() auth.Delegate { return c.user.Record() }

// may reports whether the caller can see a vhost in a scope.
func (c *call) may(s scope, vhost string) bool {
	return c.user.Is(auth.Administrator) || s == monitoringScope && c.user.Is(auth.Monitoring) || c.entry.allows(c.view, vhost)
}
