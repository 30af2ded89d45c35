package replica

import (
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum/internal/frame"
)

// answerPoll says what a Get or a redeclaration would find, if the leader can tell without an entry. It has applied
// all that has been confirmed, and what is still on its way may as well come after the poll.
func (l *leader) answerPoll(from cluster.NodeID, poll *frame.Poll) {
	now, answer := l.host.Now().UnixMicro(), &frame.Polled{Lane: poll.Lane, Number: poll.Number}
	l.mu.Lock()
	caughtUp, empty := l.leading() == nil, l.queue.GetFindsNothing(now)
	counts, counted := l.queue.DeclarationFinds(now)
	l.mu.Unlock()
	if caughtUp && l.log.unchallenged() {
		answer.Empty, answer.Counted, answer.Messages, answer.Consumers = empty, counted, counts.Messages, counts.Consumers
	}
	l.host.Send(from, l.id, answer)
}
