package alarm

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/warrenmq/warren/internal/tick"
)

const (
	// namedQueues is how many queues an alarm names.
	namedQueues = 5
	// weighInterval is how often a node that has an alarm weighs its queues again.
	weighInterval = time.Second
)

// A Queue is what one queue takes of a resource on one node.
type Queue struct {
	Vhost    string `json:"vhost"`
	Name     string `json:"name"`
	Messages uint64 `json:"messages"`
	Bytes    uint64 `json:"bytes"`
}

func (q Queue) String() string {
	return fmt.Sprintf("%q in vhost %q (%s, %d messages)", q.Name, q.Vhost, humanize.IBytes(q.Bytes), q.Messages)
}

// Describe lists queues in one line.
func Describe(queues []Queue) string {
	texts := make([]string, len(queues))
	for i, q := range queues {
		texts[i] = q.String()
	}
	return strings.Join(texts, ", ")
}

// Heaviest returns the queues that take most of what a node is short of, heaviest first. They are known a
// moment after the alarm itself.
func (m *Monitor) Heaviest(a Alarm) []Queue {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.heaviest[a])
}

// weighWhileRaised has a goroutine of its own because weighing waits for busy queues, and an alarm must not.
func (m *Monitor) weighWhileRaised(ctx context.Context) {
	var again <-chan time.Time
	for {
		select {
		case <-m.weighingDue:
		case <-again:
		case <-ctx.Done():
			return
		}
		state, here := m.Local(), map[string][]Queue{}
		if state.Memory {
			here[Memory] = heaviestOf(m.config.Weigh(Memory))
		}
		if state.Disk {
			here[Disk] = heaviestOf(m.config.Weigh(Disk))
		}
		m.mu.Lock()
		m.heaviestHere = here
		m.mu.Unlock()
		m.announce()
		again = nil
		if len(here) > 0 {
			again = time.After(tick.Until(weighInterval))
		}
	}
}

func heaviestOf(all iter.Seq[Queue]) []Queue {
	queues := slices.DeleteFunc(slices.Collect(all), func(q Queue) bool { return q.Bytes == 0 })
	slices.SortFunc(queues, func(a, b Queue) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Vhost, b.Vhost), cmp.Compare(a.Name, b.Name))
	})
	return slices.Clone(queues[:min(len(queues), namedQueues)])
}

// logHeaviest logs each alarm's queues when they are first known. It needs m.mu.
func (m *Monitor) logHeaviest(heaviest map[Alarm][]Queue) {
	for _, a := range m.raised {
		if queues := heaviest[a]; len(queues) > 0 && len(m.heaviest[a]) == 0 {
			m.config.Logger.Warn("the queues that weigh most in the alarm", "resource", a.Resource, "on", a.Node, "queues", Describe(queues))
		}
	}
}
