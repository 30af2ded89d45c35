package admin

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/warrenmq/warren/admin/internal/nodestats"
	"github.com/warrenmq/warren/audit"
	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/session/connstats"
)

const amqp10 = "AMQP 1-0"

// connectionHandlers serve connections, channels and consumers.
type connectionHandlers struct {
	stats clusterStats
	audit *audit.Recorder
}

// A client is a connection with the node that has it.
type client struct {
	*nodestats.Connection
	node cluster.Member
}

func (cl client) givenName() string { return incident.ClientName(cl.Facts.ClientProperties) }

// identifier returns a property that one protocol's edge sets. A client of another protocol could have written it itself.
func (cl client) identifier(protocol, property string) string {
	if !strings.Contains(cl.Facts.Protocol, protocol) {
		return ""
	}
	value, _ := cl.Facts.ClientProperties.Get(property)
	id, _ := value.Text()
	return id
}

func clientsOf(answers nodestats.Answers) (clients []client) {
	for member, report := range answers.Reports() {
		for i := range report.Connections {
			clients = append(clients, client{&report.Connections[i], member})
		}
	}
	return clients
}

// clients lists the connections that the path selects, and that are the caller's own unless it monitors.
func (h connectionHandlers) clients(c *call, query connstats.Query) ([]client, error) {
	query.Vhost, query.User = c.param("vhost"), c.param("user")
	if !c.user.Is(auth.Monitoring) {
		if !c.selects("user", c.user.Owner()) {
			return nil, errNotOwner
		}
		query.User = new(c.user.Owner())
	}
	return clientsOf(h.stats.collect(c, nodestats.Question{Clients: &query})), nil
}

var errNotOwner = deniedAs("User not authorised to access object", "that belongs to another user, and your tags allow this only for your own")

// client finds a connection that is the caller's own, or anybody's if the caller has a tag.
func (h connectionHandlers) client(c *call, name, tag string, query connstats.Query) (client, error) {
	query.Name = &name
	answers := h.stats.collect(c, nodestats.Question{Clients: &query})
	clients, silent := clientsOf(answers), answers.Missing()
	switch {
	case len(clients) == 0 && len(silent) > 0:
		return client{}, unavailable("connection '%s' is on no node that answers, and may be on %s", name, english.WordSeries(silent, "or"))
	case len(clients) == 0:
		return client{}, notFound("no connection '%s'", name)
	case clients[0].Facts.User != c.user.Owner() && !c.user.Is(tag):
		return client{}, errNotOwner
	}
	return clients[0], nil
}

type connection struct {
	Name             string      `json:"name"`
	Node             string      `json:"node"`
	Type             string      `json:"type"`
	Protocol         string      `json:"protocol"`
	ClientID         string      `json:"client_id,omitempty"`
	ContainerID      string      `json:"container_id,omitempty"`
	User             string      `json:"user"`
	Vhost            string      `json:"vhost"`
	State            string      `json:"state"`
	AuthMechanism    string      `json:"auth_mechanism"`
	ConnectedAt      int64       `json:"connected_at"`
	UserProvidedName string      `json:"user_provided_name,omitempty"`
	ClientProperties field.Table `json:"client_properties"`
	PeerHost         string      `json:"peer_host"`
	PeerPort         uint16      `json:"peer_port"`
	Host             string      `json:"host"`
	Port             uint16      `json:"port"`
	SSL              bool        `json:"ssl"`
	encryption
	Channels   int `json:"channels"`
	ChannelMax int `json:"channel_max"`
	FrameMax   int `json:"frame_max"`
	Timeout    int `json:"timeout"`
	octets
	Reads  uint64 `json:"recv_cnt"`
	Writes uint64 `json:"send_cnt"`
	Actor  string `json:"user_who_performed_action"`
}

// encryption describes a connection's TLS in RabbitMQ's spelling. What does not apply is null.
type encryption struct {
	Protocol     *string `json:"ssl_protocol"`
	KeyExchange  *string `json:"ssl_key_exchange"`
	Cipher       *string `json:"ssl_cipher"`
	Hash         *string `json:"ssl_hash"`
	PeerSubject  *string `json:"peer_cert_subject"`
	PeerIssuer   *string `json:"peer_cert_issuer"`
	PeerValidity *string `json:"peer_cert_validity"`
}

// newEncryption takes apart a suite's name, such as TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256.
func newEncryption(t *connstats.TLS) encryption {
	suite := strings.TrimPrefix(strings.ToLower(t.Cipher), "tls_")
	keyExchange, rest, named := strings.Cut(suite, "_with_")
	if !named { // in TLS 1.3 it is no part of the suite
		keyExchange, rest = "any", suite
	}
	last := strings.LastIndex(rest, "_")
	e := encryption{
		Protocol: new(strings.Replace(t.Version, "TLS ", "tlsv", 1)), KeyExchange: &keyExchange,
		Cipher: orNull(rest[:max(0, last)]), Hash: orNull(rest[last+1:]), PeerSubject: orNull(t.PeerSubject), PeerIssuer: orNull(t.PeerIssuer),
	}
	if !t.PeerNotAfter.IsZero() {
		e.PeerValidity = new(t.PeerNotBefore.UTC().Format(time.RFC3339) + " - " + t.PeerNotAfter.UTC().Format(time.RFC3339))
	}
	return e
}

func (c *connection) Key() (vhost, name string) { return c.Vhost, c.Name }
func (c *connection) Aliases() []string {
	return []string{c.UserProvidedName, c.ClientID, c.ContainerID, c.User}
}

func newConnection(cl client) *connection {
	f := &cl.Facts
	c := &connection{
		Name: f.Name, Node: cl.node.Name, Type: "network", Protocol: cmp.Or(f.Protocol, "AMQP 0-9-1"), User: f.User, Vhost: f.Vhost, State: f.State,
		ClientID: cl.identifier("MQTT", "client_id"), ContainerID: cl.identifier(amqp10, "container_id"),
		AuthMechanism: f.Mechanism, ConnectedAt: f.ConnectedAt.UnixMilli(), UserProvidedName: cl.givenName(), ClientProperties: f.ClientProperties,
		PeerHost: f.Peer.Addr().String(), PeerPort: f.Peer.Port(), Host: f.Local.Addr().String(), Port: f.Local.Port(),
		Channels: f.ChannelCount, ChannelMax: f.ChannelMax, FrameMax: f.FrameMax, Timeout: int(f.Heartbeat.Seconds()),
		octets: newOctets(cl.BytesIn, cl.BytesOut), Reads: f.Reads, Writes: f.Writes, Actor: f.User,
	}
	if f.TLS != nil {
		c.SSL, c.encryption = true, newEncryption(f.TLS)
	}
	return c
}

func (h connectionHandlers) list(c *call) error {
	clients, err := h.clients(c, connstats.Query{})
	if err != nil {
		return err
	}
	return sendList(c, each(clients, newConnection))
}

func (h connectionHandlers) get(c *call) error {
	cl, err := h.client(c, c.params["connection"], auth.Monitoring, connstats.Query{})
	if err != nil {
		return err
	}
	return send(c, newConnection(cl))
}

func (h connectionHandlers) listSessions(c *call) error {
	cl, err := h.client(c, c.params["connection"], auth.Monitoring, connstats.Query{})
	if err != nil {
		return err
	}
	if cl.Facts.Protocol == amqp10 {
		return notSupported("list of sessions and links: they show as the connection's channels and consumers")(c)
	}
	return badRequest("only a connection of AMQP 1.0 has sessions")
}

func (h connectionHandlers) closeOne(c *call) error {
	cl, err := h.client(c, c.params["connection"], auth.Administrator, connstats.Query{})
	if err != nil {
		return err
	}
	return c.done(h.close(c, cl))
}

func (h connectionHandlers) closeAllOfUser(c *call) error {
	if c.params["user"] != c.user.Owner() && !c.user.Is(auth.Administrator) {
		return errNotOwner
	}
	clients, err := h.clients(c, connstats.Query{})
	if err != nil {
		return err
	}
	return c.done(h.close(c, clients...))
}

// close closes connections of one user.
func (h connectionHandlers) close(c *call, clients ...client) error {
	byNode := map[cluster.NodeID][]client{}
	for _, cl := range clients {
		byNode[cl.node.ID] = append(byNode[cl.node.ID], cl)
	}
	reason := cmp.Or(c.r.Header.Get("X-Reason"), "Closed via management plugin")
	var failed error
	for node, clients := range byNode {
		err := h.stats.collector.CloseConnections(c.ctx, node, each(clients, func(cl client) string { return cl.Facts.Name }), reason)
		if err == nil {
			h.audit.Record(c.ctx, terminated(clients, reason))
		}
		failed = errors.Join(failed, err)
	}
	if failed != nil {
		return unavailable("a connection's node did not answer: %v", failed)
	}
	return nil
}

// terminated is one event for all the connections, which may be thousands. It has the name of the first.
func terminated(clients []client, reason string) event.Event {
	first := &clients[0].Facts
	return event.Event{
		Kind: event.ConnectionTerminated, Vhost: first.Vhost, Name: first.Name, Class: event.Removal,
		Details: field.Table{event.Number("connections", int64(len(clients))), event.Text("of_user", first.User), event.Text("reason", reason)},
	}
}
