package mqtt

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/mqtt/internal/packet"
	"github.com/warrenmq/warren/session"
	"github.com/warrenmq/warren/session/mqttstate"
)

const (
	// maxConnectBytes bounds the memory that a client can cost before it has logged in.
	maxConnectBytes = 128 << 10
	// maxShownProperties bounds the user properties of a CONNECT that are kept for operators.
	maxShownProperties = 16
	// foreverSeconds is the session expiry that stands for none.
	foreverSeconds = 1<<32 - 1
)

var versionNames = map[packet.Version]string{packet.V31: "3-1", packet.V311: "3-1-1", packet.V5: "5-0"}

// handshake takes a connection from its first byte to CONNACK. It writes to the socket itself, as the writer has not started yet.
func (r *reader) handshake(protocol string) error {
	c := r.conn
	if err := c.Secure(); err != nil {
		return err
	}
	connect, err := r.readConnect()
	if err != nil {
		return err
	}
	answer, err := c.agree(&connect)
	if err != nil {
		return err
	}
	if err := c.enter(protocol, &connect); err != nil {
		return err
	}
	if err := r.openSession(&connect); err != nil {
		return err
	}
	answer.SessionPresent = c.claim.Present
	_ = c.Conn().SetWriteDeadline(time.Now().Add(session.CloseTimeout)) // the handshake's may have passed while the node worked
	if _, err := c.Write(answer.Append(nil, c.version)); err != nil {
		return err
	}
	return c.Conn().SetWriteDeadline(time.Time{})
}

func (r *reader) readConnect() (packet.Connect, error) {
	c := r.conn
	for {
		if err := r.in.Fill(c); err != nil {
			return packet.Connect{}, fmt.Errorf("before CONNECT: %w", err)
		}
		if first := r.in.Unread(); len(first) > 0 && first[0] != byte(packet.TypeConnect)<<4 {
			return packet.Connect{}, c.WrongProtocol(first)
		}
		f, ok, err := r.in.Next(min(maxConnectBytes, c.server.config.MaxPacketBytes))
		if err != nil {
			return packet.Connect{}, err
		}
		if ok {
			connect, err := packet.DecodeConnect(f)
			c.version = connect.Version
			return connect, err
		}
	}
}

// agree fixes the terms that need no login, and returns the CONNACK that states them.
func (c *connection) agree(connect *packet.Connect) (packet.Connack, error) {
	config := &c.server.config
	answer := packet.Connack{
		ReceiveMaximum: receiveMaximum, MaximumPacketSize: uint32(config.MaxPacketBytes), TopicAliasMaximum: uint16(config.TopicAliasMax),
	}
	c.keepAlive = time.Duration(connect.KeepAlive) * time.Second
	c.maxPacketBytes, c.topicAliases = connect.MaximumPacketSize, min(connect.TopicAliasMaximum, config.TopicAliasMax)
	c.outbound.window = min(connect.ReceiveMaximum, config.Prefetch)

	c.renews = connect.Renews
	if c.renews {
		answer.AuthMethod = packet.TokenMethod
	}

	asked := connect.SessionExpiry
	if c.version < packet.V5 && !connect.CleanStart {
		asked = foreverSeconds
	}
	c.expiry = config.sessionExpiry(asked)
	if granted := uint32(c.expiry / time.Second); granted != asked {
		answer.SessionExpiry = &granted
	}

	switch id := connect.ClientID; {
	case len(id) > maxClientIDBytes:
		return answer, packet.Errorf(packet.ClientIDInvalid, "the client ID has %d bytes, and the limit is %d", len(id), maxClientIDBytes)
	case id != "":
		c.clientID = id
	case c.version == packet.V31, c.version == packet.V311 && !connect.CleanStart:
		return answer, packet.Errorf(packet.ClientIDInvalid, "an empty client ID needs MQTT 5, or 3.1.1 and a clean session")
	default:
		c.clientID = rand.Text()[:23] // the longest that every server must take
		answer.AssignedClientID = c.clientID
	}
	return answer, nil
}

// sessionExpiry caps what a client asks for.
func (c *Config) sessionExpiry(seconds uint32) time.Duration {
	expiry := time.Duration(seconds) * time.Second
	if c.MaxSessionExpiry < 0 {
		return expiry
	}
	return min(expiry, c.MaxSessionExpiry)
}

// enter logs the client in, and opens its vhost.
func (c *connection) enter(protocol string, connect *packet.Connect) error {
	credentials, vhost := c.credentials(connect)
	c.vhost = cmp.Or(vhost, c.vhostOfPort(), c.server.config.Vhost)
	credentials.Vhost, credentials.ClientID = c.vhost, c.clientID
	var err error
	if credentials.Anonymous && c.server.config.RefuseAnonymous {
		err = fault.Errorf(fault.AccessRefused, "the client gave no credentials, and MQTT takes no anonymous clients")
	} else {
		err = c.LogIn(credentials)
	}
	if fault.Is(err, fault.AccessRefused) {
		return &packet.Error{Reason: packet.BadCredentials, Cause: err}
	} else if fault.Is(err, fault.Overloaded) {
		return &packet.Error{Reason: packet.ServerUnavailable, Cause: err}
	} else if err != nil {
		return err
	}
	err = c.Enter(c.vhost, session.Terms{
		Protocol: protocol + " " + versionNames[c.version], ClientID: c.clientID, Mechanism: credentials.Mechanism,
		ClientProperties: clientProperties(c.clientID, connect.UserProperties), FrameMax: c.server.config.MaxPacketBytes, Heartbeat: c.keepAlive,
	})
	if err == nil {
		c.channel, err = c.OpenChannel(1, c)
	}
	if fault.Is(err, fault.NotAllowed) && strings.Contains(err.Error(), " limit ") { // a client that is not authorized may give up for good
		return &packet.Error{Reason: packet.QuotaExceeded, Cause: err}
	} else if err != nil {
		return err
	}
	c.channel.Consumers.SetPrefetch(c.outbound.window)
	return c.channel.SelectConfirms()
}

// credentials also returns the vhost that they name, or "".
func (c *connection) credentials(connect *packet.Connect) (credentials session.Credentials, vhost string) {
	credentials.ClientName = c.clientID
	certified := ""
	if c.server.config.CertificateLogin {
		certified = c.CertifiedUser()
	}
	switch {
	case connect.User != "" || connect.Password != "" || connect.Renews:
		credentials.Mechanism, credentials.User, credentials.Password = "PLAIN", connect.User, connect.Password
		if colon := strings.LastIndexByte(connect.User, ':'); colon >= 0 {
			vhost, credentials.User = connect.User[:colon], connect.User[colon+1:]
		}
	case certified != "":
		credentials.Mechanism, credentials.User, credentials.Certified = "EXTERNAL", certified, true
		vhost = c.server.mappedVhost("mqtt_default_vhosts", c.Certificate().Subject.String())
	default:
		credentials.Mechanism, credentials.Anonymous = "ANONYMOUS", true
	}
	return credentials, vhost
}

func (c *connection) vhostOfPort() string {
	local, _ := netip.ParseAddrPort(c.Conn().LocalAddr().String()) // an error leaves port 0
	return c.server.mappedVhost("mqtt_port_to_vhost_mapping", strconv.Itoa(int(local.Port())))
}

// mappedVhost looks a key up in a global parameter, and returns "" if it has no vhost for it.
func (s *Server) mappedVhost(parameter, key string) string {
	var vhosts map[string]string
	if value := s.sessions.GlobalParameter(parameter); value != nil {
		_ = json.Unmarshal(value, &vhosts) // it skips the entries that are not text
	}
	return vhosts[key]
}

func clientProperties(clientID string, user []packet.UserProperty) field.Table {
	properties := field.Table{{Name: "client_id", Value: field.String(clientID)}}
	var shown field.Table
	for _, p := range user[:min(len(user), maxShownProperties)] {
		shown = shown.With(incident.Cut(p.Key), field.String(incident.Cut(p.Value)))
	}
	if len(shown) > 0 {
		properties = properties.With("user_property", field.Nested(shown))
	}
	return properties
}

// openSession takes the client ID, and resumes the session that it has.
func (r *reader) openSession(connect *packet.Connect) error {
	c := r.conn
	will, err := c.will(connect.Will)
	if err != nil {
		return err
	}
	c.claim, err = c.server.state.Claim(c.Context(), mqttstate.Request{
		Vhost: c.vhost, ClientID: c.clientID, User: c.User(), CleanStart: connect.CleanStart, Expiry: c.expiry,
		Queues: sessionQueueNames(c.clientID), Will: will, Evict: c.Abort, Principal: c.Principal(),
	})
	if err != nil {
		return err
	}
	c.durable = c.expiry > 0 || c.claim.Present
	if !c.claim.Present {
		return nil
	}
	if err := r.journal.resume(); err != nil {
		return err
	}
	return r.subscriber.resume()
}

// will converts a will, which may be nil, and checks that the user may publish it.
func (c *connection) will(given *packet.Will) (*mqttstate.Will, error) {
	if given == nil {
		return nil, nil
	}
	if err := c.mayPublish(given.Topic); err != nil {
		return nil, err
	}
	converted, err := new(converter).toBroker(c.server.exchange, &publication{Message: given.Message, publisher: []byte(c.clientID)})
	will := &mqttstate.Will{
		Topic: string(given.Topic), Message: converted, QoS: given.QoS, Retain: given.Retain, Delay: time.Duration(given.Delay) * time.Second,
	}
	if p := c.Principal(); p.HasOutsideSource() {
		will.Delegate = p.Record().Encode()
	}
	if given.Expires {
		will.Expiry = max(time.Duration(given.Expiry)*time.Second, time.Millisecond)
	}
	return will, err
}
