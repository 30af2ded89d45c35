package admin_test

import (
	"net/http"
	"testing"

	"github.com/warrenmq/warren/broker"
)

// page sends requests as the console does.
type page struct {
	caller
	cookie string
}

func (p page) do(request, body string, headers ...string) answer {
	p.t.Helper()
	return p.caller.do(request, body, append(headers, "X-Requested-With", "XMLHttpRequest", "Cookie", p.cookie)...)
}

func (p page) logIn(body string, headers ...string) (page, *http.Cookie) {
	p.t.Helper()
	cookie, err := http.ParseSetCookie(p.do("POST /api/login", body, headers...).is(200).header.Get("Set-Cookie"))
	must(p.t, err)
	return page{p.caller, cookie.Name + "=" + cookie.Value}, cookie
}

func TestLoggingInAndOut(t *testing.T) {
	n := start(t, broker.Config{})
	const ann = `{"username":"ann","password":"secret"}`
	setUser := func(body string) { n.operator.do("PUT /api/users/ann", body) }
	anonymous := page{caller: n.guest.as("", "")}
	refused := func(p page) {
		t.Helper()
		if a := p.do("GET /api/whoami", "").is(401).has("error", `"login_required"`); a.header.Get("WWW-Authenticate") != "" {
			t.Error("a page is challenged")
		}
	}
	refused(anonymous)
	setUser(`{"password":"secret","tags":""}`)
	anonymous.do("POST /api/login", ann).is(401).
		has("[reason,detail]", `["Not management user","user 'ann' lacks the tag 'management', which an administrator can give"]`)
	setUser(`{"password":"secret","tags":"monitoring"}`)
	for _, wrong := range []string{`{"username":"ann","password":"wrong"}`, `{"username":"nobody","password":"secret"}`} {
		anonymous.do("POST /api/login", wrong).is(401).
			mentions("Login was refused using authentication mechanism PLAIN").has("detail", `"the username or the password is wrong"`)
	}
	anonymous.do("POST /api/login", ann, "Sec-Fetch-Site", "cross-site").is(403)

	first, cookie := anonymous.logIn(ann)
	second, proxied := anonymous.logIn(ann, "Origin", "https://mq.example", "Sec-Fetch-Site", "same-origin")
	if !cookie.HttpOnly || cookie.SameSite != http.SameSiteStrictMode || cookie.Secure || !proxied.Secure {
		t.Errorf("the cookies are %v and %v", cookie, proxied)
	}
	first.do("GET /api/whoami", "").is(200).has("[name,tags,permissions]", `["ann",["monitoring"],[]]`)
	first.do("PUT /api/vhosts/new", "").is(401).has("error", `"not_authorised"`)
	setUser(`{"password":"secret","tags":"administrator"}`)
	first.do("PUT /api/vhosts/new", "", "Sec-Fetch-Site", "same-site").is(403)
	first.do("PUT /api/vhosts/new", "").is(201)

	first.do("POST /api/logout", "").is(204)
	refused(first)
	second.do("GET /api/whoami", "").is(200)
	second.do("GET /api/whoami", "", "Authorization", "Bearer of-a-proxy").is(200)
	anonymous.do("GET /metrics", "", "Authorization", "Bearer of-a-proxy").is(200)
	setUser(`{"password":"changed","tags":"administrator"}`)
	refused(second)

	n.guest.do("GET /api/errors", "").has("#.[kind,reason,client.user]", `[["login","no such user","nobody"],["login","wrong password","ann"],["login","the user has no management tag","ann"]]`)
}
