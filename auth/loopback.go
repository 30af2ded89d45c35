package auth

import (
	"fmt"
	"net/netip"
	"slices"
)

// LoopbackUsers may log in only from the node's own machine. Each node has its own list. If that is nil
// it holds guest, unless guest was named as the cluster's first user.
type LoopbackUsers []string

// Allow reports whether a user may log in from an address.
func (l LoopbackUsers) Allow(u *User, from netip.Addr) bool {
	if l == nil {
		return u.Name != Guest || u.Remote || from.IsLoopback()
	}
	return !slices.Contains(l, u.Name) || from.IsLoopback()
}

// WhyRefused says for operators what a client is not told: why its login was refused. u is nil for an unknown user.
func (l LoopbackUsers) WhyRefused(u *User, from netip.Addr) string {
	switch {
	case u == nil:
		return "no such user"
	case !l.Allow(u, from):
		return loopbackOnly(u.Name)
	}
	return "wrong password"
}

// loopbackOnly begins with RabbitMQ's words. For guest it fits the 255 bytes of an AMQP reply.
func loopbackOnly(name string) string {
	if name != Guest {
		return fmt.Sprintf("user '%s' can only connect via localhost, as the node's WARREN_LOOPBACK_USERS or loopback_users lists it", name)
	}
	return "user 'guest' can only connect via localhost. To allow it from anywhere, set WARREN_LOOPBACK_USERS=none. " +
		"Safer: warren ctl add_user, or start a new cluster with WARREN_DEFAULT_USER and WARREN_DEFAULT_PASS"
}
