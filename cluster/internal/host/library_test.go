package host

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// The tests in this file run hashicorp/raft without the host. Each checks behaviour that the host relies
// on and that the library does not promise. docs/raft.md says what rests on each.

const (
	checkedVersion = "v1.7.3"
	moduleRoot     = "../../.."
)

func TestLibraryIsTheVersionThatWasChecked(t *testing.T) {
	goMod, err := os.ReadFile(filepath.Join(moduleRoot, "go.mod"))
	if err != nil {
		t.Fatal(err)
	}
	// A replace directive makes a second line, or a longer one.
	lines := regexp.MustCompile(`github\.com/hashicorp/raft[ \t].*`).FindAllString(string(goMod), -1)
	if want := "github.com/hashicorp/raft " + checkedVersion; !slices.Equal(lines, []string{want}) {
		t.Fatalf("go.mod has %q, but Warren was checked against %s and relies on behaviour that the library does not "+
			"promise. Another version can lose confirmed messages. Follow \"Changing the version\" in docs/raft.md: read the "+
			"library's changes beside each row of that page, run the longer tests, and only then change checkedVersion.", lines, checkedVersion)
	}
}

func TestEveryTestThatTheRaftPageNamesExists(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(moduleRoot, "docs", "raft.md"))
	if err != nil {
		t.Fatal(err)
	}
	var tests []byte
	for _, dir := range []string{"cluster", "quorum"} {
		err := filepath.WalkDir(filepath.Join(moduleRoot, dir), func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, "_test.go") {
				return err
			}
			source, err := os.ReadFile(path)
			tests = append(tests, source...)
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range regexp.MustCompile(`\bTest[A-Z]\w+`).FindAll(page, -1) {
		if !bytes.Contains(tests, fmt.Appendf(nil, "func %s(", name)) {
			t.Errorf("docs/raft.md names %s, which does not exist", name)
		}
	}
}

// A bareRaft is replica 1 of three, configured as the host would. It is its own storage, transport and
// state machine, and records what the library does with them. Its peers grant every vote.
type bareRaft struct {
	*testing.T
	*raft.InmemStore
	*raft.InmemSnapshotStore
	transport
	raft     *raft.Raft
	requests chan raft.RPC
	accept   chan struct{} // each value lets one append of entries succeed
	stopping chan struct{}

	mu       sync.Mutex
	calls    []string
	applied  []*raft.Log
	noVoters bool
	pipeline *barePipeline // is offered once
}

func threeVoters() (c raft.Configuration) {
	for _, id := range on(1, 2, 3) {
		c.Servers = append(c.Servers, raft.Server{Suffrage: raft.Voter, ID: id.serverID(), Address: id.serverAddress()})
	}
	return c
}

func withBareRaft(t *testing.T, test func(*bareRaft)) {
	synctest.Test(t, func(t *testing.T) {
		g := &Group{host: &Host{raftLog: hclog.NewNullLogger()}, config: GroupConfig{ID: 1, Self: on(1)[0]}}
		b := &bareRaft{
			T: t, InmemStore: raft.NewInmemStore(), InmemSnapshotStore: raft.NewInmemSnapshotStore(), transport: transport{g},
			requests: make(chan raft.RPC), accept: make(chan struct{}), stopping: make(chan struct{}),
		}
		config := g.raftConfig()
		config.TrailingLogs = 0
		err := raft.BootstrapCluster(config, b.InmemStore, b.InmemStore, b, b, threeVoters())
		if err == nil {
			b.raft, err = raft.NewRaft(config, b, b, b, b, b)
		}
		if err != nil {
			t.Fatal(err)
		}
		b.raft.RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
			if state, ok := o.Data.(raft.RaftState); ok {
				time.Sleep(ms) // a library that did not wait for the filter would get ahead of it
				b.record("enter %v", state)
			}
			return false
		}))
		b.calls = nil
		defer func() {
			close(b.stopping)
			_ = b.raft.Shutdown().Error()
		}()
		test(b)
	})
}

func (b *bareRaft) record(format string, args ...any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.calls = append(b.calls, fmt.Sprintf(format, args...))
}

// takeCalls lets the library come to rest, and returns what it has done since the last time.
func (b *bareRaft) takeCalls() []string {
	time.Sleep(time.Minute)
	b.mu.Lock()
	defer b.mu.Unlock()
	calls := b.calls
	b.calls = nil
	return calls
}

func (b *bareRaft) wantCalls(want ...string) {
	b.Helper()
	if got := b.takeCalls(); !slices.Equal(got, want) {
		b.Errorf("the library did\n%q\nwant\n%q", got, want)
	}
}

func (b *bareRaft) serve(request any, data io.Reader) raft.RPCResponse {
	responses := make(chan raft.RPCResponse, 1)
	b.requests <- raft.RPC{Command: request, Reader: data, RespChan: responses}
	return <-responses
}

// append is a leader's request, with one entry for each of the terms given.
func (b *bareRaft) append(term uint64, previous position, commit, first uint64, terms ...uint64) bool {
	request := &raft.AppendEntriesRequest{RPCHeader: anonymous, Term: term, PrevLogEntry: previous.index, PrevLogTerm: previous.term, LeaderCommitIndex: commit}
	for i, term := range terms {
		request.Entries = append(request.Entries, &raft.Log{Index: first + uint64(i), Term: term})
	}
	return b.serve(request, nil).Response.(*raft.AppendEntriesResponse).Success
}

// vote is a request as the inbox words it when it knows no leader.
func (b *bareRaft) vote(candidate string, term uint64, last position) bool {
	return b.serve(&raft.RequestVoteRequest{
		RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, Addr: []byte(candidate)},
		Term:      term, LastLogIndex: last.index, LastLogTerm: last.term, LeadershipTransfer: true,
	}, nil).Response.(*raft.RequestVoteResponse).Granted
}

func (b *bareRaft) timeoutNow() { b.serve(&raft.TimeoutNowRequest{RPCHeader: anonymous}, nil) }

// lead makes it the leader of term 2, with its first entry on its way to both followers.
func (b *bareRaft) lead() {
	b.timeoutNow()
	b.takeCalls()
}

func (b *bareRaft) install(at position, size int64, data io.Reader) raft.RPCResponse {
	return b.serve(&raft.InstallSnapshotRequest{
		RPCHeader: anonymous, SnapshotVersion: raft.SnapshotVersionMax, Term: at.term, LastLogIndex: at.index, LastLogTerm: at.term,
		Configuration: raft.EncodeConfiguration(threeVoters()), ConfigurationIndex: 1, Size: size,
	}, data)
}

func (b *bareRaft) FirstIndex() (uint64, error) { return 0, nil } // as the shared log does

func (b *bareRaft) GetLog(index uint64, entry *raft.Log) error {
	if index == 0 {
		b.record("read 0")
	}
	return b.InmemStore.GetLog(index, entry)
}

func (b *bareRaft) StoreLogs(entries []*raft.Log) error {
	for _, e := range entries {
		b.record("store %d %v", e.Index, e.Type)
	}
	return b.InmemStore.StoreLogs(entries)
}

func (b *bareRaft) DeleteRange(first, last uint64) error {
	b.record("delete %d to %d", first, last)
	return b.InmemStore.DeleteRange(first, last)
}

func (b *bareRaft) SetUint64(key []byte, value uint64) error {
	b.record("set %s %d", key, value)
	return b.InmemStore.SetUint64(key, value)
}

func (b *bareRaft) Set(key, value []byte) error {
	b.record("set %s %s", key, value)
	return b.InmemStore.Set(key, value)
}

func (b *bareRaft) Consumer() <-chan raft.RPC { return b.requests }

func (b *bareRaft) RequestVote(_ raft.ServerID, _ raft.ServerAddress, request *raft.RequestVoteRequest, response *raft.RequestVoteResponse) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	*response = raft.RequestVoteResponse{Term: request.Term, Granted: !b.noVoters}
	return nil
}

// AppendEntries answers an empty append at once. Of the others, it answers only those to replica 2.
func (b *bareRaft) AppendEntries(to raft.ServerID, _ raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	*response = raft.AppendEntriesResponse{Term: request.Term, Success: true}
	if len(request.Entries) == 0 {
		return nil
	}
	var accept <-chan struct{}
	if to == on(2)[0].serverID() {
		accept = b.accept
		b.record("send %d to %d", request.Entries[0].Index, request.Entries[len(request.Entries)-1].Index)
	}
	select {
	case <-accept:
		return nil
	case <-b.stopping:
		return ErrStopped
	}
}

func (b *bareRaft) Apply(e *raft.Log) any {
	b.record("apply %d of term %d", e.Index, e.Term)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.applied = append(b.applied, e)
	return nil
}

func (b *bareRaft) Snapshot() (raft.FSMSnapshot, error) { return machineSnapshot{}, nil }

func (b *bareRaft) Restore(io.ReadCloser) error {
	b.record("restore")
	return nil
}

func TestLibraryStoresTermAndVoteUnderKnownKeysInOrder(t *testing.T) {
	withBareRaft(t, func(b *bareRaft) {
		if !b.vote("two", 5, position{1, 1}) {
			b.Error("the vote was refused")
		}
		b.wantCalls("set "+keyTerm+" 5", "set "+keyVoteTerm+" 5", "set "+keyVoteCandidate+" two")
	})
}

func TestLibraryAppliesRaftsRulesToARewrittenVoteRequest(t *testing.T) {
	withBareRaft(t, func(b *bareRaft) {
		b.serve(&raft.AppendEntriesRequest{
			RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, Addr: []byte("leader")},
			Term:      2, PrevLogEntry: 1, PrevLogTerm: 1, Entries: []*raft.Log{{Index: 2, Term: 2}, {Index: 3, Term: 2}},
		}, nil)
		for _, tc := range []struct {
			name, candidate string
			term            uint64
			last            position
			want            bool
		}{
			{"a known leader and an unknown candidate are no obstacle", "a", 3, position{3, 2}, true},
			{"the same request again", "a", 3, position{3, 2}, true},
			{"a second candidate in the term", "b", 3, position{9, 2}, false},
			{"an earlier term", "b", 2, position{9, 2}, false},
			{"a shorter log", "b", 4, position{2, 2}, false},
			{"a log that ends in an earlier term", "b", 5, position{9, 1}, false},
		} {
			if got := b.vote(tc.candidate, tc.term, tc.last); got != tc.want {
				b.Errorf("%s: granted is %t", tc.name, got)
			}
		}
	})
}

func TestLibraryCampaignsOnTimeoutNowAndReportsEachStateBeforeItActs(t *testing.T) {
	withBareRaft(t, func(b *bareRaft) {
		b.wantCalls() // its own timers do not fire
		b.timeoutNow()
		b.wantCalls("enter Candidate", "set CurrentTerm 2", "set LastVoteTerm 2", "set LastVoteCand "+on(1)[0].String(),
			"enter Leader", "store 2 LogNoop", "send 2 to 2")
		b.append(3, position{2, 2}, 0, 3, 3)
		b.wantCalls("enter Follower", "set CurrentTerm 3", "store 3 LogCommand")
	})
}

func TestLibraryStepsDownForAnEmptyAppendAndChangesNothingElse(t *testing.T) {
	withBareRaft(t, func(b *bareRaft) {
		b.lead()
		b.append(0, position{}, 0, 0) // inbox.barrier
		b.wantCalls()
		b.append(2, position{}, 0, 0) // inbox.follow
		b.wantCalls("enter Follower", "set CurrentTerm 2")
		if b.vote("two", 2, position{9, 2}) || b.raft.CommitIndex() != 0 || b.raft.LastIndex() != 2 {
			b.Errorf("it forgot its own vote, or its log changed: %v", b.raft.Stats())
		}
	})
}

func TestLibraryCandidateLeavesOnlyForALaterTerm(t *testing.T) {
	withBareRaft(t, func(b *bareRaft) {
		b.noVoters = true
		b.lead()
		b.timeoutNow()
		b.append(2, position{}, 0, 0)
		b.wantCalls()
		b.append(3, position{}, 0, 0)
		b.wantCalls("enter Follower", "set CurrentTerm 3")
	})
}

func TestLibraryCommitsOnlyWhenTheTransportReturnsFromAnAppendOfEntries(t *testing.T) {
	withBareRaft(t, func(b *bareRaft) {
		b.lead()
		data := []byte("entry")
		b.raft.Apply(data, 0)
		if err := b.raft.VerifyLeader().Error(); err != nil { // which answered heartbeats are enough for
			b.Error(err)
		}
		b.wantCalls("store 3 LogCommand") // and no second append while the first is unanswered
		if commit := b.raft.CommitIndex(); commit != 0 {
			b.Errorf("commit index %d with no entry on a follower", commit)
		}
		b.accept <- struct{}{}
		b.wantCalls("send 3 to 3")
		b.accept <- struct{}{}
		b.wantCalls("apply 3 of term 2")
		if len(b.applied) != 1 || &b.applied[0].Data[0] != &data[0] {
			b.Error("the state machine was not given the proposal's own bytes")
		}
	})
}

func TestLibraryTakesAnAppendWithoutAPredecessorAndKeepsWhatFollowsIt(t *testing.T) {
	withBareRaft(t, func(b *bareRaft) {
		b.append(2, position{1, 1}, 0, 2, 2, 2, 2)
		b.takeCalls()
		if !b.append(2, position{}, 0, 3, 2) || !b.append(2, position{}, 0, 0) {
			b.Error("an append of an entry that it has, or of none, was refused")
		}
		b.wantCalls()
		b.append(3, position{}, 2, 4, 3, 3)
		b.wantCalls("set CurrentTerm 3", "delete 4 to 4", "store 4 LogCommand", "store 5 LogCommand", "apply 2 of term 2")
	})
}

func TestLibraryDeletesAPrefixFromFirstIndexAndASuffixToTheEnd(t *testing.T) {
	withBareRaft(t, func(b *bareRaft) {
		b.append(2, position{1, 1}, 3, 2, 2, 2, 2, 2)
		b.takeCalls()
		if err := b.raft.Snapshot().Error(); err != nil {
			b.Fatal(err)
		}
		b.wantCalls("delete 0 to 3")
		if snapshots, _ := b.List(); snapshots[0].Index != 3 {
			b.Errorf("the snapshot is at entry %d, not at the last one applied", snapshots[0].Index)
		}
		b.append(3, position{}, 0, 4, 3)
		b.wantCalls("set CurrentTerm 3", "delete 4 to 5", "store 4 LogCommand")
		b.timeoutNow()
		if calls := b.takeCalls(); !slices.Contains(calls, "enter Leader") || slices.Contains(calls, "read 0") {
			b.Errorf("as a leader it did %q", calls)
		}
	})
}

func TestLibraryInstallsOnlyAWholeSnapshotAndKeepsLaterEntries(t *testing.T) {
	withBareRaft(t, func(b *bareRaft) {
		b.append(2, position{1, 1}, 0, 2, 2, 2, 2, 2)
		b.takeCalls()
		broken := io.MultiReader(strings.NewReader("half"), iotest.ErrReader(errTransferInterrupted))
		if err := b.install(position{3, 2}, 8, broken).Error; !errors.Is(err, errTransferInterrupted) {
			b.Errorf("installing from a broken stream gives %v", err)
		}
		if b.install(position{3, 2}, 8, strings.NewReader("half")).Error == nil {
			b.Error("half a snapshot was installed")
		}
		b.wantCalls()
		b.install(position{3, 2}, 5, strings.NewReader("whole"))
		b.wantCalls("restore", "delete 0 to 3")
		if last := b.raft.LastIndex(); last != 5 {
			b.Errorf("the log ends at %d", last)
		}
	})
}

func TestLibraryBootstrapsAndEncodesAConfigurationAsItIsStored(t *testing.T) {
	withBareRaft(t, func(b *bareRaft) {
		var first raft.Log
		if err := b.GetLog(1, &first); err != nil || first.Term != 1 || first.Type != raft.LogConfiguration || !bytes.Equal(first.Data, raft.EncodeConfiguration(threeVoters())) {
			b.Errorf("the first entry is %+v, %v", first, err)
		}
	})
	stored, _ := hex.DecodeString("81a7536572766572739183a741646472657373a162a24944a161a8537566667261676501")
	want := []raft.Server{{Suffrage: raft.Nonvoter, ID: "a", Address: "b"}}
	if got := raft.DecodeConfiguration(stored); !slices.Equal(got.Servers, want) {
		t.Errorf("a stored configuration decodes as %+v", got)
	}
	numbers := []int{int(raft.LogCommand), int(raft.LogNoop), int(raft.LogBarrier), int(raft.LogConfiguration), int(raft.Voter), int(raft.Nonvoter), int(raft.SnapshotVersionMax)}
	if !slices.Equal(numbers, []int{0, 1, 4, 5, 0, 1, 1}) {
		t.Errorf("the library's constants, which are stored and sent, are now %v", numbers)
	}
}

// A barePipeline hands the library each future at once. A future's response waits for a verdict.
type barePipeline struct {
	*bareRaft
	futures  chan raft.AppendFuture
	verdicts chan bool
}

type bareFuture struct {
	*barePipeline
	request *raft.AppendEntriesRequest
}

func (b *bareRaft) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	p := b.pipeline
	if b.pipeline = nil; p == nil {
		return nil, raft.ErrPipelineReplicationNotSupported
	}
	return p, nil
}

func (p *barePipeline) AppendEntries(request *raft.AppendEntriesRequest, _ *raft.AppendEntriesResponse) (raft.AppendFuture, error) {
	if len(request.Entries) == 0 { // the library may have been woken for an entry that it has sent already
		return nil, nil
	}
	p.record("pipe %d to %d", request.Entries[0].Index, lastOf(request.Entries).index)
	p.futures <- bareFuture{p, request}
	return nil, nil
}

func (p *barePipeline) Consumer() <-chan raft.AppendFuture { return p.futures }

func (p *barePipeline) Close() error {
	p.record("close")
	return nil
}

func (bareFuture) Error() error                          { return nil }
func (bareFuture) Start() time.Time                      { return time.Now() }
func (f bareFuture) Request() *raft.AppendEntriesRequest { return f.request }

func (f bareFuture) Response() *raft.AppendEntriesResponse {
	select {
	case success := <-f.verdicts:
		return &raft.AppendEntriesResponse{Success: success}
	case <-f.stopping:
		return new(raft.AppendEntriesResponse)
	}
}

func TestLibraryCountsAPipelinedAppendAtItsResponseAndResumesAfterAFailure(t *testing.T) {
	withBareRaft(t, func(b *bareRaft) {
		p := &barePipeline{b, make(chan raft.AppendFuture, 3), make(chan bool)}
		b.lead()
		b.mu.Lock()
		b.pipeline = p // only now: an empty append may go before the first entry, and would get it
		b.mu.Unlock()
		b.accept <- struct{}{}
		b.takeCalls()
		for index := 3; index <= 5; index++ {
			b.raft.Apply(nil, 0)
			b.wantCalls(fmt.Sprintf("store %d LogCommand", index), fmt.Sprintf("pipe %d to %d", index, index))
		}
		p.verdicts <- true
		b.wantCalls("apply 3 of term 2")
		p.verdicts <- false
		b.wantCalls("close")
		b.raft.Barrier(0)
		b.wantCalls("store 6 LogBarrier", "send 4 to 6")
	})
}
