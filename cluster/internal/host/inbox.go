package host

import (
	"io"
	"slices"
	"sync"

	"github.com/hashicorp/raft"
)

// An inbox hands a replica's requests to its raft, one at a time. It has a goroutine only while it
// has work, so an idle replica has none.
type inbox struct {
	group    *Group
	toRaft   chan raft.RPC
	fromRaft chan raft.RPCResponse
	workFunc func() // in.work, bound once so that starting it allocates nothing
	worker   sync.WaitGroup

	// Only the worker touches the last sender's header.
	sender ReplicaID
	header raft.RPCHeader

	mu sync.Mutex
	// queue holds at most one request of each kind from each sender: a later one means that the
	// earlier is no longer waited for. The exceptions are probes, with one for each call, and a pipeline's
	// appends, each of which continues the one before.
	queue           []message
	stream          *snapshotStream // nil unless a snapshot is being received
	working, closed bool
}

// anonymous heads the requests that this node makes of its own raft.
var anonymous = raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}

func (in *inbox) init(g *Group) {
	in.group, in.workFunc = g, in.work
	in.toRaft, in.fromRaft = make(chan raft.RPC, 1), make(chan raft.RPCResponse, 1)
}

// put never blocks.
func (in *inbox) put(m message) {
	in.mu.Lock()
	defer in.mu.Unlock()
	host := in.group.host
	if in.closed {
		host.decline(&m, outcomeAbsent)
		return
	}
	if in.stream != nil && in.stream.supersededBy(m) {
		in.stream.cancel()
	}
	if m.kind == kindProbe && slices.ContainsFunc(in.queue, m.replaces) {
		return // the one that waits will answer for both
	}
	if !slices.ContainsFunc(in.queue, m.continues) {
		in.queue = slices.DeleteFunc(in.queue, func(earlier message) bool {
			replaced := m.replaces(earlier)
			if replaced {
				host.decline(&earlier, outcomeLost)
			}
			return replaced
		})
	}
	in.queue = append(in.queue, m)
	if !in.working {
		in.working = true
		in.worker.Add(1)
		go in.workFunc()
	}
}

// replaces reports whether a request makes an earlier one that still waits unnecessary.
func (m *message) replaces(earlier message) bool {
	return m.kind == earlier.kind && m.sender == earlier.sender && (m.kind != kindProbe || m.call == earlier.call)
}

// continues reports whether both are appends of one leadership, and this one's entries follow the other's.
func (m *message) continues(earlier message) bool {
	return m.kind == kindAppend && earlier.kind == kindAppend && m.sender == earlier.sender && m.term == earlier.term &&
		len(m.entries) > 0 && len(earlier.entries) > 0 && m.position == lastOf(earlier.entries)
}

// take adds the next request to taken, with all the appends that continue it.
func (in *inbox) take(taken []message) []message {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.working = len(in.queue) > 0
	if !in.working {
		return taken
	}
	n := 1
	for n < len(in.queue) && in.queue[n].continues(in.queue[n-1]) {
		n++
	}
	taken = append(taken, in.queue[:n]...)
	in.queue = slices.Delete(in.queue, 0, n)
	return taken
}

func (in *inbox) close() {
	in.mu.Lock()
	for i := range in.queue {
		in.group.host.decline(&in.queue[i], outcomeAbsent)
	}
	in.closed, in.queue = true, nil
	in.mu.Unlock()
	in.worker.Wait()
}

func (in *inbox) work() {
	defer in.worker.Done()
	for taken := in.take(make([]message, 0, 1)); len(taken) > 0; taken = in.take(taken[:0]) {
		if kind := taken[0].kind; kind == kindAppend || kind == kindNotice {
			in.serveAppends(taken)
		} else {
			in.serve(&taken[0])
		}
	}
}

// serveAppends hands raft consecutive appends as one, so that they share a sync. Each gets the reply to the whole.
func (in *inbox) serveAppends(appends []message) {
	whole := 0
	for whole < len(appends) && in.group.restoreBodies(appends[whole].entries) {
		whole++
	}
	if whole > 0 {
		joined := appends[0]
		for _, next := range appends[1:whole] {
			joined.entries, joined.commit = append(joined.entries, next.entries...), next.commit
		}
		answer, err := in.append(&joined)
		for i := range whole {
			in.answer(&appends[i], answer, err)
		}
	}
	for i := whole; i < len(appends); i++ {
		in.answer(&appends[i], reply{outcome: outcomeWantsWhole}, nil)
	}
}

func (in *inbox) serve(m *message) {
	var answer reply
	var err error
	switch m.kind {
	case kindVote:
		answer, err = in.vote(m)
	case kindSnapshot:
		answer, err = in.install(m)
	case kindProbe:
		answer.outcome = outcomeLost // whatever came before it has been answered
	case kindCampaign:
		in.serveCampaign(m)
		return
	case kindStepDown:
		_ = in.follow(m.term) // fails only at Stop
		return
	}
	in.answer(m, answer, err)
}

func (in *inbox) answer(m *message, answer reply, err error) {
	switch {
	case err != nil || in.group.stopped():
		in.group.host.decline(m, outcomeAbsent)
	case m.kind != kindNotice || answer.term != m.term:
		in.group.host.answer(m, answer)
	}
}

// ask has raft's main goroutine serve a request. Raft never answers one that is queued at shutdown.
func ask[Response, Request any](in *inbox, request *Request, data io.Reader) (*Response, error) {
	ctx := in.group.ctx
	if ctx.Err() != nil {
		return nil, ErrStopped
	}
	in.toRaft <- raft.RPC{Command: request, Reader: data, RespChan: in.fromRaft} // it is empty: the last was answered
	select {
	case r := <-in.fromRaft:
		if ctx.Err() != nil { // the answer may rest on a placeholder: see store.GetLog
			return nil, ErrStopped
		}
		response, _ := r.Response.(*Response)
		return response, r.Error
	case <-ctx.Done():
		return nil, ErrStopped
	}
}

func (in *inbox) headerOf(sender ReplicaID) raft.RPCHeader {
	if sender != in.sender {
		id := []byte(sender.String())
		in.sender, in.header = sender, raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: id, Addr: id}
	}
	return in.header
}

func (in *inbox) append(m *message) (reply, error) {
	g := in.group
	request := appendRequest(m, g.store.snapshotAt().index)
	request.RPCHeader = in.headerOf(m.sender)
	response, err := ask[raft.AppendEntriesResponse](in, request, nil)
	if err != nil {
		return reply{}, err
	}
	reconfigured := g.store.reconfigured.Swap(false)
	if reconfigured {
		g.loadMembers()
		g.changed()
	}
	if response.Term == m.term {
		g.hear(heard{m.sender, m.term, response.Success && request.LeaderCommitIndex == m.commit})
	}
	return reply{term: response.Term, lastIndex: response.LastLog, success: response.Success, noBackoff: response.NoRetryBackoff}, nil
}

// appendRequest rewrites an append so that raft handles it correctly after a snapshot (hashicorp/raft#697).
func appendRequest(m *message, snapshotIndex uint64) *raft.AppendEntriesRequest {
	previous, entries := m.position, m.entries
	// Raft limits the commit index only to its own last entry, which may be a deposed leader's.
	commit := min(m.commit, previous.index+uint64(len(entries)))
	// What a snapshot covers is committed, so it matches; but raft refuses a predecessor that it cannot read.
	if previous.index <= snapshotIndex {
		entries = entries[min(snapshotIndex-previous.index, uint64(len(entries))):]
		previous = position{}
	}
	return &raft.AppendEntriesRequest{
		Term: m.term, PrevLogEntry: previous.index, PrevLogTerm: previous.term, Entries: entries, LeaderCommitIndex: commit,
	}
}

// vote marks every request as a transfer. Raft would otherwise refuse it for as long as it remembers a
// leader, and the candidate's pre-vote has already shown that a majority sees none.
func (in *inbox) vote(m *message) (reply, error) {
	header := in.headerOf(m.sender)
	// Raft refuses a candidate whose ID its configuration lacks. That shields a leader from removed
	// replicas, but without a leader it is this log that may be behind, and its vote that is needed.
	if in.group.Status().Leader == 0 {
		header.ID = nil
	}
	response, err := ask[raft.RequestVoteResponse](in, &raft.RequestVoteRequest{
		RPCHeader: header, Term: m.term,
		LastLogIndex: m.position.index, LastLogTerm: m.position.term, LeadershipTransfer: true,
	}, nil)
	if err != nil {
		return reply{}, err
	}
	return reply{term: response.Term, success: response.Granted}, nil
}

// follow makes raft a follower of nobody in a term, unless it is past that term, or is a candidate in it.
func (in *inbox) follow(term uint64) error {
	_, err := ask[raft.AppendEntriesResponse](in, &raft.AppendEntriesRequest{RPCHeader: anonymous, Term: term}, nil)
	return err
}

// barrier returns when raft has finished what it was doing. Term 0 is always over, so nothing changes.
func (in *inbox) barrier() error { return in.follow(0) }
