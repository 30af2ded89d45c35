// Package quota holds a cluster to its limits on connections and channels.
//
// Each node counts its own, and nothing is stored, so a node that dies gives back all that it had. To
// take one more under a limit, a node first makes a claim and then asks the others for their counts and
// claims. Of two that race, at least one sees the other's claim, so nodes that are in touch never exceed
// a limit together.
package quota

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/warrenmq/warren/amqp/internal/quotapb"
	"github.com/warrenmq/warren/cluster"
)

const (
	// askTimeout is how long a peer has to answer. Without an answer it counts as having none.
	askTimeout = 2 * time.Second
	// maxBackoff is the longest wait after a race for the last places.
	maxBackoff = 20 * time.Millisecond
)

// A Kind is what is counted, and for whom. The numbers pass between nodes.
type Kind uint32

// The kinds.
const (
	VhostConnections Kind = iota + 1
	UserConnections
	UserChannels
)

// A Key names one count.
type Key struct {
	Kind Kind
	Name string
}

type account struct {
	held, waiting int64
	claiming      bool
	turn          chan struct{} // taken by the one caller who may claim
}

// A Tally is one node's counts. It is safe for concurrent use.
type Tally struct {
	quotapb.UnimplementedQuotaServer
	node *cluster.Node

	mu       sync.Mutex
	accounts map[Key]*account // only those that are in use
}

// New makes a tally. Call it before the node starts.
func New(node *cluster.Node) *Tally {
	t := &Tally{node: node, accounts: map[Key]*account{}}
	quotapb.RegisterQuotaServer(node.Peers, t)
	return t
}

func (t *Tally) update(key Key, change func(*account)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	a := t.accounts[key]
	if a == nil {
		a = &account{turn: make(chan struct{}, 1)}
		t.accounts[key] = a
	}
	if change(a); a.held == 0 && a.waiting == 0 {
		delete(t.accounts, key)
	}
}

// Release gives back one that was taken.
func (t *Tally) Release(key Key) { t.update(key, func(a *account) { a.held-- }) }

// Add counts one more where there is no limit, as one may be set later.
func (t *Tally) Add(key Key) { t.update(key, func(a *account) { a.held++ }) }

// Take counts one more, unless the cluster has reached the limit or ctx ends.
func (t *Tally) Take(ctx context.Context, key Key, limit int64) bool {
	var turn chan struct{}
	t.update(key, func(a *account) { a.waiting, turn = a.waiting+1, a.turn })
	defer t.update(key, func(a *account) { a.waiting-- })
	select {
	case turn <- struct{}{}:
		defer func() { <-turn }()
	case <-ctx.Done():
		return false
	}
	for ctx.Err() == nil {
		if taken, raced := t.claim(ctx, key, limit); !raced {
			return taken
		}
		time.Sleep(rand.N(maxBackoff))
	}
	return false
}

// claim makes one attempt. raced means that only the claims of others stood in its way.
func (t *Tally) claim(ctx context.Context, key Key, limit int64) (taken, raced bool) {
	t.update(key, func(a *account) { a.claiming = true })
	held, claims := t.askPeers(ctx, key)
	t.update(key, func(a *account) {
		a.claiming, held = false, held+a.held
		if taken = held+claims < limit && ctx.Err() == nil; taken {
			a.held++
		}
	})
	return taken, !taken && held < limit
}

func (t *Tally) askPeers(ctx context.Context, key Key) (held, claims int64) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	members := t.node.Members.List()
	answers := make([]*quotapb.CountResponse, len(members))
	var calls sync.WaitGroup
	for i, member := range members {
		if member.ID == t.node.ID() || t.node.Peers.Peer(member.ID).Silent > askTimeout {
			continue
		}
		if conn, err := t.node.Peers.Conn(member.ID); err == nil {
			request := &quotapb.CountRequest{Kind: uint32(key.Kind), Name: []byte(key.Name)}
			calls.Go(func() { answers[i], _ = quotapb.NewQuotaClient(conn).Count(ctx, request) })
		}
	}
	calls.Wait()
	for _, answer := range answers {
		if held += int64(answer.GetHeld()); answer.GetClaiming() {
			claims++
		}
	}
	return held, claims
}

// Count implements quotapb.QuotaServer.
func (t *Tally) Count(_ context.Context, request *quotapb.CountRequest) (response *quotapb.CountResponse, _ error) {
	t.update(Key{Kind(request.GetKind()), string(request.GetName())}, func(a *account) {
		response = &quotapb.CountResponse{Held: uint64(a.held), Claiming: a.claiming}
	})
	return response, nil
}
