package access

import (
	"errors"
	"net/netip"
	"testing"

	"github.com/warrenmq/warren/internal/reply"
)

func TestAuthenticate(t *testing.T) {
	for _, c := range []struct {
		name, password, from string
		accepted             bool
	}{
		{"guest", "guest", "127.0.0.1", true},
		{"guest", "guest", "::1", true},
		{"guest", "guest", "::ffff:127.0.0.1", true},
		{"guest", "guest", "192.0.2.1", false},
		{"guest", "guest", "::ffff:192.0.2.1", false},
		{"guest", "guest", "unknown", false},
		{"guest", "", "127.0.0.1", false},
		{"guest", "guests", "127.0.0.1", false},
		{"admin", "guest", "127.0.0.1", false},
	} {
		from, _ := netip.ParseAddr(c.from) // "unknown" gives the zero address
		user, err := Authenticate(c.name, c.password, from)
		if c.accepted {
			if err != nil || user.Name != c.name {
				t.Errorf("%+v: got %+v, %v", c, user, err)
			}
		} else if refusal, ok := errors.AsType[*reply.Error](err); !ok || refusal.Code != reply.AccessRefused {
			t.Errorf("%+v: got %v, want a 403", c, err)
		}
	}
}
