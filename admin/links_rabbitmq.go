package admin

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/bridge"
	"github.com/warrenmq/warren/router/linkspec"
)

// The routes here show links as RabbitMQ's plugins do. Their field link_state has Warren's own word, which says more.

const reasonPaused = "paused"

// rabbitLink has the fields that shovels and federation share.
type rabbitLink struct {
	Node      string       `json:"node,omitempty"`
	Vhost     string       `json:"vhost"`
	Timestamp string       `json:"timestamp,omitempty"`
	LinkState bridge.State `json:"link_state"`
}

func newRabbitLink(l linkStatus) rabbitLink {
	described := rabbitLink{Node: l.NodeName, Vhost: l.Vhost, LinkState: l.State}
	if !l.Since.IsZero() {
		described.Timestamp = l.Since.UTC().Format("2006-01-02 15:04:05")
	}
	return described
}

func (l linkStatus) rabbitReason() string {
	if l.Paused {
		return reasonPaused
	}
	return l.Reason
}

type shovel struct {
	rabbitLink
	Name            string  `json:"name"`
	Type            string  `json:"type"`
	State           string  `json:"state"`
	Reason          string  `json:"reason,omitempty"`
	BlockedStatus   string  `json:"blocked_status,omitempty"`
	Forwarded       *uint64 `json:"forwarded,omitempty"`
	SrcURI          string  `json:"src_uri"`
	SrcProtocol     string  `json:"src_protocol"`
	SrcQueue        string  `json:"src_queue,omitempty"`
	SrcExchange     string  `json:"src_exchange,omitempty"`
	SrcExchangeKey  string  `json:"src_exchange_key,omitempty"`
	DestURI         string  `json:"dest_uri"`
	DestProtocol    string  `json:"dest_protocol"`
	DestQueue       string  `json:"dest_queue,omitempty"`
	DestExchange    string  `json:"dest_exchange,omitempty"`
	DestExchangeKey string  `json:"dest_exchange_key,omitempty"`
}

func (s shovel) Key() (vhost, name string) { return s.Vhost, s.Name }

func newShovel(l linkStatus) shovel {
	const defaultProtocol = "amqp091"
	s := shovel{
		rabbitLink: newRabbitLink(l), Name: l.Name, Type: "dynamic", State: bridge.ShovelState(l.State), Reason: l.rabbitReason(),
		SrcURI: l.From.URI(), SrcProtocol: cmp.Or(l.From.Protocol, defaultProtocol),
		SrcQueue: l.From.Queue, SrcExchange: l.From.Exchange, SrcExchangeKey: l.From.RoutingKey,
		DestURI: l.To.URI(), DestProtocol: cmp.Or(l.To.Protocol, defaultProtocol),
		DestQueue: l.To.Queue, DestExchange: l.To.Exchange, DestExchangeKey: l.To.RoutingKey,
	}
	switch l.State {
	case bridge.Running:
		s.BlockedStatus, s.Forwarded = "running", &l.Carried
	case bridge.Waiting:
		s.BlockedStatus, s.Forwarded = "blocked", &l.Carried
	}
	return s
}

func (h linkHandlers) listShovels(c *call) error {
	return sendList(c, each(h.collect(c, bridge.Shovel), newShovel))
}

func (h linkHandlers) findShovel(c *call) (bridge.Link, error) {
	for _, l := range h.visible(c, bridge.Shovel) {
		if l.Name == c.name() {
			return l, nil
		}
	}
	return bridge.Link{}, notFound("no shovel '%s' in vhost '%s'", c.name(), c.vhost())
}

func (h linkHandlers) getShovel(c *call) error {
	l, err := h.findShovel(c)
	if err != nil {
		return err
	}
	return send(c, newShovel(h.statusesOf(c, []bridge.Link{l})[0]))
}

func (h linkHandlers) restartShovel(c *call) error {
	l, err := h.findShovel(c)
	if err != nil {
		return err
	}
	return c.done(h.links.Restart(c.ctx, l))
}

func (h linkHandlers) deleteShovel(c *call) error {
	return c.done(h.router.DeleteParameter(c.ctx, c.vhost(), linkspec.ShovelComponent, c.name()))
}

var federationKinds = []bridge.Kind{bridge.FederatedExchange, bridge.FederatedQueue}

type federationLink struct {
	rabbitLink
	ID               string `json:"id"`
	Type             string `json:"type"`
	Upstream         string `json:"upstream"`
	URI              string `json:"uri"`
	Status           string `json:"status"`
	Error            string `json:"error,omitempty"`
	Exchange         string `json:"exchange,omitempty"`
	UpstreamExchange string `json:"upstream_exchange,omitempty"`
	Queue            string `json:"queue,omitempty"`
	UpstreamQueue    string `json:"upstream_queue,omitempty"`
	ConsumerTag      string `json:"consumer_tag,omitempty"`
}

func (f federationLink) Key() (vhost, name string) { return f.Vhost, f.Exchange + f.Queue }

func newFederationLink(l linkStatus) federationLink {
	f := federationLink{
		rabbitLink: newRabbitLink(l), ID: l.ID, Type: "exchange", Upstream: l.Name, URI: l.From.URI(),
		Status: bridge.FederationStatus(l.State), Error: l.rabbitReason(),
		Exchange: l.To.Exchange, UpstreamExchange: l.From.Exchange, Queue: l.To.Queue, UpstreamQueue: l.From.Queue, ConsumerTag: l.From.ConsumerTag,
	}
	if l.Kind == bridge.FederatedQueue {
		f.Type = "queue"
	}
	return f
}

func (h linkHandlers) listFederationLinks(c *call) error {
	return sendList(c, each(h.collect(c, federationKinds...), newFederationLink))
}

// listFederationLinksDown leaves out those that are running or starting.
func (h linkHandlers) listFederationLinksDown(c *call) error {
	return sendList(c, each(slices.DeleteFunc(h.collect(c, federationKinds...), func(l linkStatus) bool {
		return l.State == bridge.Running || l.State == bridge.Waiting || l.State == bridge.Starting
	}), newFederationLink))
}

// restartFederationLink takes no notice of the node in its path, as the link may have moved since it was listed.
func (h linkHandlers) restartFederationLink(c *call) error {
	l, err := h.findByID(c, federationKinds...)
	if err != nil {
		return err
	}
	return c.done(h.links.Restart(c.ctx, l))
}

// listExtensions names the scripts of RabbitMQ's console for those plugins, by which tools tell that they are on.
func listExtensions(c *call) error {
	type extension struct {
		Script string `json:"javascript"`
	}
	return send(c, []extension{{"federation.js"}, {"shovel.js"}})
}
