package admin

import (
	"net/http"
	"net/netip"
	"strings"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/incident"
)

// maxLoginBytes is all that a stranger may send.
const maxLoginBytes = 16 << 10

// cookieName holds the cluster's, since a browser shares cookies among the ports of a host.
func (c *call) cookieName() string { return c.Node.ClusterName() + "-session" }

// setCookie names no path, so the browser takes /api with whatever a proxy has put before it.
func (c *call) setCookie(token string, seconds int) {
	http.SetCookie(c.w, &http.Cookie{
		Name: c.cookieName(), Value: token, MaxAge: seconds, HttpOnly: true, SameSite: http.SameSiteStrictMode,
		Secure: c.r.TLS != nil || strings.HasPrefix(c.r.Header.Get("Origin"), "https://"), // a proxy may have ended TLS
	})
}

func (c *call) from() netip.AddrPort {
	from, _ := netip.ParseAddrPort(c.r.RemoteAddr) // no address is not loopback
	return netip.AddrPortFrom(from.Addr().Unmap(), from.Port())
}

// asClient names the caller in recent errors and among the publishers of unroutable messages.
func (c *call) asClient(user string) incident.Client {
	return incident.Client{User: incident.Cut(user), Name: incident.Cut(c.r.UserAgent()), From: c.from()}
}

// resume returns nil unless the request has the cookie of a session that lasts.
func (c *call) resume() (*auth.User, auth.Session) {
	cookie, err := c.r.Cookie(c.cookieName())
	if err != nil {
		return nil, 0
	}
	view := c.Router.View()
	return view.SessionKey().Resume(view.Access(), cookie.Value, c.from().Addr(), c.Node.Peers.Now())
}

// authenticate finds the caller by basic authentication, or else by its cookie.
func (c *call) authenticate() (*auth.User, error) {
	if name, password, given := c.r.BasicAuth(); given {
		return c.checkPassword(name, password)
	}
	if user, _ := c.resume(); user != nil && user.Is(auth.Management) {
		return user, nil
	}
	if c.r.Header.Get("X-Requested-With") != "" { // a page has a form of its own, and a challenge would bring up the browser's
		return nil, &failure{Kind: "login_required", Reason: "this needs a login", status: http.StatusUnauthorized}
	}
	c.w.Header().Set("WWW-Authenticate", `Basic realm="Warren"`)
	return nil, denied("this needs a login")
}

func (c *call) checkPassword(name, password string) (*auth.User, error) {
	refused := func(reason string) {
		c.sessions.noteError(incident.Login, "", c.asClient(name), fault.Errorf(fault.AccessRefused, "%s", reason))
		if c.refusals.Allow() {
			c.Logger.Warn("refused an HTTP login", "user", incident.Cut(name), "from", c.r.RemoteAddr, "reason", reason)
		}
	}
	user, err := c.Router.Authenticator().Login(c.r.Context(), name, password, c.from().Addr())
	switch {
	case fault.Is(err, fault.AccessRefused):
		refused(c.Router.View().Access().WhyRefused(name, c.from().Addr()))
	case err == nil && !user.Is(auth.Management):
		refused("the user has no management tag")
		return nil, denied("Not management user")
	}
	return user, err
}

// logIn takes no turn among the calls, or strangers could use them all up.
func logIn(c *call) error {
	c.r.Body = http.MaxBytesReader(c.w, c.r.Body, maxLoginBytes)
	spec, err := read[struct {
		Name     string `json:"username"`
		Password string `json:"password"`
	}](c)
	if err != nil {
		return err
	}
	if c.user, err = c.checkPassword(spec.Name, spec.Password); err != nil {
		return err
	}
	c.view = c.Router.View()
	c.setCookie(c.view.SessionKey().Token(c.user, c.Node.Peers.Now()), int(auth.SessionLife.Seconds()))
	return getWhoami(c)
}

// logOut takes the cookie from the browser even if the cluster cannot be told.
func logOut(c *call) error {
	c.setCookie("", -1)
	user, session := c.resume()
	if user == nil {
		return c.done(nil)
	}
	if err := c.catchUp(true); err != nil {
		return err
	}
	return c.done(c.Router.LogOut(c.ctx, user.Name, session))
}
