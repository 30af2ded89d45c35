package admin_test

import (
	"testing"

	"github.com/warrenmq/warren/broker"
)

func TestZoneIsShown(t *testing.T) {
	n := start(t, broker.Config{Zone: `rack "7"`})
	n.guest.do("PUT /api/queues/%2F/orders", `{"durable":true}`).is(201)
	n.guest.do("GET /api/nodes", "").is(200).has("0.zone", `"rack \"7\""`)
	n.guest.do("GET /api/replication/nodes", "").is(200).has("0.zone", `"rack \"7\""`).has("0.zone_critical_count", "1")
	n.guest.do("GET /metrics", "").is(200).
		mentions(`warren_zone_info{zone="rack \"7\""} 1`).mentions(`warren_zone_critical_queues{zone="rack \"7\""} 1`)
}
