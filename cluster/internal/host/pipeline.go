package host

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/raft"
	"golang.org/x/sync/semaphore"
)

const (
	// pipelineDepth bounds the appends that are in flight to one follower.
	pipelineDepth = 128
	// A follower that is nearer than pipelineRoundTrip gets no pipeline. Its replies wait for its disk rather than
	// for the network, so it is better served by fewer and longer appends.
	pipelineRoundTrip = time.Millisecond
)

var errPipelineEnded = errors.New("the follower must be sent one append at a time")

// A pipeline sends a follower each append without waiting for the reply to the one before.
//
// It serves only the case in which all goes well: the follower keeps up, the peer's budget has room, and no append
// is lost or refused. Anything else ends it. Raft then goes on from the last entry that it has seen stored, one
// append at a time, and that path can wait, repeat and step back.
type pipeline struct {
	leader   *leaderState
	follower *follower
	inFlight chan raft.AppendFuture // of *pipelinedAppend, oldest first
	slots    *semaphore.Weighted    // one is held for each append, until it is known to have succeeded
	ctx      context.Context        // ends when one has failed
	fail     context.CancelFunc
}

// AppendEntriesPipeline is called after each append that succeeds. A pipeline costs a goroutine, so it is offered only
// once entries have had to wait for a reply, and not to a follower that is a whole request behind.
func (t transport) AppendEntriesPipeline(server raft.ServerID, _ raft.ServerAddress) (raft.AppendPipeline, error) {
	g := t.group
	l := g.leader.Load()
	if l == nil || g.config.ID == MetadataGroup {
		return nil, raft.ErrPipelineReplicationNotSupported
	}
	_, f := t.follower(server, l.term)
	if f == nil || g.host.mesh.Peer(f.id.Node).RoundTrip < pipelineRoundTrip {
		return nil, raft.ErrPipelineReplicationNotSupported
	}
	if waiting := g.store.last().index - l.storedBy(f.id); waiting == 0 || waiting >= queueBatchEntries {
		return nil, raft.ErrPipelineReplicationNotSupported
	}
	p := &pipeline{leader: l, follower: f, inFlight: make(chan raft.AppendFuture, pipelineDepth), slots: semaphore.NewWeighted(pipelineDepth)}
	p.ctx, p.fail = context.WithCancel(f.ctx)
	return p, nil
}

// AppendEntries returns no future: raft takes those from Consumer.
func (p *pipeline) AppendEntries(request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) (raft.AppendFuture, error) {
	if request.Term != p.leader.term || p.ctx.Err() != nil {
		return nil, errPipelineEnded
	}
	if len(request.Entries) == 0 {
		return nil, nil
	}
	// Raft makes one request each time that the log grows, so what a full one has left out might never be sent.
	if len(request.Entries) < queueBatchEntries && p.slots.TryAcquire(1) {
		if sent := p.trySend(request); sent != nil {
			p.inFlight <- &pipelinedAppend{pipeline: p, sent: sent, request: request, response: response, start: time.Now()}
			return nil, nil
		}
		p.slots.Release(1)
	}
	// Raft stops reading replies at the error, and would send again what is still in flight.
	clear(request.Entries)
	_ = p.slots.Acquire(p.ctx, pipelineDepth) // or one of them has failed
	return nil, errPipelineEnded
}

// trySend returns nil if the request would have to wait, or to go in parts.
func (p *pipeline) trySend(request *raft.AppendEntriesRequest) *sentAppend {
	l, f, g := p.leader, p.follower, p.leader.group
	commit, ok := l.commitIndex()
	if !ok {
		return nil
	}
	u := &unsent{entries: request.Entries}
	if len(u.nextPart()) < len(u.entries) {
		return nil
	}
	m := &message{
		kind: kindAppend, address: g.addressTo(f.id), term: l.term,
		position: position{request.PrevLogEntry, request.PrevLogTerm}, commit: commit, entries: request.Entries,
	}
	grant := f.budget.grantFor(m, u) // for the whole entries, which raft's request keeps in memory until the reply
	if elided := g.elideBodies(m.entries, commit, f.id.Node); elided != nil {
		m.entries = elided
	}
	if !grant.tryAcquire() {
		return nil
	}
	sent := g.beginAppend(f, m, grant)
	if !sent.queued {
		sent.end()
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	f.sending(lastOf(request.Entries).index, commit)
	return sent
}

func (p *pipeline) Consumer() <-chan raft.AppendFuture { return p.inFlight }

// Close lets the appends that raft has not looked at leave the link, so that none is on it twice.
func (p *pipeline) Close() error {
	p.fail()
	var rest []*pipelinedAppend
	for future, ok := tryReceive(p.inFlight); ok; future, ok = tryReceive(p.inFlight) {
		rest = append(rest, future.(*pipelinedAppend))
	}
	for _, a := range rest { // first, or each that a broken link has lost would take a round trip of its own
		if _, interrupted := tryReceive(a.sent.call.interrupted); interrupted {
			a.sent.probe()
		}
	}
	for _, a := range rest {
		_, _ = a.awaitReply() // raft will send it again
	}
	// Raft now waits for the log to grow before it sends anything, and the queue may have no more to write.
	if p.follower.ctx.Err() == nil {
		p.leader.group.raft.Barrier(0)
	}
	return nil
}

// A pipelinedAppend is handed to raft as soon as it is sent, and makes raft wait when that asks for the response.
// To hand it over only then would take another goroutine for each follower.
type pipelinedAppend struct {
	pipeline *pipeline
	sent     *sentAppend // nil once it has a response
	request  *raft.AppendEntriesRequest
	response *raft.AppendEntriesResponse
	start    time.Time
}

func (a *pipelinedAppend) Start() time.Time                    { return a.start }
func (a *pipelinedAppend) Request() *raft.AppendEntriesRequest { return a.request }

// Error is always nil. Raft does not look at it, so a failure has to be a response without success.
func (a *pipelinedAppend) Error() error {
	a.Response()
	return nil
}

func (a *pipelinedAppend) Response() *raft.AppendEntriesResponse {
	if a.sent == nil {
		return a.response
	}
	p := a.pipeline
	answer, err := a.awaitReply()
	success := err == nil && answer.success && p.leader.countCopy(p.follower, lastOf(a.request.Entries)) == nil
	if success {
		p.slots.Release(1)
	} else {
		p.fail()
	}
	a.sent, *a.response = nil, raft.AppendEntriesResponse{Term: answer.term, Success: success}
	return a.response
}

func (a *pipelinedAppend) awaitReply() (reply, error) {
	defer a.sent.end()
	return a.sent.await(a.pipeline.follower.ctx)
}
