package admin

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/warrenmq/warren/admin/internal/signon"
	"github.com/warrenmq/warren/audit"
	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/router"
)

// loginHandlers check passwords, tokens and cookies, and log the console in and out.
type loginHandlers struct {
	auth      *auth.Service
	router    *router.Router
	node      *cluster.Node
	incidents *incident.Log
	logger    *slog.Logger
	audit     *audit.Recorder
	refusals  *rate.Limiter // of the lines that refused logins put in the log
	signOn    SignOn
	provider  *signon.Client // nil without single sign-on
}

// maxLoginBytes is the largest body accepted from a caller that has not logged in.
const maxLoginBytes = 16 << 10

// credentialsOf reads the Authorization header. A proxy before the node may add a bearer token of its own,
// which means nothing to a node that takes none.
func (h loginHandlers) credentialsOf(r *http.Request) (login auth.Login, given bool) {
	if name, password, given := r.BasicAuth(); given {
		return auth.Login{Name: name, Secret: password}, true
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return auth.Login{Secret: strings.TrimSpace(token), Bearer: true}, strings.EqualFold(scheme, "Bearer") && h.auth.TakesTokens()
}

// resume returns nil unless the request has the cookie of a valid session.
func (h loginHandlers) resume(c *call) (*auth.Principal, error) {
	token := h.sessionToken(c)
	if token == "" {
		return nil, nil
	}
	user, err := h.auth.ResumeSession(c.r.Context(), token, c.from().Addr(), h.node.Peers.Now())
	if user != nil && user.Authn != auth.OAuth2 && !h.signOn.consoleTakesPasswords() { // it began before they were turned off
		return nil, nil
	}
	return user, err
}

func (h loginHandlers) hasSession(c *call) bool {
	user, _ := h.resume(c)
	return user != nil
}

// authenticate finds the caller by its Authorization header, or else by its cookie. If it fails, the caller is nobody.
func (h loginHandlers) authenticate(c *call) error {
	user, err := h.identify(c)
	h.setCaller(c, cmp.Or(user, new(auth.Principal)))
	return err
}

func (h loginHandlers) setCaller(c *call, user *auth.Principal) {
	c.user, c.entry = user, vhostEntry{users: h.auth, user: user}
}

func (h loginHandlers) identify(c *call) (*auth.Principal, error) {
	if login, given := h.credentialsOf(c.r); given {
		c.byHeader = true
		return h.check(c, login)
	}
	if user, err := h.resume(c); err != nil || user != nil && user.Is(auth.Management) {
		return user, err
	}
	if c.r.Header.Get("X-Requested-With") != "" { // a page has a form of its own, and a challenge would bring up the browser's
		return nil, &failure{Kind: "login_required", Reason: "this needs a login", status: http.StatusUnauthorized}
	}
	if !h.signOn.TokensOnly {
		c.w.Header().Add("WWW-Authenticate", `Basic realm="Warren"`)
	}
	if h.auth.TakesTokens() {
		c.w.Header().Add("WWW-Authenticate", `Bearer realm="Warren"`)
	}
	return nil, denied("this needs a login")
}

// check accepts a login only if its user may use the API.
func (h loginHandlers) check(c *call, login auth.Login) (*auth.Principal, error) {
	if h.signOn.TokensOnly && auth.IsToken(login.Secret) { // from a tool that knows only basic authentication
		login.Bearer = true
	}
	if h.signOn.TokensOnly && !login.Bearer {
		return nil, h.refuse(c, login.Name, auth.Refuse("this node takes no passwords over HTTP: use single sign-on, or a bearer token"))
	}
	login.From = c.from().Addr()
	user, err := h.auth.Login(c.r.Context(), login)
	if err != nil {
		return nil, inPlainWords(login, h.refuse(c, login.Name, err))
	}
	if !user.Is(auth.Management) {
		_ = h.refuse(c, user.Owner(), auth.Refuse("the user has no management tag"))
		return nil, missingTag(user, auth.Management)
	}
	h.auth.Attempts.Count("HTTP", true)
	return user, nil
}

// inPlainWords adds a detail to the refusal that names no cause. Like that, it does not tell whether the user exists.
func inPlainWords(login auth.Login, err error) error {
	switch {
	case !auth.IsBadCredentials(err):
		return err
	case login.Bearer || auth.IsToken(login.Secret):
		return deniedAs(err.Error(), "the token was not accepted")
	}
	return deniedAs(err.Error(), "the username or the password is wrong")
}

// refuse tells operators of a login that has failed, and returns its error.
func (h loginHandlers) refuse(c *call, name string, err error) error {
	name, reason := incident.Cut(auth.ShownName(name)), auth.Reason(err)
	h.incidents.Note(incident.Login, "", c.asClient(name), fault.Errorf(fault.AccessRefused, "%s", reason), h.node.Peers.Now())
	if fault.Is(err, fault.AccessRefused) {
		h.auth.Attempts.Count("HTTP", false)
		actor := event.Actor{Via: event.HTTP, User: name, Address: c.from().String()}
		h.audit.Record(event.WithActor(c.r.Context(), actor), event.Event{
			Kind: event.AuthenticationFailure, Name: name, Details: field.Table{event.Text("protocol", "HTTP")},
		})
	}
	if h.refusals.Allow() {
		h.logger.Warn("refused an HTTP login", "user", name, "from", c.r.RemoteAddr, "reason", reason)
	}
	return err
}

// readBeforeLogin takes none of the port's capacity, or callers with no login could use it all up.
func readBeforeLogin[T any](c *call) (spec T, err error) {
	c.received, err = io.ReadAll(http.MaxBytesReader(c.w.Unwrap(), c.r.Body, maxLoginBytes))
	if err != nil {
		return spec, unreadable(err)
	}
	return read[T](c)
}

func (h loginHandlers) logIn(c *call) error {
	spec, err := readBeforeLogin[struct {
		Name     string `json:"username"`
		Password string `json:"password"`
	}](c)
	if err != nil {
		return err
	}
	login := auth.Login{Name: spec.Name, Secret: spec.Password}
	if !h.signOn.consoleTakesPasswords() && !auth.IsToken(login.Secret) {
		return h.refuse(c, login.Name, auth.Refuse("this node's console takes no passwords: use single sign-on"))
	}
	user, err := h.check(c, login)
	if err != nil {
		return err
	}
	return h.startSession(c, user, "")
}

func (h loginHandlers) startSession(c *call, user *auth.Principal, refreshToken string) error {
	token, err := h.auth.StartSession(user, refreshToken, h.node.Peers.Now())
	if err != nil {
		return err
	}
	return h.keepSession(c, user, token)
}

// keepSession gives the browser a session's token, and answers with who its user is.
func (h loginHandlers) keepSession(c *call, user *auth.Principal, token string) error {
	if limit := maxSessionCookies * cookieBytes; len(token) > limit {
		return h.refuse(c, user.Owner(), auth.Refuse("the user's %d grants are too many for the console: its session takes %d bytes, and the limit is %d",
			len(user.Grants), len(token), limit))
	}
	h.setSessionToken(c, token)
	h.setCaller(c, user)
	c.view = h.router.View()
	return h.getWhoami(c)
}

// logoutTimeout leaves time for an election, and is short enough for someone who waits to leave.
const logoutTimeout = 3 * time.Second

// logOut takes the cookie from the browser even if the cluster cannot be told.
func (h loginHandlers) logOut(c *call) error {
	h.setSessionToken(c, "")
	end := h.auth.Logout(h.sessionToken(c), c.from().Addr(), h.node.Peers.Now())
	if end == nil {
		return c.done(nil)
	}
	ctx, cancel := context.WithTimeout(c.ctx, logoutTimeout)
	defer cancel()
	_, err := h.router.Current(ctx)
	if err == nil {
		err = end(ctx)
	}
	if err != nil {
		return &failure{
			Kind: "logout_incomplete", status: http.StatusServiceUnavailable,
			Reason: "no majority of the cluster has confirmed the logout, so a copy of the session's cookie may stay valid until it expires",
		}
	}
	return c.done(nil)
}
