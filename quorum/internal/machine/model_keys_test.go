package machine

import (
	"slices"

	"github.com/warrenmq/warren/quorum/internal/entry"
)

// A standing is what the model knows of when a message joined its key's line. One that is prompt did so as it
// entered the queue. Of any other it knows only the first and the last entry in which that can have been.
type standing struct {
	orderKey      uint64
	prompt        bool
	notBefore, by uint64 // by is 0 until it has been seen in line
}

// precedes reports whether a message is sure to have joined its line before another.
func (m *record) precedes(other *record) bool {
	return m.prompt && other.prompt && m.number < other.number || m.by != 0 && m.by < other.notBefore
}

func (s *subject) orderKey() uint64 {
	if !s.keyed {
		return 0
	}
	return pick[uint64](s.world, 0, 1, 1, 2, 3, 1<<63)
}

func (s *subject) followKey(m *record, p *entry.Publish) {
	m.standing = standing{orderKey: p.OrderKey, prompt: !m.delayed, notBefore: s.index}
	retrying := m.delayed && !m.parked && p.History.Failures > 0
	if p.OrderKey != 0 && p.History.Restored && (retrying || p.History.Parked == entry.DefaultLimit) {
		m.prompt, m.due = true, s.q.now // it holds its key again, and is not listed as delayed
	}
}

// auditKeys checks that at most one message of a key is out, and that this is the first.
func (s *subject) auditKeys() {
	out := map[uint64]entry.ID{}
	for id, m := range s.messages {
		switch s.listed[id].State {
		case Delayed:
			m.notBefore = s.index + 1
		case Forwarding:
		default:
			if m.by == 0 {
				m.by = s.index
			}
		}
		if m.orderKey == 0 || s.listed[id].State != Unacked {
			continue
		}
		if other, ok := out[m.orderKey]; ok {
			s.failf("%x and %x have one key, and are both out", id, other)
		}
		out[m.orderKey] = id
	}
	for id, m := range s.messages {
		if key := s.q.order.keyOf(id); key != m.orderKey {
			s.failf("%x has the key %d, not %d", id, key, m.orderKey)
		}
		if other, ok := out[m.orderKey]; ok && m.precedes(s.messages[other]) {
			s.failf("%x has overtaken %+v, which has the same key", other, s.listed[id])
		}
	}
	if s.q.parks() && s.oneIn(10) {
		s.auditBackup()
	}
}

// auditBackup restores the queue's contents to a new queue, which must have the same lines and the same held keys.
func (s *subject) auditBackup() {
	settings := plainSettings()
	settings.Rules, settings.MaxPriority = entry.CurrentRules, s.q.settings.MaxPriority
	commands, items := []entry.Command{}, slices.Collect(s.q.Contents())
	for _, item := range items {
		p := &entry.Publish{Attributes: entry.Attributes{
			OrderKey: s.q.order.keyOf(item.Message), DeliverAt: item.Due,
			History: entry.History{Restored: true, Failures: item.Deliveries, Dead: item.Dead, Parked: item.ParkedFor},
		}}
		if m := s.messages[item.Message]; m != nil {
			p.HasPriority, p.Priority = true, m.priority
		}
		if item.State == Prepared {
			p.Prepared = entry.PreparedID{1}
		}
		commands = append(commands, p)
	}
	q := New()
	applyEntry(s.t, q, 1, entry.Encode(s.q.now,
		seal(entry.Header{}, &entry.Configure{Revision: 1, Settings: settings}).data,
		seal(entry.Header{Lane: entry.Lane{Origin: entry.Origin{Node: 1}}, First: 1}, commands...).data))
	checkStructure(s.t, q)

	copies := linesOf(q)
	for key, line := range linesOf(s.q) {
		// Delayed messages that are overdue may follow.
		same := func(r, restored timedRange) bool { return r.id == items[restored.id.Position()].Message }
		if !slices.EqualFunc(line, copies[key][:min(len(line), len(copies[key]))], same) {
			s.failf("the line %+v is restored as %+v from %+v", line, copies[key], items)
		}
		head := line[0]
		if holds := head.state() == Parked || head.due > s.q.now; holds != (copies[key][0].state() != Ready) {
			s.failf("the head %+v is restored as %+v", head, copies[key][0])
		}
		s.reach(heldKeyCase, head.state() == Parked && len(line) > 1)
	}
}
