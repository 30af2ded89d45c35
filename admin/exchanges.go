package admin

import (
	"cmp"

	"github.com/warrenmq/warren/admin/internal/nodestats"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
)

// exchangeHandlers serve exchanges.
type exchangeHandlers struct {
	stats    clusterStats
	sessions callerSessions
}

// defaultExchange stands in a path for the exchange without a name.
const defaultExchange = "amq.default"

func exchangeName(inPath string) string {
	if inPath == defaultExchange {
		return ""
	}
	return inPath
}

type exchange struct {
	Name         string        `json:"name"`
	Vhost        string        `json:"vhost"`
	Type         string        `json:"type"`
	Durable      bool          `json:"durable"`
	AutoDelete   bool          `json:"auto_delete"`
	Internal     bool          `json:"internal"`
	Arguments    field.Table   `json:"arguments"`
	Policy       string        `json:"policy,omitempty"`
	Actor        string        `json:"user_who_performed_action,omitempty"`
	MessageStats exchangeStats `json:"message_stats"`
	Incoming     notKept       `json:"incoming,omitzero"`
	Outgoing     notKept       `json:"outgoing,omitzero"`
}

func (x *exchange) Key() (vhost, name string) { return x.Vhost, x.Name }

func newExchange(x *router.Exchange, counts map[nodestats.ExchangeName]nodestats.Exchange) *exchange {
	return &exchange{
		Name: x.Name, Vhost: x.Vhost, Type: x.Type, Durable: x.Durable, AutoDelete: x.AutoDelete, Internal: x.Internal,
		Arguments: x.Arguments, Policy: x.Policy, Actor: declarer(x),
		MessageStats: newExchangeStats(counts[nodestats.ExchangeName{Vhost: x.Vhost, Name: x.Name}]),
	}
}

// declarer names who made an exchange, with RabbitMQ's word for the broker itself.
func declarer(x *router.Exchange) string {
	if x.User == "" && (x.Name == "" || router.Reserved(x.Name)) {
		return "rmq-internal"
	}
	return x.User
}

func (h exchangeHandlers) list(c *call) error {
	counts := h.stats.collect(c, nodestats.Question{Exchanges: true, Vhost: c.param("vhost")}).Exchanges()
	var exchanges []*exchange
	for _, vhost := range c.vhosts(contentsScope) {
		for x := range c.view.Exchanges(vhost.Name) {
			exchanges = append(exchanges, newExchange(x, counts))
		}
	}
	return sendList(c, exchanges)
}

func findExchange(c *call) (*router.Exchange, error) {
	return c.view.Exchange(c.vhost(), exchangeName(c.name()))
}

func (h exchangeHandlers) get(c *call) error {
	x, err := findExchange(c)
	if err != nil {
		return err
	}
	question, err := h.stats.withHistory(c, nodestats.Question{Exchanges: true, Vhost: &x.Vhost, Exchange: &x.Name})
	if err != nil {
		return err
	}
	described := newExchange(x, h.stats.collect(c, question).Exchanges())
	described.Incoming, described.Outgoing = notKept{}, notKept{}
	return send(c, described)
}

func (h exchangeHandlers) put(c *call) error {
	spec, err := read[struct {
		Type       string      `json:"type"`
		Durable    boolean     `json:"durable"`
		AutoDelete boolean     `json:"auto_delete"`
		Internal   boolean     `json:"internal"`
		Arguments  field.Table `json:"arguments"`
	}](c)
	if err != nil {
		return err
	}
	return h.sessions.with(c, func(s *session.Session) error {
		return c.put(s.DeclareExchange(c.ctx, router.ExchangeDeclaration{
			Vhost: c.vhost(), Name: exchangeName(c.name()), Type: cmp.Or(spec.Type, "direct"),
			Durable: bool(spec.Durable), AutoDelete: bool(spec.AutoDelete), Internal: bool(spec.Internal), Arguments: spec.Arguments,
		}))
	})
}

func (h exchangeHandlers) delete(c *call) error {
	x, err := findExchange(c)
	if err != nil {
		return err
	}
	return c.done(h.sessions.with(c, func(s *session.Session) error { return s.DeleteExchange(c.ctx, x.Name, c.flag("if-unused")) }))
}
