package rabbitconf

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A backend is an entry of the chain, with Warren's names for its two sources.
type backend struct{ authn, authz string }

func (b backend) String() string {
	if b.authn == b.authz {
		return b.authn
	}
	return b.authn + "+" + b.authz
}

// authBackends reads the chain, and then the keys of each source in it.
func authBackends(t *translation) {
	var names []string
	var chain []backend
	first := t.first("auth_backends.*")
	for _, key := range t.chainKeys() {
		b, cached := t.withoutCache(t.backend(key), key)
		chain = append(chain, b)
		if cached {
			names = append(names, "cached:"+b.String())
		} else {
			names = append(names, b.String())
		}
	}
	if len(names) > 0 && (!slices.Equal(names, []string{"internal"}) || t.owns("auth-backends")) {
		t.set(first, "auth-backends", listValue(names))
	}
	// Warren's own chain is not known here, so it may have any source that has keys.
	uses := func(source string) bool {
		return t.owns("auth-backends") || slices.ContainsFunc(chain, func(b backend) bool { return b.authn == source || b.authz == source })
	}
	// The queries allow all that they leave out, so they count only where RabbitMQ's own chain has used them.
	givesRights := slices.ContainsFunc(chain, func(b backend) bool { return b.authz == "ldap" })
	t.readSource("auth_oauth2", uses("oauth2"), t.oauthSource)
	t.readSource("auth_ldap", uses("ldap"), func() { t.ldapSource(givesRights) })
	t.readSource("auth_http", uses("http"), t.httpSource)
	t.readSource("auth_cache", false, nil) // withoutCache has taken what applies
	t.signOn()
}

// readSource leaves an unknown key of a source that is used to judgeRest, as it may be a misspelt limit on access.
func (t *translation) readSource(keys string, used bool, read func()) {
	for _, e := range t.below(keys) {
		if !used && !e.taken {
			e.taken = true
			t.ignore(e, "no entry of auth_backends uses it")
		}
	}
	if used && len(t.below(keys)) > 0 {
		read()
	}
}

// chainKeys returns auth_backends.N for each N, by number.
func (t *translation) chainKeys() (keys []string) {
	t.asked = append(t.asked, "auth_backends.1")
	byNumber := map[int]string{}
	for _, e := range t.matching("auth_backends.*") {
		word, _, _ := strings.Cut(strings.TrimPrefix(e.Key, "auth_backends."), ".")
		if n, err := strconv.Atoi(word); err == nil { // judgeRest refuses any other
			byNumber[n] = "auth_backends." + word
		}
	}
	for _, n := range slices.Sorted(maps.Keys(byNumber)) {
		keys = append(keys, byNumber[n])
	}
	return keys
}

// backend reads KEY, or KEY.authn and KEY.authz. As in RabbitMQ, one of those two alone stands for both.
func (t *translation) backend(key string) backend {
	whole, authn, authz := t.take(key), t.take(key+".authn"), t.take(key+".authz")
	b := backend{t.sourceName(cmp.Or(authn, whole, authz)), t.sourceName(cmp.Or(authz, whole, authn))}
	if name := t.sourceName(whole); name != "" && b != (backend{name, name}) {
		t.refuse(whole, "write this key, or those with .authn and .authz, and not both")
	}
	return b
}

func (t *translation) sourceName(e *entry) string {
	if e == nil {
		return ""
	}
	switch name := strings.TrimPrefix(e.value, "rabbit_auth_backend_"); {
	case name == "oauth":
		return "oauth2"
	case slices.Contains([]string{"internal", "oauth2", "ldap", "http", "cache"}, name):
		return name
	case name == "internal_loopback" && !t.owns("auth-backends"):
		t.refuse(e, "write internal, and list the users who may log in only from this machine in loopback_users")
	case !t.owns("auth-backends"):
		t.refuse(e, "Warren has the backends internal, oauth2, ldap, http and cache")
	}
	return ""
}

// withoutCache puts the sources that the cache wraps in its place.
func (t *translation) withoutCache(b backend, key string) (_ backend, cached bool) {
	if b.authn != "cache" && b.authz != "cache" {
		return b, false
	}
	const wrappedKey = "auth_cache.cached_backend"
	wrapped := backend{"internal", "internal"}
	if t.first(wrappedKey+"*") != nil {
		wrapped = t.backend(wrappedKey)
	}
	if wrapped.authn == "cache" || wrapped.authz == "cache" {
		t.refuse(t.first(key+"*"), "%s cannot be the cache itself", wrappedKey)
	}
	if t.setting("auth-cache-ttl") == nil { // several entries may share the cache
		t.passMilliseconds("auth_cache.cache_ttl", "auth-cache-ttl")
	}
	if t.setting("auth-cache-refusals") == nil {
		t.passSwitch("auth_cache.cache_refusals", "auth-cache-refusals")
	}
	cached = b.authn == "cache"
	if cached {
		b.authn = wrapped.authn
	}
	if b.authz == "cache" {
		b.authz = wrapped.authz
	}
	return b, cached
}

// passMilliseconds gives at least one, as 0 would stand for the flag's default.
func (t *translation) passMilliseconds(key, flag string) {
	switch e := t.take(key); {
	case e == nil:
	case e.value == "infinity":
		t.ignore(e, "every wait for a source of logins has an end")
	default:
		t.set(e, flag, (time.Duration(max(1, t.integer(e, 0, math.MaxInt32))) * time.Millisecond).String())
	}
}

// secret returns nil if there is no entry, or if it cannot be read.
func (t *translation) secret(key, flag string) *entry {
	e := t.take(key)
	if e != nil && strings.HasPrefix(e.value, "encrypted:") && !t.owns(flag) {
		t.refuse(e, "Warren cannot decrypt it: give it in the setting %s-file", flag)
		return nil
	}
	return e
}

// clientTLS reads the options for a server that the node dials.
func (t *translation) clientTLS(keys, flags string) {
	t.pass(keys+".cacertfile", flags+"-ca-file")
	t.pass(keys+".certfile", flags+"-cert-file")
	t.pass(keys+".keyfile", flags+"-key-file")
	if name := t.take(keys + ".sni"); name != nil && name.value != none {
		t.setText(name, flags+"-server-name")
	}
	t.serverVerification(keys)
}

// serverVerification takes the options that would make the check of a server's certificate weaker or stronger than it is.
func (t *translation) serverVerification(keys string) {
	for _, e := range []*entry{t.take(keys + ".verify"), t.take(keys + ".peer_verification")} {
		if t.oneOf(e, "verify_peer", "verify_none") == "verify_none" {
			t.warn(e, "Warren always verifies the server's certificate: unless the system trusts it, name its authority in %s.cacertfile", keys)
		}
	}
	if e := t.take(keys + ".crl_check"); e != nil && e.value != "false" {
		t.refuse(e, "Warren checks no revocation list")
	}
	t.take(keys) // none, which is the same as no option
	for _, e := range t.below(keys) {
		if !e.taken {
			e.taken = true
			t.ignore(e, "Warren verifies the server's certificate and name, over TLS 1.2 or later, and has no such option")
		}
	}
}

func (t *translation) httpSource() {
	user := t.pass("auth_http.user_path", "auth-http-user-url")
	for _, subject := range []string{"vhost", "resource", "topic"} {
		t.pass("auth_http."+subject+"_path", "auth-http-"+subject+"-url")
	}
	if method := t.take("auth_http.http_method"); method != nil {
		t.set(method, "auth-http-method", t.oneOf(method, "get", "post"))
	} else if user != nil && !t.owns("auth-http-method") {
		t.imply(user, "auth-http-method", "get")
		t.warn(user, "passwords go in this URL, as in RabbitMQ: if the service takes forms, write auth_http.http_method = post")
	}
	t.passMilliseconds("auth_http.request_timeout", "auth-http-timeout")
	if e := t.take("auth_http.connection_timeout"); e != nil {
		t.ignore(e, "auth_http.request_timeout covers the connecting too")
	}
	t.clientTLS("auth_http.ssl_options", "auth-http")
}
