package metadata

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/cluster/internal/host"
	"github.com/warrenmq/warren/cluster/internal/metadata/boltstore"
	"github.com/warrenmq/warren/cluster/internal/metadatapb"
)

const (
	termKey          = "CurrentTerm"
	maxNoticeEntries = 256
)

// A store is the group's host.Storage: the files, the leader's lazy writes, and what the leases need to know
// of Raft's state. A failed write stops the node, and so does damage.
type store struct {
	lazyLog
	raft.StableStore
	raft.SnapshotStore
	files   *boltstore.Store
	rebuilt uint64 // see Member

	// term is Raft's, raised before this node votes in it. Leases rest on that order.
	term atomic.Uint64

	// accepted is the latest command that this node has synced while it was in the command's own term, or nil.
	// A command is committed once a majority of the voters have done so, even if its leader never learns of it.
	accepted atomic.Pointer[metadatapb.Committed]
	wake     func() // is called when accepted has changed

	mu          sync.Mutex
	knownVoters []host.ReplicaID // nil when the log may have a newer configuration
}

func openStore(config Config, wake func()) (*store, error) {
	files, err := boltstore.Open(boltstore.Config{
		Dir:         config.Dir,
		Disk:        config.Disk,
		Incarnation: config.Incarnation,
		Member:      config.Member,
		Alone:       config.Alone,
		Fail:        config.Fail,
		Logger:      config.Logger,
	})
	if err != nil {
		return nil, err
	}
	term, err := files.GetUint64([]byte(termKey))
	if err != nil {
		return nil, errors.Join(err, files.Close())
	}
	s := &store{StableStore: files, SnapshotStore: files, files: files, rebuilt: files.Rebuilt, wake: wake}
	s.lazyLog = lazyLog{LogStore: files, flushed: s.noteSynced}
	s.term.Store(term)
	return s, nil
}

func (s *store) close() error {
	s.flushes.Wait()
	return s.files.Close()
}

// Scrub checks the metadata's files, and fails the node if they are damaged.
func (g *Group) Scrub() error { return g.store.files.Scrub() }

// Damaged is 1 if the metadata's files were found damaged or missing at the start, and otherwise 0.
func (g *Group) Damaged() uint64 {
	if g.store.files.Damaged {
		return 1
	}
	return 0
}

func (s *store) Set(key, value []byte) error {
	return s.write(func() error { return s.files.Set(key, value) })
}

func (s *store) SetUint64(key []byte, value uint64) error {
	if string(key) == termKey {
		s.term.Store(value)
	}
	return s.write(func() error { return s.files.SetUint64(key, value) })
}

func (s *store) StoreLog(log *raft.Log) error { return s.StoreLogs([]*raft.Log{log}) }

func (s *store) StoreLogs(logs []*raft.Log) error {
	err := s.write(func() error { return s.files.StoreLogs(logs) })
	if slices.ContainsFunc(logs, func(log *raft.Log) bool { return log.Type == raft.LogConfiguration }) {
		s.forgetVoters()
	}
	if err == nil && len(logs) > 0 {
		s.noteSynced(logs[len(logs)-1])
	}
	return err
}

// noteSynced passes over an entry that a later leader has sent. That one can be on a majority, and still be
// replaced: see figure 8 of the Raft paper.
func (s *store) noteSynced(log *raft.Log) {
	if log.Type == raft.LogCommand && log.Term == s.term.Load() {
		s.accepted.Store(&metadatapb.Committed{Index: log.Index, Term: log.Term, Data: log.Data})
		s.wake()
	}
}

func (s *store) DeleteRange(first, last uint64) error {
	defer s.forgetVoters()
	return s.write(func() error { return s.files.DeleteRange(first, last) })
}

func (s *store) forgetVoters() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.knownVoters = nil
}

// voters returns the voters of the latest configuration, committed or not, which is the one that elections use.
// It returns none once the files have failed, so that no lease is granted.
func (s *store) voters() []host.ReplicaID {
	if s.files.Err() != nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.knownVoters == nil {
		for _, server := range s.configuration().Servers {
			if server.Suffrage == raft.Voter {
				s.knownVoters = append(s.knownVoters, replicaOf(server.ID))
			}
		}
	}
	return s.knownVoters
}

// replicaOf reads what ReplicaID.String has written.
func replicaOf(server raft.ServerID) (id host.ReplicaID) {
	_, _ = fmt.Sscanf(string(server), "%16x/%d", (*uint64)(&id.Node), &id.Number) // on failure the node stays 0, which confirms nothing
	return id
}

// configuration returns an empty one if a read fails, which grants no lease.
func (s *store) configuration() raft.Configuration {
	var base raft.SnapshotMeta
	if snapshots, err := s.List(); err == nil && len(snapshots) > 0 {
		base = *snapshots[0]
	}
	last, err := s.LastIndex()
	for index := last; err == nil && index > base.Index; index-- {
		var log raft.Log
		err = s.GetLog(index, &log)
		if err == nil && log.Type == raft.LogConfiguration {
			return raft.DecodeConfiguration(log.Data)
		}
	}
	if err != nil {
		return raft.Configuration{}
	}
	return base.Configuration
}

// committed returns the first commands after one index and up to another, which
// must be committed. It returns none if they are compacted: Raft then sends a snapshot.
func (s *store) committed(after, through uint64) []*metadatapb.Committed {
	var entries []*metadatapb.Committed
	size := 0
	for index := after + 1; index <= through && size < fullBatchBytes && len(entries) < maxNoticeEntries; index++ {
		var log raft.Log
		if s.GetLog(index, &log) != nil {
			break
		}
		if log.Type == raft.LogCommand {
			entries = append(entries, &metadatapb.Committed{Index: index, Term: log.Term, Data: log.Data})
			size += len(log.Data)
		}
	}
	return entries
}
