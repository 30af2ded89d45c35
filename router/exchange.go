package router

import (
	"iter"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router/internal/match"
)

const (
	directType         = "direct"
	fanoutType         = "fanout"
	topicType          = "topic"
	headersType        = "headers"
	consistentHashType = "x-consistent-hash"
	delayedType        = "x-delayed-message"
)

// predeclared lists the exchanges that every vhost starts with.
var predeclared = []ExchangeDeclaration{
	{Name: "", Type: directType},
	{Name: "amq.direct", Type: directType},
	{Name: "amq.fanout", Type: fanoutType},
	{Name: "amq.headers", Type: headersType},
	{Name: "amq.match", Type: headersType},
	{Name: "amq.rabbitmq.trace", Type: topicType, Internal: true},
	{Name: "amq.topic", Type: topicType},
}

// An ExchangeDeclaration is what a client asks for. An exchange outlives a restart, durable or not.
type ExchangeDeclaration struct {
	Vhost, Name, Type             string
	Durable, AutoDelete, Internal bool
	Arguments                     field.Table
}

func (d *ExchangeDeclaration) resource() resource { return resource{"exchange", d.Vhost, d.Name} }

// An Exchange is the immutable record of an exchange and of the bindings from it.
type Exchange struct {
	ExchangeDeclaration
	Policies
	Counters *ExchangeCounters
	settings exchangeSettings
	// createdIndex is the metadata index of its declaration. It tells exchanges of the same name apart.
	createdIndex uint64
	bindings     bindingSet
	table        match.Table // the same bindings, arranged for matching
}

// ExchangeCounters count messages on this node, since it or the exchange started.
// Every version of an exchange's record shares them.
type ExchangeCounters struct {
	In, Out, Dropped, Returned atomic.Uint64
	unroutable                 unroutableSamples
}

// Topical reports whether the exchange routes by topic, at once or after a delay.
func (x *Exchange) Topical() bool { return x.settings.matchAs == topicType }

// Alternate names the exchange that gets what no binding matches, be it by an argument or a policy.
func (x *Exchange) Alternate() (name string, has bool) {
	return x.settings.alternate, x.settings.hasAlternate
}

// String names the exchange as RabbitMQ's error texts do.
func (x *Exchange) String() string { return x.resource().String() }

// Bindings returns the bindings from the exchange. The default exchange lists none.
func (x *Exchange) Bindings() iter.Seq[*Binding] { return x.bindings.Values() }

type exchangeSettings struct {
	hasAlternate, hasHashHeader bool
	alternate, hashHeader       string
	hashProperty                string
	matchAs                     string // the type, or x-delayed-type
}

var exchangeArguments = arguments[exchangeSettings]{
	{alternateExchange, nil, always, shortString(func(s *exchangeSettings, name string) {
		s.hasAlternate, s.alternate = true, name
	})},
	{"x-delayed-type", []string{delayedType}, ifBothGiven, oneOf(func(s *exchangeSettings, kind string) {
		s.matchAs = kind
	}, directType, fanoutType, topicType, headersType, consistentHashType)},
	{"hash-header", []string{consistentHashType}, ifBothGiven, shortString(func(s *exchangeSettings, name string) {
		s.hasHashHeader, s.hashHeader = true, name
	})},
	{"hash-property", []string{consistentHashType}, ifBothGiven, oneOf(func(s *exchangeSettings, name string) {
		s.hashProperty = name
	}, "correlation_id", "message_id", "timestamp")},
}

// arguments returns those that apply to the declaration's type. It ignores the others, as RabbitMQ does.
func (d *ExchangeDeclaration) arguments() arguments[exchangeSettings] {
	if inner, _ := d.Arguments.Get("x-delayed-type"); d.Type == delayedType {
		return exchangeArguments.applyingTo(delayedType, inner.String())
	}
	return exchangeArguments.applyingTo(d.Type)
}

func newExchange(d ExchangeDeclaration, createdIndex uint64) *Exchange {
	settings := exchangeSettings{matchAs: d.Type}
	d.arguments().fill(&settings, d.Arguments)
	return &Exchange{
		ExchangeDeclaration: d, settings: settings, createdIndex: createdIndex,
		table: settings.emptyTable(), Counters: new(ExchangeCounters),
	}
}

// emptyTable returns nil for an unknown type.
func (s *exchangeSettings) emptyTable() match.Table {
	switch s.matchAs {
	case directType:
		return match.Direct{}
	case fanoutType:
		return match.Fanout{}
	case topicType:
		return match.Topic{}
	case headersType:
		return match.Headers{}
	case consistentHashType:
		if s.hasHashHeader {
			return match.HashHeader(s.hashHeader)
		}
		if s.hashProperty != "" {
			return match.HashProperty(s.hashProperty)
		}
		return match.HashKey()
	}
	return nil
}

func (x *Exchange) check() error {
	if err := x.arguments().check(x.resource(), x.Arguments); err != nil {
		return err
	}
	switch {
	case x.table == nil && x.Type == delayedType:
		return errArgument("x-delayed-type", x.resource(), "it is required, and names the type of exchange to route as")
	case x.table == nil:
		return fault.Errorf(fault.PreconditionFailed,
			"unknown exchange type '%s': expected direct, fanout, topic, headers, x-consistent-hash or x-delayed-message", x.Type)
	case x.settings.hasHashHeader && x.settings.hashProperty != "":
		return fault.Errorf(fault.PreconditionFailed, "hash-header and hash-property are mutually exclusive")
	}
	return nil
}

func (x *Exchange) checkEquivalent(asked *ExchangeDeclaration) error {
	var found differences
	found.compare("type", field.String(asked.Type), field.String(x.Type))
	found.compareFlag("durable", asked.Durable, x.Durable)
	found.compareFlag("auto_delete", asked.AutoDelete, x.AutoDelete)
	found.compareFlag("internal", asked.Internal, x.Internal)
	x.arguments().compare(&found, asked.Arguments, x.Arguments)
	return found.refusal(x.resource(), asked.Arguments, x.Arguments)
}

func (tx *txn) declareExchange(asked ExchangeDeclaration) error {
	if asked.Name == "" {
		return errDefaultExchange()
	}
	if x := tx.vhost(asked.Vhost).exchanges.Get(asked.Name); x != nil {
		return x.checkEquivalent(&asked)
	}
	if Reserved(asked.Name) {
		return errReserved("exchange", asked.Name)
	}
	if err := tx.checkNew(asked.resource()); err != nil {
		return err
	}
	x := newExchange(asked, tx.index)
	if err := x.check(); err != nil {
		return err
	}
	policies, err := tx.policiesFor(x.Vhost, x.Name, anExchange)
	if err != nil {
		return err
	}
	tx.addExchange(x.under(policies))
	tx.created = true
	return nil
}

func (tx *txn) addExchange(x *Exchange) {
	host := tx.edit(x.Vhost)
	host.exchanges = host.exchanges.With(x.Name, x)
}

func (tx *txn) deleteExchange(c *deleteExchange) error {
	x := tx.vhost(c.Vhost).exchanges.Get(c.Name)
	switch {
	case c.Name == "":
		return errDefaultExchange()
	case Reserved(c.Name):
		return fault.Errorf(fault.AccessRefused, "deletion of system %s not allowed", resource{"exchange", c.Vhost, c.Name})
	case x == nil:
		return nil
	case c.IfUnused && x.bindings.Len() > 0:
		return fault.Errorf(fault.PreconditionFailed, "%s in use", x)
	}
	tx.removeExchange(x)
	return nil
}

// removeExchange takes the exchange out before the bindings to it, so that a
// cycle of auto-delete exchanges ends where it began.
func (tx *txn) removeExchange(x *Exchange) {
	host := tx.edit(x.Vhost)
	host.exchanges = host.exchanges.Without(x.Name)
	for id, b := range x.bindings.All {
		host.forgetInbound(id, b)
	}
	tx.removeInbound(x.Vhost, exchangeDestination(x.Name))
}
