package metadata

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/warrenmq/warren/cluster/internal/mesh"
	"github.com/warrenmq/warren/cluster/internal/metadatapb"
	"github.com/warrenmq/warren/internal/disk"
)

const (
	logFile           = "raft.db"
	termKey           = "CurrentTerm"
	cachedEntries     = 256
	retainedSnapshots = 2
	maxNoticeEntries  = 256
)

// A store is the group's host.Storage. A failed write stops the node.
type store struct {
	lazyLog
	raft.StableStore
	raft.SnapshotStore
	bolt *raftboltdb.BoltStore

	// term is Raft's, raised before this node votes in it. Leases rest on that order.
	term atomic.Uint64

	mu          sync.Mutex
	knownVoters []mesh.NodeID // nil when the log may have a newer configuration
}

func openStore(dir string, mustExist bool, fail func(error)) (*store, error) {
	path := filepath.Join(dir, logFile)
	if _, err := os.Stat(path); err != nil && mustExist {
		// With its votes forgotten, this node could help elect a leader that lacks committed changes.
		return nil, fmt.Errorf("%w; empty the data folder to rejoin as a new node", err)
	}
	if err := disk.OS.MkdirAll(dir); err != nil {
		return nil, err
	}
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(dir, retainedSnapshots, hclog.NewNullLogger())
	if err != nil {
		return nil, err
	}
	bolt, err := raftboltdb.New(raftboltdb.Options{
		Path:                    path,
		BoltOptions:             &bbolt.Options{Timeout: time.Second, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType},
		MsgpackUseNewTimeFormat: true,
	})
	if err != nil {
		return nil, err
	}
	s := &store{lazyLog: lazyLog{fail: fail}, StableStore: bolt, SnapshotStore: snapshots, bolt: bolt}
	if err := s.load(dir); err != nil {
		return nil, errors.Join(err, bolt.Close())
	}
	return s, nil
}

func (s *store) load(dir string) error {
	term, err := s.GetUint64([]byte(termKey))
	if err != nil && !errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return err
	}
	s.term.Store(term)
	if s.LogStore, err = raft.NewLogCache(cachedEntries, s.bolt); err != nil {
		return err
	}
	return disk.OS.SyncDir(dir)
}

func (s *store) close() error {
	s.flushes.Wait()
	return s.bolt.Close()
}

func (s *store) Set(key, value []byte) error {
	return s.write(func() error { return s.bolt.Set(key, value) })
}

func (s *store) SetUint64(key []byte, value uint64) error {
	if string(key) == termKey {
		s.term.Store(value)
	}
	return s.write(func() error { return s.bolt.SetUint64(key, value) })
}

func (s *store) StoreLog(log *raft.Log) error { return s.StoreLogs([]*raft.Log{log}) }

func (s *store) StoreLogs(logs []*raft.Log) error {
	if slices.ContainsFunc(logs, func(log *raft.Log) bool { return log.Type == raft.LogConfiguration }) {
		defer s.forgetVoters()
	}
	return s.write(func() error { return s.LogStore.StoreLogs(logs) })
}

func (s *store) DeleteRange(first, last uint64) error {
	defer s.forgetVoters()
	return s.write(func() error { return s.LogStore.DeleteRange(first, last) })
}

func (s *store) forgetVoters() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.knownVoters = nil
}

// voters returns those of the latest configuration, committed or not, which is the one that elections use.
func (s *store) voters() []mesh.NodeID {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.knownVoters == nil {
		for _, server := range s.configuration().Servers {
			if server.Suffrage == raft.Voter {
				s.knownVoters = append(s.knownVoters, nodeOf(server.ID))
			}
		}
	}
	return s.knownVoters
}

// nodeOf reads the node's ID with which a replica's begins.
func nodeOf(id raft.ServerID) (node mesh.NodeID) {
	_, _ = fmt.Sscanf(string(id), "%16x", (*uint64)(&node)) // on failure node stays 0, which confirms nothing
	return node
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
		if err = s.GetLog(index, &log); err == nil && log.Type == raft.LogConfiguration {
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
