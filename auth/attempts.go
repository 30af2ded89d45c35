package auth

import (
	"maps"
	"sync"
)

// AttemptCounts are logins that were decided. One that the node could not check is in neither.
type AttemptCounts struct{ Succeeded, Failed uint64 }

// Attempts counts a node's logins since its start. Its zero value is ready, and it is safe for concurrent use.
type Attempts struct {
	mu         sync.Mutex
	byProtocol map[string]AttemptCounts
}

// Count counts one login. The protocol is the node's own word, never a client's.
func (a *Attempts) Count(protocol string, succeeded bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.byProtocol == nil {
		a.byProtocol = map[string]AttemptCounts{}
	}
	counts := a.byProtocol[protocol]
	if succeeded {
		counts.Succeeded++
	} else {
		counts.Failed++
	}
	a.byProtocol[protocol] = counts
}

// ByProtocol has the protocols that have had a login.
func (a *Attempts) ByProtocol() map[string]AttemptCounts {
	a.mu.Lock()
	defer a.mu.Unlock()
	return maps.Clone(a.byProtocol)
}
