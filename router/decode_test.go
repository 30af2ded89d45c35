package router_test

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/fxamacker/cbor/v2"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
)

// A record is stored data by its field numbers: see format.go.
type record = map[int]any

func encode(t testing.TB, r record) []byte {
	data, err := cbor.Marshal(r)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func encodeCommand(t testing.TB, r record) []byte {
	if r[39] == nil {
		r[39] = 1
	}
	return append([]byte{1}, encode(t, r)...)
}

func (n *node) cannotApply(command []byte, want string) {
	n.t.Helper()
	before := n.View()
	if _, err := n.section.Apply(n.log.index+1, command); !strings.Contains(fmt.Sprint(err), want) || n.View() != before {
		n.t.Errorf("got %v, want %s and the same view", err, want)
	}
}

func unknownCommands(t testing.TB) map[string][]byte {
	queue := func(kind string, arguments ...any) record {
		return record{1: record{2: "/", 3: "new", 7: table(arguments...), 8: kind, 11: 1, 17: 1}}
	}
	policy := func(applyTo string, definition ...any) record {
		return record{1: "/", 2: "p", 4: "", 5: applyTo, 7: table(definition...)}
	}
	commands := map[string][]byte{"version 2": {2}, "empty topology record": {}, "unexpected EOF": {1, 0xa1}}
	for want, r := range map[string]record{
		"unknown field at map element":       {99: record{}},
		"unknown field":                      {20: record{1: "v", 99: true}},
		"0 operations":                       {},
		"2 operations":                       {20: record{1: "v"}, 24: record{2: "guest"}},
		"feature level 2":                    {20: record{1: "v"}, 39: 2},
		"unknown queue type 'a'":             {1: queue("a")},
		"unknown queue type 'b'":             {1: queue("classic", "x-queue-type", "b")},
		"unknown queue type 'c'":             {20: record{1: "v", 4: "c"}},
		"unknown queue type 'd'":             {35: record{2: []record{{1: "v"}}, 9: []record{queue("d")}}},
		"invalid arg 'x-overflow'":           {1: queue("classic", "x-overflow", "compact")},
		"unknown exchange type 'a'":          {3: record{1: "/", 2: "x", 3: "a", 8: 1}},
		"unknown exchange type 'b'":          {35: record{8: []record{{1: "/", 2: "x", 3: "b", 8: 1}}}},
		"invalid arg 'x-delayed-type'":       {3: record{1: "/", 2: "x", 3: "x-delayed-message", 7: table("x-delayed-type", "a"), 8: 1}},
		"Invalid x-match":                    {5: record{1: record{1: "/", 2: "amq.match", 3: "q", 6: table("x-match", "most"), 7: "headers"}}},
		"'a' is not a recognised policy":     {30: policy("all", "a", 1)},
		"'b' is not a recognised policy":     {35: record{7: []record{policy("all", "b", 1)}}},
		"'overflow' must be":                 {30: policy("all", "overflow", "compact")},
		"apply-to is 'shovels'":              {30: policy("shovels", "expires", 1)},
		"unknown component 'a'":              {40: record{1: "/", 2: "a", 3: "n"}},
		"unknown component 'b'":              {35: record{12: []record{{1: "/", 2: "b", 3: "n"}}}},
		"unknown limit 'max-exchanges'":      {22: record{1: "/", 2: map[string]int{"max-exchanges": 1}}},
		"unknown limit 'max-consumers'":      {25: record{1: "guest", 2: map[string]int{"max-consumers": 1}}},
		"unknown hashing_algorithm 'bcrypt'": {23: record{1: "u", 2: record{1: "bcrypt", 2: "AA=="}}},
		"unknown hashing_algorithm 'scrypt'": {34: record{1: "/", 2: record{1: "u", 2: record{1: "scrypt", 2: "AA=="}}}},
	} {
		commands[want] = encodeCommand(t, r)
	}
	return commands
}

func TestAnUnknownCommandStopsTheGroup(t *testing.T) {
	n := newNode(t)
	n.queue("q")
	for want, command := range unknownCommands(t) {
		n.cannotApply(command, want)
	}
}

func TestASnapshotWithAnythingUnknownIsNotRestored(t *testing.T) {
	n := newNode(t)
	n.queue("a")
	n.queue("b")
	var vhost cbor.RawMessage
	rest, err := cbor.UnmarshalFirst(n.snapshot()[1:], &vhost)
	n.must(err)
	restore := func(item []byte) error {
		return n.section.Restore(bytes.NewReader(slices.Concat([]byte{1}, vhost, item, rest)))
	}
	n.must(restore(nil))
	before := n.View()
	for want, item := range map[string]record{
		"unknown field at map element":       {99: record{}},
		"unknown field":                      {1: record{1: "v", 99: true}},
		"more follows its last item":         {},
		"2 kinds":                            {1: record{1: "v"}, 20: record{1: "u"}},
		"feature level 2":                    {2: record{1: 9, 2: "/", 3: "q", 8: "classic", 17: 2}},
		"unknown queue type 'a'":             {2: record{1: 9, 2: "/", 3: "q", 8: "a"}},
		"unknown queue type 'b'":             {1: record{1: "v", 4: "b"}},
		"invalid arg 'x-overflow'":           {2: record{1: 9, 2: "/", 3: "q", 7: table("x-overflow", "compact"), 8: "classic", 17: 1}},
		"'a' is not a recognised policy":     {2: record{1: 9, 2: "/", 3: "q", 8: "classic", 23: table("a", 1)}},
		"'b' is not a recognised policy":     {23: record{1: "/", 2: "p", 5: "all", 7: table("b", 1)}},
		"unknown exchange type 'a'":          {3: record{1: "/", 2: "x", 3: "a"}},
		"routes as an unknown type":          {3: record{1: "/", 2: "x", 3: "x-delayed-message", 7: table("x-delayed-type", "a")}},
		"unknown limit 'max-exchanges'":      {1: record{1: "v", 6: map[string]int{"max-exchanges": 1}}},
		"unknown limit 'max-consumers'":      {20: record{1: "u", 4: map[string]int{"max-consumers": 1}}},
		"unknown hashing_algorithm 'bcrypt'": {20: record{1: "u", 2: record{1: "bcrypt", 2: "AA=="}}},
		"missing user 'u'":                   {21: record{1: "u", 2: "/"}},
	} {
		if err := restore(encode(t, item)); !strings.Contains(fmt.Sprint(err), want) || n.View() != before {
			t.Errorf("got %v, want %s and the same view", err, want)
		}
	}
}

func TestApplyingRepeatsNoValidation(t *testing.T) {
	n, long := newNode(t), strings.Repeat("n", 300)
	for _, r := range []record{
		{1: record{1: record{2: "/", 3: long, 7: table("x-queue-type", "quorum", "x-dead-letter-routing-key", "k"), 8: "quorum", 11: 1, 17: 1}}},
		{3: record{1: "/", 2: "amq.new", 3: "direct", 8: 1}},
		{5: record{1: record{1: "/", 2: "amq.new", 3: long, 5: long, 7: "direct"}}},
		{20: record{1: long}},
		{23: record{1: long}},
	} {
		before := n.View()
		n.must(errOf(n.log.Propose(t.Context(), "", encodeCommand(t, r))))
		equal(t, fmt.Sprint("applied ", r), n.View() != before, true)
	}
	n.must(n.section.Restore(bytes.NewReader(n.snapshot())))
	n.routes("amq.new", long, long)
}

func TestWhatCouldNotBeDecodedIsNeverProposed(t *testing.T) {
	n, deep := newNode(t), field.Int(1)
	for range field.MaxDepth + 1 {
		deep = field.Array(deep)
	}
	n.fails(n.tryQueue("q", "unknown", deep), fault.PreconditionFailed, "cannot be stored")
	equal(t, "commits", n.log.index, 0)
}

func TestNoFieldNumberIsUsedTwice(t *testing.T) {
	for _, shared := range router.RecordsSharedWithAuth {
		names := map[string]string{}
		for _, f := range reflect.VisibleFields(shared) {
			number, _, _ := strings.Cut(f.Tag.Get("cbor"), ",")
			if other, taken := names[number]; taken && !f.Anonymous {
				t.Errorf("in %s, %s and %s both have number %s", shared, other, f.Name, number)
			}
			names[number] = f.Name
		}
	}
}

// An error from Apply must leave the view as it was, whatever the bytes.
func FuzzApply(f *testing.F) {
	for _, command := range unknownCommands(f) {
		f.Add(command)
	}
	f.Fuzz(func(t *testing.T, command []byte) {
		n := newNode(t)
		before := n.View()
		if _, err := n.section.Apply(1, command); err != nil && n.View() != before {
			t.Errorf("the view changed despite: %v", err)
		}
	})
}
