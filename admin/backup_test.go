package admin_test

import (
	"strings"
	"testing"

	"github.com/fxamacker/cbor/v2"

	"github.com/warrenmq/warren/broker"
)

func TestBackupKeepsBCCKeys(t *testing.T) {
	guest := start(t, broker.Config{}).guest
	guest.do("PUT /api/queues/%2F/original", `{"durable":true}`).is(201)
	guest.do("POST /api/exchanges/%2F/amq.default/publish",
		`{"routing_key":"original","payload":"hello","properties":{"headers":{"BCC":["hidden"]}}}`).is(200)
	exported := guest.do("GET /api/queues/%2F/original/backup", "").is(200).body
	var record struct {
		BCC [][]byte `cbor:"10,keyasint"`
	}
	must(t, cbor.Unmarshal([]byte(exported), &record))
	if len(record.BCC) != 1 || string(record.BCC[0]) != "hidden" {
		t.Fatalf("key 10 holds %q", record.BCC)
	}

	guest.do("PUT /api/queues/%2F/restored", `{"durable":true,"arguments":{"x-dead-letter-exchange":""}}`).is(201)
	guest.do("POST /api/queues/%2F/restored/backup", exported).is(204)
	if again := guest.do("GET /api/queues/%2F/restored/backup", "").is(200).body; again != exported {
		t.Errorf("exported %q, and after a restore %q", exported, again)
	}

	// A consumer does not see the key, but a dead letter is still routed by it.
	guest.do("PUT /api/queues/%2F/hidden", `{"durable":true}`).is(201)
	guest.do("POST /api/queues/%2F/restored/get", `{"count":1,"ackmode":"reject_requeue_false"}`).is(200).
		has("0.payload", `"hello"`).has("0.properties.headers.BCC", "")
	guest.await("GET /api/queues/%2F/hidden/messages", `"payload":"hello"`)
}

func TestImportRefusesAnUnknownKey(t *testing.T) {
	guest := start(t, broker.Config{}).guest
	guest.do("PUT /api/queues/%2F/q", `{"durable":true}`).is(201)
	noProperties := []byte{0, 0}
	known, err := cbor.Marshal(map[int]any{3: noProperties})
	must(t, err)
	unknown, err := cbor.Marshal(map[int]any{3: noProperties, 99: true})
	must(t, err)

	guest.do("POST /api/queues/%2F/q/backup", string(known)+string(unknown)).is(400).mentions("unknown field")
	guest.do("POST /api/queues/%2F/q/backup", string(known)).is(204)
	guest.do("GET /api/queues/%2F/q/messages", "").is(200).has("counts.ready", "1") // the refused request added nothing
}

func TestImportRefusesRecordsThatContradictThemselves(t *testing.T) {
	guest := start(t, broker.Config{}).guest
	guest.do("PUT /api/queues/%2F/q", `{"durable":true,"arguments":{"x-retain":"1h"}}`).is(201)
	noProperties, acked := []byte{0, 0}, []map[int]any{{1: "acked", 3: 1}}
	for complaint, record := range map[string]map[int]any{
		"only if, its story has an end": {3: noProperties, 12: acked},
		"unknown event":                 {3: noProperties, 12: []map[int]any{{1: "eaten", 3: 1}}},
		"its story has ended":           {3: noProperties, 12: acked, 13: true, 15: map[int]any{2: []byte("id"), 3: 1}},
		"not prepared with a valid ID":  {3: noProperties, 15: map[int]any{3: 1}},
		"in format 9":                   {3: noProperties, 17: 9},
		"and no format":                 {3: noProperties, 18: []byte("original")},
		"annotations that this release": {3: noProperties, 17: 1, 19: map[int]any{99: true}},
		"no other takes decisions":      {16: make([]byte, 16)},
	} {
		body, err := cbor.Marshal(record)
		must(t, err)
		guest.do("POST /api/queues/%2F/q/backup", string(body)).is(400).mentions(complaint)
	}
	if left := guest.do("GET /api/queues/%2F/q/backup", "").is(200).body; left != "" {
		t.Errorf("the queue has taken %q", left)
	}
}

func TestExportSinceAnEarlierOne(t *testing.T) {
	guest := start(t, broker.Config{}).guest
	const export = "GET /api/queues/%2F/q/backup?since="
	declareWith := func(payload string) {
		guest.do("PUT /api/queues/%2F/q", `{"durable":true}`)
		guest.do("POST /api/exchanges/%2F/amq.default/publish", `{"routing_key":"q","payload":"`+payload+`"}`).is(200)
	}
	declareWith("first")
	position := guest.do(export, "").is(200).mentions("first").header.Get("Warren-Position")
	declareWith("second")
	if later := guest.do(export+position, "").is(200).mentions("second"); strings.Contains(later.body, "first") {
		t.Errorf("the first message is exported again: %q", later.body)
	}
	guest.do(export+position+"x", "").is(400).mentions("since")

	guest.do("DELETE /api/queues/%2F/q", "").is(204)
	declareWith("of another queue")
	guest.do(export+position, "").is(200).mentions("of another queue")
}
