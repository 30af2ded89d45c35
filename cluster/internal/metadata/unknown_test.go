package metadata

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/cluster/internal/metadatapb"
	"github.com/warrenmq/warren/internal/codec"
)

// withUnknownField adds field 99, as a later release might.
func withUnknownField[M proto.Message](m M) M {
	m.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 1))
	return m
}

// wantStop feeds a machine something, and checks that it has stopped for good with the reason.
func wantStop(t *testing.T, want string, feed func(*machine)) {
	t.Helper()
	var failure error
	m, _ := newTestMachine(func(err error) { failure = err })
	m.sections[memberStatesSection] = newMemberStates(func() []Member { return testMembers })
	feed(m)
	if failure == nil || !strings.Contains(failure.Error(), want) {
		t.Errorf("want a stop with %q, got %v", want, failure)
	}
	m.Apply(logOf(2, new(metadatapb.Entry)))
	_ = m.Restore(snapshotOf(&metadatapb.Snapshot{})) // the position shows whether it was taken
	if _, err := m.Snapshot(); err == nil || m.position.Load().applied != 0 {
		t.Errorf("after %q it goes on to entry %d, and a snapshot gives %v", want, m.position.Load().applied, err)
	}
}

func snapshotOf(header *metadatapb.Snapshot, rest ...[]byte) io.ReadCloser {
	header.Version, header.Applied = formatVersion, 1
	return io.NopCloser(bytes.NewReader(append(codec.AppendBytes(nil, marshal(header)), slices.Concat(rest...)...)))
}

func withLength(data []byte) []byte {
	return append(binary.BigEndian.AppendUint64(nil, uint64(len(data))), data...)
}

func TestUnknownEntryStopsTheMachine(t *testing.T) {
	command := func(c *metadatapb.MemberCommand) *metadatapb.Entry {
		return &metadatapb.Entry{Proposals: []*metadatapb.Proposal{{Section: memberStatesSection, Command: marshal(c)}}}
	}
	data := func(entry *metadatapb.Entry) []byte { return logOf(1, entry).Data }
	for want, data := range map[string][]byte{
		"version 2 is unknown":       marshal(&metadatapb.Entry{Version: 2, Term: 1}),
		`section "later" is unknown`: data(&metadatapb.Entry{Proposals: []*metadatapb.Proposal{{Section: "later"}}}),
		"field 99 of Entry":          data(withUnknownField(new(metadatapb.Entry))),
		"field 99 of Member ":        data(&metadatapb.Entry{Admissions: []*metadatapb.Member{{}, withUnknownField(new(metadatapb.Member))}}),
		"field 99 of MemberCommand":  data(command(withUnknownField(new(metadatapb.MemberCommand)))),
		"kind 99 of MemberCommand":   data(command(&metadatapb.MemberCommand{Kind: 99})),
		"at feature level 2":         data(withUnknownField(&metadatapb.Entry{Level: 2})),
		"invalid wire-format":        append(data(new(metadatapb.Entry)), 0),
	} {
		wantStop(t, want, func(m *machine) { m.Apply(&raft.Log{Index: 1, Term: 1, Data: data}) })
	}
}

func TestUnknownSnapshotStopsTheMachine(t *testing.T) {
	holding := func(section string) *metadatapb.Snapshot { return &metadatapb.Snapshot{Sections: []string{section}} }
	states := &metadatapb.MemberStates{States: []*metadatapb.MemberState{withUnknownField(new(metadatapb.MemberState))}}
	for want, source := range map[string]io.ReadCloser{
		"at feature level 2":         snapshotOf(withUnknownField(&metadatapb.Snapshot{Level: 2})),
		"field 99 of Snapshot":       snapshotOf(withUnknownField(new(metadatapb.Snapshot))),
		"field 99 of Session":        snapshotOf(&metadatapb.Snapshot{Sessions: map[uint64]*metadatapb.Session{1: withUnknownField(new(metadatapb.Session))}}),
		"field 99 of MemberState ":   snapshotOf(holding(memberStatesSection), withLength(marshal(states))),
		`section "later" is unknown`: snapshotOf(holding("later"), withLength(nil)),
		"after the last section":     snapshotOf(holding("tape"), withLength([]byte("ab")), []byte("c")),
		"before its stated length":   snapshotOf(holding("tape"), withLength([]byte("ab"))[:9]),
	} {
		wantStop(t, want, func(m *machine) { _ = m.Restore(source) }) // it also reports the error
	}
}

func TestSnapshotHoldsNothingAboveTheLevel(t *testing.T) {
	fail := func(err error) { t.Fatal(err) }
	newer := func() (*machine, *tape) {
		m, _ := newTestMachine(fail)
		later := new(tape)
		m.highestLevel, m.sections["later"], m.sectionLevels["later"] = 2, later, 2
		return m, later
	}
	m, _ := newer()
	m.Apply(logOf(1, &metadatapb.Entry{Admissions: []*metadatapb.Member{{Node: 1, Name: "a", Level: 2}, {Node: 2, Name: "b"}}}))
	m.Apply(&raft.Log{Index: 2, Term: 2, Data: logOf(2, &metadatapb.Entry{Level: 2}).Data}) // of a deposed leader
	older, _ := newTestMachine(fail)
	copyBySnapshot(t, m, older)
	if at := older.position.Load(); at.level != 1 || !slices.Equal(at.members, []Member{{ID: 1, Name: "a", Level: 2}, {ID: 2, Name: "b", Level: 1}}) {
		t.Errorf("an older release restores %+v", at)
	}

	m.Apply(logOf(3, &metadatapb.Entry{Level: 2}))
	m.Apply(logOf(4, &metadatapb.Entry{Proposals: []*metadatapb.Proposal{{Node: 1, Section: "later", Command: []byte("x")}}}))
	restored, later := newer()
	copyBySnapshot(t, m, restored)
	if level := restored.position.Load().level; level != 2 || later.text != "1:x " {
		t.Errorf("after the raise, a snapshot restores level %d and %q", level, later.text)
	}
}
