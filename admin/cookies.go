package admin

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/warrenmq/warren/auth"
)

// A browser keeps 4 KiB in a cookie. The session of an outside identity holds its grants, and may take several.
const cookieBytes, maxSessionCookies = 3800, 4

// cookieName includes the cluster's name, since a browser shares cookies among the ports of a host.
func (h loginHandlers) cookieName(purpose string) string { return h.node.ClusterName() + "-" + purpose }

func (h loginHandlers) sessionCookieName(part int) string {
	if part == 0 {
		return h.cookieName("session")
	}
	return h.cookieName("session-" + strconv.Itoa(part))
}

// setCookie removes the cookie if the value is empty. It names no path, so the browser takes /api with whatever a
// proxy has put before it. So only a route directly below /api may call it.
func setCookie(c *call, name, value string, life time.Duration) {
	cookie := &http.Cookie{
		Name: name, Value: value, MaxAge: int(life.Seconds()), HttpOnly: true, SameSite: http.SameSiteStrictMode,
		Secure: c.r.TLS != nil || strings.HasPrefix(c.r.Header.Get("Origin"), "https://"), // a proxy may have ended TLS
	}
	if value == "" {
		cookie.MaxAge = -1
	}
	http.SetCookie(c.w, cookie)
}

func cookieValue(c *call, name string) string {
	if cookie, err := c.r.Cookie(name); err == nil {
		return cookie.Value
	}
	return ""
}

// sessionToken returns "" if the request has none.
func (h loginHandlers) sessionToken(c *call) (token string) {
	for part := range maxSessionCookies {
		token += cookieValue(c, h.sessionCookieName(part))
	}
	return token
}

// setSessionToken also removes the parts that an earlier, longer token has left.
func (h loginHandlers) setSessionToken(c *call, token string) {
	for part := range maxSessionCookies {
		name, value := h.sessionCookieName(part), token[:min(len(token), cookieBytes)]
		token = token[len(value):]
		if part == 0 || value != "" || cookieValue(c, name) != "" {
			setCookie(c, name, value, auth.SessionLife)
		}
	}
}
