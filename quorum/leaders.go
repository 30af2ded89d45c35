package quorum

import (
	"sync"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/router"
)

// Leaders is what this node has heard of who leads each queue.
type Leaders struct {
	router *router.Router

	mu    sync.RWMutex
	known map[router.QueueID]leadership
}

type leadership struct {
	node cluster.NodeID
	term uint64
}

// Of is the node that last announced that it leads the queue, or 0.
func (l *Leaders) Of(queue router.QueueID) cluster.NodeID {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.known[queue].node
}

// learn notes an announcement, and reports whether it was news.
func (l *Leaders) learn(queue router.QueueID, announced leadership) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if announced.term <= l.known[queue].term || l.router.View().Removed(queue) {
		return false
	}
	l.known[queue] = announced
	return true
}

func (l *Leaders) forget(queue router.QueueID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.known, queue)
}
