package host

import (
	"bytes"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/hashicorp/raft"
)

func sampleMessages() []message {
	a := address{group: 300, to: 1, from: 2}
	return []message{
		{kind: kindAppend, address: a, call: 1 << 40, term: 5, position: position{9, 4}, commit: 8, entries: []*raft.Log{
			{Index: 10, Term: 5, Type: raft.LogNoop, Data: []byte{}},
			{Index: 11, Term: 5, Data: []byte("entry")},
		}},
		{kind: kindAppend, address: a, call: 1, term: 5, entries: []*raft.Log{{Index: 1, Term: 5, Type: logElided, Data: []byte("short")}}},
		{kind: kindReply, address: a, call: 1, outcome: outcomeWantsWhole},
		{kind: kindProbe, address: a, call: 1},
		{kind: kindChunk, address: a, call: 4, offset: 1 << 33, data: []byte("chunk")},
		{kind: kindCredit, address: a, call: 4, offset: 1 << 34},
		{kind: kindNotice, address: a, term: 5, position: position{11, 5}, commit: 11},
		{kind: kindVote, address: a, call: 3, term: 6, position: position{11, 5}},
		{kind: kindCampaign, address: a, term: 6},
		{kind: kindSnapshot, address: a, call: 4, term: 6, position: position{11, 5}, snapshot: &snapshotOffer{2, 1, raft.EncodeConfiguration(threeVoters()), 1 << 35}},
		{kind: kindReply, address: a, call: 4, term: 6, position: position{index: 11}, noBackoff: true},
		{kind: kindSignals, signals: []signal{
			{kind: signalPreVote, address: a, round: 7},
			{kind: signalReport, address: a, round: 7, report: report{roleLeader, 6, position{11, 5}, 99}},
			{kind: signalResigned, address: a, report: report{term: 6}},
			{kind: signalStarted, address: a},
			{kind: signalCampaign, address: a},
		}},
	}
}

func encoded(m message) []byte { return bytes.Join(m.encode(), nil) }

func TestMessagesRoundTrip(t *testing.T) {
	for _, m := range sampleMessages() {
		data := encoded(m)
		if got, err := decodeMessage(data); err != nil || !reflect.DeepEqual(got, m) {
			t.Errorf("got %+v, %v; want %+v", got, err, m)
		}
		for n := range len(data) {
			if _, err := decodeMessage(data[:n]); err == nil {
				t.Errorf("kind %d decodes from %d of its %d bytes", m.kind, n, len(data))
			}
		}
	}
}

func TestEntryDataIsNeverCopied(t *testing.T) {
	m := sampleMessages()[0]
	if parts := m.encode(); &parts[len(parts)-1][0] != &m.entries[1].Data[0] {
		t.Error("encode copied it")
	}
	data := encoded(m)
	if got, _ := decodeMessage(data); &got.entries[1].Data[0] != &data[len(data)-len("entry")] {
		t.Error("decodeMessage copied it")
	}
}

func TestUnknownVersionIsNamed(t *testing.T) {
	if _, err := decodeMessage([]byte{9, byte(kindVote)}); err == nil || !strings.Contains(err.Error(), "version 9") {
		t.Errorf("got %v", err)
	}
}

func TestUnknownContentIsRefused(t *testing.T) {
	odd := threeVoters()
	odd.Servers[0].ID += "/9"
	reply := encoded(message{kind: kindReply})
	reply[len(reply)-1] = 2
	unknown := map[string][]byte{
		"kind":                 encoded(message{kind: kindStepDown + 1}),
		"kind from a peer":     encoded(message{kind: kindStepDown}),
		"outcome":              encoded(message{kind: kindReply, outcome: outcomeAbsent + 1}),
		"flag":                 reply,
		"entry type":           encoded(message{kind: kindAppend, entries: []*raft.Log{{Type: raft.LogConfiguration + 1}}}),
		"configuration":        encoded(message{kind: kindAppend, entries: []*raft.Log{{Type: raft.LogConfiguration, Data: []byte("?")}}}),
		"member of a snapshot": encoded(message{kind: kindSnapshot, snapshot: &snapshotOffer{configuration: raft.EncodeConfiguration(odd)}}),
		"size of a chunk":      encoded(message{kind: kindChunk, data: make([]byte, snapshotChunkBytes+1)}),
		"offset":               encoded(message{kind: kindCredit, offset: -1}),
		"signal":               encoded(message{kind: kindSignals, signals: []signal{{kind: signalCampaign + 1}}}),
		"role":                 encoded(message{kind: kindSignals, signals: []signal{{kind: signalReport, report: report{role: roleLeader + 1}}}}),
	}
	for _, m := range sampleMessages() {
		unknown[fmt.Sprint("field at the end of kind ", m.kind)] = append(encoded(m), 0)
	}
	for name, data := range unknown {
		if _, err := decodeMessage(data); err == nil {
			t.Errorf("an unknown %s was accepted", name)
		}
	}
}

func FuzzDecodeMessage(f *testing.F) {
	for _, m := range sampleMessages() {
		f.Add(encoded(m))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := decodeMessage(data)
		if err != nil {
			return
		}
		if again, err := decodeMessage(encoded(m)); err != nil || !reflect.DeepEqual(again, m) {
			t.Errorf("%+v became %+v, %v", m, again, err)
		}
	})
}
