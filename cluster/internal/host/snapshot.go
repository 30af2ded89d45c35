package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/hashicorp/raft"
	"golang.org/x/sync/semaphore"

	"github.com/warrenmq/warren/cluster/internal/mesh"
)

// A snapshot of any size goes from the leader's Storage to the follower's in chunks:
//
//	leader                           follower
//	snapshot (position, size)  --->
//	                           <---  credit (an offset), when it is ready and after each chunk
//	chunk (offset, data)       --->  up to that offset
//	                           <---  reply, once raft has stored and restored it
//
// So a transfer holds about snapshotWindowBytes of memory, and moves at the pace of the slower disk.
const (
	snapshotChunkBytes  = 256 << 10
	snapshotWindowBytes = 8 * snapshotChunkBytes

	// These bound the queues' transfers. The metadata's never wait: it has at most one for each peer.
	maxSnapshotsToPeer   = 4
	maxSnapshotsSent     = 16 // by a node
	maxSnapshotsReceived = 8
	// maxShipmentsToPeer bounds the transfers that are sending their bodies, which is most of their bytes.
	maxShipmentsToPeer = 2

	// snapshotTimeout is how long an open snapshot, which pins old data, waits for a silent follower.
	snapshotTimeout = 5 * time.Second
)

var errTransferInterrupted = errors.New("the snapshot's transfer was interrupted")

// InstallSnapshot brings a follower up to a snapshot. After a failure it closes the snapshot, waits for
// the follower, and reports a refusal. That, unlike an error, makes raft start again by itself, with
// its newest snapshot.
func (t transport) InstallSnapshot(server raft.ServerID, _ raft.ServerAddress, request *raft.InstallSnapshotRequest, response *raft.InstallSnapshotResponse, data io.Reader) error {
	l, f := t.follower(server, request.Term)
	if f == nil {
		return ErrNotLeading
	}
	snapshot := data.(*openSnapshot) // raft passes on what store.Open returned
	answer, err := l.sendSnapshot(f, request, snapshot.Reader)
	if err != nil {
		if f.ctx.Err() == nil {
			t.group.host.log.Debug("sending a snapshot failed", "group", t.group.config.ID, "to", f.id, "error", err)
		}
		_ = snapshot.Close() // it was only read
		answer, err = l.holds(f.ctx, f, position{request.LastLogIndex, request.LastLogTerm})
		if err != nil {
			return err
		}
	}
	*response = raft.InstallSnapshotResponse{Term: answer.term, Success: answer.success}
	return nil
}

func (l *leaderState) sendSnapshot(f *follower, request *raft.InstallSnapshotRequest, snapshot io.Reader) (reply, error) {
	g := l.group
	g.snapshotsSending.Add(1)
	defer g.snapshotsSending.Add(-1)
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	go g.cancelIfSilent(ctx, f.id, cancel)

	// The follower may hold that entry already, or have no replica to take the bodies.
	at := position{request.LastLogIndex, request.LastLogTerm}
	asking, stopAsking := context.WithTimeout(ctx, snapshotTimeout)
	defer stopAsking()
	if answer, err := l.holds(asking, f, at); err != nil || answer.success || answer.term > l.term {
		return answer, err
	}

	// The peer's limit comes first, so that what waits for one peer does not use up the node's.
	for _, limit := range []*semaphore.Weighted{f.budget.snapshots, g.host.snapshotsSent} {
		release, err := g.acquireTransfer(ctx, limit)
		if err != nil {
			return reply{}, err
		}
		defer release()
	}
	offer := &message{kind: kindSnapshot, term: l.term, position: at, snapshot: &snapshotOffer{
		incarnation:        g.host.mesh.Peer(f.id.Node).Incarnation,
		size:               request.Size,
		configurationIndex: request.ConfigurationIndex,
		configuration:      request.Configuration,
	}}
	var answer reply
	err := g.shipBodies(ctx, f, snapshot)
	if err == nil {
		answer, err = g.streamSnapshot(ctx, f.id, offer, snapshot)
	}
	switch {
	case err == nil && answer.success:
		l.matched(f, at)
	case err != nil && ctx.Err() == nil && !errors.Is(err, errTransferInterrupted):
		g.host.log.Warn("cannot send a snapshot yet", "group", g.config.ID, "to", f.id, "error", err)
	}
	return answer, err
}

// acquireTransfer waits until a limit on transfers allows one more.
func (g *Group) acquireTransfer(ctx context.Context, limit *semaphore.Weighted) (release func(), err error) {
	if g.config.ID == MetadataGroup {
		return func() {}, nil
	}
	if err := limit.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	return func() { limit.Release(1) }, nil
}

// shipBodies sends the bodies that a snapshot refers to. They must be durable on the follower before
// the snapshot is, or a crash would leave it pointing at nothing.
func (g *Group) shipBodies(ctx context.Context, f *follower, snapshot io.Reader) error {
	if g.config.ShipBodies == nil {
		return nil
	}
	release, err := g.acquireTransfer(ctx, f.budget.shipments)
	if err != nil {
		return err
	}
	defer release()
	if err := g.config.ShipBodies(ctx, f.id, snapshot); err != nil {
		return fmt.Errorf("ship its bodies: %w", err)
	}
	return nil
}

// streamSnapshot offers a snapshot, sends its chunks as the follower asks for them, and returns the
// follower's reply. No chunk is sent twice: after a loss the transfer fails.
func (g *Group) streamSnapshot(ctx context.Context, to ReplicaID, offer *message, snapshot io.Reader) (reply, error) {
	c := g.beginCall(to, offer)
	defer g.endCall(c)
	g.send(to, offer)
	var sent int64
	for {
		select {
		case <-c.credited:
			for size := offer.snapshot.size; sent < min(c.credit.Load(), size); {
				data := make([]byte, min(snapshotChunkBytes, size-sent)) // the mesh keeps it
				if _, err := io.ReadFull(snapshot, data); err != nil {
					return reply{}, fmt.Errorf("read it at offset %d of %d: %w", sent, size, err)
				}
				g.send(to, &message{kind: kindChunk, call: c.id, offset: sent, data: data})
				sent += int64(len(data))
			}
		case <-c.interrupted:
			// Often nothing was lost, and a long transfer should not begin again for that. The empty chunk
			// shows the follower whether it has all so far, and the probe shows if it has no transfer.
			g.send(to, &message{kind: kindChunk, call: c.id, offset: sent})
			g.host.probe(to.Node, offer.address, c.id)
		case r := <-c.replies:
			if r.outcome != outcomeServed {
				return reply{}, errTransferInterrupted
			}
			return r, nil
		case <-ctx.Done():
			return reply{}, ctx.Err()
		}
	}
}

func (g *Group) cancelIfSilent(ctx context.Context, id ReplicaID, cancel func()) {
	ticker := time.NewTicker(snapshotTimeout / 5)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			if peer := g.host.mesh.Peer(id.Node); peer.Silent > snapshotTimeout || peer.Condition == mesh.DiskStalled {
				cancel()
			}
		}
	}
}
