package diagnosis

import (
	"fmt"
	"maps"
	"slices"

	"github.com/warrenmq/warren/quorum"
)

// A CheckQueue is a queue that undecided IDs name for their checks.
type CheckQueue struct {
	Missing    bool
	NoConsumer bool // as far as is known, nobody takes from it
}

// prepared looks at the messages that wait for a decision, or in a vhost's coordinator at their IDs.
// An ID is overdue from its first check on.
func (e *checker) prepared() {
	r := e.Report
	e.overdue()
	e.checkQueues()
	switch {
	case r.Undecided > 0:
		e.find("prepared", false, countOf(r.Undecided, "prepared ID waits", "prepared IDs wait")+" for a decision in this vhost.")
	case !r.OldestPrepared.IsZero():
		e.find("prepared", false, fmt.Sprintf("%s prepared, and hidden until a decision comes. The oldest was published %s ago.", are(r.Prepared), e.since(r.OldestPrepared)))
	case r.Prepared > 0:
		e.find("prepared", false, are(r.Prepared)+" hidden until a transaction's commit is complete.")
	}
}

func isOverdue(u quorum.Undecided) bool { return u.Checks > 0 }

func (e *checker) overdue() {
	listed := slices.DeleteFunc(slices.Clone(e.Undecided), func(u quorum.Undecided) bool { return !isOverdue(u) })
	count := max(e.Report.Overdue, uint64(len(listed)))
	if count == 0 {
		return
	}
	text := countOf(count, "prepared ID has", "prepared IDs have") + " had no decision in time."
	if !e.Queue.Coordinates() && e.UndecidedCount > uint64(len(e.Undecided)) {
		text = "At least " + text
	}
	if len(listed) > 0 {
		oldest := listed[0]
		text += fmt.Sprintf(" %s of user %s has waited for %s.", quote(oldest.ID), quote(oldest.User), e.since(oldest.Since))
	}
	e.find("prepared_overdue", true, text+" Look each up in its application's database, and commit it or roll it back.")
}

// checkQueues gives a finding for each queue through which no check can reach an application. To name
// none is a choice, and so counts only once an ID is overdue.
func (e *checker) checkQueues() {
	overdue := map[string]bool{}
	for _, u := range e.Undecided {
		overdue[u.CheckQueue] = overdue[u.CheckQueue] || isOverdue(u)
	}
	for _, name := range slices.Sorted(maps.Keys(overdue)) {
		switch q := e.CheckQueues[name]; {
		case name == "" && overdue[name]:
			e.find("check_queue", true, "An overdue ID has no x-check-queue, so nobody is asked for its decision.")
		case q.Missing:
			e.find("check_queue", overdue[name], "The check queue "+quote(name)+" does not exist, so nobody is asked for a decision. Declare it.")
		case q.NoConsumer:
			e.find("check_queue", overdue[name], "The check queue "+quote(name)+" has no consumer, so no check is answered.")
		}
	}
}
