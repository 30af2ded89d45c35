package wal

import (
	"math"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// cachedRecordOverhead is about what a record costs the cache beside its payload.
const cachedRecordOverhead = 256

// While large entries pass, the cache stretches to hold stretchRecords of them, but to no more than
// maxStretch times its limit. So many are on their way to followers and consumers at a time.
const stretchRecords, maxStretch = 5, 4

// A cache keeps the records used most recently, up to a limit in bytes. What is
// at a position never changes, so nothing is ever invalidated.
type cache struct {
	lru                        *simplelru.LRU[position, *record]
	bytes, limit               int64
	stretched, stretchedBefore int64 // since the last relax, and since the one before
}

func newCache(limit int64) *cache {
	lru, _ := simplelru.NewLRU[position, *record](math.MaxInt, nil) // fails only for a size below 1
	return &cache{lru: lru, limit: limit}
}

func (c *cache) get(at position) *record {
	r, _ := c.lru.Get(at)
	return r
}

// add keeps r even if it alone is over the limit: an entry is read several
// times soon after it is written, and the largest cost the most to read again.
func (c *cache) add(at position, r *record) {
	if c.lru.Contains(at) {
		return
	}
	cost := int64(len(r.payload)) + cachedRecordOverhead
	c.stretched = max(c.stretched, min(stretchRecords*cost, maxStretch*c.limit))
	c.shrink(c.capacity() - cost)
	c.lru.Add(at, r)
	c.bytes += cost
}

func (c *cache) capacity() int64 { return max(c.limit, c.stretched, c.stretchedBefore) }

// relax returns to the limit once no large record has come since the last call.
func (c *cache) relax() {
	c.stretchedBefore, c.stretched = c.stretched, 0
	c.shrink(c.capacity())
}

func (c *cache) shrink(limit int64) {
	for c.bytes > max(limit, 0) {
		_, r, _ := c.lru.RemoveOldest()
		c.bytes -= int64(len(r.payload)) + cachedRecordOverhead
	}
}
