package admin

import (
	"slices"

	"github.com/warrenmq/warren/admin/internal/nodestats"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/router"
)

// duplicates says which of a message's queues dropped it as a duplicate.
type duplicates struct {
	QueueCount int      `json:"queue_count"`
	Certain    []string `json:"duplicate_in"`
	Possible   []string `json:"maybe_duplicate_in"` // these dropped one and stored another meanwhile
}

// A duplicateWatch compares the counts of a message's queues before and after it is published,
// since a queue confirms a duplicate as it does any message.
type duplicateWatch struct {
	stats  clusterStats
	queues []*router.Queue
	before nodestats.LeaderReports
}

func watchDuplicates(c *call, stats clusterStats, m *message.Message) *duplicateWatch {
	var p message.Properties
	if p.Parse(m.Properties) != nil {
		return nil
	}
	targets, _ := c.view.Route(c.vhost(), m, &p, nil) // the publish fails for the same reason
	w := &duplicateWatch{stats: stats, queues: each(targets, func(t router.Target) *router.Queue { return t.Queue })}
	w.before = w.read(c)
	return w
}

func (w *duplicateWatch) read(c *call) nodestats.LeaderReports {
	_, leaders := w.stats.collectQueues(c, nodestats.Question{}, listLeaderTimeout, w.queues...)
	return leaders
}

// result follows the confirm. It is nil without a watch, or if a queue's counts are unknown.
func (w *duplicateWatch) result(c *call) *duplicates {
	if w == nil {
		return nil
	}
	d, leaders := &duplicates{len(w.queues), []string{}, []string{}}, w.read(c)
	for _, q := range w.queues {
		before, after := w.before[q.ID], leaders[q.ID]
		switch {
		case before.Queue == nil || after.Queue == nil:
			return nil
		case after.Facts.Duplicates == before.Facts.Duplicates:
		case after.Facts.Published == before.Facts.Published && after.Facts.Prepared == before.Facts.Prepared:
			d.Certain = append(d.Certain, q.Name)
		default:
			d.Possible = append(d.Possible, q.Name)
		}
	}
	slices.Sort(d.Certain)
	slices.Sort(d.Possible)
	return d
}
