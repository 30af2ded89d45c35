package admin

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/warrenmq/warren/admin/internal/survey"
	"github.com/warrenmq/warren/auth"
)

const apiPrefix = "/api/"

// Limits on calls to the API. A route may raise the first two.
const (
	maxBodyBytes = 1 << 20
	callTimeout  = 30 * time.Second
	// maxCalls run at once, of which maxBulkyCalls may have a body over maxBodyBytes. Others wait their turn.
	maxCalls      = 64
	maxBulkyCalls = 2
	// How long a call waits for a node that has no lease. Then a read goes on with what the node knows, and a change fails.
	readLeasePatience   = time.Second
	changeLeasePatience = 10 * time.Second
)

// operator is the caller on the control socket. No real user has its name.
var operator = &auth.User{Tags: auth.Tags{auth.Administrator}}

// api is the management API of a running node.
type api struct {
	Parts
	Config
	survey   *survey.Surveyor
	metrics  http.Handler
	routes   []route
	sessions *sessions

	origins           *http.CrossOriginProtection
	calls, bulkyCalls chan struct{}
	refusals          *rate.Limiter // of their lines in the log
}

func newAPI(parts Parts, config Config) *api {
	return &api{
		Parts: parts, Config: config, sessions: newSessions(parts), routes: routes(parts.MaxMessageBytes), origins: http.NewCrossOriginProtection(),
		calls: make(chan struct{}, maxCalls), bulkyCalls: make(chan struct{}, maxBulkyCalls), refusals: rate.NewLimiter(1, 20),
	}
}

func (a *api) booted() bool {
	select {
	case <-a.Booted:
		return true
	default:
		return false
	}
}

func (a *api) serve(w http.ResponseWriter, r *http.Request, trusted bool) {
	c := &call{api: a, w: w, r: r, query: r.URL.Query(), user: operator}
	if err := c.run(trusted); err != nil {
		f := asFailure(err)
		if f.status == http.StatusNotFound && c.stale { // to Terraform, 404 means that the object is gone
			f = *fail(http.StatusServiceUnavailable, "this node is out of touch with a majority of the cluster, and knows only this: %s", f.Reason)
		}
		if f.status == http.StatusInternalServerError {
			a.Logger.Error("an HTTP request failed", "method", r.Method, "path", r.URL.EscapedPath(), "error", err)
		}
		sendFailure(w, r, &f)
	}
}

// run checks a call from the outside in, so that a caller learns nothing that its login does not entitle it to.
func (c *call) run(trusted bool) (err error) {
	if err := c.origins.Check(c.r); err != nil {
		return fail(http.StatusForbidden, "a page of another origin may not change anything: %v", err)
	}
	route, found, allowed := find(c.routes, c.r.Method, segments(c.r.URL)[1:])
	if !trusted && (route == nil || route.tag != anyone) {
		if c.user, err = c.authenticate(); err != nil {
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
		return denied("Not %s user", route.tag)
	}
	c.params = found

	timeout := cmp.Or(route.timeout, callTimeout)
	ctx, cancel := context.WithTimeout(c.r.Context(), timeout)
	defer cancel()
	c.ctx = ctx
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(timeout + writeTimeout)) // it fails only if the client is gone

	if route.tag == anyone {
		return route.handle(c)
	}
	changes := c.r.Method != http.MethodGet && c.r.Method != http.MethodHead && !route.readOnly
	if err := c.catchUp(changes); err != nil {
		return err
	}
	if err := c.checkVhost(route.scope); err != nil {
		return err
	}
	leave, err := c.admit(cmp.Or(route.maxBodyBytes, maxBodyBytes))
	if err != nil {
		return err
	}
	defer leave()
	if err = route.handle(c); err == nil && changes && !c.harmless && (route.tag != auth.Management || c.r.Method == http.MethodDelete) {
		c.Logger.Info("changed over HTTP", "method", c.r.Method, "path", c.r.URL.RequestURI(), c.who())
	}
	return err
}

func (c *call) who() slog.Attr {
	if c.user == operator {
		return slog.String("from", "control socket")
	}
	return slog.Group("", "user", c.user.Name, "from", c.r.RemoteAddr)
}

// catchUp gives the call a view with every change that any node has answered, if it can.
func (c *call) catchUp(changes bool) (err error) {
	patience := readLeasePatience
	if changes {
		patience = changeLeasePatience
	}
	ctx, cancel := context.WithTimeout(c.ctx, patience)
	defer cancel()
	if c.view, err = c.Router.Current(ctx); err == nil {
		return nil
	}
	if changes {
		return unavailable("this node is out of touch with a majority of the cluster, and has changed nothing")
	}
	c.view, c.stale = c.Router.View(), true
	c.w.Header().Set("Warren-Stale", "true")
	return nil
}

// checkVhost checks the vhost in the path, if there is one. Lists of all vhosts filter instead.
func (c *call) checkVhost(s scope) error {
	vhost, named := c.params["vhost"]
	switch {
	case !named || s == anyName:
		return nil
	case !c.view.HasVhost(vhost):
		return notFound("vhost '%s' not found", vhost)
	case !c.may(s, vhost):
		return denied("User not authorised to access virtual host")
	}
	return nil
}

// may reports whether the caller can see a vhost in a scope.
func (c *call) may(s scope, vhost string) bool {
	_, member := c.view.Access().Permission(c.user.Name, vhost)
	return member || c.user.Is(auth.Administrator) || s == outside && c.user.Is(auth.Monitoring)
}

// admit limits the call's body, and waits for its turn.
func (c *call) admit(bodyLimit int64) (leave func(), err error) {
	if c.r.ContentLength > bodyLimit {
		return nil, &http.MaxBytesError{Limit: bodyLimit}
	}
	c.r.Body = http.MaxBytesReader(c.w, c.r.Body, bodyLimit)
	turns := c.calls
	if bodyLimit > maxBodyBytes && (c.r.ContentLength < 0 || c.r.ContentLength > maxBodyBytes) {
		turns = c.bulkyCalls
	}
	select {
	case turns <- struct{}{}:
		return func() { <-turns }, nil
	case <-c.ctx.Done():
		return nil, unavailable("this node is busy with %d other requests", cap(turns))
	}
}
