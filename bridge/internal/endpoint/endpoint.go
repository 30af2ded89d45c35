// Package endpoint connects a link to one of its ends: another broker, or this node.
//
// Invariant: a connection outlives the context that it was dialled with by a second at most, whatever the far side
// does. That second is for a link to settle its messages and say goodbye.
package endpoint

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/bridge/internal/link"
	"github.com/warrenmq/warren/internal/amqptable"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/linkwire"
	"github.com/warrenmq/warren/internal/timetext"
	"github.com/warrenmq/warren/router/linkspec"
	"github.com/warrenmq/warren/session"
)

const (
	defaultConnectTimeout = 10 * time.Second
	defaultHeartbeat      = 5 * time.Second
	maxFrameBytes         = 128 << 10
	// closeGrace is how long a connection outlives its context.
	closeGrace = time.Second
	// guest is the user and the password of a URI that names none.
	guest = "guest"
)

// A Dialer makes the connections of one link.
type Dialer struct {
	// Local leads to this node, where the link acts as its Creator.
	Local   *session.LocalListener
	Creator auth.Delegate
	// Kind and Name show in the brokers' lists of connections.
	Kind link.Kind
	Name string
	// ID is the link's: see link.Attempt.
	ID string
	// Properties are further client properties.
	Properties field.Table
	// SortsBindings is needed to unbind an exchange whose arguments have nested tables: see sortedBindings.
	SortsBindings bool
}

// Dial connects to one of the URIs. It tries them in a random order, and reports the failures of all.
func (d Dialer) Dial(ctx context.Context, uris []linkspec.URI) (*Conn, error) {
	return dialAny(ctx, uris, func(connecting context.Context, uri linkspec.URI) (*Conn, error) {
		socket, err := d.connect(connecting, uri)
		if err != nil {
			return nil, err
		}
		if d.SortsBindings {
			socket = &sortedBindings{Conn: socket}
		}
		conn, err := d.open(connecting, socket, uri)
		if err != nil {
			return nil, err
		}
		cutAfter(ctx, conn.Context(), func() { conn.Abort(context.Cause(ctx)) })
		return conn, nil
	})
}

func dialAny[C any](ctx context.Context, uris []linkspec.URI, dial func(context.Context, linkspec.URI) (*C, error)) (*C, error) {
	var failures error
	for _, i := range rand.Perm(len(uris)) {
		uri, timeout := uris[i], defaultConnectTimeout
		if uri.ConnectTimeout > 0 {
			timeout = uri.ConnectTimeout
		}
		connecting, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer within %s", timetext.Duration(timeout)))
		conn, err := dial(connecting, uri)
		cancel()
		if err == nil {
			return conn, nil
		}
		err = fmt.Errorf("cannot connect to %s: %w", Place(uri), err)
		if failures != nil {
			err = fmt.Errorf("%w; %w", failures, err)
		}
		if ctx.Err() != nil {
			return nil, err
		}
		failures = err
	}
	if failures == nil {
		failures = errors.New("there is no URI to connect to")
	}
	return nil, failures
}

// cutAfter calls abort once the grace after the end of ctx is over, unless the connection has ended by then.
func cutAfter(ctx, connection context.Context, abort func()) {
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-connection.Done():
		case <-time.After(closeGrace):
			abort()
		}
	})
	context.AfterFunc(connection, func() { stop() })
}

func (d Dialer) connect(ctx context.Context, uri linkspec.URI) (net.Conn, error) {
	if uri.Local() {
		return d.Local.Dial(ctx, d.Creator)
	}
	if !uri.TLS {
		return new(net.Dialer).DialContext(ctx, "tcp", uri.Address())
	}
	config, err := tlsConfig(uri)
	if err != nil {
		return nil, err
	}
	return (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", uri.Address())
}

func (d Dialer) connectionName() string {
	return linkspec.ConnectionPrefix + string(d.Kind) + " " + d.Name
}

func (d Dialer) config(uri linkspec.URI) amqp.Config {
	properties := amqp.NewConnectionProperties() // by which a Warren knows what the library can read
	properties.SetClientConnectionName(d.connectionName())
	properties[linkwire.NameProperty] = d.ID
	maps.Copy(properties, amqptable.FromField(d.Properties))
	config := amqp.Config{
		Vhost: uri.Vhost, Properties: properties, Locale: "en_US", Heartbeat: heartbeat(uri),
		ChannelMax: uint16(uri.ChannelMax), FrameSize: min(cmp.Or(uri.FrameMax, maxFrameBytes), maxFrameBytes),
	}
	user := cmp.Or(uri.User, guest)
	password, given := uri.Password()
	if !given {
		password = guest
	}
	mechanisms := uri.Mechanisms
	if mechanisms == nil || uri.Local() {
		mechanisms = []string{"PLAIN", "AMQPLAIN"}
	}
	for _, name := range mechanisms {
		switch name {
		case "PLAIN":
			config.SASL = append(config.SASL, &amqp.PlainAuth{Username: user, Password: password})
		case "AMQPLAIN":
			config.SASL = append(config.SASL, &amqp.AMQPlainAuth{Username: user, Password: password})
		case "EXTERNAL":
			config.SASL = append(config.SASL, &amqp.ExternalAuth{})
		}
	}
	if uri.Local() { // any will do, and the node may have only this one turned on
		config.SASL = append(config.SASL, &amqp.ExternalAuth{})
	}
	return config
}

// heartbeat is never 0, since a link without heartbeats could hang for ever.
func heartbeat(uri linkspec.URI) time.Duration {
	if uri.Heartbeat == nil || *uri.Heartbeat < time.Second {
		return defaultHeartbeat
	}
	return uri.Heartbeat.Truncate(time.Second)
}

// Place names where a URI leads, for errors.
func Place(uri linkspec.URI) string {
	if uri.Local() {
		return fmt.Sprintf("vhost '%s' of this cluster", uri.Vhost)
	}
	return uri.String()
}

// End describes the end that the URIs lead to. The caller adds the queue or the exchange.
func End(uris []linkspec.URI) (end link.End) {
	for _, uri := range uris {
		end.URIs = append(end.URIs, uri.String())
	}
	end.Vhost = uris[0].Vhost
	if !uris[0].Local() {
		end.Host = uris[0].Address()
	}
	return end
}

// Secrets lists the passwords in the URIs.
func Secrets(uris []linkspec.URI) (secrets []string) {
	for _, uri := range uris {
		password, _ := uri.Password()
		secrets = append(secrets, password, uri.KeyPassword())
	}
	return slices.DeleteFunc(secrets, func(secret string) bool { return secret == "" })
}
