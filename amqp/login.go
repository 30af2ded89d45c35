package amqp

import (
	"errors"
	"os"
	"strings"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/session"
)

var errLogin = errors.New("login refused")

func (h *handshake) logIn() error {
	m, err := expect[*wire.ConnectionStartOk](h, "connection.start-ok")
	if errors.Is(err, os.ErrDeadlineExceeded) { // a closed socket would be taken for a wrong password
		return fault.Errorf(fault.Unavailable, "the client took too long to log in; try again")
	}
	if err != nil {
		return err
	}
	h.conn.terms.Mechanism, h.conn.terms.ClientProperties = m.Mechanism, m.Properties
	h.conn.library = libraryOf(m.Properties)
	name, password, err := h.credentials(m.Mechanism, m.Response)
	if err != nil {
		return newException(err, wire.ConnectionStartOkID)
	}
	err = h.conn.LogIn(session.Credentials{
		User: name, Password: password, Certified: m.Mechanism == external, Mechanism: m.Mechanism, ClientName: incident.ClientName(m.Properties),
		Delegate: h.conn.LocalDelegate(),
	})
	switch {
	case !fault.Is(err, fault.AccessRefused):
		// Client libraries take any close at this step for a wrong password, and some then give up for
		// good. So a node that could not check it says why at connection.open.
		h.deferred = err
		return nil
	case capable(m.Properties, "authentication_failure_close"):
		return err
	default:
		return errLogin // such a client expects only a closed socket
	}
}

// credentials never quotes the response in an error, as that holds the password.
func (h *handshake) credentials(mechanism, response string) (name, password string, err error) {
	if delegate := h.conn.LocalDelegate(); delegate != nil {
		return delegate.Name, "", nil
	}
	if offer := h.server.offer; offer.forbids(mechanism) {
		return "", "", reply.Errorf(reply.AccessRefused, "the mechanism %s is turned off: this node takes %s", mechanism, offer.mechanisms(true))
	}
	switch mechanism {
	case "PLAIN":
		if parts := strings.Split(response, "\x00"); len(parts) == 3 {
			return parts[1], parts[2], nil
		}
	case "AMQPLAIN":
		table, _ := field.Parse([]byte(response))
		login, _ := table.Get("LOGIN")
		secret, _ := table.Get("PASSWORD")
		name, hasName := login.Text()
		if password, ok := secret.Text(); ok && hasName {
			return name, password, nil
		}
	case external:
		if name := h.conn.CertifiedUser(); name != "" {
			return name, "", nil
		}
		return "", "", reply.Errorf(reply.AccessRefused, "EXTERNAL needs TLS, and a client certificate that names a user")
	default:
		return "", "", reply.Errorf(reply.CommandInvalid, "unknown authentication mechanism '%s'", mechanism)
	}
	return "", "", reply.Errorf(reply.SyntaxError, "the %s response does not hold a user name and a password", mechanism)
}
