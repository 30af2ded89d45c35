package boltstore

import (
	"bytes"
	"slices"

	"github.com/hashicorp/raft"
)

// A content is all that a store holds. Once a Store has published one, it never changes: the next is a
// copy, which may append to the same entries because earlier contents end before what it appends.
type content struct {
	// sequence rises with each entry and each state record that is written.
	sequence uint64
	// rebuilt tells which of the node's replicas these entries and votes belong to. See Store.Rebuilt.
	rebuilt  uint64
	stable   map[string][]byte
	entries  []*raft.Log // consecutive
	snapshot *snapshot   // nil before the first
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

func (c *content) snapshotIndex() uint64 {
	if c.snapshot == nil {
		return 0
	}
	return c.snapshot.meta.Index
}

func (c *content) equal(other *content) bool {
	sameEntry := func(a, b *raft.Log) bool {
		return a.Index == b.Index && a.Term == b.Term && a.Type == b.Type && bytes.Equal(a.Data, b.Data)
	}
	return bytes.Equal(c.state().encode(), other.state().encode()) &&
		slices.EqualFunc(c.entries, other.entries, sameEntry) &&
		(c.snapshotIndex() == 0 || bytes.Equal(c.snapshot.state, other.snapshot.state))
}

// keep keeps only the entries from one index up to, and not including, another.
func (c *content) keep(from, to uint64) {
	position := func(index uint64) uint64 { return min(max(index, c.first())-c.first(), uint64(len(c.entries))) }
	c.entries = slices.Clone(c.entries[position(from):position(to)])
}
