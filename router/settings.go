package router

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
)

// Unlimited is the value of a duration or a limit that is not set.
const Unlimited = -1

// DefaultConsumerTimeout is that of a queue that sets none.
const DefaultConsumerTimeout = 30 * time.Minute

// Settings are a queue's effective arguments. Durations and limits are
// Unlimited unless set. A duration too long for its type is the longest one.
type Settings struct {
	// ConsumerTimeout is 30 minutes unless set. MaxAge is for streams.
	MessageTTL, Expires, MaxAge, ConsumerTimeout time.Duration
	// DeliveryLimit is 20 on a quorum queue unless set. SegmentBytes is for streams, and 0 is as good as unset.
	MaxLength, MaxLengthBytes, DeliveryLimit, SegmentBytes int64
	Overflow                                               Overflow
	// DeliveryLimitIsDefault says that DeliveryLimit is the limit of the queue's type, which no argument or policy chose.
	DeliveryLimitIsDefault bool
	// HasConsumerTimeout says that an argument or a policy chose ConsumerTimeout, so that a node's own default does not apply.
	HasConsumerTimeout bool

	// DeadLetter says whether DeadLetterExchange is set, since "" names the default exchange.
	DeadLetter         bool
	DeadLetterExchange string
	HasDeadLetterKey   bool
	DeadLetterKey      string
	// DeadLetterAtMostOnce says that an argument or a policy allows dropping a dead letter that has nowhere to go.
	DeadLetterAtMostOnce bool

	// MaxPriority is 0 for a queue without priorities. DefaultPriority is for a message without the property.
	MaxPriority, DefaultPriority uint8
	SingleActiveConsumer         bool
	Retry                        Retry

	// DeduplicationWindow is 0 when off.
	DeduplicationWindow    time.Duration
	DeduplicateWhileQueued bool

	OrderedBy OrderedBy
	// Retain is for how long settled messages are kept, and 0 when they are not. See Queue.Retains.
	Retain      time.Duration
	RetainBytes int64

	// GroupSize is the number of replicas wanted, 3 unless set.
	GroupSize      int
	BalancedLeader bool
	// LocalLeader says that client-local was asked for, and is not merely the default.
	LocalLeader bool
}

// Overflow says what a queue at its length limit does with one more message.
type Overflow uint8

// The values of x-overflow.
const (
	DropHead Overflow = iota
	RejectPublish
	RejectPublishDLX
)

// Retry says which requeued messages wait before their next delivery, and for
// how long. It is zero when none does; otherwise 0 < Min <= Max.
type Retry struct {
	OnReturned  bool // basic.nack with requeue, basic.recover
	OnFailed    bool // basic.reject with requeue, a lost consumer
	Exponential bool
	Min, Max    time.Duration
}

const (
	defaultGroupSize = 3
	defaultRetryMax  = 24 * time.Hour // or the minimum, if that is longer

	// A quorum queue's defaults are those of RabbitMQ 4.3.
	quorumDeliveryLimit   = 20
	quorumMaxPriority     = 31
	quorumDefaultPriority = 4

	tenYears = 315_360_000_000 // in milliseconds: RabbitMQ's limit on a TTL
	noLimit  = math.MaxInt64
)

var (
	notStreams = []string{string(Classic), string(Quorum)}
	streams    = []string{string(Stream)}

	overflows = map[string]Overflow{"drop-head": DropHead, "reject-publish": RejectPublish, "reject-publish-dlx": RejectPublishDLX}
)

// queueArguments lists every argument that a queue knows.
var queueArguments = slices.Concat(effectiveArguments, inertArguments)

var effectiveArguments = arguments[Settings]{
	// The type is compared apart, by its effect: leaving it out equals naming the default.
	{queueTypeArgument, nil, never, parsed(choice("classic", "quorum", "stream"), parseQueueType, noEffect)},

	{"x-message-ttl", notStreams, always, milliseconds(0, tenYears, func(s *Settings, d time.Duration) { s.MessageTTL = d })},
	{"x-expires", notStreams, always, milliseconds(1, tenYears, func(s *Settings, d time.Duration) { s.Expires = d })},
	{"x-max-length", notStreams, always, integer(0, noLimit, func(s *Settings, n int64) { s.MaxLength = n }).of("messages")},
	{"x-max-length-bytes", nil, always, integer(0, noLimit, func(s *Settings, n int64) { s.MaxLengthBytes = n }).of("bytes")},
	{"x-overflow", notStreams, always, oneOf(func(s *Settings, mode string) {
		s.Overflow = overflows[mode]
	}, "drop-head", "reject-publish", "reject-publish-dlx")},

	{"x-dead-letter-exchange", notStreams, always, shortString(func(s *Settings, name string) {
		s.DeadLetter, s.DeadLetterExchange = true, name
	})},
	{"x-dead-letter-routing-key", notStreams, always, shortString(func(s *Settings, key string) {
		s.HasDeadLetterKey, s.DeadLetterKey = true, key
	})},
	{"x-dead-letter-strategy", notStreams, always, oneOf(func(s *Settings, strategy string) {
		s.DeadLetterAtMostOnce = strategy == "at-most-once"
	}, "at-most-once", "at-least-once")},
	{"x-delivery-limit", notStreams, always, parsed(Form{Type: "integer", Allowed: "an integer"}, parseDeliveryLimit, func(s *Settings, n int64) {
		s.DeliveryLimit, s.DeliveryLimitIsDefault = n, false
	})},

	// With this argument a quorum queue orders messages exactly as a classic one.
	{"x-max-priority", notStreams, always, integer(0, math.MaxUint8, func(s *Settings, n int64) {
		s.MaxPriority, s.DefaultPriority = uint8(n), 0
	})},
	{"x-single-active-consumer", notStreams, always, boolean(func(s *Settings, on bool) { s.SingleActiveConsumer = on })},
	{"x-consumer-timeout", nil, ifBothGiven, parsed(
		Form{Type: "integer", Unit: "milliseconds", Allowed: "an integer (milliseconds)"},
		parseConsumerTimeout, func(s *Settings, d time.Duration) { s.ConsumerTimeout, s.HasConsumerTimeout = d, true },
	)},

	{"x-delayed-retry-type", notStreams, always, oneOf(func(s *Settings, kind string) {
		s.Retry.OnFailed, s.Retry.OnReturned = kind == "all" || kind == "failed", kind == "all" || kind == "returned"
	}, "disabled", "all", "failed", "returned")},
	{"x-delayed-retry-min", notStreams, always, milliseconds(1, tenYears, func(s *Settings, d time.Duration) {
		s.Retry.Min, s.Retry.Max = d, max(d, defaultRetryMax)
	})},
	{"x-delayed-retry-max", notStreams, always, milliseconds(1, tenYears, func(s *Settings, d time.Duration) { s.Retry.Max = d })},
	{"x-delayed-retry-backoff", notStreams, always, oneOf(func(s *Settings, kind string) {
		s.Retry.Exponential = kind == "exponential"
	}, "linear", "exponential")},

	{"x-deduplication-window", nil, always, milliseconds(1, tenYears, func(s *Settings, d time.Duration) { s.DeduplicationWindow = d })},
	{"x-message-deduplication", notStreams, always, boolean(func(s *Settings, on bool) { s.DeduplicateWhileQueued = on }).orAsText()},

	{"x-ordered-by", notStreams, always, parsed(orderedByForm, parseOrderedBy, func(s *Settings, by OrderedBy) { s.OrderedBy = by })},
	{"x-retain", notStreams, always, age(func(s *Settings, d time.Duration) { s.Retain = d })},
	{"x-retain-bytes", notStreams, always, integer(1, noLimit, func(s *Settings, n int64) { s.RetainBytes = n }).of("bytes")},

	{"x-max-age", streams, always, age(func(s *Settings, d time.Duration) { s.MaxAge = d })},
	{"x-stream-max-segment-size-bytes", streams, always, integer(0, noLimit, func(s *Settings, n int64) { s.SegmentBytes = n }).of("bytes")},

	{"x-quorum-initial-group-size", notStreams, always, integer(1, math.MaxInt32, setGroupSize)},
	{"x-initial-cluster-size", streams, always, integer(1, math.MaxInt32, setGroupSize)},
	{"x-queue-master-locator", nil, never, shortString(func(s *Settings, locator string) {
		s.BalancedLeader = locator == "min-masters" || locator == "random" || locator == "balanced"
		s.LocalLeader = locator == "client-local"
	})},
	{"x-queue-leader-locator", nil, always, oneOf(func(s *Settings, locator string) {
		s.BalancedLeader, s.LocalLeader = locator != "client-local", locator == "client-local"
	}, "client-local", "balanced", "least-leaders", "random")},
}

// inertArguments tune parts of RabbitMQ that Warren does not have.
var inertArguments = arguments[Settings]{
	{"x-queue-mode", notStreams, always, oneOf(noEffect, "default", "lazy")},
	{"x-queue-version", notStreams, always, integer(1, 2, noEffect)},
	{"x-max-in-memory-length", notStreams, always, integer(0, noLimit, noEffect)},
	{"x-max-in-memory-bytes", notStreams, always, integer(0, noLimit, noEffect)},
	{"x-stream-filter-size-bytes", streams, ifBothGiven, integer(16, 255, noEffect)},
}

// parseDeliveryLimit takes a string for no limit, even one of digits. RabbitMQ accepts it and never finds a count to be
// above it, so to read it as a number would destroy messages that are kept there.
func parseDeliveryLimit(value field.Value) (int64, bool) {
	if _, isText := value.Text(); isText {
		return Unlimited, true
	}
	n, isInteger := value.Int()
	return max(n, Unlimited), isInteger
}

// parseConsumerTimeout accepts any value, as RabbitMQ 4.2 does. That looks for late acks once a minute, so under a timeout
// of 0 or less a delivery may stay unacked for up to a minute. A value that is no integer turns the timeout off.
func parseConsumerTimeout(value field.Value) (time.Duration, bool) {
	switch ms, isInteger := value.Int(); {
	case !isInteger:
		return Unlimited, true
	case ms <= 0:
		return time.Minute, true
	default:
		return saturate(ms, time.Millisecond), true
	}
}

func noEffect[T any](*Settings, T) {}

func setGroupSize(s *Settings, n int64) { s.GroupSize = int(n) }

// settingsOf returns what a queue of the given type makes of its arguments.
func settingsOf(kind QueueType, given field.Table) Settings {
	s := Settings{
		MessageTTL: Unlimited, Expires: Unlimited, MaxAge: Unlimited, ConsumerTimeout: DefaultConsumerTimeout,
		MaxLength: Unlimited, MaxLengthBytes: Unlimited, DeliveryLimit: Unlimited, SegmentBytes: Unlimited,
		RetainBytes: Unlimited, GroupSize: defaultGroupSize,
	}
	if kind == Quorum {
		s.DeliveryLimit, s.DeliveryLimitIsDefault = quorumDeliveryLimit, true
		s.MaxPriority, s.DefaultPriority = quorumMaxPriority, quorumDefaultPriority
	}
	queueArguments.applyingTo(string(kind)).fill(&s, given)
	if !s.Retry.OnFailed && !s.Retry.OnReturned {
		s.Retry = Retry{}
	}
	return s
}

func checkQueueArguments(d *QueueDeclaration, kind QueueType) error {
	r := d.resource()
	if err := queueArguments.check(r, d.Arguments); err != nil {
		return err
	}
	for _, a := range queueArguments {
		if _, found := d.Arguments.Get(a.name); found && !a.appliesTo(string(kind)) {
			return fault.Errorf(fault.PreconditionFailed, "invalid arg '%s' for %s of queue type rabbit_%s_queue: it is for %s queues",
				a.name, r, kind, strings.Join(a.types, " and "))
		}
	}
	switch s := settingsOf(kind, d.Arguments); {
	case s.HasDeadLetterKey && !s.DeadLetter:
		return errArgument("x-dead-letter-routing-key", r, "routing_key_but_no_dlx_defined: it needs x-dead-letter-exchange")
	case s.Retry != Retry{} && s.Retry.Min == 0:
		return errArgument("x-delayed-retry-type", r, "it needs x-delayed-retry-min")
	case s.Retry.Max < s.Retry.Min:
		return errArgument("x-delayed-retry-max", r, "expected at least x-delayed-retry-min")
	case s.RetainBytes != Unlimited && s.Retain == 0:
		return errArgument("x-retain-bytes", r, "it needs x-retain")
	case s.Retain != 0 && !d.replicated():
		return errArgument("x-retain", r, "it is for durable queues that are not exclusive")
	}
	return nil
}
