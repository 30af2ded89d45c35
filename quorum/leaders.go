package quorum

import (
	"sync"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/router"
)

// Leaders is what this node has heard of who leads each queue.
type Leaders struct {
	router *router.Router

	mu      sync.RWMutex
	known   map[router.QueueID]leadership
	changes uint64 // counts what may have changed the answers of serving
}

type leadership struct {
	node cluster.NodeID
	term uint64
	// resigned is final, since an announcement of the term may still be on its way.
	resigned bool
	// unconfirmed says that the node has not announced it on its present stream. It may have resigned on none.
	unconfirmed bool
	depth       machine.Depth // the last that this or an earlier leader has told
	// copyDepth is what the replica on copyNode has told since this leader was last heard of, unless that is 0.
	copyDepth machine.Depth
	copyNode  cluster.NodeID
}

// Of is the node that last announced that it leads the queue, or 0.
func (l *Leaders) Of(queue router.QueueID) cluster.NodeID {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.known[queue].node
}

// serving is Of, but 0 if that node has resigned since, or may have. It does not ask whether the node is alive.
func (l *Leaders) serving(queue router.QueueID) cluster.NodeID {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if known := l.known[queue]; !known.resigned && !known.unconfirmed {
		return known.node
	}
	return 0
}

func (l *Leaders) version() uint64 {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.changes
}

// learn notes that a node leads a queue in a term, or has resigned from that. It reports whether the term was news.
func (l *Leaders) learn(queue router.QueueID, node cluster.NodeID, term uint64, resigned bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	known := l.known[queue]
	if term < known.term || l.router.View().Removed(queue) {
		return false
	}
	news := term > known.term
	l.known[queue] = leadership{node: node, term: term, resigned: resigned || !news && known.resigned, depth: known.depth}
	l.changes++
	return news
}

// doubt is for a new stream to a node, on which it is about to announce all that it still leads.
func (l *Leaders) doubt(node cluster.NodeID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for queue, known := range l.known {
		if known.node == node {
			known.unconfirmed = true
			l.known[queue] = known
		}
	}
	l.changes++
}

// noteDepth keeps what a queue's leader says that the queue holds.
func (l *Leaders) noteDepth(queue router.QueueID, from cluster.NodeID, depth machine.Depth) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if known := l.known[queue]; known.node == from {
		known.depth, known.copyNode = depth, 0
		l.known[queue] = known
	}
}

// noteCopyDepth keeps what one replica of a queue without a leader holds. Of several, the lowest node's counts,
// so that the figure is steady.
func (l *Leaders) noteCopyDepth(queue router.QueueID, from cluster.NodeID, depth machine.Depth) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if known := l.known[queue]; (known.copyNode == 0 || from <= known.copyNode) && !l.router.View().Removed(queue) {
		known.copyNode, known.copyDepth = from, depth
		l.known[queue] = known
	}
}

// lastKnownDepth is what a replica has told, or else lastDepth.
func (l *Leaders) lastKnownDepth(queue router.QueueID) machine.Depth {
	l.mu.RLock()
	defer l.mu.RUnlock()
	known := l.known[queue]
	if known.copyNode != 0 {
		return known.copyDepth
	}
	return known.depth
}

func (l *Leaders) lastDepth(queue router.QueueID) machine.Depth {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.known[queue].depth
}

func (l *Leaders) forget(queue router.QueueID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.known, queue)
}
