package stomp

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/compat"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/session"
	"github.com/warrenmq/warren/stomp/internal/frame"
)

const (
	// maxConnectBytes bounds the memory that a client can cost before it has logged in.
	maxConnectBytes = 8 << 10
	// maxHeadBytes leaves any message's properties small enough for a frame of AMQP 0-9-1.
	maxHeadBytes = 64 << 10
	// minHeartbeat is the shortest interval that a client is granted.
	minHeartbeat = time.Second
)

// heartbeats are the longest silences of the two sides. 0 is no limit.
type heartbeats struct{ ours, clients time.Duration }

// handshake takes a connection from its first byte to CONNECTED.
func (r *reader) handshake() error {
	c := r.conn
	r.in.MaxHeadBytes, r.in.MaxBodyBytes = maxConnectBytes+c.TokenBytes(), maxConnectBytes
	f, err := r.firstFrame()
	if err != nil {
		return err
	}
	if f.Command != "CONNECT" && f.Command != "STOMP" {
		return refuse("Illegal command", "You must log in using CONNECT first")
	}
	if err := c.connect(f.Headers); err != nil {
		return err
	}
	r.in.Version, r.in.MaxHeadBytes, r.in.MaxBodyBytes = c.version, maxHeadBytes, c.server.config.MaxFrameBytes
	c.send(&frame.Frame{Command: "CONNECTED", Headers: frame.Headers{
		{Name: "server", Value: "Warren/" + compat.RabbitMQVersion},
		{Name: "session", Value: c.sessionID},
		{Name: "heart-beat", Value: fmt.Sprintf("%d,%d", c.heartbeats.ours.Milliseconds(), c.heartbeats.clients.Milliseconds())},
		{Name: "version", Value: c.version.String()},
	}})
	return c.Conn().SetWriteDeadline(time.Time{})
}

func (r *reader) firstFrame() (frame.Frame, error) {
	for {
		switch f, ok, err := r.in.Next(); {
		case ok:
			return f, nil
		case errors.Is(err, frame.ErrNoCommand):
			return f, r.conn.WrongProtocol(r.in.Unread())
		case err != nil:
			return f, malformed(err)
		}
		if err := r.in.Fill(r.conn); err != nil {
			return frame.Frame{}, fmt.Errorf("during the handshake: %w", err)
		}
	}
}

func malformed(err error) error { return refuse("Bad frame", "%v\n", err) }

func (c *connection) connect(headers frame.Headers) (err error) {
	if c.version, err = negotiateVersion(headers); err != nil {
		return err
	}
	if c.version == frame.V10 {
		for i := range headers {
			headers[i].Value = frame.Unpad(headers[i].Value)
		}
	} else if c.heartbeats, err = negotiateHeartbeats(headers); err != nil {
		return err
	}
	credentials := c.credentials(headers)
	if err := c.logIn(credentials); err != nil {
		return err
	}
	if err := c.enter(cmp.Or(headers.Get("host"), c.server.config.Vhost), credentials.Mechanism); err != nil {
		return err
	}
	c.sessionID = "session-" + rand.Text()[:22]
	if c.channel, err = c.OpenChannel(1, c); err != nil {
		return err
	}
	return c.channel.SelectConfirms()
}

func negotiateVersion(headers frame.Headers) (frame.Version, error) {
	offered := cmp.Or(headers.Get("accept-version"), frame.V10.String())
	for _, v := range []frame.Version{frame.V12, frame.V11, frame.V10} {
		for text := range strings.SplitSeq(offered, ",") {
			if strings.TrimSpace(text) == v.String() {
				return v, nil
			}
		}
	}
	return frame.V10, refuse("Version mismatch", "Supported versions are %s\n", supportedVersions)
}

func negotiateHeartbeats(headers frame.Headers) (heartbeats, error) {
	text := cmp.Or(headers.Get("heart-beat"), "0,0")
	offered, wanted, _ := strings.Cut(text, ",")
	clients, clientsErr := parseHeartbeat(offered)
	ours, oursErr := parseHeartbeat(wanted)
	if clientsErr != nil || oursErr != nil {
		return heartbeats{}, refuse("Invalid header", "'heart-beat' must be two numbers of milliseconds, not %q\n", text)
	}
	return heartbeats{ours: ours, clients: clients}, nil
}

func parseHeartbeat(text string) (time.Duration, error) {
	ms, err := strconv.ParseUint(strings.TrimSpace(text), 10, 32)
	if ms == 0 {
		return 0, err
	}
	return max(time.Duration(ms)*time.Millisecond, minHeartbeat), err
}

func (c *connection) credentials(headers frame.Headers) session.Credentials {
	config := &c.server.config
	if login := headers.Get("login"); login != "" || auth.IsToken(headers.Get("passcode")) {
		return session.Credentials{User: login, Password: headers.Get("passcode"), Mechanism: "PLAIN"}
	}
	if config.CertificateLogin {
		if user := c.CertifiedUser(); user != "" {
			return session.Credentials{User: user, Certified: true, Mechanism: "EXTERNAL"}
		}
	}
	return session.Credentials{User: config.AnonymousUser, Password: config.AnonymousPassword, Anonymous: true, Mechanism: "ANONYMOUS"}
}

func (c *connection) logIn(credentials session.Credentials) error {
	const noLogin = "Missing login or passcode header(s)"
	if credentials.Anonymous && c.server.config.RefuseAnonymous {
		return refuse("Bad CONNECT", noLogin)
	}
	err := c.LogIn(credentials)
	switch {
	case !fault.Is(err, fault.AccessRefused):
		return err
	case credentials.Anonymous:
		return &refusal{title: "Bad CONNECT", detail: noLogin, cause: err}
	}
	return &refusal{title: "Bad CONNECT", detail: fmt.Sprintf("Access refused for user '%s'\n", incident.Cut(auth.ShownName(credentials.User))), cause: err}
}

func (c *connection) enter(vhost, mechanism string) error {
	c.vhost = vhost
	err := c.Enter(vhost, session.Terms{
		Protocol: c.protocol + " " + c.version.String(), Mechanism: mechanism, ChannelMax: 1, Heartbeat: c.heartbeats.clients,
		ClientProperties: field.Table{{Name: "product", Value: field.String("STOMP client")}},
	})
	if fault.Is(err, fault.NotAllowed) { // RabbitMQ has one text for a missing vhost, a missing permission and a limit
		e := &refusal{title: "Bad CONNECT", detail: fmt.Sprintf("Virtual host '%s' access denied", incident.Cut(vhost)), cause: err}
		return e.with("cause", err.Error())
	}
	return err
}
