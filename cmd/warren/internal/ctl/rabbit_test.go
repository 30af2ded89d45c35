package ctl

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/warrenmq/warren/internal/compat"
)

func mustRun(t *testing.T, lines ...string) (got string) {
	t.Helper()
	for _, line := range lines {
		got = run(t, line)
		if exitLine.MatchString(got) {
			t.Fatalf("%s: %s", line, got)
		}
	}
	return got
}

var exitLine = regexp.MustCompile(`(?m)^(exit \d+)(:.*)?$`)

// covers reports whether got has all the JSON that want has. An object may have more fields.
func covers(got, want any) bool {
	fields, isObject := want.(map[string]any)
	if !isObject {
		return reflect.DeepEqual(got, want)
	}
	gotFields, _ := got.(map[string]any)
	for name, value := range fields {
		if !covers(gotFields[name], value) {
			return false
		}
	}
	return true
}

// sameOutput lets rows come in any order, as RabbitMQ's do.
func sameOutput(got, want string) bool {
	var gotJSON, wantJSON any
	if json.Unmarshal([]byte(want), &wantJSON) == nil {
		return json.Unmarshal([]byte(got), &gotJSON) == nil && covers(gotJSON, wantJSON)
	}
	return slices.Equal(slices.Sorted(strings.Lines(got)), slices.Sorted(strings.Lines(want)))
}

// otherText has the recorded commands of which only the exit status is compared, with the reason.
var otherText = map[string]string{
	"rabbitmqctl add_user a b":                   "its advice is in other words",
	"rabbitmqctl add_user a3 ''":                 "likewise",
	"rabbitmqctl set_policy -p w p a '{'":        "bad JSON is refused before the first line",
	"rabbitmqctl set_global_parameter a '{'":     "likewise",
	"rabbitmqctl list_operator_policies -p w -s": "such a policy applies to queues by default, which is all that it can reach",
	"rabbitmqctl list_parameters -p w":           "the keys of a value come in another order",
}

// otherStatus has those that are run and not compared.
var otherStatus = map[string]string{
	"rabbitmqctl add_user a2 b --formatter json": "a user that exists is 70 with every formatter",
	"rabbitmqctl clear_vhost_limits -p w":        "clearing no limits succeeds",
}

func TestOutputAndStatusAreRabbitMQs(t *testing.T) {
	startNode(t)
	mustRun(t, "ctl import_definitions testdata/rabbitmq/scene.json")
	text, err := os.ReadFile("testdata/rabbitmq/recorded.txt")
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range regexp.MustCompile(`(?m)^\$ `).Split(string(text), -1)[1:] {
		line, want, _ := strings.Cut(step, "\n")
		got := exitLine.ReplaceAllString(run(t, line), "$1")
		if otherText[line] != "" {
			got, want = exitLine.FindString(got), exitLine.FindString(want)
		}
		if otherStatus[line] == "" && !sameOutput(got, want) {
			t.Errorf("$ %s\ngot\n%swant\n%s", line, got, want)
		}
	}
}

// The output of these commands varies, so each is held to the part that RabbitMQ 4.2.5 prints too.
func TestScriptsFindWhatTheyLookFor(t *testing.T) {
	startNode(t)
	mustRun(t, "ctl import_definitions testdata/rabbitmq/scene.json", `ctl set_global_parameter s '"text"'`)
	for line, parts := range map[string][]string{
		"rabbitmqctl -q -n rabbit status": {"\nRabbitMQ version: " + compat.RabbitMQVersion + "\n", "\nIs under maintenance?: false\n", "\nQueue count: 1\n"},
		"rabbitmqctl status --formatter json": {
			`"rabbitmq_version":"` + compat.RabbitMQVersion + `"`, `"is_under_maintenance":false`, `"virtual_host_count":2`, `"interface":"127.0.0.1"`,
		},
		"rabbitmqctl cluster_status":                   {"\nRunning Nodes\n\nmq1\n\n", "\nNetwork Partitions\n\n(none)\n", "\nFlag: stream_queue, state: enabled\n"},
		"rabbitmqctl cluster_status --formatter json":  {`"running_nodes":["mq1"]`, `"ram_nodes":[]`, `"partitions":{}`},
		"rabbitmqctl version":                          {compat.RabbitMQVersion + "\n"},
		"rabbitmq-diagnostics -q server_version":       {compat.RabbitMQVersion + "\n"},
		"rabbitmq-diagnostics listeners":               {"\nInterface: 127.0.0.1, port: ", ", protocol: http, purpose: HTTP API\n"},
		"rabbitmq-diagnostics memory_breakdown":        {"\nother_proc: ", " gb ("},
		"rabbitmqctl -q list_feature_flags":            {"name\tstate\n", "\nmaintenance_mode_status\tenabled\n"},
		"rabbitmqctl -q list_global_parameters":        {"\ns\t\"text\"\n"},
		"rabbitmqctl list_vhosts name cluster_state":   {"\nv\t[{mq1, running}]\n"},
		"rabbitmqctl list_queues -p v --formatter csv": {"\"name\",\"messages\"\n\"quorum-busy\",\"0\"\n"},
		"rabbitmqctl list_queues -p v name arguments effective_policy_definition": {
			"\nListing queues for vhost v ...\n", "\nquorum-busy\t" + `[{"x-queue-type","quorum"}]` + "\t" + `[{<<"max-length">>, 1000}, {<<"message-ttl">>, 100000000}]`,
		},
		"rabbitmqctl list_queues -p v arguments exclusive_consumer_tag --formatter json": {`{"arguments":[["x-queue-type","longstr","quorum"]],"exclusive_consumer_tag":""}`},
		"rabbitmq-queues quorum_status -p v quorum-busy --formatter json":                {`"Node Name":"mq1","Raft State":"leader"`},
	} {
		got := mustRun(t, line)
		for _, part := range parts {
			if !strings.Contains(got, part) {
				t.Errorf("%s: no %q in\n%s", line, part, got)
			}
		}
	}
	if pid := gjson.Get(mustRun(t, "rabbitmqctl status --formatter json"), "pid"); pid.Type != gjson.Number || pid.Int() != int64(os.Getpid()) {
		t.Errorf("the pid is %s", pid.Raw)
	}
}

func TestBackupReplacesNoFileUnasked(t *testing.T) {
	startNode(t)
	for _, command := range []string{"backup", "ctl export_definitions"} {
		file := filepath.Join(t.TempDir(), "only copy")
		if err := os.WriteFile(file, []byte("precious"), 0o644); err != nil {
			t.Fatal(err)
		}
		said := run(t, command+" '"+file+"'")
		if kept, _ := os.ReadFile(file); string(kept) != "precious" || !strings.Contains(said, "exit 65") || !strings.Contains(said, "--force") {
			t.Errorf("%s left %.20q, and said %s", command, kept, said)
		}
		mustRun(t, command+" --force '"+file+"'")
		if now, _ := os.ReadFile(file); string(now) == "precious" {
			t.Errorf("%s --force replaced nothing", command)
		}
	}
}

func TestRestoreKeepsTheCallersLoginAndNamesWhoseItReplaces(t *testing.T) {
	node, file := startNode(t), "'"+filepath.Join(t.TempDir(), "backup.zip")+"'"
	as := " --url http://admin:present@" + node.HTTPAddr()
	said := mustRun(t, "ctl add_user admin forgotten", "ctl add_user app saved", "backup "+file,
		"ctl change_password admin present", "ctl set_user_tags admin administrator", "ctl change_password app present", "restore "+file+as)
	if !strings.Contains(said, `"admin", who keeps`) || !strings.Contains(said, `User "app" existed`) {
		t.Errorf("it said %s", said)
	}
	mustRun(t, "ctl list_users"+as, "ctl authenticate_user app saved")
}
