package metadata

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/cluster/internal/mesh"
	"github.com/warrenmq/warren/cluster/internal/metadatapb"
)

// A tape is a section that writes down each command with its index.
type tape struct{ text string }

func (t *tape) Apply(index uint64, command []byte) ([]byte, error) {
	t.text += fmt.Sprintf("%d:%s ", index, command)
	return command, nil
}

func (t *tape) Snapshot() func(io.Writer) error {
	text := t.text
	return func(w io.Writer) error { _, err := io.WriteString(w, text); return err }
}

func (t *tape) Restore(r io.Reader) error {
	text, err := io.ReadAll(r)
	t.text = string(text)
	return err
}

func newTestMachine(fail func(error)) (*machine, *tape) {
	m, section := newMachine(func() {}, fail), new(tape)
	m.sections["tape"], m.sections["unused"] = section, new(tape)
	return m, section
}

func logOf(index uint64, entry *metadatapb.Entry) *raft.Log {
	entry.Version, entry.Term = formatVersion, 1
	return &raft.Log{Index: index, Term: 1, Data: marshal(entry)}
}

func copyBySnapshot(t *testing.T, from, to *machine) {
	t.Helper()
	var stream bytes.Buffer
	s, err := from.Snapshot()
	if err == nil {
		err = s.(*snapshot).write(&stream)
	}
	if err == nil {
		err = to.Restore(io.NopCloser(&stream))
	}
	if err != nil {
		t.Fatal(err)
	}
}

// Proposals are lost, repeated and reordered, and the machine is replaced by its snapshot now and then.
func TestEachProposalAppliesOnce(t *testing.T) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	fail := func(err error) { t.Fatal(err) }
	m, section := newTestMachine(fail)
	ps := proposals{node: 1, incarnation: 1, pending: map[uint64]*proposal{}}
	const total = 300
	var (
		network []*metadatapb.Proposal
		results []<-chan []byte
	)
	for index := uint64(1); len(results) < total || len(ps.pending) > 0; index++ {
		if len(results) < total && len(ps.pending) < 8 {
			_, result := ps.add("tape", fmt.Appendf(nil, "<%d>", len(results)))
			results = append(results, result)
		}
		if random.IntN(10) == 0 {
			ps.rewind()
			next, nextSection := newTestMachine(fail)
			copyBySnapshot(t, m, next)
			m, section = next, nextSection
		}
		network = append(network, ps.unsent()...)
		network = network[max(0, len(network)-20):]
		m.Apply(logOf(index, &metadatapb.Entry{Proposals: []*metadatapb.Proposal{network[random.IntN(len(network))]}}))
		if random.IntN(3) == 0 {
			ps.answer(m.sessions[1])
		}
	}
	for i, result := range results {
		command := fmt.Sprintf("<%d>", i)
		if got, n := string(<-result), strings.Count(section.text, command); got != command || n != 1 {
			t.Errorf("%s is applied %d times, and answered with %s", command, n, got)
		}
	}

	ps.add("tape", nil)
	m.Apply(logOf(1<<32, &metadatapb.Entry{Proposals: ps.unsent()}))
	if kept := len(m.sessions[1].Results); kept != 1 || m.commands != total+1 {
		t.Errorf("%d results are kept after %d commands", kept, m.commands)
	}
}

func TestNoticesRunAheadOfRaft(t *testing.T) {
	fail := func(err error) { t.Fatal(err) }
	m, section := newTestMachine(fail)
	behind, _ := newTestMachine(fail)
	var logs []*raft.Log
	var entries []*metadatapb.Committed
	for n := uint64(1); n <= 3; n++ {
		log := logOf(2*n, &metadatapb.Entry{Proposals: []*metadatapb.Proposal{{Node: 1, Number: n, Section: "tape", Command: []byte{'a' + byte(n)}}}})
		logs, entries = append(logs, log), append(entries, &metadatapb.Committed{Index: log.Index, Term: 1, Data: log.Data})
	}
	m.follow(4, entries[2:]) // would leave a gap
	m.follow(0, entries[:2])
	behind.Apply(logs[0])
	copyBySnapshot(t, behind, m) // would go back
	m.follow(4, entries[2:])
	m.Apply(logs[1])
	if want := "1:b 2:c 3:d "; section.text != want {
		t.Errorf("got %q, want %q", section.text, want)
	}
}

func TestAdmission(t *testing.T) {
	var p position
	for _, m := range []Member{{ID: 1, Name: "a"}, {ID: 2, Name: "b"}, {ID: 3, Name: "a"}, {ID: 1, Name: "a"}, {ID: 2, Name: "c"}} {
		p.admit(m)
	}
	if !slices.Equal(p.members, []Member{{ID: 3, Name: "a"}, {ID: 2, Name: "c"}}) || !slices.Equal(p.replaced, []mesh.NodeID{1}) {
		t.Errorf("the members are %v, and %v replaced", p.members, p.replaced)
	}
}
