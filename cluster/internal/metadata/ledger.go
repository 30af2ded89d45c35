package metadata

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"
)

// maxRecords bounds the file of a replica that only votes, and so takes no snapshot.
const maxRecords = 1 << 15

// content is all that this node's replica has stored. It is immutable.
type content struct {
	sequence uint64 // counts the writes
	rebuilt  uint64 // see Member: it tells whose entries and votes these are
	stable   map[string][]byte
	entries  []*raft.Log // consecutive
	snapshot *savedSnapshot
}

type savedSnapshot struct {
	meta  raft.SnapshotMeta
	state []byte
}

func (c *content) first() uint64 {
	if len(c.entries) == 0 {
		return 0
	}
	return c.entries[0].Index
}

func (c *content) last() uint64 {
	if len(c.entries) == 0 {
		return 0
	}
	return c.entries[len(c.entries)-1].Index
}

// keep keeps only the entries from one index up to, and not including, another.
func (c *content) keep(from, to uint64) {
	first, n := c.first(), uint64(len(c.entries))
	i, j := min(max(from, first)-first, n), min(max(to, first)-first, n)
	c.entries = slices.Clone(c.entries[i:j])
}

// add appends an entry, in place of any from its index on.
func (c *content) add(log *raft.Log) {
	if log.Index > c.last()+1 { // a snapshot stands for those before
		c.keep(0, 0)
	} else if log.Index <= c.last() {
		c.keep(0, log.Index)
	}
	c.entries = append(c.entries, log) // earlier contents are shorter, so they do not see it
}

// A ledger is Raft's three stores. It reads its file once and then serves from memory, so Raft never
// meets damage, and a file that is damaged later is simply written again. Snapshots keep the log short.
type ledger struct {
	now  atomic.Pointer[content]
	fail func(error)

	writing sync.Mutex
	file    *ledgerFile
	err     error // of a failed write, for good: the file may hold it or not
}

// change makes an edit durable, and then visible. added are the entries that it appends.
func (l *ledger) change(added []*raft.Log, edit func(*content)) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	if l.err != nil {
		return l.err
	}
	old := l.now.Load()
	next := *old
	edit(&next)
	next.sequence++
	if next.snapshot != old.snapshot || next.sequence%maxRecords == 0 {
		l.err = l.file.replace(&next) // which also gives back the space of deleted entries
	} else {
		l.err = l.file.update(&next, next.encode(added, nil))
	}
	if l.err == nil {
		l.now.Store(&next)
	}
	return l.err
}

func (l *ledger) scrub() error {
	l.writing.Lock()
	defer l.writing.Unlock()
	if l.err == nil {
		l.err = l.file.scrub(l.now.Load())
	}
	return l.err
}

func (l *ledger) close() error {
	l.writing.Lock()
	defer l.writing.Unlock()
	return l.file.close()
}

func (l *ledger) FirstIndex() (uint64, error) { return l.now.Load().first(), nil }
func (l *ledger) LastIndex() (uint64, error)  { return l.now.Load().last(), nil }

func (l *ledger) GetLog(index uint64, log *raft.Log) error {
	c := l.now.Load()
	if index == 0 || index < c.first() || index > c.last() {
		return raft.ErrLogNotFound
	}
	*log = *c.entries[index-c.first()]
	return nil
}

func (l *ledger) StoreLog(log *raft.Log) error { return l.StoreLogs([]*raft.Log{log}) }

func (l *ledger) StoreLogs(logs []*raft.Log) error {
	return l.change(logs, func(c *content) {
		for _, log := range logs {
			c.add(&raft.Log{Index: log.Index, Term: log.Term, Type: log.Type, Data: log.Data})
		}
	})
}

// DeleteRange deletes a prefix or a suffix, which is all that Raft asks for.
func (l *ledger) DeleteRange(first, last uint64) error {
	return l.change(nil, func(c *content) {
		if first <= c.first() {
			c.keep(last+1, c.last()+1)
		} else {
			c.keep(0, first)
		}
	})
}

func (l *ledger) Set(key, value []byte) error {
	return l.change(nil, func(c *content) {
		c.stable = maps.Clone(c.stable)
		c.stable[string(key)] = bytes.Clone(value)
	})
}

func (l *ledger) Get(key []byte) ([]byte, error) { return l.now.Load().stable[string(key)], nil }

func (l *ledger) SetUint64(key []byte, value uint64) error {
	return l.Set(key, binary.BigEndian.AppendUint64(nil, value))
}

func (l *ledger) GetUint64(key []byte) (uint64, error) {
	value := l.now.Load().stable[string(key)]
	if len(value) != 8 {
		return 0, nil
	}
	return binary.BigEndian.Uint64(value), nil
}

func (l *ledger) List() ([]*raft.SnapshotMeta, error) {
	if s := l.now.Load().snapshot; s != nil {
		return []*raft.SnapshotMeta{s.describe()}, nil
	}
	return nil, nil
}

// Open returns the latest snapshot, whatever the ID: Raft goes by the description returned here.
func (l *ledger) Open(string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	s := l.now.Load().snapshot
	if s == nil {
		return nil, nil, errors.New("the metadata has no snapshot")
	}
	return s.describe(), io.NopCloser(bytes.NewReader(s.state)), nil
}

func (s *savedSnapshot) describe() *raft.SnapshotMeta {
	meta := s.meta
	meta.ID, meta.Size = fmt.Sprintf("%d-%d", meta.Term, meta.Index), int64(len(s.state))
	meta.Configuration = meta.Configuration.Clone()
	return &meta
}

func (l *ledger) Create(version raft.SnapshotVersion, index, term uint64, configuration raft.Configuration,
	configurationIndex uint64, _ raft.Transport,
) (raft.SnapshotSink, error) {
	s := &ledgerSink{snapshot: savedSnapshot{meta: raft.SnapshotMeta{
		Version: version, Index: index, Term: term, Configuration: configuration.Clone(), ConfigurationIndex: configurationIndex,
	}}}
	s.close = sync.OnceValue(func() error { // Raft closes a sink twice
		err := l.change(nil, func(c *content) { c.snapshot = &s.snapshot })
		if err != nil {
			l.fail(fmt.Errorf("write the metadata snapshot: %w", err))
		}
		return err
	})
	return s, nil
}

type ledgerSink struct {
	snapshot savedSnapshot
	close    func() error
}

func (s *ledgerSink) ID() string    { return s.snapshot.describe().ID }
func (s *ledgerSink) Close() error  { return s.close() }
func (s *ledgerSink) Cancel() error { return nil }

func (s *ledgerSink) Write(b []byte) (int, error) {
	s.snapshot.state = append(s.snapshot.state, b...)
	return len(b), nil
}
