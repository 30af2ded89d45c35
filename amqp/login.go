package amqp

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/internal/reply"
)

// serviceTimeout is how long a new client waits for a node that cannot serve yet.
const serviceTimeout = 5 * time.Second

var errLogin = errors.New("login refused")

func (c *connection) mechanisms() string {
	if c.certifiedUser() != "" {
		return "AMQPLAIN PLAIN EXTERNAL"
	}
	return "AMQPLAIN PLAIN"
}

// certifiedUser is the name in the client's verified certificate, or "".
func (c *connection) certifiedUser() string {
	if socket, ok := c.socket.(*tls.Conn); ok {
		if chains := socket.ConnectionState().VerifiedChains; len(chains) > 0 {
			return c.server.config.CertificateUser(chains[0][0])
		}
	}
	return ""
}

func (c *connection) logIn() error {
	m, err := expect[*wire.ConnectionStartOk](c, "connection.start-ok")
	if err != nil {
		return err
	}
	c.mechanism, c.properties = m.Mechanism, m.Properties
	name, password, err := c.credentials(m.Response)
	if err != nil {
		return blame(err, wire.ConnectionStartOkID)
	}
	c.user.Name = incident.Cut(name)
	c.client.User, c.client.Name = c.user.Name, incident.ClientName(m.Properties)
	// Client libraries take any close at this step for a wrong password, and some then give up for
	// good. So a node that cannot serve checks nothing, and says why at connection.open.
	if c.unserved = c.awaitService(); c.unserved != nil {
		return nil
	}
	user, err := c.authenticate(name, password)
	switch {
	case err == nil:
		c.user, c.cancelNotify = *user, capable(m.Properties, "consumer_cancel_notify")
	case !reply.Is(err, reply.AccessRefused):
		c.unserved = err
	case capable(m.Properties, "authentication_failure_close"):
		return dismissal{err}
	default:
		return errLogin // such a client expects only a closed socket
	}
	return nil
}

// credentials never quotes the response in an error, as that holds the password.
func (c *connection) credentials(response string) (name, password string, err error) {
	switch c.mechanism {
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
	case "EXTERNAL":
		if name := c.certifiedUser(); name != "" {
			return name, "", nil
		}
		return "", "", reply.Errorf(reply.AccessRefused, "EXTERNAL needs TLS, and a client certificate that names a user")
	default:
		return "", "", reply.Errorf(reply.CommandInvalid, "unknown authentication mechanism '%s'", c.mechanism)
	}
	return "", "", reply.Errorf(reply.SyntaxError, "the %s response does not hold a user name and a password", c.mechanism)
}

// awaitService returns nil once the node can serve clients, or else why it cannot.
func (c *connection) awaitService() error {
	config := &c.server.config
	if refusal := c.server.Refusal(); refusal != nil {
		return dismissal{refusal}
	}
	ctx, cancel := context.WithTimeout(c.ctx, config.timeouts.service)
	defer cancel()
	unable := func(state string) error {
		return reply.Errorf(reply.ConnectionForced, "node '%s' is %s; try again, or try another node", config.Node.Name(), state)
	}
	if _, err := config.Router.Current(ctx); err != nil {
		return unable("not in touch with a majority of its cluster")
	}
	select {
	case <-config.Booted:
		return nil
	case <-ctx.Done():
		return unable("still setting up its users and definitions")
	}
}

// authenticate logs why a login is refused, which the client is not told.
func (c *connection) authenticate(name, password string) (user *auth.User, err error) {
	// It ends early enough for the client to be told.
	ctx, cancel := context.WithDeadline(c.ctx, c.connectedAt.Add(c.server.config.timeouts.handshake*9/10))
	defer cancel()
	routes, from := c.server.config.Router, c.client.From.Addr()
	if c.mechanism == "EXTERNAL" {
		user, err = routes.Authenticator().External(ctx, name, from)
	} else {
		user, err = routes.Authenticator().Login(ctx, name, password, from)
	}
	if reply.Is(err, reply.AccessRefused) {
		reason := routes.View().Access().WhyRefused(name, from)
		c.note(incident.Login, reply.Errorf(reply.AccessRefused, "%s", reason))
		c.log(slog.LevelWarn, "AMQP login refused", "mechanism", c.mechanism, "reason", reason)
	}
	return user, err
}
