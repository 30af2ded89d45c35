package admin_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/internal/backupformat"
)

const mqttBackup = "/api/vhosts/%2F/mqtt/backup"

func retainedRecord(topic, body string) backupformat.MQTTRecord {
	return backupformat.MQTTRecord{Retained: &backupformat.MQTTRetained{Topic: []byte(topic), QoS: 1, Stored: 1e15, Message: backupformat.Message{
		Exchange: []byte("amq.topic"), RoutingKey: []byte(strings.ReplaceAll(topic, "/", ".")), Properties: []byte{0, 0}, Body: []byte(body),
	}}}
}

func mqttRecords(t *testing.T, records ...backupformat.MQTTRecord) string {
	var body strings.Builder
	for _, record := range records {
		must(t, backupformat.WriteMQTT(&body, &record))
	}
	return body.String()
}

// limitedUser may use the topics under open/, and no queue.
func limitedUser(n *node) caller {
	n.guest.do("PUT /api/users/ann", `{"password":"secret","tags":"management"}`).is(201)
	n.guest.do("PUT /api/permissions/%2F/ann", `{"configure":"","write":"^amq","read":"^amq"}`).is(201)
	n.guest.do("PUT /api/topic-permissions/%2F/ann", `{"exchange":"amq.topic","write":"^open\\.","read":"^open\\."}`).is(201)
	return n.guest.as("ann", "secret")
}

func TestRetainedMessagesAreListedAndDeleted(t *testing.T) {
	n := start(t, broker.Config{})
	long := "x" + strings.Repeat("é", 100)
	saved := mqttRecords(t, retainedRecord("$SYS/a", "\xff"), retainedRecord("open/a", long), retainedRecord("open/b/", "b"), retainedRecord("shut/a", "secret"))
	n.guest.do("POST "+mqttBackup, saved).is(204)
	n.guest.do("POST "+mqttBackup, mqttRecords(t, retainedRecord("shut/a", "older"))).is(204)
	n.guest.do("POST "+mqttBackup, mqttRecords(t, retainedRecord("new", "1"), retainedRecord("a/#", "1"))).is(400).mentions("no MQTT topic")
	n.guest.do("POST "+mqttBackup, "\xa0").is(400).mentions("either a retained message or a session")
	if got := n.guest.do("GET "+mqttBackup, "").is(200).body; got != saved {
		t.Errorf("exported %q, want %q", got, saved)
	}

	n.guest.do("GET /api/mqtt/retained", "").has("#", "4").has("0.payload_encoding", `"base64"`).has("1.payload", strconv.Quote(long[:127])).has("1.truncated", "true")
	n.guest.do("GET /api/mqtt/retained/%2F?filter=%2B/a", "").has("#.topic", `["open/a","shut/a"]`)
	n.guest.do("GET /api/mqtt/retained/%2F?filter=a%23", "").is(400)
	n.guest.do("GET /api/mqtt/retained/%2F/open%2Fa", "").has("payload", strconv.Quote(long)).has("qos", "1").has("stored_at", "1000000000000")
	n.guest.do("DELETE /api/mqtt/retained/%2F/%23", "").is(404)
	n.guest.do("DELETE /api/mqtt/retained/%2F", "").is(400)
	n.guest.do("GET /metrics", "").mentions("warren_mqtt_retained_messages 4")

	ann := limitedUser(n)
	ann.do("GET /api/mqtt/retained", "").has("#.topic", `["open/a","open/b/"]`)
	ann.do("GET /api/mqtt/retained/%2F/shut%2Fa", "").is(401)
	ann.do("DELETE /api/mqtt/retained/%2F?filter=%23", "").is(401)
	ann.do("DELETE /api/mqtt/retained/%2F/open%2Fb%2F", "").is(204)
	n.operator.do("DELETE /api/mqtt/retained/%2F?filter=%23", "").has("deleted", "2")
	n.guest.do("GET /api/mqtt/retained", "").has("#.topic", `["$SYS/a"]`)
	n.guest.await("GET /api/audit", "mqtt.retained.deleted")
}

func TestMQTTSessionsAreListedAndDeleted(t *testing.T) {
	n := start(t, broker.Config{})
	n.guest.do("PUT /api/queues/%2F/q1", `{"durable":true}`).is(201)
	session := &backupformat.MQTTSession{
		ClientID: []byte("a/b"), User: []byte("app"), Expiry: 3600, Queues: [][]byte{[]byte("q0"), []byte("q1")},
		Subscriptions: []backupformat.MQTTSubscription{{Filter: []byte("x/#"), QoS: 1, NoLocal: true, RetainHandling: 2, ID: 9}},
	}
	saved := mqttRecords(t, backupformat.MQTTRecord{Session: session})
	n.guest.do("POST "+mqttBackup, saved).is(204)
	if got := n.guest.do("GET "+mqttBackup, "").is(200).body; got != saved {
		t.Errorf("exported %q, want %q", got, saved)
	}
	session.Subscriptions[0].QoS = 3
	n.guest.do("POST "+mqttBackup, mqttRecords(t, backupformat.MQTTRecord{Session: session})).is(400).mentions("QoS")

	const path = " /api/mqtt/sessions/%2F/a%2Fb"
	n.guest.do("GET /api/mqtt/sessions?page=1&name=app", "").has("items.0.client_id", `"a/b"`).has("items.0.queues", `["q1"]`).has("items.0.connected", "false")
	n.guest.do("GET"+path, "").has("subscriptions.0.filter", `"x/#"`).has("subscriptions.0.id", "9").has("session_expiry_interval", "3600")
	limitedUser(n).do("DELETE"+path, "").is(401).mentions("configure")
	n.guest.do("DELETE"+path, "").is(204)
	n.guest.do("GET"+path, "").is(404)
	n.guest.do("GET /api/queues/%2F/q1", "").is(404)
}
