package bridge

import (
	"strings"
	"testing"

	"github.com/warrenmq/warren/bridge/internal/link"
)

func TestConceal(t *testing.T) {
	for _, c := range []struct{ text, secret, want string }{
		{`parse "amqp://app:p@ss/word@east:5672/": invalid port`, "", `parse "amqp://app:***@east:5672/": invalid port`},
		{"dial amqp://app@east:5672/v: refused", "s3cret", "dial amqp://app@east:5672/v: refused"},
		{"refused PLAIN \x00app\x00s3cret", "s3cret", "refused PLAIN \x00app\x00***"},
		{"key.pem?password=a+b%2Fc%22d", `a b/c"d`, "key.pem?password=***"},
		{`user a%20b%2Fc%22d, "a b/c\"d"`, `a b/c"d`, `user ***, "***"`},
		{"a bad password: 'a'", "a", "*** bad password: '***'"},
		{"name \xff", "", "name \uFFFD"},
		{strings.Repeat("x", maxReasonBytes-3) + "s3cret and more", "s3cret", strings.Repeat("x", maxReasonBytes-3) + "***..."},
	} {
		if got := conceal(c.text, []string{c.secret}); got != c.want {
			t.Errorf("%q became %q, want %q", c.text, got, c.want)
		}
	}
}

func TestConcealingDoesNotTellThatANameIsThePassword(t *testing.T) {
	p := &plan{Plan: link.Plan{From: End{URIs: []string{"amqp://guest@east"}}, Secrets: []string{"guest", "s3cret"}}}
	const want = "user guest of amqp://guest:***@east, and ***"
	if got := p.conceal("user guest of amqp://guest:guest@east, and s3cret"); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
