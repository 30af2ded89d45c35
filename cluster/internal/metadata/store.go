package metadata

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/cluster/internal/mesh"
	"github.com/warrenmq/warren/cluster/internal/metadatapb"
)

const (
	termKey          = "CurrentTerm"
	maxNoticeEntries = 256
)

// A store is the group's host.Storage. A failed write stops the node.
type store struct {
	lazyLog
	raft.StableStore
	raft.SnapshotStore
	ledger  *ledger
	rebuilt uint64 // see Member
	damaged atomic.Uint64

	// term is Raft's, raised before this node votes in it. Leases rest on that order.
	term atomic.Uint64

	mu          sync.Mutex
	knownVoters []mesh.NodeID // nil when the log may have a newer configuration
}

func openStore(config Config) (*store, error) {
	if err := config.Disk.MkdirAll(config.Dir); err != nil {
		return nil, err
	}
	l := &ledger{fail: config.Fail, file: &ledgerFile{dir: config.Dir, disk: config.Disk}}
	s := &store{lazyLog: lazyLog{LogStore: l, fail: config.Fail}, StableStore: l, SnapshotStore: l, ledger: l}
	l.file.found = func(err error) {
		s.damaged.Add(1)
		config.Logger.Error("found damage in the metadata, and is writing the file again", "file", l.file.path(), "error", err)
	}
	c, err := l.file.load()
	if isDamage(err) {
		c, err = s.startAfresh(config, err)
	}
	if err != nil {
		return nil, err
	}
	if err := l.file.replace(c); err != nil {
		return nil, errors.Join(err, l.close())
	}
	l.now.Store(c)
	term, err := l.GetUint64([]byte(termKey))
	s.rebuilt = c.rebuilt
	s.term.Store(term)
	return s, err
}

// startAfresh returns an empty content. With its entries and votes forgotten a replica could help to elect
// a leader that lacks committed changes, so a member goes on as a new replica, which the group must admit.
func (s *store) startAfresh(config Config, damage error) (*content, error) {
	c := &content{stable: map[string][]byte{}}
	if !config.Member {
		return c, nil
	}
	path := s.ledger.file.path()
	if config.Alone {
		return nil, fmt.Errorf("%s is damaged (%w), and no other node has a copy: restore a backup into an empty data folder", logFile, damage)
	}
	s.damaged.Add(1)
	config.Logger.Error("found damage in the metadata, and is fetching it again from the other nodes", "file", path, "error", damage)
	c.rebuilt = config.Incarnation
	return c, s.ledger.file.setAside()
}

func (s *store) close() error {
	s.flushes.Wait()
	return s.ledger.close()
}

// Scrub checks the metadata's file, and writes it again if it is damaged.
func (g *Group) Scrub() error { return g.store.ledger.scrub() }

// Damaged counts the times that the metadata's file was found damaged or missing.
func (g *Group) Damaged() uint64 { return g.store.damaged.Load() }

func (s *store) Set(key, value []byte) error {
	return s.write(func() error { return s.ledger.Set(key, value) })
}

func (s *store) SetUint64(key []byte, value uint64) error {
	if string(key) == termKey {
		s.term.Store(value)
	}
	return s.write(func() error { return s.ledger.SetUint64(key, value) })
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
