package metadata

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/cluster/internal/mesh"
	"github.com/warrenmq/warren/cluster/internal/metadatapb"
	"github.com/warrenmq/warren/cluster/internal/strictpb"
)

const formatVersion = 1

// A Section is one component's part of the metadata state machine. No two of its
// methods run at the same time.
type Section interface {
	// Apply carries out a committed command, deterministically. The index is the
	// command's place among all that were ever applied, counted from 1. A refusal
	// is a result. An error says that the command is unknown to this release, and
	// stops the group for good.
	Apply(index uint64, command []byte) (result []byte, err error)
	// Snapshot captures the state now, for the function to write later.
	Snapshot() func(io.Writer) error
	// Restore replaces the state with one that Snapshot wrote. It must read all of it, and refuse
	// what it does not know.
	Restore(io.Reader) error
}

// A Member is a node of the cluster.
type Member struct {
	ID   mesh.NodeID
	Name string
	// Zone is the one that the node last reported, or empty.
	Zone string
	// Level is the highest feature level that the node knew when it last reported.
	Level mesh.FeatureLevel
	// rebuilt is the incarnation in which the node last lost its copy of the metadata, or 0.
	// It numbers its replica.
	rebuilt uint64
}

// A position is how far a machine has come. It is immutable.
type position struct {
	applied, term uint64            // of the last entry
	members       []Member          // in order of admission; a replacement takes the place of the old
	replaced      []mesh.NodeID     // or expelled; only ever grows
	level         mesh.FeatureLevel // the cluster's
}

func (p *position) member(id mesh.NodeID) int {
	return slices.IndexFunc(p.members, func(m Member) bool { return m.ID == id })
}

func (p *position) admit(m Member) {
	if slices.Contains(p.replaced, m.ID) {
		return
	}
	p.members = slices.Clone(p.members)
	if i := p.member(m.ID); i >= 0 {
		p.members[i] = m
	} else if i := p.memberNamed(m.Name); i >= 0 {
		p.replaced = append(slices.Clip(p.replaced), p.members[i].ID)
		p.members[i] = m
	} else {
		p.members = append(p.members, m)
	}
}

func (p *position) expel(id mesh.NodeID) {
	if i := p.member(id); i >= 0 {
		p.members, p.replaced = slices.Delete(slices.Clone(p.members), i, i+1), append(slices.Clip(p.replaced), id)
	}
}

func (p *position) memberNamed(name string) int {
	return slices.IndexFunc(p.members, func(m Member) bool { return m.Name == name })
}

// A machine is the metadata state machine. Committed entries reach it by two
// ways, from Raft and from the leader's notices, and it applies each once. So it
// can be ahead of Raft's applied index, and its snapshots carry an index of their own.
type machine struct {
	sections      map[string]Section
	sectionLevels map[string]mesh.FeatureLevel // from which each section exists
	highestLevel  mesh.FeatureLevel            // that this node knows
	// sawLevel is nil, or is called with mu held before a higher level is published.
	sawLevel func(mesh.FeatureLevel) error
	// changed is called after each step, with mu held. It must not block.
	changed func()
	fail    func(error)

	position atomic.Pointer[position]
	growth   growth

	mu       sync.Mutex
	commands uint64
	sessions map[uint64]*metadatapb.Session
	broken   bool  // it has met something it cannot apply, and must not go past it
	cause    error // of that
}

func newMachine(changed func(), fail func(error)) *machine {
	m := &machine{
		sections:      make(map[string]Section),
		sectionLevels: make(map[string]mesh.FeatureLevel),
		highestLevel:  mesh.FirstLevel,
		changed:       changed,
		fail:          fail,
		sessions:      make(map[uint64]*metadatapb.Session),
	}
	m.position.Store(&position{level: mesh.FirstLevel})
	return m
}

// Apply implements raft.FSM.
func (m *machine) Apply(log *raft.Log) any {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.growth.entries.Add(1)
	m.growth.bytes.Add(int64(len(log.Data)))
	m.apply(log.Index, log.Term, log.Data)
	m.announce()
	return nil
}

// follow applies the committed entries that come after an index, unless that would leave a gap.
func (m *machine) follow(after uint64, entries []*metadatapb.Committed) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if after > m.position.Load().applied {
		return
	}
	for _, entry := range entries {
		m.apply(entry.Index, entry.Term, entry.Data)
	}
	m.announce()
}

// announce calls changed, unless the machine has stopped: the results of half an entry are not handed out.
func (m *machine) announce() {
	if !m.broken {
		m.changed()
	}
}

// stop ends the machine's work for good. The caller holds mu.
func (m *machine) stop(cause error) {
	m.broken, m.cause = true, cause
	m.fail(cause)
}

// failure returns why the machine has stopped, or nil.
func (m *machine) failure() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.cause
}

// raiseLevel takes a position to a feature level, unless it is there already.
func (m *machine) raiseLevel(next *position, level mesh.FeatureLevel) error {
	if level <= next.level {
		return nil
	}
	next.level = level
	if m.sawLevel == nil {
		return nil
	}
	return m.sawLevel(level)
}

// checkKnown refuses an entry or a snapshot that this release could misread. The level comes before the
// fields, as it is the better explanation of unknown ones.
func (m *machine) checkKnown(record proto.Message, version uint32, level mesh.FeatureLevel) error {
	if level > m.highestLevel {
		return &mesh.LevelError{Node: m.highestLevel, Cluster: level}
	}
	if err := checkVersion(version); err != nil {
		return err
	}
	return strictpb.Check(record)
}

func checkVersion(version uint32) error {
	if version != formatVersion {
		return fmt.Errorf("metadata format version %d is unknown: this release has version %d", version, formatVersion)
	}
	return nil
}

// section returns the section of a name, if it exists at a feature level.
func (m *machine) section(name string, level mesh.FeatureLevel) (Section, error) {
	section := m.sections[name]
	if section == nil {
		return nil, fmt.Errorf("metadata section %q is unknown to this release", name)
	}
	if needed := m.sectionLevels[name]; needed > level {
		return nil, fmt.Errorf("metadata section %q needs feature level %d, and the cluster is at level %d", name, needed, level)
	}
	return section, nil
}

func (m *machine) apply(index, term uint64, data []byte) {
	next := *m.position.Load()
	if index <= next.applied || m.broken {
		return
	}
	next.applied, next.term = index, term
	if err := m.applyEntry(&next, data); err != nil {
		m.stop(fmt.Errorf("apply metadata entry %d: %w", index, err))
		return
	}
	m.position.Store(&next)
}

func (m *machine) applyEntry(next *position, data []byte) error {
	entry := new(metadatapb.Entry)
	if err := proto.Unmarshal(data, entry); err != nil {
		return err
	}
	if entry.Term != next.term {
		return m.checkKnown(entry, entry.Version, next.level) // it has no effect, not even on the level
	}
	level := mesh.LevelOf(entry.Level)
	if err := m.checkKnown(entry, entry.Version, level); err != nil {
		return err
	}
	for _, member := range entry.Admissions {
		next.admit(memberOf(member))
	}
	for _, id := range entry.Expulsions {
		next.expel(mesh.NodeID(id))
	}
	for _, id := range next.replaced {
		delete(m.sessions, uint64(id))
	}
	m.commands += entry.Skipped
	for _, proposal := range entry.Proposals {
		if slices.Contains(next.replaced, mesh.NodeID(proposal.Node)) {
			continue
		}
		if err := m.applyOnce(proposal, next.level); err != nil {
			return err
		}
	}
	return m.raiseLevel(next, level)
}

func (m *machine) applyOnce(p *metadatapb.Proposal, level mesh.FeatureLevel) error {
	section, err := m.section(p.Section, level)
	if err != nil {
		return err
	}
	session := m.sessions[p.Node]
	if session == nil || session.Incarnation < p.Incarnation {
		session = &metadatapb.Session{Incarnation: p.Incarnation}
		m.sessions[p.Node] = session
	}
	if _, done := session.Results[p.Number]; done || p.Incarnation < session.Incarnation || p.Number < session.Floor {
		return nil
	}
	if p.Floor > session.Floor {
		session.Floor = p.Floor
		maps.DeleteFunc(session.Results, func(number uint64, _ []byte) bool { return number < p.Floor })
	}
	if session.Results == nil {
		session.Results = make(map[uint64][]byte)
	}
	m.commands++
	result, err := section.Apply(m.commands, p.Command)
	if err != nil {
		return fmt.Errorf("section %q: %w", p.Section, err)
	}
	session.Results[p.Number] = result
	return nil
}
