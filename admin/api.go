package admin

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/router"
)

const apiPrefix = "/api/"

// Limits on calls to the API. A route may raise the first two.
const (
	maxBodyBytes = 1 << 20
	callTimeout  = 30 * time.Second
	// How long a call waits for a node that has no lease. Then a read goes on with what the node knows, and a change fails.
	readLeaseTimeout   = time.Second
	changeLeaseTimeout = 10 * time.Second
)

// operator is the caller on the control socket. No real user has its name.
var operator = auth.Operator

// api checks each request to the management API, and passes it to its route's handler.
type api struct {
	routes []route
	logins loginHandlers
	router *router.Router
	logger *slog.Logger

	origins *http.CrossOriginProtection
}

func newAPI(h *handlers, parts Parts, logger *slog.Logger) *api {
	return &api{
		routes: routes(h, parts.MaxMessageBytes), logins: h.logins, router: parts.Router, logger: logger,
		origins: http.NewCrossOriginProtection(),
	}
}

func (a *api) serve(w http.ResponseWriter, r *http.Request, trusted bool, room *capacity) {
	c := newCall(w, r, room.answers)
	err := a.dispatch(c, trusted, room)
	if err != nil {
		f := asFailure(err)
		if f.status == http.StatusNotFound && c.stale { // to Terraform, 404 means that the object is gone
			f = *fail(http.StatusServiceUnavailable, "this node is out of touch with a majority of the cluster, and knows only this: %s", f.Reason)
		}
		if f.status == http.StatusInternalServerError {
			a.logger.Error("an HTTP request failed", "method", r.Method, "path", r.URL.EscapedPath(), "error", err)
		}
		sendFailure(w, r, &f)
	}
}

// dispatch checks the origin, the login, the tag and the vhost, in that order, so that an error tells
// the caller nothing that it may not know. Then it runs the handler.
func (a *api) dispatch(c *call, trusted bool, room *capacity) error {
	if err := a.origins.Check(c.r); err != nil {
		return fail(http.StatusForbidden, "a page of another origin may not change anything: %v", err)
	}
	route, found, allowed := find(a.routes, c.r.Method, segments(c.r.URL)[1:])
	if !trusted && (route == nil || route.tag != anyone) {
		if err := a.logins.authenticate(c); err != nil {
			return err
		}
	}
	if route == nil && len(allowed) > 0 {
		c.w.Header().Set("Allow", strings.Join(allowed, ", "))
		return fail(http.StatusMethodNotAllowed, "this path takes %s", strings.Join(allowed, ", "))
	} else if route == nil {
		return notFound("the API has no such path")
	}
	if route.tag != anyone && !c.user.Is(route.tag) {
		return missingTag(c.user, route.tag)
	}
	c.params = found

	timeout := cmp.Or(route.timeout, callTimeout)
	ctx, cancel := context.WithTimeout(c.r.Context(), timeout)
	defer cancel()
	c.ctx = event.WithActor(ctx, c.actor())
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(timeout + writeTimeout)) // it fails only if the client is gone

	if route.tag == anyone {
		return route.handle(c)
	}
	defer c.w.endWork()
	if err := c.w.markBusy(); err != nil {
		return err
	}
	changes := c.r.Method != http.MethodGet && c.r.Method != http.MethodHead && !route.readOnly
	if err := catchUp(c, a.router, changes); err != nil {
		return err
	}
	if err := checkVhost(c, route.scope); err != nil {
		return err
	}
	if err := checkActive(c, route); err != nil && changes {
		return err
	}
	if err := room.admit(c, route); err != nil {
		return err
	}
	return route.handle(c)
}

// catchUp gives the call a view with every change that any node has answered, if it can.
func catchUp(c *call, topology *router.Router, changes bool) (err error) {
	timeout := readLeaseTimeout
	if changes {
		timeout = changeLeaseTimeout
	}
	ctx, cancel := context.WithTimeout(c.ctx, timeout)
	defer cancel()
	c.view, err = topology.Current(ctx)
	if err == nil {
		return nil
	}
	if changes {
		return unavailable("this node is out of touch with a majority of the cluster, and has changed nothing")
	}
	c.view, c.stale = topology.View(), true
	c.w.Header().Set("Warren-Stale", "true")
	return nil
}

// checkVhost checks the vhost in the path, if there is one. Lists of all vhosts filter instead.
func checkVhost(c *call, s scope) error {
	vhost, named := c.params["vhost"]
	switch {
	case !named || s == uncheckedScope:
		return nil
	case !c.view.HasVhost(vhost):
		return vhostNotFound(vhost)
	case !c.may(s, vhost):
		return cmp.Or[error](c.entry.undecided,
			deniedAs("User not authorised to access virtual host", "user '%s' has no permission in vhost '%s'", c.user.Name, vhost))
	}
	return nil
}
