package definitions_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/router/definitions"
)

// A node is a router on a log that applies each command at once.
type node struct {
	*router.Router
	t       testing.TB
	section cluster.Section
	commits uint64
}

func newNode(t testing.TB) *node {
	n := &node{t: t}
	n.Router = router.Mount(n, n)
	return n
}

func (n *node) Mount(_ string, s cluster.Section) { n.section = s }
func (n *node) Require(cluster.Feature) error     { return nil }
func (n *node) Leased() bool                      { return true }
func (n *node) AwaitLease(context.Context) error  { return nil }
func (n *node) Barrier(context.Context) error     { return nil }

func (n *node) Propose(_ context.Context, _ string, command []byte) ([]byte, error) {
	n.commits++
	return n.section.Apply(n.commits, command)
}

func place(_ router.Settings, replicated bool) router.Placement {
	if replicated {
		return router.Placement{Home: 1, Incarnation: 1, Replicas: []cluster.NodeID{1, 2, 3}}
	}
	return router.Placement{Home: 1, Incarnation: 1}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func parse(file string) *router.Definitions { return must(definitions.Parse([]byte(file), "")) }

func (n *node) load(file string) *router.Plan {
	return must(n.Import(n.t.Context(), parse(file), place))
}

func (n *node) export(vhost string) string {
	return string(must(definitions.Source{}.Export(n.View(), vhost)))
}

func (n *node) logsIn(user, password string) {
	n.t.Helper()
	if _, err := n.Auth().Login(n.t.Context(), auth.Login{Name: user, Secret: password, From: netip.MustParseAddr("192.0.2.1")}); err != nil {
		n.t.Errorf("%s: %v", user, err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func lines(notes []router.Note) (texts []string) {
	for _, note := range notes {
		texts = append(texts, note.String())
	}
	return texts
}

const orders = "orders-9314d4"

var rabbitFile = string(must(os.ReadFile("testdata/definitions-4.2.json")))

func TestRabbitMQsExport(t *testing.T) {
	n := newNode(t)
	planned := must(n.PlanImport(t.Context(), parse(rabbitFile)))
	equal(t, "commits of a dry run", n.commits, 0)
	equal(t, "the plan", n.load(rabbitFile), planned)
	equal(t, "commits, changes and remarks", []int{int(n.commits), len(planned.Changes), len(planned.Ignored)}, []int{1, 33, 0})
	n.logsIn("order-service-9314d4", "orders-example-password")
	n.logsIn("order-oncall-9314d4", "oncall-example-password")

	payment := must(n.View().Queue(orders, "orders.payment", router.Owner{}))
	equal(t, "policies", []string{payment.Policy, payment.OperatorPolicy}, []string{"work-queues", "size-guard"})
	s := payment.Settings
	equal(t, "limits", []int64{s.MaxLength, s.MaxLengthBytes, s.DeliveryLimit}, []int64{100000, 2 << 30, 5})
	homes := map[cluster.NodeID]int{}
	for q := range n.View().Queues() {
		homes[q.Home]++
	}
	equal(t, "leaders", homes, map[cluster.NodeID]int{1: 3, 2: 2, 3: 2})

	// Every entry that RabbitMQ wrote is written again, field for field.
	var theirs, ours map[string]any
	must(0, json.Unmarshal([]byte(rabbitFile), &theirs))
	must(0, json.Unmarshal([]byte(n.export("")), &ours))
	for key, value := range theirs {
		entries, _ := value.([]any)
		for _, entry := range entries {
			if !slices.ContainsFunc(ours[key].([]any), func(other any) bool { return reflect.DeepEqual(entry, other) }) {
				t.Errorf("the exported %s lack %v", key, entry)
			}
		}
	}
}

func TestExportThenImportChangesNothing(t *testing.T) {
	n := newNode(t)
	n.load(rabbitFile)
	n.load(`{
		"users": [{"name": "clear", "password": "s3cret"}, {"name": "none", "password_hash": ""}],
		"vhosts": [{"name": "订单/\"<1>\"", "metadata": {"protected_from_deletion": true}}],
		"global_parameters": [{"name": "cluster_tags", "value": {"region": "<eu>",  "zones": [1, 2]}}],
		"parameters": [{"vhost": "/", "component": "vhost-limits", "name": "limits", "value": {"max-queues": 0}}],
		"queues": [{"vhost": "/", "name": "untyped"}, {"vhost": "/", "name": "transient", "durable": false, "auto_delete": true}],
		"bindings": [{"vhost": "/", "source": "amq.headers", "destination": "untyped", "destination_type": "queue",
			"arguments": {"float": 1.0, "big": 9007199254740993, "void": null, "nested": {"list": [1, "a", {}]}}}]
	}`)
	private := router.QueueDeclaration{Vhost: orders, Name: "private", Exclusive: true}
	owner := router.Owner{Node: 1, Connection: 1}
	_, _, err := n.DeclareQueue(t.Context(), private, owner, place)
	must(0, err)
	must(0, n.Bind(t.Context(), router.Binding{Vhost: orders, Source: "orders", Destination: "private"}, owner))

	export, commits := n.export(""), n.commits
	equal(t, "secrets or exclusive queues in the export", strings.Contains(export, "s3cret") || strings.Contains(export, "private"), false)
	equal(t, "changes", n.load(export).Changes, []router.Change{})
	equal(t, "changes by the same clear password", n.load(`{"users": [{"name": "clear", "password": "s3cret"}]}`).Changes, []router.Change{})
	equal(t, "commits", n.commits, commits)

	other := newNode(t)
	other.load(export)
	equal(t, "another cluster's export", other.export(""), export)
	other.logsIn("clear", "s3cret")
}

func TestOneVhostsFileGoesIntoAnother(t *testing.T) {
	n := newNode(t)
	n.load(rabbitFile)
	export := n.export(orders)
	must(n.Import(t.Context(), must(definitions.Parse([]byte(export), "/")), place))
	lists := func(file string) string { return file[strings.Index(file, `"parameters"`):] }
	equal(t, "export", lists(n.export("/")), lists(export))
	equal(t, "what a cluster's file has besides", len(must(definitions.Parse([]byte(rabbitFile), "/")).Ignored), 6)

	_, err := definitions.Parse([]byte(n.export("")), "/")
	equal(t, "two vhosts into one", strings.Contains(fmt.Sprint(err), "cannot go into one"), true)
	_, err = definitions.Source{}.Export(n.View(), "absent")
	equal(t, "404", fault.Is(err, fault.NotFound), true)
}

func TestAFileFromRabbitMQ3(t *testing.T) {
	n := newNode(t)
	plan := n.load(`{
		"rabbit_version": "3.5.7",
		"users": [{"name": "old", "password_hash": "` + auth.HashPassword(auth.MD5, "pw").Hash + `", "tags": "management, policymaker", "limits": []}],
		"vhosts": [{"name": "/"}, {"name": "v", "limits": [], "metadata": [], "default_queue_type": "undefined"}],
		"global_parameters": [{"name": "internal_cluster_id", "value": "x"}],
		"parameters": [
			{"vhost": "/", "component": "federation", "name": "local-nodename", "value": "a"},
			{"vhost": "/", "component": "shovel", "name": "s", "value": {"src-uri": "amqp://u:secret@h"}}
		],
		"policies": [
			{"vhost": "/", "name": "ha", "pattern": "^(?!amq\\.)", "priority": 9, "definition": {"ha-mode": "exactly", "ha-params": 2}},
			{"vhost": "/", "name": "lazy", "pattern": "", "definition": {"ha-mode": "all", "queue-mode": "lazy", "max-length": 7}}
		],
		"queues": [{"vhost": "/", "name": "q", "durable": true, "arguments": []}, {"vhost": "/", "name": "amq.gen-1"}],
		"exchanges": [{"vhost": "/", "name": "amq.topic", "type": "topic"}],
		"bindings": [{"vhost": "/", "source": "amq.topic", "destination": "amq.gen-1", "destination_type": "queue", "routing_key": "#"}],
		"queus": []
	}`)
	equal(t, "ignored", lines(plan.Ignored), []string{
		"global parameter 'internal_cluster_id': it is internal to the cluster that wrote the file",
		"parameter 'local-nodename' in vhost '/': Warren has no component 'federation'",
		"queue 'amq.gen-1' in vhost '/': only the server makes what is named amq.*",
		"exchange 'amq.topic' in vhost '/': only the server makes what is named amq.*",
		"binding 'amq.topic -> queue amq.gen-1 [#]' in vhost '/': its queue is not imported",
		"section 'queus': definitions have no such list",
		"shovel 's' in vhost '/': 'src-queue' or 'src-exchange' is required",
		"policy 'ha' in vhost '/': ha-mode, ha-params left out: every durable queue is replicated; " +
			"it stays, with a key that does nothing, to keep policies of lower priority from what it matches; " +
			"apply-to narrowed from all to classic_queues, which is what it reached on RabbitMQ",
		"policy 'lazy' in vhost '/': ha-mode left out: every durable queue is replicated; " +
			"apply-to narrowed from all to classic_queues, which is what it reached on RabbitMQ",
	})
	n.logsIn("old", "pw")
	equal(t, "tags", n.View().Access().User("old").Tags, auth.Tags{"management", "policymaker"})
	equal(t, "max-length, of a policy that the other hid", must(n.View().Queue("/", "q", router.Owner{})).Settings.MaxLength, router.Unlimited)
}

func TestConflictsAreAllReportedAndNothingIsImported(t *testing.T) {
	n := newNode(t)
	n.load(`{"queues": [{"vhost": "/", "name": "q"}], "exchanges": [{"vhost": "/", "name": "x", "type": "topic"}]}`)
	before := n.export("")
	defs := parse(`{
		"users": [{"name": "fine"}],
		"permissions": [{"user": "nobody", "vhost": "/"}, {"user": "fine", "vhost": "/", "read": "("}],
		"policies": [{"vhost": "/", "name": "p", "pattern": "", "definition": {"max-lenght": 1}}],
		"exchanges": [{"vhost": "/", "name": "x", "type": "direct"}],
		"queues": [{"vhost": "/", "name": "q", "arguments": {"x-max-length": 1}}, {"vhost": "absent", "name": "q"}, {"vhost": "/"}],
		"bindings": [{"vhost": "/", "source": "x", "destination": "missing", "destination_type": "queue"}]
	}`)
	defs.Strict = true
	plan, err := n.Import(t.Context(), defs, place)
	equal(t, "refusal", fault.Is(err, fault.PreconditionFailed) && strings.HasSuffix(err.Error(), "and 3 more, which a dry run lists"), true)
	equal(t, "dry run", must(n.PlanImport(t.Context(), defs)), plan)
	for i, want := range []string{
		"user 'nobody' not found", "invalid read permission", "'max-lenght' is not a recognised", "inequivalent arg 'type'",
		"inequivalent arg 'x-max-length'", "vhost 'absent' not found", "the queue has no name", "no queue 'missing'",
	} {
		if !strings.Contains(plan.Conflicts[i].Reason, want) {
			t.Errorf("conflict %d is %q, want %q", i, plan.Conflicts[i], want)
		}
	}
	equal(t, "export", n.export(""), before)
}

func TestFilesAsWindowsSavesThem(t *testing.T) {
	clean := strings.Replace(rabbitFile, "Order service", "Commandes é 订单 😀", 2)
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	for name, file := range map[string]string{
		"CRLF":     windows,
		"BOM":      "\uFEFF" + windows,
		"UTF-16LE": must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)),
		"UTF-16BE": must(unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(windows)),
	} {
		equal(t, name, parse(file), parse(clean))
	}
}

func TestANullLimitIsNoLimit(t *testing.T) {
	equal(t, "limits", parse(`{"users": [{"name": "u", "limits": {"max-connections": null}}]}`).Users[0].Limits, auth.Limits{})
}

var faults = map[string]string{
	`{"warren_definition_format": 3}`:       `column 30 of the definitions: "warren_definition_format" is not 2`,
	`{"users": [{"limits": {"a": "5"}}]}`:   `the limit "a" must be an integer`,
	"":                                      "line 1, column 1 of the definitions: unexpected end",
	`{"queues":[`:                           "line 1, column 12 of the definitions: unexpected end",
	"\uFEFF{\r\n \"订单\": [1,]\r\n}":         "line 2, column 11 of the definitions: invalid character ']'",
	"{\n“queues”: []}":                      "line 2, column 1 of the definitions: invalid character U+201C '“'",
	"{\"vhosts\": [{\"name\": \"\xe9\"}]}":  "line 1, column 23 of the definitions: the byte 0xE9 is not UTF-8",
	"{\x00}\x00":                            "line 1, column 2 of the definitions: the byte 0x00 is not UTF-8",
	"{} {}":                                 "line 1, column 4",
	" []":                                   "line 1, column 2 of the definitions: expected an object",
	`{"queues": {}}`:                        `column 12 of the definitions: "queues" must be a list`,
	`{"queues": [7]}`:                       "queues[0]: it must be an object",
	`{"queues": [{"name": "q"}]}`:           `it has no "vhost"`,
	`{"policies": [{"vhost": "/"}]}`:        `it has no "pattern"`,
	`{"policies": [{"priority": "1"}]}`:     `"priority" must be an integer, not this string`,
	`{"bindings": [{"vhost": "/"}]}`:        `"destination_type" must be`,
	`{"users": [{"password_hash": "%"}]}`:   "not valid base64",
	`{"queues": [{"arguments": "x"}]}`:      "expected a JSON object",
	"{\"vhosts\": [{},\n  {\"name\": 1}]}":  `line 2, column 3 of the definitions: vhosts[1]: "name" must be a string, not this number`,
	`{"a": ` + strings.Repeat("[", 100_000): "exceeded max depth",
}

func TestFaultsAreNamedWithTheirPlace(t *testing.T) {
	for file, want := range faults {
		if _, err := definitions.Parse([]byte(file), ""); !fault.Is(err, fault.PreconditionFailed) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %s", file, err, want)
		}
	}
}

// FuzzImport checks that whatever imports can be exported, and that the export then changes nothing.
func FuzzImport(f *testing.F) {
	f.Add(rabbitFile)
	for file := range faults {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file string) {
		defs, err := definitions.Parse([]byte(file), "")
		if err != nil {
			return
		}
		n := newNode(t)
		if _, err := n.Import(t.Context(), defs, place); err != nil {
			equal(t, "commits", n.commits, 0)
			return
		}
		equal(t, "changes", n.load(n.export("")).Changes, []router.Change{})
	})
}

func largeFile(queues, bindings int) string {
	var b bytes.Buffer
	b.WriteString(`{"policies": [{"vhost": "/", "name": "p", "pattern": "^(?!amq\\.)", "definition": {"max-length": 9}}], "queues": [`)
	for i := range queues {
		fmt.Fprintf(&b, `{"vhost": "/", "name": "q%d", "arguments": {"x-queue-type": "quorum"}},`, i)
	}
	b.Truncate(b.Len() - 1)
	b.WriteString(`], "bindings": [`)
	for i := range bindings {
		fmt.Fprintf(&b, `{"vhost": "/", "source": "amq.topic", "destination": "q%d", "destination_type": "queue", `+
			`"routing_key": "tenant.%d.*", "arguments": {}},`, i%queues, i)
	}
	b.Truncate(b.Len() - 1)
	return b.String() + "]}"
}

func TestManyBindingsAreOneCommand(t *testing.T) {
	n := newNode(t)
	equal(t, "changes", len(n.load(largeFile(100, 5000)).Changes), 5101)
	equal(t, "commits", n.commits, 1)
	equal(t, "bindings to a queue", len(slices.Collect(n.View().BindingsTo("/", "q7", false))), 50)
}

func BenchmarkImport100000Bindings(b *testing.B) {
	file := largeFile(1000, 100_000)
	for b.Loop() {
		newNode(b).load(file)
	}
}
