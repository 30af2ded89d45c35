package oauth

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/golang-jwt/jwt/v5"

	"github.com/warrenmq/warren/internal/pattern"
)

func matches(t *testing.T, expression, text string) bool {
	t.Helper()
	matched, err := pattern.New(expression).Match(text)
	if err != nil {
		t.Fatalf("%q: %v", expression, err)
	}
	return matched
}

func TestScopesCoverWhatTheyName(t *testing.T) {
	claims := jwt.MapClaims{"sub": "a.*", "team": "{username}", "number": 1.0}
	for _, c := range []struct {
		scope, vhost, name, key string
		want                    bool
	}{
		{"read:*/*/*", "/", "q", "", true},
		{"read:*/*", "/", "q", "k", false},
		{"read:%2F/a*z/k", "/", "a.to.z", "k", true},
		{"read:v/a*z/k", "v", "a.to.z.", "k", false},
		{"read:v/q/k", "v2", "q", "k", false},
		{"read:v/q/k", "v", "q\n", "k", false},
		{"read:v/a.b/k", "v", "a-b", "k", false},
		{"read:v/%2A/k", "v", "q", "k", false},
		{"read:v/%2A/k", "v", "*", "k", true},
		{"read:{sub}/{sub}-*/k", "a.*", "a.*-1", "k", true},
		{"read:v/{sub}/k", "v", "a.b", "k", false},
	} {
		g, ok := parseScope(c.scope, claims)
		if got := ok && matches(t, g.Vhost, c.vhost) && matches(t, g.Name, c.name) && matches(t, g.Key, c.key); got != c.want {
			t.Errorf("%+v: got %+v", c, g)
		}
	}
	for _, scope := range []string{"read:*", "read:a/b/c/d", "delete:*/*", "read:*/{missing}*", "read:*/{number}", "read:*/{sub", "read:*/%zz", "read:*/%ff"} {
		if g, ok := parseScope(scope, claims); ok {
			t.Errorf("%s gives %+v", scope, g)
		}
	}
	if g, _ := parseScope("read:v/{team}%7Bvhost%7D", claims); strings.Contains(g.Name, "{username}") || strings.Contains(g.Name, "{vhost}") {
		t.Errorf("text has become a variable in %s", g.Name)
	}
}

func TestWhereScopesAreFound(t *testing.T) {
	var claims jwt.MapClaims
	if err := json.Unmarshal([]byte(`{
		"scope": "mq.a other.b role", "https://example.org/roles": ["mq.c", 1], "by": {"mq": "d", "other": "e"},
		"deep": [{"roles": "mq.f"}, {"roles": ["mq.a"]}, 2], "authorization": {"permissions": [{"scopes": ["mq.g"]}]}, "unnamed": "mq.h"
	}`), &claims); err != nil {
		t.Fatal(err)
	}
	r := &server{
		ResourceServer: ResourceServer{Audience: "mq", ScopeClaims: []string{"https://example.org/roles", "by", "deep.roles", "scope.x"}},
		aliases:        map[string][]string{"role": {"mq.i", "second"}, "second": {"mq.j"}},
	}
	if got := r.scopes(claims); !slices.Equal(got, []string{"a", "c", "d", "f", "g", "i"}) {
		t.Errorf("got %q", got)
	}
}

func TestVariablesCannotMultiplyATokenWithoutBound(t *testing.T) {
	scopes := slices.Repeat([]string{"read:{x}/{x}/{x}"}, 100)
	if _, _, err := rightsOf(scopes, jwt.MapClaims{"x": strings.Repeat("x", 2000)}); err == nil {
		t.Error("it was accepted")
	}
}

// Any scope gives valid patterns or nothing, and a claim's value matches itself alone.
func FuzzScope(f *testing.F) {
	f.Add("write:%2F/{sub}-*/{vhost}.*", "a.*")
	f.Fuzz(func(t *testing.T, scope, sub string) {
		if !utf8.ValidString(scope) || !utf8.ValidString(sub) {
			t.Skip("decoded JSON is always valid")
		}
		claims := jwt.MapClaims{"sub": sub}
		g, _ := parseScope(scope, claims)
		for _, expression := range []string{g.Vhost, g.Name, g.Key} {
			if err := pattern.New(expression).Check(); err != nil {
				t.Errorf("%q: %v", scope, err)
			}
		}
		if g, ok := parseScope("read:v/{sub}", claims); ok && (!matches(t, g.Name, sub) || scope != sub && matches(t, g.Name, scope)) {
			t.Errorf("%q gives %q", sub, g.Name)
		}
	})
}
