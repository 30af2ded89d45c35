package machine

import (
	"fmt"
	"slices"

	"github.com/warrenmq/warren/quorum/internal/entry"
)

var verdictNames = []string{"undecided", "commit", "rollback"}

func (l line) preparedID() (id entry.PreparedID) {
	copy(id[:], l.text("id"))
	return id
}

func (l line) verdict() entry.Verdict {
	return entry.Verdict(slices.IndexFunc(verdictNames, l.has))
}

// verdictCommand returns a command for id=, or for the transaction tx= of node 1 or of=.
func (s *script) verdictCommand(l line) entry.Command {
	id, tx := l.preparedID(), transactionID(uint64(l.number("of", 1)), uint64(l.number("tx", 0)))
	switch l.verb {
	case "decide":
		return &entry.Decide{ID: id, Verdict: l.verdict()}
	case "prepare":
		return &entry.Prepare{ID: tx}
	case "vote":
		return &entry.Vote{ID: tx}
	case "conclude":
		return &entry.Conclude{ID: tx, Verdict: l.verdict()}
	case "forget":
		return &entry.Forget{ID: tx}
	case "resolve":
		return &entry.Resolve{ID: id, Verdict: l.verdict()}
	case "restore-verdict":
		return &entry.RestoreVerdict{Key: id.KeyOf(l.verdict())}
	case "postpone":
		return &entry.Postpone{ID: id, Due: epoch + l.number("due", 0)}
	case "delist":
		return &entry.Delist{ID: id}
	}
	s.t.Fatalf("no command is called %s", l.verb)
	return nil
}

// enlist adds an Enlist for the queue in=, and returns the name of its message.
func enlist(b *entry.Builder, l line) string {
	queues := entry.ListQueues([]uint64{uint64(l.number("in", 1))})
	b.Add(&entry.Enlist{ID: l.preparedID(), Queues: queues, CheckAfter: l.number("after", 60_000_000), Checked: l.has("checked")})
	b.AddBody([]byte("message"))
	return l.words("m")[0]
}

func (s *script) showAbandoned() {
	for _, t := range slices.SortedFunc(s.q.Abandoned(), func(a, b entry.Prepare) int { return a.ID.Compare(b.ID) }) {
		s.printf("transaction %d of node %d", t.ID.Number, t.ID.Node)
	}
}

func (s *script) showOpenIDs() {
	stats := s.q.Stats()
	s.printf("undecided: %d, overdue: %d", stats.Undecided, stats.Overdue)
	for o, due := range s.q.OpenIDs() {
		s.printf("%c: %s queues=%v %s due=%s%s", o.ID[0], verdictNames[o.Verdict], o.Queues.IDs(), s.names[o.Message], s.clock(due),
			when(o.Checks > 0, fmt.Sprint(" checks=", o.Checks)))
	}
}
