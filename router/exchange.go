package router

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/warrenmq/warren/cluster"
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
	deduplicationType  = "x-message-deduplication"
	localRandomType    = "x-local-random"
	modulusHashType    = "x-modulus-hash"
	randomType         = "x-random"
	delayedType        = "x-delayed-message"
)

// exchangeTypes holds the empty table of each type. A delayedType routes as one of these.
var exchangeTypes = map[string]match.Table{
	directType:         match.Direct{},
	fanoutType:         match.Fanout{},
	topicType:          match.Topic{},
	headersType:        match.Headers{},
	consistentHashType: match.HashKey(),
	deduplicationType:  match.Fanout{},
	localRandomType:    match.LocalRandom{},
	modulusHashType:    match.ModulusHash{},
	randomType:         match.Random{},

	FederationUpstreamType: match.Fanout{},
}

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
	// User declares it, if that is known. A redeclaration may come from any other, and changes nothing.
	User string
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
	level        cluster.FeatureLevel // at which it was validated: see argumentsAt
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

// Unbound reports whether the exchange has neither a binding nor an alternate exchange to pass a message to.
func (x *Exchange) Unbound() bool {
	_, hasAlternate := x.Alternate()
	return x.Name != "" && x.bindings.Len() == 0 && !hasAlternate
}

func newExchange(d ExchangeDeclaration, level cluster.FeatureLevel, createdIndex uint64) *Exchange {
	settings := d.at(level).readSettings()
	return &Exchange{
		ExchangeDeclaration: d, settings: settings, level: level, createdIndex: createdIndex,
		table: settings.emptyTable(), Counters: new(ExchangeCounters),
	}
}

func checkExchangeType(kind string) error {
	if exchangeTypes[kind] == nil && kind != delayedType {
		return fault.Errorf(fault.PreconditionFailed, "unknown exchange type %s: expected %s or %s",
			quote(kind), strings.Join(slices.Sorted(maps.Keys(exchangeTypes)), ", "), delayedType)
	}
	return nil
}

func (x *Exchange) checkEquivalent(asked *ExchangeDeclaration, level cluster.FeatureLevel) error {
	found := x.differences(asked, level)
	return found.refusal(x.resource(), asked.Arguments, x.Arguments)
}

// differences lists what a redeclaration must agree on, and does not.
func (x *Exchange) differences(asked *ExchangeDeclaration, level cluster.FeatureLevel) (found differences) {
	found.compare("type", field.String(asked.Type), field.String(x.Type))
	found.compareFlag("durable", asked.Durable, x.Durable)
	found.compareFlag("auto_delete", asked.AutoDelete, x.AutoDelete)
	found.compareFlag("internal", asked.Internal, x.Internal)
	x.arguments().compare(&found, asked.Arguments, x.at(level).Arguments)
	return found
}

func (tx *txn) declareExchange(r *exchangeRecord) error {
	if r.Name == "" {
		return errDefaultExchange()
	}
	if tx.isDryRun() {
		r.Level = 0 // an earlier dry run may have set it
	}
	asked := r.declaration().at(tx.visibleLevel())
	if x := tx.vhost(r.Vhost).exchanges.Get(r.Name); x != nil {
		return x.checkEquivalent(asked, tx.visibleLevel())
	}
	if err := cmp.Or(tx.checkVhost(r.Vhost), tx.validateExchange(r, asked)); err != nil {
		return err
	}
	policies, err := tx.policiesFor(r.Vhost, r.Name, anExchange)
	if err != nil {
		return err
	}
	tx.addExchange(newExchange(r.declaration(), r.Level, tx.index).under(policies))
	tx.created = true
	return nil
}

// validateExchange makes sure that a new exchange is valid.
func (tx *txn) validateExchange(r *exchangeRecord, asked *ExchangeDeclaration) error {
	if !tx.mustValidate() {
		if r.Level == 0 { // the exchange was removed since the dry run
			return errStale
		}
		return nil
	}
	if Reserved(r.Name) {
		return errReserved("exchange", r.Name)
	}
	err := cmp.Or(checkShort("exchange name", r.Name), asked.checkArguments(), checkExchangeType(r.Type))
	if err == nil && tx.isDryRun() {
		r.Level, err = tx.require(asked.features()...)
	}
	return err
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
	case tx.isDryRun() && Reserved(c.Name):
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
