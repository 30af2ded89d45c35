package endpoint

import (
	"context"
	"net"
	"slices"
	"time"

	amqp10 "github.com/Azure/go-amqp"

	"github.com/warrenmq/warren/router/linkspec"
)

// A Conn10 is a connection of AMQP 1.0, with one session.
type Conn10 struct {
	// URI is the one that was picked.
	URI     linkspec.URI
	Session *amqp10.Session
	client  *amqp10.Conn
	conn    net.Conn
	ctx     context.Context
	cancel  context.CancelCauseFunc
}

// Dial10 is Dial for AMQP 1.0. The URIs must have hosts.
func (d Dialer) Dial10(ctx context.Context, uris []linkspec.URI) (*Conn10, error) {
	return dialAny(ctx, uris, func(connecting context.Context, uri linkspec.URI) (*Conn10, error) {
		conn, err := d.connect(connecting, uri)
		if err != nil {
			return nil, err
		}
		c := &Conn10{URI: uri, conn: conn}
		c.ctx, c.cancel = context.WithCancelCause(context.Background())
		defer context.AfterFunc(connecting, func() { c.Abort(context.Cause(connecting)) })()
		if c.client, err = amqp10.NewConn(connecting, conn, d.options10(uri)); err == nil {
			c.Session, err = c.client.NewSession(connecting, nil)
		}
		if err != nil {
			c.Abort(err)
			return nil, context.Cause(c.ctx)
		}
		go func() {
			<-c.client.Done()
			c.Abort(c.client.Err())
		}()
		cutAfter(ctx, c.ctx, func() { c.Abort(context.Cause(ctx)) })
		return c, nil
	})
}

func (d Dialer) options10(uri linkspec.URI) *amqp10.ConnOptions {
	options := &amqp10.ConnOptions{
		ContainerID: d.connectionName(), HostName: uri.Hostname, IdleTimeout: missedHeartbeats * heartbeat(uri),
		Properties: map[string]any{"connection_name": d.connectionName()}, SASLType: amqp10.SASLTypeAnonymous(),
		WriteTimeout: -1, // a broker under an alarm may not read for long
	}
	if options.HostName == "" && uri.Vhost != "/" {
		options.HostName = "vhost:" + uri.Vhost
	} else if options.HostName == "" {
		options.HostName = uri.Host
	}
	password, _ := uri.Password()
	switch {
	case slices.Contains(uri.Mechanisms, "EXTERNAL"):
		options.SASLType = amqp10.SASLTypeExternal("")
	case uri.User != "" && !slices.Contains(uri.Mechanisms, "ANONYMOUS"):
		options.SASLType = amqp10.SASLTypePlain(uri.User, password)
	}
	return options
}

// Context ends with the connection, and has the cause.
func (c *Conn10) Context() context.Context { return c.ctx }

// Call runs calls of the client library that wait for the broker, with a timeout.
func (c *Conn10) Call(ctx context.Context, calls func(context.Context) error) error {
	defer time.AfterFunc(callTimeout, func() { c.Abort(errNoAnswer) }).Stop()
	err := calls(ctx)
	if err != nil && c.ctx.Err() != nil {
		return context.Cause(c.ctx)
	}
	return err
}

// Close ends the connection within a second.
func (c *Conn10) Close() {
	defer time.AfterFunc(closeGrace, func() { c.Abort(errClosed) }).Stop()
	_ = c.client.Close() // it ends either way
	c.Abort(errClosed)
}

// Abort ends the connection at once, and with it every call. Only the first cause counts.
func (c *Conn10) Abort(cause error) {
	c.cancel(cause)
	_ = cut(c.conn)
}
