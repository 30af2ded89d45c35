package ctl

import (
	"bytes"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/internal/backupformat"
)

func TestMQTTStateIsListedDeletedAndRestored(t *testing.T) {
	node := startNode(t)
	connect(t, node, "guest:guest").declare("q", nil)
	var records bytes.Buffer
	for _, record := range []backupformat.MQTTRecord{
		{Retained: &backupformat.MQTTRetained{Topic: []byte("a/\x1b[2J"), Stored: 1e15, Message: backupformat.Message{Properties: []byte{0, 0}, Body: []byte("on")}}},
		{Session: &backupformat.MQTTSession{
			ClientID: []byte("c"), User: []byte("app"), Expiry: 3600, Queues: [][]byte{[]byte("q")},
			Subscriptions: []backupformat.MQTTSubscription{{Filter: []byte("a/#"), QoS: 1}},
		}},
	} {
		if err := backupformat.WriteMQTT(&records, &record); err != nil {
			t.Fatal(err)
		}
	}
	api, err := management.Remote("http://guest:guest@" + node.HTTPAddr())
	if err == nil {
		_, err = api.Do(t.Context(), management.Request{Method: http.MethodPost, Path: path("vhosts", "/", "mqtt", "backup"), Body: records.Bytes()})
	}
	if err != nil {
		t.Fatal(err)
	}
	expectAll := func() {
		t.Helper()
		expectMatch(t, "ctl -s list_mqtt_sessions", `^c +app +false +1 +\d{4}-\S+\n$`)
		expectMatch(t, "ctl -s list_mqtt_sessions queues", `^\[q\]\n$`)
		expectMatch(t, "ctl -s list_mqtt_subscriptions c", `^a/# +1\n$`)
		expectMatch(t, "ctl -s list_mqtt_retained --filter a/+ topic payload", `^a/\\x1b\[2J +on\n$`)
	}
	expectAll()
	file := filepath.Join(t.TempDir(), "backup.zip")
	expectMatch(t, "backup "+file, "1 MQTT sessions, 1 retained MQTT messages")

	expectMatch(t, "ctl delete_mqtt_retained #", "^Deleted 1 retained message in vhost '/'")
	expectMatch(t, "ctl delete_mqtt_session c", "^Deleted the session")
	expectMatch(t, "ctl delete_mqtt_session c", "^exit 65: client ID 'c' has no lasting MQTT session")
	expectMatch(t, "ctl -s list_mqtt_retained -p absent", "^exit 65")
	mustRun(t, "restore --dry-run "+file, "restore --queue q "+file)
	expectMatch(t, "ctl -s list_mqtt_retained", "^$")
	expectMatch(t, "ctl -s list_mqtt_sessions", "^$")

	expectMatch(t, "restore "+file, "1 MQTT sessions, 1 retained MQTT messages")
	expectAll()
}
