package admin

import (
	"io"
	"log/slog"
	"net/http"
	"strings"

	"golang.org/x/time/rate"

	"github.com/warrenmq/warren/audit"
	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/router"
)

// loginHandlers check passwords and cookies, and log the console in and out.
type loginHandlers struct {
	auth      *auth.Service
	router    *router.Router
	node      *cluster.Node
	incidents *incident.Log
	logger    *slog.Logger
	audit     *audit.Recorder
	refusals  *rate.Limiter // of the lines that refused logins put in the log
}

// maxLoginBytes is the largest body accepted from a caller that has not logged in.
const maxLoginBytes = 16 << 10

// cookieName includes the cluster's name, since a browser shares cookies among the ports of a host.
func (h loginHandlers) cookieName() string { return h.node.ClusterName() + "-session" }

// setCookie names no path, so the browser takes /api with whatever a proxy has put before it.
func (h loginHandlers) setCookie(c *call, token string, seconds int) {
	http.SetCookie(c.w, &http.Cookie{
		Name: h.cookieName(), Value: token, MaxAge: seconds, HttpOnly: true, SameSite: http.SameSiteStrictMode,
		Secure: c.r.TLS != nil || strings.HasPrefix(c.r.Header.Get("Origin"), "https://"), // a proxy may have ended TLS
	})
}

// resume returns nil unless the request has the cookie of a valid session.
func (h loginHandlers) resume(c *call) (*auth.User, auth.Session) {
	cookie, err := c.r.Cookie(h.cookieName())
	if err != nil {
		return nil, 0
	}
	state := h.auth.State()
	return state.SessionKey().Resume(state, cookie.Value, c.from().Addr(), h.auth.Loopback, h.node.Peers.Now())
}

// authenticate finds the caller by basic authentication, or else by its cookie.
func (h loginHandlers) authenticate(c *call) (*auth.User, error) {
	if name, password, given := c.r.BasicAuth(); given {
		return h.checkPassword(c, name, password)
	}
	if user, _ := h.resume(c); user != nil && user.Is(auth.Management) {
		return user, nil
	}
	if c.r.Header.Get("X-Requested-With") != "" { // a page has a form of its own, and a challenge would bring up the browser's
		return nil, &failure{Kind: "login_required", Reason: "this needs a login", status: http.StatusUnauthorized}
	}
	c.w.Header().Set("WWW-Authenticate", `Basic realm="Warren"`)
	return nil, denied("this needs a login")
}

func (h loginHandlers) checkPassword(c *call, name, password string) (*auth.User, error) {
	refused := func(reason string) {
		h.auth.Attempts.Count("HTTP", false)
		h.incidents.Note(incident.Login, "", c.asClient(name), fault.Errorf(fault.AccessRefused, "%s", reason), h.node.Peers.Now())
		actor := event.Actor{Via: event.HTTP, User: incident.Cut(name), Address: c.from().String()}
		h.audit.Record(event.WithActor(c.r.Context(), actor), event.Event{
			Kind: event.AuthenticationFailure, Name: actor.User, Details: field.Table{event.Text("protocol", "HTTP")},
		})
		if h.refusals.Allow() {
			h.logger.Warn("refused an HTTP login", "user", incident.Cut(name), "from", c.r.RemoteAddr, "reason", reason)
		}
	}
	user, err := h.auth.Login(c.r.Context(), name, password, c.from().Addr())
	switch {
	case fault.Is(err, fault.AccessRefused):
		refused(h.auth.Loopback.WhyRefused(h.auth.State().User(name), c.from().Addr()))
	case err == nil && !user.Is(auth.Management):
		refused("the user has no management tag")
		return nil, denied("Not management user")
	case err == nil:
		h.auth.Attempts.Count("HTTP", true)
	}
	return user, err
}

// logIn takes none of the port's capacity, or callers with no login could use it all up.
func (h loginHandlers) logIn(c *call) (err error) {
	c.received, err = io.ReadAll(http.MaxBytesReader(c.w.Unwrap(), c.r.Body, maxLoginBytes))
	if err != nil {
		return unreadable(err)
	}
	spec, err := read[struct {
		Name     string `json:"username"`
		Password string `json:"password"`
	}](c)
	if err != nil {
		return err
	}
	c.user, err = h.checkPassword(c, spec.Name, spec.Password)
	if err != nil {
		return err
	}
	c.view = h.router.View()
	h.setCookie(c, c.view.Access().SessionKey().Token(c.user, h.node.Peers.Now()), int(auth.SessionLife.Seconds()))
	return getWhoami(c)
}

// logOut takes the cookie from the browser even if the cluster cannot be told.
func (h loginHandlers) logOut(c *call) error {
	h.setCookie(c, "", -1)
	user, session := h.resume(c)
	if user == nil {
		return c.done(nil)
	}
	if err := catchUp(c, h.router, true); err != nil {
		return err
	}
	return c.done(h.auth.LogOut(c.ctx, user.Name, session))
}
