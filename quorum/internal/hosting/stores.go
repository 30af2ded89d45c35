package hosting

import (
	"slices"
	"sync"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum/internal/wal"
	"github.com/warrenmq/warren/router"
)

func keyOf(queue router.QueueID, id cluster.ReplicaID) wal.Key {
	return wal.Key{Group: uint64(queue), Replica: id.Number}
}

// stores indexes the shared log by queue. It lists the replicas that may have data there, running or not.
type stores struct {
	log *wal.Log

	mu   sync.Mutex
	keys map[router.QueueID][]wal.Key
}

func newStores(log *wal.Log) *stores {
	s := &stores{log: log, keys: map[router.QueueID][]wal.Key{}}
	s.note(log.Keys()...)
	return s
}

// note says that replicas may have data in the log.
func (s *stores) note(keys ...wal.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range keys {
		if id := router.QueueID(key.Group); !slices.Contains(s.keys[id], key) {
			s.keys[id] = append(s.keys[id], key)
		}
	}
}

func (s *stores) of(id router.QueueID) []wal.Key {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.keys[id])
}

// drop frees the data of those of a queue's replicas that are gone. They must have stopped.
func (s *stores) drop(id router.QueueID, gone func(wal.Key) bool) error {
	for _, key := range s.of(id) {
		if !gone(key) {
			continue
		}
		if err := s.log.Drop(key); err != nil {
			return err
		}
		s.forget(key)
	}
	return nil
}

func (s *stores) forget(key wal.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := router.QueueID(key.Group)
	s.keys[id] = slices.DeleteFunc(s.keys[id], func(other wal.Key) bool { return other == key })
	if len(s.keys[id]) == 0 {
		delete(s.keys, id)
	}
}
