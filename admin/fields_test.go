package admin_test

import (
	"testing"

	"github.com/tidwall/gjson"

	"github.com/warrenmq/warren/broker"
)

func TestNotFoundSaysWhatIsMissingInItsDetail(t *testing.T) {
	guest := start(t, broker.Config{}).guest
	guest.do("GET /api/queues/%2F/absent", "").is(404).has("[reason,detail]", `["Not Found","no queue 'absent' in vhost '/'"]`)
	guest.do("PUT /api/queues/absent/q", "").is(404).has("[reason,detail]", `["vhost_not_found","vhost 'absent' not found"]`)
}

func TestPartsOfANodesMemoryAddUp(t *testing.T) {
	guest := start(t, broker.Config{Name: "mq1"}).guest
	memory := gjson.Get(guest.do("GET /api/nodes/mq1/memory", "").is(200).body, "memory")
	sum := memory.Get("other_proc").Uint() + memory.Get("other_system").Uint() + memory.Get("allocated_unused").Uint()
	if sum == 0 || sum != memory.Get("total.allocated").Uint() || memory.Get("other_system").Int() >= memory.Get("total.allocated").Int() {
		t.Error(memory.Raw)
	}
}
