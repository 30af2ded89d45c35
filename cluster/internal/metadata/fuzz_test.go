package metadata

import (
	"bytes"
	"io"
	"slices"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/cluster/internal/metadatapb"
	"github.com/warrenmq/warren/internal/codec"
)

// Whatever a snapshot and the entry after it hold, the machine stops with a reason or goes on in a state
// that its next snapshot keeps.
func FuzzSnapshotAndEntry(f *testing.F) {
	header := &metadatapb.Snapshot{Version: formatVersion, Applied: 1, Sections: []string{"tape"}, Members: []*metadatapb.Member{{Node: 1, Name: "a"}}}
	entry := logOf(2, &metadatapb.Entry{Proposals: []*metadatapb.Proposal{{Node: 1, Incarnation: 1, Number: 1, Section: "tape", Command: []byte("x")}}})
	f.Add(marshal(header), []byte("\x00\x00\x00\x00\x00\x00\x00\x02ab"), entry.Data)
	f.Fuzz(func(t *testing.T, header, sections, entry []byte) {
		var failure error
		m, tape := newTestMachine(func(err error) { failure = err })
		_ = m.Restore(io.NopCloser(bytes.NewReader(append(codec.AppendBytes(nil, header), sections...)))) // it also sets failure
		m.Apply(&raft.Log{Index: m.position.Load().applied + 1, Term: 1, Data: entry})
		if failure != nil {
			return
		}
		again, tapeAgain := newTestMachine(func(err error) { t.Fatal(err) })
		copyBySnapshot(t, m, again)
		if tapeAgain.text != tape.text || !slices.Equal(again.position.Load().members, m.position.Load().members) {
			t.Errorf("%q became %q", tape.text, tapeAgain.text)
		}
	})
}
