package migrate

import (
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/router"
)

func rabbitMQ(version string) *endpoint {
	return &endpoint{overview: management.Overview{ProductName: "RabbitMQ", RabbitMQVersion: version}}
}

func queueOf(kind router.QueueType) *queue {
	return &queue{source: management.Object{"type": management.JSON(string(kind))}, settings: router.EffectiveSettings(kind, nil, nil)}
}

func TestAShortageInRabbitMQIsExcusedOnlyAsFarAsItIsExplained(t *testing.T) {
	const month, refused = 30 * 24 * time.Hour, "RabbitMQ has 2 fewer"
	for name, test := range map[string]struct {
		kind        router.QueueType
		ttl         time.Duration
		bytes       int64
		expirations []string
		consumers   int
		want        string
	}{
		"a consumer":             {kind: router.Quorum, consumers: 1, want: "not verified"},
		"a long queue TTL":       {kind: router.Quorum, ttl: month, want: refused},
		"a short queue TTL":      {kind: router.Quorum, ttl: time.Second, want: "ok"},
		"too few expirations":    {kind: router.Quorum, expirations: []string{"1", ""}, want: refused},
		"long expirations":       {kind: router.Quorum, expirations: []string{"600000", "600000"}, want: refused},
		"enough expirations":     {kind: router.Quorum, expirations: []string{"0", "1000"}, want: "ok"},
		"a stream's long age":    {kind: router.Stream, ttl: month, want: refused},
		"a stream's short age":   {kind: router.Stream, ttl: time.Second, want: "ok"},
		"a stream's large limit": {kind: router.Stream, bytes: 1 << 30, want: refused},
		"a stream's small limit": {kind: router.Stream, bytes: 100, want: "ok"},
	} {
		q := queueOf(test.kind)
		q.moved, q.arrived = 10, 10
		if test.ttl > 0 {
			q.settings.MessageTTL, q.settings.MaxAge = test.ttl, test.ttl
		}
		if test.bytes > 0 {
			q.settings.MaxLengthBytes = test.bytes
		}
		for _, expiration := range test.expirations {
			q.noteTTL(expiration)
		}
		target := management.Object{"messages": management.JSON(8), "messages_ready": management.JSON(8), "consumers": management.JSON(test.consumers)}
		if got, ok := q.outcome(0, target, rabbitMQ("4.2.5"), time.Minute); !strings.HasPrefix(got, test.want) || ok != (test.want == "ok") {
			t.Errorf("with %s the outcome is %q, %v, want %q", name, got, ok, test.want)
		}
	}
}
