package machine

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/warrenmq/warren/quorum/internal/entry"
)

const verdictWindow = 300

// A knownID is the model of what a coordinator knows of an ID.
type knownID struct {
	open    bool
	queues  []uint64
	verdict entry.Verdict
	decided int64
}

// A coordinatorModel is a coordinator with a twin that is often replaced by its own snapshot.
type coordinatorModel struct {
	*world
	q, twin *Queue
	index   uint64
	ids     [6]knownID
}

// TestCoordinatorKeepsTheFirstVerdict plays random commands, of which any may come late or again.
func TestCoordinatorKeepsTheFirstVerdict(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed=", *firstSeed+seed), func(t *testing.T) {
			m := &coordinatorModel{world: &world{Rand: rand.New(rand.NewPCG(*firstSeed+seed, 0)), t: t, now: 1000}, q: New(), twin: New()}
			settings := plainSettings()
			settings.Rules, settings.DeduplicationWindow = entry.CurrentRules, verdictWindow
			m.commit(seal(entry.Header{}, &entry.Configure{Revision: 1, Settings: settings}))
			for range 300 {
				m.now += m.Int64N(10)
				m.step()
				m.audit()
			}
		})
	}
}

func (m *coordinatorModel) commit(b *batch) {
	m.index++
	data := entry.Encode(m.now, b.data)
	applyEntry(m.t, m.q, m.index, data)
	applyEntry(m.t, m.twin, m.index, data)
	checkStructure(m.t, m.q)
	if m.q.Stats() != m.twin.Stats() || !bytes.Equal(m.q.Snapshot(), m.twin.Snapshot()) {
		m.t.Fatalf("the replicas differ after entry %d", m.index)
	}
	if m.oneIn(4) {
		m.twin = restored(m.t, m.twin)
	}
}

// call commits a command, and returns its reply, if it has one.
func (m *coordinatorModel) call(command entry.Command) (r Reply) {
	lane := entry.Lane{Origin: entry.Origin{Node: 1}}
	applied := m.q.Answer(lane).Applied
	m.commit(seal(entry.Header{Lane: lane, First: applied + 1, Acknowledged: applied}, command))
	if replies := m.q.Answer(lane).Replies; len(replies) > 0 {
		r = replies[0]
	}
	return r
}

func (m *coordinatorModel) step() {
	n, verdict := m.IntN(len(m.ids)), pick(m.world, entry.Commit, entry.RollBack)
	id, known := entry.PreparedID{byte(n + 1)}, &m.ids[n]
	if !known.open && m.now >= known.decided+verdictWindow {
		*known = knownID{}
	}
	switch m.IntN(8) {
	case 0, 1:
		queue := 1 + m.Uint64N(4)
		r := m.call(&entry.Enlist{ID: id, Queues: entry.ListQueues([]uint64{queue}), CheckAfter: m.Int64N(100), Checked: m.oneIn(2)})
		if r.Result != verdictResult(known.verdict) {
			m.t.Fatalf("entry %d: an Enlist for %+v has the reply %+v", m.index, known, r)
		}
		if known.verdict == entry.Undecided {
			known.open, known.queues = true, slices.Compact(slices.Sorted(slices.Values(append(known.queues, queue))))
		}
	case 2, 3:
		if known.open {
			known.decide(verdict, m.now)
		}
		r := m.call(&entry.Resolve{ID: id, Verdict: verdict})
		if r.Result.Verdict() != known.verdict || r.Result == OK || !slices.Equal(r.Queues.IDs(), known.queues) {
			m.t.Fatalf("entry %d: a Resolve for %+v has the reply %+v", m.index, known, r)
		}
	case 4:
		known.decide(verdict, m.now)
		m.call(&entry.RestoreVerdict{Key: id.KeyOf(verdict)})
	case 5:
		m.postpone(id)
	default:
		m.call(&entry.Delist{ID: id})
		if known.verdict != entry.Undecided {
			known.open, known.queues = false, nil
		}
	}
}

func (k *knownID) decide(verdict entry.Verdict, now int64) {
	if k.verdict == entry.Undecided {
		k.verdict, k.decided = verdict, now
	}
}

func (m *coordinatorModel) postpone(id entry.PreparedID) {
	o := m.q.coordinator.open[id]
	if o == nil {
		m.call(&entry.Postpone{ID: id, Due: m.now})
		return
	}
	for range 2 {
		m.call(&entry.Postpone{ID: id, Due: o.Due})
	}
	if next := m.q.coordinator.open[id]; next.Due <= m.now || next.Checks > o.Checks+1 {
		m.t.Fatalf("entry %d: %+v is postponed to %+v", m.index, o, next)
	}
}

func (m *coordinatorModel) audit() {
	var unlisted, undecided, overdue uint64
	for _, known := range m.ids {
		if known.open {
			unlisted++
		}
	}
	var latest int64
	for o, due := range m.q.OpenIDs() {
		if known := m.ids[o.ID[0]-1]; !known.open || o.Verdict != known.verdict || !slices.Equal(o.Queues.IDs(), known.queues) || due < latest {
			m.t.Fatalf("entry %d: %+v is listed as %+v", m.index, known, o)
		}
		unlisted, latest = unlisted-1, due
		if o.Verdict == entry.Undecided {
			undecided, overdue = undecided+1, overdue+uint64(min(o.Checks, 1))
		}
	}
	if s := m.q.Stats(); unlisted != 0 || s.Undecided != undecided || s.Overdue != overdue {
		m.t.Fatalf("entry %d: %d IDs are not listed, and %d and %d are counted as %+v", m.index, unlisted, undecided, overdue, s)
	}
}
