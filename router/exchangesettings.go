package router

import (
	"math"
	"time"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/router/internal/match"
)

// The arguments of an x-message-deduplication exchange, which are also keys of policies.
const (
	cacheSize        = "x-cache-size"
	cacheTTL         = "x-cache-ttl"
	cachePersistence = "x-cache-persistence"
)

// A DeduplicationCache is what an x-message-deduplication exchange asks of each queue behind it: to
// drop a message whose key the queue has lately got through that exchange.
type DeduplicationCache struct {
	Exchange string
	// ID differs between exchanges that had the same name one after the other.
	ID uint64
	// Size is how many keys to remember, at least 1. TTL is for how long, or Unlimited.
	Size int64
	TTL  time.Duration
}

type exchangeSettings struct {
	hasAlternate, hasHashHeader bool
	alternate, hashHeader       string
	hashProperty                string
	matchAs                     string // the type, or x-delayed-type
	cache                       DeduplicationCache
	hops                        HopLimit
}

var deduplicating, federating = []string{deduplicationType}, []string{FederationUpstreamType}

var exchangeArguments = arguments[exchangeSettings]{
	{alternateExchange, nil, always, shortString(func(s *exchangeSettings, name string) {
		s.hasAlternate, s.alternate = true, name
	})},
	{"x-delayed-type", []string{delayedType}, ifBothGiven, oneOf(func(s *exchangeSettings, kind string) {
		s.matchAs = kind
	}, directType, fanoutType, topicType, headersType, consistentHashType, deduplicationType, localRandomType, modulusHashType, randomType)},
	{"hash-header", []string{consistentHashType}, ifBothGiven, shortString(func(s *exchangeSettings, name string) {
		s.hasHashHeader, s.hashHeader = true, name
	})},
	{"hash-property", []string{consistentHashType}, ifBothGiven, oneOf(func(s *exchangeSettings, name string) {
		s.hashProperty = name
	}, "correlation_id", "message_id", "timestamp")},

	// The plugin compares none of these, and takes numbers as text too.
	{cacheSize, deduplicating, never, integer(1, math.MaxInt64, func(s *exchangeSettings, n int64) { s.cache.Size = n }).of("keys").orAsText()},
	{cacheTTL, deduplicating, never, milliseconds(1, math.MaxInt64, func(s *exchangeSettings, d time.Duration) { s.cache.TTL = d }).orAsText()},
	// The keys are as durable as the queue that remembers them.
	{cachePersistence, deduplicating, never, oneOf(func(*exchangeSettings, string) {}, "memory", "disk")},

	{MaxHopsArgument, federating, always, integer(1, math.MaxInt64, func(s *exchangeSettings, n int64) { s.hops.Max = n })},
	{DownstreamNameArgument, federating, never, shortString(func(s *exchangeSettings, name string) { s.hops.Cluster = name })},
	{DownstreamVhostArgument, federating, never, shortString(func(s *exchangeSettings, name string) { s.hops.Vhost = name })},
}

// arguments returns those that apply to the declaration's type. It ignores the others, as RabbitMQ does.
func (d *ExchangeDeclaration) arguments() arguments[exchangeSettings] {
	if inner, _ := d.Arguments.Get("x-delayed-type"); d.Type == delayedType {
		return exchangeArguments.applyingTo(delayedType, inner.String())
	}
	return exchangeArguments.applyingTo(d.Type)
}

func (d *ExchangeDeclaration) readSettings() exchangeSettings {
	settings := exchangeSettings{matchAs: d.Type, cache: DeduplicationCache{Exchange: d.Name, TTL: Unlimited}}
	d.arguments().fill(&settings, d.Arguments)
	return settings
}

// under returns the exchange with other policies. Its own alternate exchange wins over a policy's,
// and a policy's cache settings win over its own, as in RabbitMQ.
func (x Exchange) under(chosen Policies) *Exchange {
	d := x.at(x.level)
	for _, e := range chosen.EffectiveDefinition {
		if forExchanges(e.Name) {
			d.Arguments = mergeValue(d.Arguments, e.Name, e.Value, policyKeys[e.Name].overArgument)
		}
	}
	x.Policies, x.settings = chosen, d.readSettings()
	x.settings.cache.ID = x.createdIndex
	return &x
}

// emptyTable returns nil for an unknown type.
func (s *exchangeSettings) emptyTable() match.Table {
	switch {
	case s.hasHashHeader:
		return match.HashHeader(s.hashHeader)
	case s.hashProperty != "":
		return match.HashProperty(s.hashProperty)
	}
	return exchangeTypes[s.matchAs]
}

func (d *ExchangeDeclaration) checkArguments() error {
	if err := d.arguments().check(d.resource(), d.Arguments); err != nil {
		return err
	}
	switch settings := d.readSettings(); {
	case settings.matchAs == delayedType:
		return errArgument("x-delayed-type", d.resource(), "it is required, and names the type of exchange to route as")
	case settings.matchAs == deduplicationType && settings.cache.Size == 0:
		return errArgument(cacheSize, d.resource(), "it is required, and says how many keys to remember")
	case settings.matchAs == FederationUpstreamType && settings.hops.Max == 0:
		return errArgument(MaxHopsArgument, d.resource(), "it is required, and says how many links a message may cross")
	case settings.hasHashHeader && settings.hashProperty != "":
		return fault.Errorf(fault.PreconditionFailed, "hash-header and hash-property are mutually exclusive")
	}
	return nil
}
