package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/work"
)

// chunkTimeout is how long a follower waits for a snapshot's next chunk. It is a last resort, since an
// election or the leader's next request ends a transfer at once, so it is long enough for a full link.
const chunkTimeout = 30 * time.Second

// install serves the offer of a snapshot. It runs in the inbox.
func (in *inbox) install(m *message) (reply, error) {
	g := in.group
	if err := g.snapshotting.Acquire(g.ctx, 1); err != nil {
		return reply{}, err
	}
	defer g.snapshotting.Release(1)
	// Raft would install a snapshot that the log already covers, and roll the FSM back.
	answer, err := in.append(&message{sender: m.sender, term: m.term, position: m.position, commit: m.position.index})
	if err != nil || answer.success || answer.term > m.term {
		return answer, err
	}
	// Bodies that were shipped before this node restarted may have been dropped as unneeded.
	if m.snapshot.incarnation != g.host.mesh.Peer(g.config.Self.Node).Incarnation {
		return answer, nil
	}
	response, err := in.receiveSnapshot(m)
	switch {
	case err == nil:
		return reply{term: response.Term, success: response.Success}, nil
	case g.stopped():
		return reply{}, ErrStopped
	case errors.Is(err, errTransferInterrupted):
		g.host.log.Debug("receiving a snapshot failed", "group", g.config.ID, "error", err)
	default:
		g.host.log.Error("installing a snapshot failed", "group", g.config.ID, "error", err)
	}
	return answer, nil
}

// receiveSnapshot has raft copy a snapshot from the leader's chunks to the Storage, and restore it.
func (in *inbox) receiveSnapshot(m *message) (*raft.InstallSnapshotResponse, error) {
	g := in.group
	stream := in.beginStream(m)
	defer in.endStream()
	release, err := g.acquireTransfer(stream.ctx, g.host.snapshotsReceived)
	if err != nil {
		return nil, errTransferInterrupted
	}
	defer release()
	if s, ok := g.config.Storage.(InstallingStorage); ok {
		s.ExpectInstall(m.position.index)
	}
	stream.grant(snapshotWindowBytes)
	response, err := ask[raft.InstallSnapshotResponse](in, &raft.InstallSnapshotRequest{
		RPCHeader: in.headerOf(m.sender), SnapshotVersion: raft.SnapshotVersionMax, Term: m.term,
		LastLogIndex: m.position.index, LastLogTerm: m.position.term,
		Configuration: m.snapshot.configuration, ConfigurationIndex: m.snapshot.configurationIndex,
		Size: m.snapshot.size,
	}, stream)
	switch {
	case err != nil:
		in.haltIfStored(m.position, err)
	case response.Success:
		err = errors.Join(g.store.loadSnapshot(), g.store.finishInstall())
		g.loadMembers()
		g.changed()
	}
	return response, err
}

// haltIfStored follows a failed install. If the Storage has taken the snapshot and the FSM has not, raft
// goes on counting on entries that the snapshot has replaced, and would panic when it came to apply them.
func (in *inbox) haltIfStored(snapshot position, cause error) {
	g := in.group
	if g.config.Halted == nil || g.stopped() {
		return
	}
	if stored, err := newestSnapshot(g.config.Storage); err != nil || stored == snapshot {
		g.halt(fmt.Errorf("install the snapshot at entry %d: %w", snapshot.index, cause))
	}
}

// A snapshotStream is a snapshot on its way in. Raft's main goroutine reads it, and serves no vote or
// append meanwhile, so a request that makes the transfer pointless ends it.
type snapshotStream struct {
	group  *Group
	offer  message
	ctx    context.Context
	cancel context.CancelFunc
	chunks chan []byte  // has capacity for all that is granted
	credit atomic.Int64 // the offset up to which the leader may send

	received int64 // guarded by inbox.mu

	// Only the reader touches these.
	taken int64  // from chunks
	rest  []byte // of the last one taken
}

func (in *inbox) beginStream(offer *message) *snapshotStream {
	s := &snapshotStream{group: in.group, offer: *offer, chunks: make(chan []byte, snapshotWindowBytes/snapshotChunkBytes)}
	s.ctx, s.cancel = context.WithCancel(in.group.ctx)
	in.mu.Lock()
	defer in.mu.Unlock()
	in.stream = s
	if slices.ContainsFunc(in.queue, s.supersededBy) {
		s.cancel()
	}
	return s
}

func (in *inbox) endStream() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.stream.cancel()
	in.stream = nil
}

// supersededBy reports whether a request shows that the transfer is over: there is an election or a
// later leader, or this leader, which makes one call at a time, has moved on to another.
func (s *snapshotStream) supersededBy(m message) bool {
	nextCall := m.term == s.offer.term && m.call > s.offer.call && (m.kind == kindAppend || m.kind == kindSnapshot)
	return nextCall || m.kind == kindCampaign || m.term > s.offer.term
}

// putChunk runs on the mesh's reader. An empty chunk asks for the credit again.
func (in *inbox) putChunk(m *message) {
	in.mu.Lock()
	defer in.mu.Unlock()
	s := in.stream
	if s == nil || m.sender != s.offer.sender || m.call != s.offer.call {
		return
	}
	switch end := m.offset + int64(len(m.data)); {
	case m.offset != s.received || end > s.offer.snapshot.size:
		s.cancel() // a chunk was lost, or is not of this snapshot
	case len(m.data) == 0:
		s.sendCredit()
	case work.Offer(s.chunks, m.data):
		s.received = end
	default:
		s.cancel() // the leader has exceeded its credit
	}
}

func (s *snapshotStream) grant(offset int64) {
	s.credit.Store(offset)
	s.sendCredit()
}

func (s *snapshotStream) sendCredit() {
	s.group.send(s.offer.sender, &message{kind: kindCredit, call: s.offer.call, offset: s.credit.Load()})
}

// Read keeps failing once it has failed: raft reads on after an error, to drain the stream.
func (s *snapshotStream) Read(b []byte) (int, error) {
	if len(s.rest) == 0 {
		if err := s.nextChunk(); err != nil {
			return 0, err
		}
	}
	n := copy(b, s.rest)
	s.rest = s.rest[n:]
	return n, nil
}

func (s *snapshotStream) nextChunk() error {
	size := s.offer.snapshot.size
	if s.taken == size {
		return io.EOF
	}
	if s.ctx.Err() != nil {
		return errTransferInterrupted
	}
	select {
	case s.rest = <-s.chunks:
		s.taken += int64(len(s.rest))
		if s.credit.Load() < size {
			s.grant(s.taken + snapshotWindowBytes)
		}
		return nil
	case <-time.After(chunkTimeout):
		s.cancel()
	case <-s.ctx.Done():
	}
	return errTransferInterrupted
}
