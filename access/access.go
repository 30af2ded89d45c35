// Package access decides who may log in.
//
// There is one user, guest, whose password is public, so it is accepted from
// this machine alone. A refusal never tells a client which check it failed.
package access

import (
	"crypto/subtle"
	"net/netip"

	"github.com/warrenmq/warren/internal/reply"
)

const guest = "guest"

// User is someone who has logged in.
type User struct {
	Name string
}

// Authenticate checks a login that arrived from the given address. It refuses
// with a *reply.Error that has RabbitMQ's code and text.
func Authenticate(name, password string, from netip.Addr) (User, error) {
	if name != guest || subtle.ConstantTimeCompare([]byte(password), []byte(guest)) != 1 || !from.IsLoopback() {
		return User{}, reply.Errorf(reply.AccessRefused,
			"Login was refused using authentication mechanism PLAIN. For details see the broker logfile.")
	}
	return User{Name: name}, nil
}
