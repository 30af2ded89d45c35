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

// allowOutside is Allow for an outside identity, which only a list that names it confines.
func (l LoopbackUsers) allowOutside(name string, from netip.Addr) bool {
	return !slices.Contains(l, name) || from.IsLoopback()
}

// errLoopbackOnly is the one reason for a refusal that the client is told too.
func errLoopbackOnly(name string) error {
	return &LoginError{Refuse("%s", loopbackOnly(name)), loopbackOnly(name)}
}

// loopbackOnly begins with RabbitMQ's words. For guest it fits the 255 bytes of an AMQP reply.
func loopbackOnly(name string) string {
	if name != Guest {
		return fmt.Sprintf("user '%s' can only connect via localhost, as the node's WARREN_LOOPBACK_USERS or loopback_users lists it", name)
	}
	return "user 'guest' can only connect via localhost. To allow it from anywhere, set WARREN_LOOPBACK_USERS=none. " +
		"Safer: warren ctl add_user, or start a new cluster with WARREN_DEFAULT_USER and WARREN_DEFAULT_PASS"
}
