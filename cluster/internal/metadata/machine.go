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
)

const formatVersion = 1

// A Section is one room's part of the metadata state machine. No two of its
// methods run at the same time.
type Section interface {
	// Apply carries out a committed command, deterministically. The index is the
	// command's place among all that were ever applied, counted from 1. A refusal
	// is a result. An error says that the command is unknown to this release, and
	// stops the group for good.
	Apply(index uint64, command []byte) (result []byte, err error)
	// Snapshot captures the state now, for the function to write later.
	Snapshot() func(io.Writer) error
	// Restore replaces the state with one that Snapshot wrote.
	Restore(io.Reader) error
}

// A Member is a node of the cluster.
type Member struct {
	ID   mesh.NodeID
	Name string
	// rebuilt is the run in which the node last lost its copy of the metadata, or 0. It numbers its replica.
	rebuilt uint64
}

// A position is how far a machine has come. It is immutable.
type position struct {
	applied, term uint64        // of the last entry
	members       []Member      // in order of admission; a replacement takes the place of the old
	replaced      []mesh.NodeID // or expelled; only ever grows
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
	} else if i := p.namesake(m.Name); i >= 0 {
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

func (p *position) namesake(name string) int {
	return slices.IndexFunc(p.members, func(m Member) bool { return m.Name == name })
}

// A machine is the metadata state machine. Committed entries reach it by two
// ways, from Raft and from the leader's notices, and it applies each once. So it
// can be ahead of Raft's own idea of it, and its snapshots say where they stand.
type machine struct {
	sections map[string]Section
	// changed is called after each step, with mu held. It must not block.
	changed func()
	fail    func(error)

	position atomic.Pointer[position]
	growth   growth

	mu       sync.Mutex
	commands uint64
	origins  map[uint64]*metadatapb.Origin
	broken   bool // it has met something it cannot apply, and must not go past it
}

func newMachine(changed func(), fail func(error)) *machine {
	m := &machine{
		sections: make(map[string]Section),
		changed:  changed,
		fail:     fail,
		origins:  make(map[uint64]*metadatapb.Origin),
	}
	m.position.Store(new(position))
	return m
}

// Apply implements raft.FSM.
func (m *machine) Apply(log *raft.Log) any {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.growth.entries.Add(1)
	m.growth.bytes.Add(int64(len(log.Data)))
	m.apply(log.Index, log.Term, log.Data)
	m.changed()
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
	m.changed()
}

func (m *machine) apply(index, term uint64, data []byte) {
	next := *m.position.Load()
	if index <= next.applied || m.broken {
		return
	}
	next.applied, next.term = index, term
	if err := m.applyEntry(&next, data); err != nil {
		m.broken = true
		m.fail(fmt.Errorf("apply metadata entry %d: %w", index, err))
		return
	}
	m.position.Store(&next)
}

func (m *machine) applyEntry(next *position, data []byte) error {
	entry := new(metadatapb.Entry)
	if err := proto.Unmarshal(data, entry); err != nil {
		return err
	}
	if err := checkVersion(entry.Version); err != nil || entry.Term != next.term {
		return err
	}
	for _, member := range entry.Admissions {
		next.admit(memberOf(member))
	}
	for _, id := range entry.Expulsions {
		next.expel(mesh.NodeID(id))
	}
	for _, id := range next.replaced {
		delete(m.origins, uint64(id))
	}
	m.commands += entry.Skipped
	for _, proposal := range entry.Proposals {
		if slices.Contains(next.replaced, mesh.NodeID(proposal.Node)) {
			continue
		}
		if err := m.applyOnce(proposal); err != nil {
			return err
		}
	}
	return nil
}

func (m *machine) applyOnce(p *metadatapb.Proposal) error {
	section := m.sections[p.Section]
	if section == nil {
		return errUnknownSection(p.Section)
	}
	origin := m.origins[p.Node]
	if origin == nil || origin.Run < p.Run {
		origin = &metadatapb.Origin{Run: p.Run}
		m.origins[p.Node] = origin
	}
	if _, done := origin.Results[p.Number]; done || p.Run < origin.Run || p.Number < origin.Floor {
		return nil
	}
	if p.Floor > origin.Floor {
		origin.Floor = p.Floor
		maps.DeleteFunc(origin.Results, func(number uint64, _ []byte) bool { return number < p.Floor })
	}
	if origin.Results == nil {
		origin.Results = make(map[uint64][]byte)
	}
	m.commands++
	result, err := section.Apply(m.commands, p.Command)
	if err != nil {
		return fmt.Errorf("section %q: %w", p.Section, err)
	}
	origin.Results[p.Number] = result
	return nil
}

func checkVersion(version uint32) error {
	if version != formatVersion {
		return fmt.Errorf("metadata format version %d is unknown: this release has version %d", version, formatVersion)
	}
	return nil
}

func errUnknownSection(name string) error {
	return fmt.Errorf("metadata section %q is unknown to this release", name)
}
