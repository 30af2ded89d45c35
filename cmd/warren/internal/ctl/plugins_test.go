package ctl

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/warrenmq/warren/broker"
)

func expectOutput(t *testing.T, line, want string) {
	t.Helper()
	if got := run(t, line); !strings.Contains(got, want) || strings.Contains(got, "exit ") != strings.Contains(want, "exit ") {
		t.Errorf("$ %s\ngot\n%swant\n%s", line, got, want)
	}
}

func TestPluginsForListenersAreWrittenForTheNextStart(t *testing.T) {
	data, dir := t.TempDir(), filepath.Join(t.TempDir(), "rabbitmq")
	t.Setenv("WARREN_DATA_DIR", data)
	t.Setenv("WARREN_RABBITMQ_DIR", dir)
	t.Setenv(urlVariable, "")
	expectFile := func(want string) {
		t.Helper()
		if got, err := os.ReadFile(filepath.Join(dir, "enabled_plugins")); string(got) != want {
			t.Errorf("enabled_plugins has %q (%v), want %q", got, err, want)
		}
	}

	// No node runs, as while an image is built.
	expectOutput(t, "rabbitmq-plugins enable rabbitmq_prometheus rabbitmq_mqtt rabbitmq_web_mqtt", "Written to")
	expectFile("[rabbitmq_management,rabbitmq_mqtt,rabbitmq_web_mqtt].\n")
	expectOutput(t, "rabbitmq-plugins set rabbitmq_mqtt", "Written to")
	expectFile("[rabbitmq_management,rabbitmq_mqtt].\n")

	node, err := broker.Start(broker.Config{DataDir: data, STOMPAddr: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = node.Close() })
	if err := node.AwaitReady(t.Context()); err != nil {
		t.Fatal(err)
	}
	expectOutput(t, "rabbitmq-plugins list -q mqtt|stomp",
		"[E ] rabbitmq_mqtt 4.2.0\n[e*] rabbitmq_stomp 4.2.0\n[  ] rabbitmq_web_mqtt 4.2.0\n[  ] rabbitmq_web_stomp 4.2.0\n")
	expectOutput(t, "rabbitmq-plugins is_enabled rabbitmq_stomp", "is enabled")
	expectOutput(t, "rabbitmq-plugins is_enabled rabbitmq_mqtt", "exit 69: the node has no listener for rabbitmq_mqtt")
	expectOutput(t, "rabbitmq-plugins enable rabbitmq_stomp", "")
	expectOutput(t, "rabbitmq-plugins enable rabbitmq_mqtt", "exit 69: a node opens and closes listeners only as it starts: restart it for rabbitmq_mqtt")
	expectOutput(t, "rabbitmq-plugins disable rabbitmq_stomp", "exit 69: the node's settings open the listeners of rabbitmq_stomp")
	expectOutput(t, "rabbitmq-plugins disable rabbitmq_mqtt", "Written to")
	expectFile("[rabbitmq_management].\n")
	expectOutput(t, "rabbitmq-diagnostics listeners", "protocol: stomp, purpose: STOMP\n")
	expectOutput(t, "rabbitmq-diagnostics status", " * rabbitmq_stomp\n")
	expectOutput(t, "rabbitmq-diagnostics check_protocol_listener mqtt", "exit 69")

	t.Setenv("WARREN_RABBITMQ_DIR", "none")
	expectOutput(t, "rabbitmq-plugins enable --offline rabbitmq_mqtt", "exit 69: cannot change the node's plugins: with rabbitmq-dir none")
}

func TestProtocolsAreWrittenAsErlangTerms(t *testing.T) {
	for protocol, want := range map[string][2]string{
		"AMQP 0-9-1":     {"{0,9,1}", "[0,9,1]"},
		"AMQP 1-0":       {"{1,0}", "[1,0]"},
		"Web MQTT 3-1-1": {"{'Web MQTT',{3,1,1}}", `["Web MQTT",[3,1,1]]`},
		"STOMP 1.2":      {"{'STOMP',{1,2}}", `["STOMP",[1,2]]`},
	} {
		if got := [2]string{gjson.ParseBytes(protocolTerm(protocol, false)).Str, string(protocolTerm(protocol, true))}; got != want {
			t.Errorf("%s is written as %q", protocol, got)
		}
	}
}
