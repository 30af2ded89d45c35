package replica

import (
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum/internal/frame"
)

// answerPoll says that a Get would find nothing, if the leader can tell without an entry. It has applied all that
// has been confirmed, and what is still on its way may as well come after the poll.
func (l *leader) answerPoll(from cluster.NodeID, poll *frame.Poll) {
	now := l.host.Now().UnixMicro()
	l.mu.Lock()
	empty := l.leading() == nil && l.queue.GetFindsNothing(now)
	l.mu.Unlock()
	l.host.Send(from, l.id, &frame.Polled{Lane: poll.Lane, Number: poll.Number, Empty: empty && l.log.unchallenged()})
}
