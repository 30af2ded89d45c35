package host

import (
	"fmt"
	"math"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/cluster/internal/mesh"
	"github.com/warrenmq/warren/internal/codec"
)

// A message is a version byte, a kind byte and varints:
//
//	signals   count, then each signal
//	others    group, to, from, call, term, position's index and term, and then
//	  append, notice   commit, count, each entry's term, type and length, all their data
//	  snapshot         incarnation, size, configuration's index, configuration
//	  chunk            offset, data
//	  credit           offset
//	  reply            outcome, success, no back-off
const wireVersion = 2

// maxEntriesPerAppend is the most that raft can be configured to send.
const maxEntriesPerAppend = 1024

type kind uint8

const (
	kindAppend   kind = iota + 1
	kindNotice        // an empty append that is answered only if its term is over
	kindVote          // a candidate asks for a vote
	kindSnapshot      // a leader offers its snapshot
	kindCampaign      // start an election above the given term
	kindReply
	kindProbe    // asks what became of a call
	kindChunk    // a piece of the snapshot that a call offered
	kindCredit   // lets a snapshot's sender go on
	kindSignals  // one supervisor to another, for many groups
	kindStepDown // follow nobody, in the given term; never sent to a peer
)

// An address says which replicas of which group a message is between. The mesh knows their nodes.
type address struct {
	group    GroupID
	to, from uint64 // replica numbers
}

// reversed is the address of an answer.
func (a address) reversed() address { return address{group: a.group, to: a.from, from: a.to} }

type message struct {
	kind kind
	address
	sender ReplicaID // filled in on receipt
	call   uint64    // pairs a reply with its request; 0 for a notice
	term   uint64
	// position is the entry before an append, the last one of a candidate or a snapshot, or (its
	// index only) the last one of a follower that replies.
	position position

	commit  uint64
	entries []*raft.Log // numbered from position.index+1

	outcome            outcome
	success, noBackoff bool

	snapshot *snapshotOffer
	offset   int64  // in the snapshot: where a chunk starts, or where a credit ends
	data     []byte // of a chunk

	signals []signal
}

type snapshotOffer struct {
	incarnation        uint64 // of the receiving node to which the bodies were shipped
	configurationIndex uint64
	configuration      []byte
	size               int64
}

type signalKind uint8

const (
	signalPreVote  signalKind = iota + 1 // send me your report
	signalReport                         // the answer to a pre-vote
	signalStarted                        // my replica runs: ask it again
	signalResigned                       // my leadership of report.term is over
	signalCampaign                       // you should campaign
)

type signal struct {
	kind signalKind
	address
	round  uint64 // pairs a report with its pre-vote
	report report
}

// encode returns the message's parts. The data of entries and chunks is not copied.
func (m *message) encode() [][]byte {
	head := append(make([]byte, 0, 48+8*len(m.entries)+16*len(m.signals)), wireVersion, byte(m.kind))
	parts := make([][]byte, 1, 1+len(m.entries))
	if m.kind != kindSignals {
		head = codec.AppendUint(head, uint64(m.group), m.to, m.from, m.call, m.term, m.position.index, m.position.term)
	}
	switch m.kind {
	case kindAppend, kindNotice:
		head = codec.AppendUint(head, m.commit, uint64(len(m.entries)))
		for _, e := range m.entries {
			head = codec.AppendUint(head, e.Term, uint64(e.Type), uint64(len(e.Data)))
			parts = append(parts, e.Data)
		}
	case kindSnapshot:
		head = codec.AppendUint(head, m.snapshot.incarnation, uint64(m.snapshot.size), m.snapshot.configurationIndex)
		head = codec.AppendBytes(head, m.snapshot.configuration)
	case kindChunk:
		head = codec.AppendUint(head, uint64(m.offset), uint64(len(m.data)))
		parts = append(parts, m.data)
	case kindCredit:
		head = codec.AppendUint(head, uint64(m.offset))
	case kindReply:
		head = codec.AppendBool(append(head, byte(m.outcome)), m.success, m.noBackoff)
	case kindSignals:
		head = codec.AppendUint(head, uint64(len(m.signals)))
		for _, s := range m.signals {
			head = appendSignal(head, s)
		}
	}
	parts[0] = head
	return parts
}

func appendSignal(b []byte, s signal) []byte {
	b = codec.AppendUint(append(b, byte(s.kind)), uint64(s.group), s.to, s.from)
	switch r := s.report; s.kind {
	case signalPreVote:
		b = codec.AppendUint(b, s.round)
	case signalReport:
		b = codec.AppendUint(append(b, byte(r.role)), s.round, r.term, r.last.index, r.last.term, uint64(r.leader))
	case signalResigned:
		b = codec.AppendUint(b, r.term)
	}
	return b
}

// decodeMessage returns a message that aliases data.
func decodeMessage(data []byte) (message, error) {
	r := codec.NewReader(data)
	if version := r.Byte(); version != wireVersion && r.Err() == nil {
		return message{}, fmt.Errorf("unknown Raft message version %d (this build reads version %d)", version, wireVersion)
	}
	m := message{kind: kind(r.Byte())}
	if m.kind != kindSignals {
		m.address = decodeAddress(r)
		m.call, m.term, m.position = r.Uint(), r.Uint(), position{r.Uint(), r.Uint()}
	}
	switch m.kind {
	case kindAppend, kindNotice:
		m.commit = r.Uint()
		m.entries = decodeEntries(r, m.position.index)
	case kindVote, kindCampaign, kindProbe:
	case kindSnapshot:
		m.snapshot = &snapshotOffer{incarnation: r.Uint(), size: decodeOffset(r), configurationIndex: r.Uint(), configuration: r.Bytes()}
		if checkConfiguration(m.snapshot.configuration) != nil {
			r.Fail()
		}
	case kindChunk:
		m.offset, m.data = decodeOffset(r), r.Bytes()
		if len(m.data) > snapshotChunkBytes {
			r.Fail()
		}
	case kindCredit:
		m.offset = decodeOffset(r)
	case kindReply:
		m.outcome, m.success, m.noBackoff = decodeUpTo(r, outcomeAbsent), decodeBool(r), decodeBool(r)
	case kindSignals:
		for n := r.Count(); n > 0 && r.Err() == nil; n-- {
			m.signals = append(m.signals, decodeSignal(r))
		}
	default:
		return message{}, fmt.Errorf("unknown kind of Raft message %d", m.kind)
	}
	if r.Err() != nil || r.Len() > 0 {
		return message{}, fmt.Errorf("a Raft message of kind %d is malformed, or holds something that this build does not know", m.kind)
	}
	return m, nil
}

// decodeUpTo reads a byte that must not be above the last value known.
func decodeUpTo[T ~uint8](r *codec.Reader, last T) T {
	v := T(r.Byte())
	if v > last {
		r.Fail()
	}
	return v
}

func decodeBool(r *codec.Reader) bool { return decodeUpTo(r, byte(1)) == 1 }

func decodeOffset(r *codec.Reader) int64 {
	offset := r.Uint()
	if offset > math.MaxInt64/2 { // so that a length can be added to it
		r.Fail()
	}
	return int64(offset)
}

func decodeAddress(r *codec.Reader) address {
	return address{group: GroupID(r.Uint()), to: r.Uint(), from: r.Uint()}
}

func decodeEntries(r *codec.Reader, previous uint64) []*raft.Log {
	n := r.Count()
	if n > maxEntriesPerAppend || previous > math.MaxInt64 {
		r.Fail()
	}
	if n == 0 || r.Err() != nil {
		return nil
	}
	logs, entries := make([]raft.Log, n), make([]*raft.Log, n)
	lengths := make([]int, 0, 64)
	for i := range logs {
		logs[i] = raft.Log{Index: previous + 1 + uint64(i), Term: r.Uint(), Type: raft.LogType(r.Byte())}
		switch logs[i].Type {
		case raft.LogCommand, raft.LogNoop, raft.LogBarrier, raft.LogConfiguration, logElided:
		default:
			r.Fail() // raft would panic on it
		}
		lengths = append(lengths, r.Count())
	}
	for i, length := range lengths {
		logs[i].Data = r.Take(length)
		entries[i] = &logs[i]
		if logs[i].Type == raft.LogConfiguration && checkConfiguration(logs[i].Data) != nil {
			r.Fail()
		}
	}
	return entries
}

func decodeSignal(r *codec.Reader) signal {
	s := signal{kind: signalKind(r.Byte()), address: decodeAddress(r)}
	switch s.kind {
	case signalPreVote:
		s.round = r.Uint()
	case signalReport:
		s.report.role, s.round, s.report.term = decodeUpTo(r, roleLeader), r.Uint(), r.Uint()
		s.report.last, s.report.leader = position{r.Uint(), r.Uint()}, mesh.NodeID(r.Uint())
	case signalResigned:
		s.report.term = r.Uint()
	case signalStarted, signalCampaign:
	default:
		r.Fail()
	}
	return s
}

// topic picks the connection: elections and the metadata group's appends must not queue behind bulk data.
// A probe must have the topic of the request that it follows.
func (m *message) topic() mesh.Topic {
	switch {
	case m.kind == kindVote || m.kind == kindCampaign || m.kind == kindSignals:
		return mesh.TopicVote
	case m.group == MetadataGroup && m.kind != kindChunk:
		return mesh.TopicMetadata
	default:
		return mesh.TopicRaft
	}
}
