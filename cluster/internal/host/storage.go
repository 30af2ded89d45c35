package host

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/codec"
)

// Storage is a replica's durable state. It must store any key. It is never treated as monotonic, so
// it must accept a jump in index after a snapshot is installed.
type Storage interface {
	raft.LogStore
	raft.StableStore
	raft.SnapshotStore
}

// LazyStorage is a Storage that lets a leader's fsync overlap with replication. Its entries,
// truncations, terms and votes must become durable in the order in which they were written.
type LazyStorage interface {
	// StoreLogsLazily returns once the entries can be read back, and starts to make them durable.
	StoreLogsLazily([]*raft.Log) error
	WaitDurable(index uint64) error
}

// InstallingStorage is a Storage that can drop old entries in one step with an installed snapshot.
type InstallingStorage interface {
	// ExpectInstall says that the snapshot of that index, if one is made next, replaces the entries up to it.
	ExpectInstall(index uint64)
}

// Raft's keys, and the one under which both halves of a vote are kept.
const (
	keyTerm          = "CurrentTerm"
	keyVoteTerm      = "LastVoteTerm"
	keyVoteCandidate = "LastVoteCand"
	keyVote          = "Vote"
)

const voteVersion = 1

// store is the Storage as raft sees it.
type store struct {
	Storage
	lazy  LazyStorage // nil if the Storage is not one
	group *Group
	disk  *writeTimer

	term atomic.Uint64 // as stored
	// reconfigured is set by each write that may have changed the latest configuration.
	reconfigured atomic.Bool

	// Only raft's main goroutine touches the vote, and why the term could not be stored.
	unsavedTerm            error
	voteTerm, nextVoteTerm uint64
	voteCandidate          []byte

	mu                sync.Mutex
	lastLog, snapshot position
}

func openStore(g *Group) (*store, error) {
	s := &store{Storage: g.config.Storage, group: g, disk: g.host.writeTimerOf(g.config.ID)}
	s.lazy, _ = s.Storage.(LazyStorage)
	if err := errors.Join(s.loadVote(), s.loadSnapshot()); err != nil {
		return nil, err
	}
	if err := s.finishInstall(); err != nil {
		return nil, err
	}
	if err := s.loadLog(); err != nil {
		return nil, err
	}
	term, err := s.Storage.GetUint64([]byte(keyTerm))
	if err != nil && !isMissingKey(err) {
		return nil, fmt.Errorf("read the term: %w", err)
	}
	s.term.Store(max(term, s.last().term)) // the founding entry is written without its term
	return s, nil
}

// isMissingKey follows raft, which knows a missing key by this text.
func isMissingKey(err error) bool { return err.Error() == "not found" }

func (s *store) loadVote() error {
	record, err := s.Storage.Get([]byte(keyVote))
	if err != nil && !isMissingKey(err) {
		return fmt.Errorf("read the vote: %w", err)
	}
	if len(record) == 0 {
		return nil
	}
	s.voteTerm, s.voteCandidate, err = decodeVote(record)
	return err
}

// A vote record is a version byte, the term as a varint, and the candidate's ID as text.
func encodeVote(term uint64, candidate []byte) []byte {
	return append(codec.AppendUint([]byte{voteVersion}, term), candidate...)
}

func decodeVote(record []byte) (term uint64, candidate []byte, err error) {
	r := codec.NewReader(record)
	if version := r.Byte(); version != voteVersion {
		return 0, nil, fmt.Errorf("unknown vote record version %d (this build reads version %d)", version, voteVersion)
	}
	term, candidate = r.Uint(), r.Rest()
	if _, err := parseReplicaID(raft.ServerID(candidate)); err != nil {
		return 0, nil, fmt.Errorf("malformed vote record: %w", err)
	}
	return term, candidate, nil
}

// newestSnapshot returns the zero position if there is none.
func newestSnapshot(storage Storage) (position, error) {
	snapshots, err := storage.List()
	if err != nil {
		return position{}, fmt.Errorf("list the snapshots: %w", err)
	}
	if len(snapshots) == 0 {
		return position{}, nil
	}
	return position{snapshots[0].Index, snapshots[0].Term}, nil
}

func (s *store) loadSnapshot() error {
	snapshot, err := newestSnapshot(s.Storage)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.snapshot = snapshot
	return nil
}

func (s *store) loadLog() error {
	index, err := s.LastIndex()
	if err != nil {
		return fmt.Errorf("find the last entry: %w", err)
	}
	if index == 0 {
		return s.bootstrap()
	}
	var last raft.Log
	if err := s.read(index, &last); err != nil {
		return fmt.Errorf("read entry %d: %w", index, err)
	}
	s.lastLog = position{index, last.Term}
	return nil
}

// bootstrap gives an empty founder the group's first entry. raft.BootstrapCluster takes two writes, and
// a crash between them leaves a replica that can never be bootstrapped. This takes one, which need
// not even be synced: a founder that loses it writes the same again.
func (s *store) bootstrap() error {
	config := s.group.config
	if s.snapshot.index > 0 || !slices.Contains(config.Founders, config.Self) {
		return nil
	}
	if err := checkMembers(config.Founders, nil); err != nil {
		return err
	}
	var c raft.Configuration
	for _, id := range config.Founders {
		c.Servers = append(c.Servers, raft.Server{Suffrage: raft.Voter, ID: id.serverID(), Address: id.serverAddress()})
	}
	first := []*raft.Log{{Index: 1, Term: 1, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(c)}}
	s.lastLog = position{1, 1}
	if s.lazy != nil {
		return s.lazy.StoreLogsLazily(first)
	}
	return s.Storage.StoreLogs(first)
}

// finishInstall drops the entries up to the snapshot unless they lead to it. They may be a deposed
// leader's, and must not be served to others. Entries above the snapshot stay: raft counts on them,
// and truncates them itself (hashicorp/raft#697).
func (s *store) finishInstall() error {
	snapshot := s.snapshotAt()
	if _, itself := s.Storage.(InstallingStorage); itself || snapshot.index == 0 {
		return nil
	}
	first, err := s.FirstIndex()
	if err != nil || first > snapshot.index {
		return err
	}
	var entry raft.Log
	switch err := s.Storage.GetLog(snapshot.index, &entry); {
	case err == nil && entry.Term == snapshot.term:
		return nil
	case err != nil && !errors.Is(err, raft.ErrLogNotFound):
		return err
	}
	return s.Storage.DeleteRange(first, snapshot.index)
}

// last is the position by which raft compares this log in an election.
func (s *store) last() position {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lastLog.index >= s.snapshot.index {
		return s.lastLog
	}
	return s.snapshot
}

func (s *store) snapshotAt() position {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.snapshot
}

func (s *store) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

// StoreLogs does not wait for the disk on a leader whose every majority includes a follower, because
// the transport then holds back the followers' answers instead.
func (s *store) StoreLogs(entries []*raft.Log) error {
	if s.group.stopped() {
		return ErrStopped
	}
	if s.unsavedTerm != nil {
		return s.unsavedTerm
	}
	// A pre-vote counts these entries already, since any vote will come after this write.
	last := entries[len(entries)-1]
	s.mu.Lock()
	s.lastLog = position{last.Index, last.Term}
	s.mu.Unlock()

	leader := s.group.leader.Load()
	reconfigures := slices.ContainsFunc(entries, func(e *raft.Log) bool { return e.Type == raft.LogConfiguration })
	var err error
	if s.lazy != nil && leader != nil && !reconfigures && len(s.group.members.Load().voters) > 1 {
		err = s.lazy.StoreLogsLazily(entries)
	} else {
		began := s.disk.begin()
		err = s.Storage.StoreLogs(entries)
		s.disk.end(began)
	}
	if err != nil {
		return err
	}
	if leader != nil {
		leader.appended(entries)
	} else if reconfigures {
		s.reconfigured.Store(true)
	}
	return nil
}

// waitDurable waits for the entries up to an index that StoreLogs did not wait for.
func (s *store) waitDurable(index uint64) error {
	if s.lazy == nil {
		return nil
	}
	defer s.disk.end(s.disk.begin())
	return s.lazy.WaitDurable(index)
}

func (s *store) DeleteRange(first, last uint64) error {
	if s.group.stopped() {
		return ErrStopped
	}
	s.reconfigured.Store(true)
	return s.Storage.DeleteRange(first, last)
}

func (s *store) GetUint64(key []byte) (uint64, error) {
	switch string(key) {
	case keyTerm:
		return s.term.Load(), nil
	case keyVoteTerm:
		return s.voteTerm, nil
	}
	return s.Storage.GetUint64(key)
}

func (s *store) Get(key []byte) ([]byte, error) {
	if string(key) == keyVoteCandidate {
		return s.voteCandidate, nil
	}
	return s.Storage.Get(key)
}

// SetUint64 holds a vote's term back until Set brings its candidate. After a crash between raft's two
// writes, the previous candidate would own the new term's vote unchecked (hashicorp/raft#661).
func (s *store) SetUint64(key []byte, value uint64) error {
	switch string(key) {
	case keyVoteTerm:
		s.nextVoteTerm = value
		return nil
	case keyTerm:
		return s.setTerm(value)
	}
	return s.Storage.SetUint64(key, value)
}

func (s *store) setTerm(term uint64) error {
	if term == s.term.Load() {
		return nil
	}
	defer s.disk.end(s.disk.begin())
	// Raft would panic at an error. The Storage stops the node in good order, and until then no vote
	// or entry is stored that would rest on this term.
	if s.unsavedTerm == nil {
		s.unsavedTerm = s.Storage.SetUint64([]byte(keyTerm), term)
	}
	s.term.Store(term)
	s.group.changed()
	return nil
}

func (s *store) Set(key, value []byte) error {
	if string(key) != keyVoteCandidate {
		return s.Storage.Set(key, value)
	}
	if s.unsavedTerm != nil {
		return s.unsavedTerm
	}
	defer s.disk.end(s.disk.begin())
	if err := s.Storage.Set([]byte(keyVote), encodeVote(s.nextVoteTerm, value)); err != nil {
		return err
	}
	s.voteTerm, s.voteCandidate = s.nextVoteTerm, value
	return nil
}

func (s *store) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, reader, err := s.Storage.Open(id)
	if err != nil {
		return nil, nil, err
	}
	return meta, &openSnapshot{reader, sync.OnceValue(reader.Close)}, nil
}

// An openSnapshot can be closed by the transport before raft closes it, to release what it pins.
type openSnapshot struct {
	io.Reader // as the Storage returned it
	close     func() error
}

func (s *openSnapshot) Close() error { return s.close() }
