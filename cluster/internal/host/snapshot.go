package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/cluster/internal/mesh"
)

const (
	// maxSnapshotBytes leaves room for the header in the mesh's largest message.
	maxSnapshotBytes = 1<<30 - 1<<20
	// snapshotTimeout is how long an open snapshot, which pins old data, waits for a silent follower.
	snapshotTimeout = 5 * time.Second
)

// InstallSnapshot brings a follower up to a snapshot. After a failure it closes the snapshot, waits for
// the follower, and reports a refusal. That, unlike an error, makes raft start again by itself, with
// its newest snapshot.
func (t transport) InstallSnapshot(server raft.ServerID, _ raft.ServerAddress, request *raft.InstallSnapshotRequest, response *raft.InstallSnapshotResponse, data io.Reader) error {
	l, f := t.follower(server, request.Term)
	if f == nil {
		return ErrNotLeading
	}
	snapshot := data.(*openSnapshot)
	answer, err := l.sendSnapshot(f, request, snapshot.Reader)
	if err != nil {
		if f.ctx.Err() == nil {
			t.group.host.log.Debug("sending a snapshot failed", "group", t.group.config.ID, "to", f.id, "error", err)
		}
		_ = snapshot.Close() // it was only read
		if answer, err = l.append(f.ctx, f, position{request.LastLogIndex, request.LastLogTerm}, nil); err != nil {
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
	go g.abandonIfSilent(ctx, f.id, cancel)

	// The follower may hold that entry already, or have no replica to take the bodies.
	at := position{request.LastLogIndex, request.LastLogTerm}
	asking, stopAsking := context.WithTimeout(ctx, snapshotTimeout)
	defer stopAsking()
	if answer, err := l.append(asking, f, at, nil); err != nil || answer.success || answer.term > l.term {
		return answer, err
	}

	offer, err := g.prepareOffer(ctx, f.id, request, snapshot)
	if err != nil {
		if ctx.Err() == nil {
			g.host.log.Warn("cannot send a snapshot yet", "group", g.config.ID, "to", f.id, "error", err)
		}
		return reply{}, err
	}
	answer, err := g.call(ctx, f.id, &message{kind: kindSnapshot, term: l.term, position: at, snapshot: offer})
	if err == nil && answer.success {
		l.matched(f, at)
	}
	return answer, err
}

// prepareOffer ships the bodies that a snapshot refers to. They must be durable on the follower
// before the snapshot is, or a crash would leave it pointing at nothing.
func (g *Group) prepareOffer(ctx context.Context, to ReplicaID, request *raft.InstallSnapshotRequest, snapshot io.Reader) (*snapshotOffer, error) {
	if request.Size > maxSnapshotBytes {
		return nil, fmt.Errorf("its %d bytes are over the limit of %d", request.Size, maxSnapshotBytes)
	}
	if g.config.ShipBodies != nil {
		shipments := g.host.throttleOf(to.Node).shipments
		if err := shipments.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer shipments.Release(1)
	}
	offer := &snapshotOffer{
		run:                g.host.mesh.Peer(to.Node).Incarnation,
		configurationIndex: request.ConfigurationIndex,
		configuration:      request.Configuration,
		state:              make([]byte, request.Size),
	}
	if _, err := io.ReadFull(snapshot, offer.state); err != nil {
		return nil, fmt.Errorf("read it: %w", err)
	}
	if g.config.ShipBodies != nil {
		if err := g.config.ShipBodies(ctx, to, snapshot); err != nil {
			return nil, fmt.Errorf("ship its bodies: %w", err)
		}
	}
	return offer, nil
}

func (g *Group) abandonIfSilent(ctx context.Context, id ReplicaID, abandon func()) {
	ticker := time.NewTicker(snapshotTimeout / 5)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			if peer := g.host.mesh.Peer(id.Node); peer.Silent > snapshotTimeout || peer.Condition == mesh.DiskStalled {
				abandon()
			}
		}
	}
}

// install runs in the inbox.
func (in *inbox) install(m *message) (reply, error) {
	g := in.group
	if err := g.snapshotting.Acquire(g.ctx, 1); err != nil {
		return reply{}, err
	}
	defer g.snapshotting.Release(1)
	// Raft would install a snapshot that the log already covers, and roll the FSM back.
	answer, err := in.append(&message{sender: m.sender, term: m.term, position: m.position, commit: m.position.index})
	if err != nil || answer.success || answer.term > m.term || m.snapshot.run != g.host.mesh.Peer(g.config.Self.Node).Incarnation {
		return answer, err
	}
	if s, ok := g.config.Storage.(InstallingStorage); ok {
		s.ExpectInstall(m.position.index)
	}
	response, err := ask[raft.InstallSnapshotResponse](in, &raft.InstallSnapshotRequest{
		RPCHeader: in.headerOf(m.sender), SnapshotVersion: raft.SnapshotVersionMax, Term: m.term,
		LastLogIndex: m.position.index, LastLogTerm: m.position.term,
		Configuration: m.snapshot.configuration, ConfigurationIndex: m.snapshot.configurationIndex,
		Size: int64(len(m.snapshot.state)),
	}, bytes.NewReader(m.snapshot.state))
	if err == nil && response.Success {
		err = errors.Join(g.store.loadSnapshot(), g.store.finishInstall())
		g.loadMembers()
		g.changed()
	}
	if err != nil {
		if g.ctx.Err() == nil {
			g.host.log.Error("installing a snapshot failed", "group", g.config.ID, "error", err)
		}
		return answer, nil
	}
	return reply{term: response.Term, success: response.Success}, nil
}
