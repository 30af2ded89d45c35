package entry

import (
	"encoding/binary"
	"math/bits"

	"github.com/warrenmq/warren/internal/codec"
)

// A Key is the hash of what a message is de-duplicated by.
type Key [16]byte

// A CacheKey asks the queue to drop a message that a de-duplicating exchange has lately sent it.
// The zero value asks nothing.
type CacheKey struct {
	Key  Key
	Size int64 // it counts until so many more such keys have come
	TTL  int64 // and for at most so long, unless this is Unlimited
}

func (p *Attributes) codeDeduplication(c *codec.Coder) {
	OptionalFlag(c, tagKeyIsMessageID, &p.KeyIsMessageID)
	OptionalFlag(c, tagRetried, &p.Retried)
	codec.Optional(c, tagCacheKey, &p.Cache, func() {
		c.Fixed(p.Cache.Key[:])
		codec.Int(c, &p.Cache.Size, &p.Cache.TTL)
	})
}

// AppendKeys appends the keys by which the message may be a duplicate.
func (p *Attributes) AppendKeys(keys []Key) []Key {
	if p.HasKey {
		keys = append(keys, p.Key)
	}
	if p.Cache.Size > 0 {
		keys = append(keys, p.Cache.Key)
	}
	return keys
}

// A KeyRecord is what a queue remembers of the latest message that had a key.
type KeyRecord struct {
	Message    ID
	Time       int64
	WindowOnly bool      // the key was a message ID, so it does not count for as long as the message is queued
	Cache      CacheStay // zero unless the key is a CacheKey
	Entered    uint64    // the index of the entry that made the record, unless that is its message's
}

// Rank orders records by when they were made. A prepared message's is made long after the message is stored.
func (r KeyRecord) Rank() ID { return max(r.Message, MakeID(r.Entered, 0)) }

// A CacheStay says when a CacheKey stops counting: at a time, or once the queue has had so many in all.
type CacheStay struct{ Expires, Until int64 }

// Code encodes or decodes the record.
func (r *KeyRecord) Code(c *codec.Coder) {
	codec.Uint(c, &r.Message)
	OptionalFlag(c, tagWindowOnly, &r.WindowOnly)
	codec.Optional(c, tagCacheStay, &r.Cache, func() { codec.Int(c, &r.Cache.Expires, &r.Cache.Until) })
	codec.Optional(c, tagKeyEntered, &r.Entered, func() { codec.Uint(c, &r.Entered) })
	codec.Int(c, &r.Time)
}

// A KeyPrefix is the first few hexadecimal digits of some keys, behind a digit 1.
type KeyPrefix uint64

// AllKeys is the prefix of no digits.
const AllKeys KeyPrefix = 1

// Longer returns the prefix of key that has one more digit than p, unless p is as long as can be.
func (p KeyPrefix) Longer(key Key) (longer KeyPrefix, ok bool) {
	used := bits.Len64(uint64(p)) - 1
	return p<<4 | KeyPrefix(binary.BigEndian.Uint64(key[:])<<used>>60), used < 60
}

// A KeyPage describes a body that holds the records of some keys, closely enough to tell when none of them counts any more.
type KeyPage struct {
	Earliest ID        // the lowest Message of its records
	Latest   KeyRecord // has the highest value of each of their numbers
}

// Code encodes or decodes the description.
func (p *KeyPage) Code(c *codec.Coder) {
	codec.Uint(c, &p.Earliest)
	p.Latest.Code(c)
}

// The commands below are the leader's own. A key may be in memory and in several pages at once, so each is safe
// to repeat. The leader drops keys from their old place only after it has applied the pages that hold them now.

// AddKeyPage adds its body to the pages of keys that start with Prefix.
type AddKeyPage struct {
	Prefix KeyPrefix
	Page   KeyPage
}

func (*AddKeyPage) op() op { return opAddKeyPage }

func (a *AddKeyPage) code(c *codec.Coder) {
	codec.Uint(c, &a.Prefix)
	a.Page.Code(c)
}

// DropKeys drops the pages of a prefix whose bodies are below Before. With no Prefix, it drops the keys in
// memory whose ranks are.
type DropKeys struct {
	Prefix KeyPrefix
	Before ID
}

func (*DropKeys) op() op { return opDropKeys }

func (d *DropKeys) code(c *codec.Coder) {
	codec.Uint(c, &d.Prefix)
	codec.Uint(c, &d.Before)
}

// RecallKey tells the publishes of its entry what the pages have for a key. So only the leader reads pages, and
// a read that fails cannot make replicas differ.
type RecallKey struct {
	Key    Key
	Record KeyRecord
}

func (*RecallKey) op() op { return opRecallKey }

func (r *RecallKey) code(c *codec.Coder) {
	c.Fixed(r.Key[:])
	r.Record.Code(c)
}
