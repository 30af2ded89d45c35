package router_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/router"
)

func TestSettings(t *testing.T) {
	type settings = router.Settings
	for _, c := range []struct {
		arguments []any
		change    func(*settings)
	}{
		{[]any{"unknown", 1, "x-queue-mode", "lazy", "x-dead-letter-strategy", "at-least-once"}, func(*settings) {}},
		{[]any{"x-queue-type", "quorum"}, func(s *settings) {
			s.DeliveryLimit, s.DeliveryLimitIsDefault, s.MaxPriority, s.DefaultPriority = 20, true, 31, 4
		}},
		{[]any{"x-queue-type", "quorum", "x-delivery-limit", 20, "x-max-priority", 0}, func(s *settings) { s.DeliveryLimit = 20 }},
		{[]any{"x-dead-letter-strategy", "at-most-once"}, func(s *settings) { s.DeadLetterAtMostOnce = true }},
		{[]any{"x-queue-type", "quorum", "x-delivery-limit", -5, "x-max-priority", 3}, func(s *settings) { s.MaxPriority = 3 }},
		{[]any{"x-message-ttl", 0, "x-expires", 5}, func(s *settings) { s.MessageTTL, s.Expires = 0, 5*time.Millisecond }},
		{[]any{"x-consumer-timeout", field.Int(math.MaxInt64)}, func(s *settings) { s.ConsumerTimeout, s.HasConsumerTimeout = math.MaxInt64, true }},
		{[]any{"x-max-length", 0, "x-max-length-bytes", 9, "x-overflow", "reject-publish-dlx"}, func(s *settings) {
			s.MaxLength, s.MaxLengthBytes, s.Overflow = 0, 9, router.RejectPublishDLX
		}},
		{[]any{"x-dead-letter-exchange", "", "x-dead-letter-routing-key", "k"}, func(s *settings) {
			s.DeadLetter, s.HasDeadLetterKey, s.DeadLetterKey = true, true, "k"
		}},
		{[]any{"x-delayed-retry-type", "disabled", "x-delayed-retry-min", 5}, func(*settings) {}},
		{[]any{"x-delayed-retry-type", "failed", "x-delayed-retry-min", 1000}, func(s *settings) {
			s.Retry = router.Retry{OnFailed: true, Min: time.Second, Max: 24 * time.Hour}
		}},
		{[]any{"x-delayed-retry-max", 60000, "x-delayed-retry-min", 1000, "x-delayed-retry-type", "all", "x-delayed-retry-backoff", "exponential"},
			func(s *settings) {
				s.Retry = router.Retry{OnFailed: true, OnReturned: true, Exponential: true, Min: time.Second, Max: time.Minute}
			}},
		{[]any{"x-deduplication-window", 1000, "x-message-deduplication", true, "x-single-active-consumer", true}, func(s *settings) {
			s.DeduplicationWindow, s.DeduplicateWhileQueued, s.SingleActiveConsumer = time.Second, true, true
		}},
		{[]any{"x-ordered-by", "routing-key", "x-retain", "24h", "x-retain-bytes", 9}, func(s *settings) {
			s.OrderedBy.Source, s.Retain, s.RetainBytes = router.ByRoutingKey, 24*time.Hour, 9
		}},
		{[]any{"x-ordered-by", "correlation-id"}, func(s *settings) { s.OrderedBy.Source = router.ByCorrelationID }},
		{[]any{"x-ordered-by", "header:a:b"}, func(s *settings) { s.OrderedBy = router.OrderedBy{Source: router.ByHeader, Header: "a:b"} }},
		{[]any{"x-quorum-initial-group-size", 5, "x-queue-leader-locator", "balanced"}, func(s *settings) { s.GroupSize, s.BalancedLeader = 5, true }},
		{[]any{"x-queue-leader-locator", "client-local"}, func(s *settings) { s.LocalLeader = true }},
		{[]any{"x-queue-type", "stream", "x-max-age", "2D", "x-stream-max-segment-size-bytes", 7, "x-initial-cluster-size", 1}, func(s *settings) {
			s.MaxAge, s.SegmentBytes, s.GroupSize = 48*time.Hour, 7, 1
		}},
	} {
		want := settings{
			MessageTTL: -1, Expires: -1, MaxAge: -1, MaxLength: -1, MaxLengthBytes: -1, DeliveryLimit: -1, SegmentBytes: -1, RetainBytes: -1,
			ConsumerTimeout: 30 * time.Minute, GroupSize: 3,
		}
		c.change(&want)
		equal(t, fmt.Sprint(c.arguments), newNode(t).queue("q", c.arguments...).Settings, want)
	}
}

func TestInvalidQueueArguments(t *testing.T) {
	n := newNode(t)
	// The first argument of each case is the one to blame.
	for want, arguments := range map[string][]any{
		"from 0 to 315360000000 (milliseconds), got the value '-1'": {"x-message-ttl", -1},
		"got the value '1000' of type 'longstr'":                    {"x-message-ttl", "1000"},
		"from 1 to":                                                 {"x-expires", 0},
		"of at least 0":                                             {"x-max-length", nil},
		"from 0 to 255":                                             {"x-max-priority", 256},
		"one of drop-head, reject-publish, reject-publish-dlx":      {"x-overflow", "explode"},
		"one of classic, quorum, stream":                            {"x-queue-type", "other"},
		"a string":                                                  {"x-dead-letter-exchange", 1},
		"a boolean":                                                 {"x-single-active-consumer", "yes"},
		"or header:NAME, got the value 'routing_key'":               {"x-ordered-by", "routing_key"},
		"got the value 'header:'":                                   {"x-ordered-by", "header:"},
		"got the value 'header: order'":                             {"x-ordered-by", "header: order"},
		"such as 7D, got the value '3600'":                          {"x-retain", 3600},
		"needs x-retain":                                            {"x-retain-bytes", 1},
		"needs x-dead-letter-exchange":                              {"x-dead-letter-routing-key", "k"},
		"needs x-delayed-retry-min":                                 {"x-delayed-retry-type", "all"},
		"at least x-delayed-retry-min":                              {"x-delayed-retry-max", 1, "x-delayed-retry-min", 2, "x-delayed-retry-type", "all"},
		"such as 7D":                                                {"x-max-age", "1w", "x-queue-type", "stream"},
		"rabbit_classic_queue: it is for stream queues":             {"x-max-age", "1D"},
		"rabbit_stream_queue: it is for classic and quorum queues":  {"x-message-ttl", 1, "x-queue-type", "stream"},
	} {
		err := n.tryQueue("q", arguments...)
		n.fails(err, fault.PreconditionFailed, fmt.Sprintf("invalid arg '%s' for queue 'q' in vhost '/'", arguments[0]))
		n.fails(err, fault.PreconditionFailed, want)
	}
	for _, kind := range []string{"quorum", "stream"} {
		for want, d := range map[string]router.QueueDeclaration{
			"invalid property 'non-durable'":     {Name: "q"},
			"invalid property 'auto-delete'":     {Name: "q", Durable: true, AutoDelete: true},
			"invalid property 'exclusive-owner'": {Name: "q", Durable: true, Exclusive: true},
			"server-named":                       {Durable: true},
		} {
			d.Arguments = table("x-queue-type", kind)
			_, err := n.declare(d, client)
			n.fails(err, fault.PreconditionFailed, want)
		}
	}
	equal(t, "commits", n.log.index, 0)
}

func TestExchangeArguments(t *testing.T) {
	n := newNode(t)
	const code = fault.PreconditionFailed
	n.fails(n.tryExchange("x", "other"), code, "unknown exchange type 'other'")
	n.fails(n.tryExchange("x", "direct", "alternate-exchange", 1), code, "invalid arg 'alternate-exchange'")
	n.fails(n.tryExchange("x", "x-delayed-message"), code, "invalid arg 'x-delayed-type'")
	n.fails(n.tryExchange("x", "x-delayed-message", "x-delayed-type", "x-delayed-message"), code, "one of direct, fanout")
	n.fails(n.tryExchange("x", "x-consistent-hash", "hash-property", "type"), code, "one of correlation_id")
	n.fails(n.tryExchange("x", "x-consistent-hash", "hash-header", "h", "hash-property", "timestamp"), code, "mutually exclusive")
	n.exchange("plain", "direct", "hash-property", 1, "x-delayed-type", "fanout")
	n.bind("plain", "q", "k")
	n.routes("plain", "other", "")
	n.exchange("x", "x-consistent-hash", "hash-header", "h")
	n.exchange("x", "x-consistent-hash")
	n.fails(n.tryExchange("x", "x-consistent-hash", "hash-header", "i"), code, "inequivalent arg 'hash-header'")
}

func TestEqualNumbersOfAnyWidthAreEquivalent(t *testing.T) {
	n := newNode(t)
	for _, seven := range []string{"L\x00\x00\x00\x00\x00\x00\x00\x07", "b\x07", "B\x07", "s\x00\x07", "u\x00\x07", "I\x00\x00\x00\x07", "i\x00\x00\x00\x07"} {
		equal(t, "TTL", n.queue("q", "x-message-ttl", wire(seven)).Settings.MessageTTL, 7*time.Millisecond)
	}
	n.queue("q", "x-message-ttl", 7, "x-queue-type", "classic")
	equal(t, "commits", n.log.index, 1)
}

func TestAConflictNamesEveryDifferenceThatFits(t *testing.T) {
	n := newNode(t)
	n.queue("q", "x-max-length", 5)
	const start = "inequivalent arg "
	for want, arguments := range map[string][]any{
		"'x-max-length' for queue 'q' in vhost '/': received none but current is the value '5' of type 'long'": nil,
		"'x-max-length' for queue 'q' in vhost '/': received '6' but current is '5'":                           {"x-max-length", 6},
		"'x-queue-type' for queue 'q' in vhost '/': received 'quorum' but current is 'classic'; " +
			"also 'x-expires' (received '9', current none), 'x-max-length' (received none, current '5')": {"x-queue-type", "quorum", "x-expires", 9},
	} {
		equal(t, "text", fmt.Sprint(n.tryQueue("q", arguments...)), start+want)
	}

	many := []any{"x-message-ttl", 1, "x-expires", 1, "x-max-length", 1, "x-overflow", "drop-head", "x-delivery-limit", 1}
	for length := 1; length < 100; length++ {
		name := strings.Repeat("n", length)
		n.queue(name)
		told, _ := reply.From(n.tryQueue(name, many...))
		text := told.Text
		if len(text) > 255 {
			t.Fatalf("%d bytes: %s", len(text), text)
		}
		if !strings.Contains(text, "x-delivery-limit") && len(text+", 'x-delivery-limit'") <= 255 {
			t.Fatalf("there was room for more: %s", text)
		}
	}
}

func TestOnlyAReplicatedQueueRetains(t *testing.T) {
	n := newNode(t)
	d := router.QueueDeclaration{Vhost: "/", Name: "temporary", Arguments: field.Table{}.With("x-retain", field.String("1h"))}
	_, _, err := n.DeclareQueue(t.Context(), d, router.Owner{}, nil)
	if err == nil || !strings.Contains(err.Error(), "'x-retain'") || !strings.Contains(err.Error(), "durable") {
		t.Errorf("a temporary queue with x-retain: %v", err)
	}
	equal(t, "a durable queue", n.queue("durable", "x-retain", "1h").Retains(), true)
}
