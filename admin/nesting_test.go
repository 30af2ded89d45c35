package admin_test

import (
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker"
)

func TestWhatIsAcceptedCanBeExportedAndImported(t *testing.T) {
	guest := start(t, broker.Config{}).guest
	nested := func(depth int, inside string) string {
		return strings.Repeat("[", depth) + inside + strings.Repeat("]", depth)
	}
	for _, depth := range []int{65, 9999} {
		guest.do("PUT /api/global-parameters/p", `{"value":`+nested(depth, "")+`}`).is(400).mentions("nested")
	}
	guest.do("POST /api/definitions", `{"global_parameters":[{"name":"p","value":`+nested(9000, "")+`}]}`).is(400).mentions("nested")

	wide := strings.Repeat("0,", 10_000) + "0"
	guest.do("PUT /api/global-parameters/p", `{"value":`+nested(64, wide)+`}`).is(201)
	guest.do("PUT /api/queues/%2F/q", `{"durable":true,"arguments":{"a":`+nested(63, wide)+`}}`).is(201)
	guest.do("PUT /api/queues/%2F/r", `{"durable":true,"arguments":{"a":`+nested(64, "")+`}}`).is(400).mentions("nested")
	file := guest.do("GET /api/definitions", "").is(200).body
	if len(file) > 4*len(wide) {
		t.Errorf("two values of %d bytes make a file of %d", len(wide), len(file))
	}
	guest.do("POST /api/definitions?report=true", file).is(200).has("changes", "[]")
}
