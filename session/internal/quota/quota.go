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

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/session/internal/quotapb"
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

// A Counter is one node's counts. It is safe for concurrent use.
type Counter struct {
	quotapb.UnimplementedQuotaServer
	node *cluster.Node

	mu       sync.Mutex
	accounts map[Key]*account // only those that are in use
}

// New makes a counter. Call it before the node starts.
func New(node *cluster.Node) *Counter {
	c := &Counter{node: node, accounts: map[Key]*account{}}
	quotapb.RegisterQuotaServer(node.Peers, c)
	return c
}

func (c *Counter) update(key Key, change func(*account)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	a := c.accounts[key]
	if a == nil {
		a = &account{turn: make(chan struct{}, 1)}
		c.accounts[key] = a
	}
	change(a)
	if a.held == 0 && a.waiting == 0 {
		delete(c.accounts, key)
	}
}

// Release gives back one that was taken.
func (c *Counter) Release(key Key) { c.update(key, func(a *account) { a.held-- }) }

// Add counts one more where there is no limit, as one may be set later.
func (c *Counter) Add(key Key) { c.update(key, func(a *account) { a.held++ }) }

// Take counts one more, unless the cluster has reached the limit or ctx ends.
func (c *Counter) Take(ctx context.Context, key Key, limit int64) bool {
	var turn chan struct{}
	c.update(key, func(a *account) { a.waiting, turn = a.waiting+1, a.turn })
	defer c.update(key, func(a *account) { a.waiting-- })
	select {
	case turn <- struct{}{}:
		defer func() { <-turn }()
	case <-ctx.Done():
		return false
	}
	for ctx.Err() == nil {
		if taken, raced := c.claim(ctx, key, limit); !raced {
			return taken
		}
		time.Sleep(rand.N(maxBackoff))
	}
	return false
}

// claim makes one attempt. raced means that only the claims of others stood in its way.
func (c *Counter) claim(ctx context.Context, key Key, limit int64) (taken, raced bool) {
	c.update(key, func(a *account) { a.claiming = true })
	held, claims := c.askPeers(ctx, key)
	c.update(key, func(a *account) {
		a.claiming, held = false, held+a.held
		taken = held+claims < limit && ctx.Err() == nil
		if taken {
			a.held++
		}
	})
	return taken, !taken && held < limit
}

func (c *Counter) askPeers(ctx context.Context, key Key) (held, claims int64) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	members := c.node.Members.List()
	answers := make([]*quotapb.CountResponse, len(members))
	var calls sync.WaitGroup
	for i, member := range members {
		if member.ID == c.node.ID() || c.node.Peers.Peer(member.ID).Silent > askTimeout {
			continue
		}
		if conn, err := c.node.Peers.Conn(member.ID); err == nil {
			request := &quotapb.CountRequest{Kind: uint32(key.Kind), Name: []byte(key.Name)}
			calls.Go(func() { answers[i], _ = quotapb.NewQuotaClient(conn).Count(ctx, request) })
		}
	}
	calls.Wait()
	for _, answer := range answers {
		held += int64(answer.GetHeld())
		if answer.GetClaiming() {
			claims++
		}
	}
	return held, claims
}

// Count implements quotapb.QuotaServer.
func (c *Counter) Count(_ context.Context, request *quotapb.CountRequest) (response *quotapb.CountResponse, _ error) {
	c.update(Key{Kind(request.GetKind()), string(request.GetName())}, func(a *account) {
		response = &quotapb.CountResponse{Held: uint64(a.held), Claiming: a.claiming}
	})
	return response, nil
}
