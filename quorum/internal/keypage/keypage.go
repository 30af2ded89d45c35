// Package keypage is the format of the pages that hold a queue's older de-duplication keys, and how keys are spread over them.
//
// The pages form a trie, in which each prefix of hexadecimal digits has a few. New keys start at the root. When
// a prefix has too many pages, their keys are written again under the sixteen prefixes that are a digit longer.
// So each step is small however many keys there are, and a key can only be in the pages along its own path.
package keypage

import (
	"fmt"
	"maps"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/quorum/internal/entry"
)

const (
	// pageKeys is the most keys in a page, which then takes about 20 KiB.
	pageKeys = 640
	// fewKeys are not worth sixteen pages, and stay at their prefix.
	fewKeys = 4096

	keyBytes = len(entry.Key{})
)

// Records holds the latest record of each of some keys.
type Records map[entry.Key]entry.KeyRecord

// Add keeps a record, unless there is a later one.
func (r Records) Add(key entry.Key, record entry.KeyRecord) {
	if record.Rank() > r[key].Rank() {
		r[key] = record
	}
}

// A Page is a body to commit, with its command.
type Page struct {
	Command entry.AddKeyPage
	Body    []byte
}

// Write returns pages that hold the records, whose keys all start with prefix.
func Write(prefix entry.KeyPrefix, records Records) (pages []Page) {
	byPrefix := map[entry.KeyPrefix][]entry.Key{}
	for key := range records {
		longer, ok := prefix.Longer(key)
		if !ok || len(records) <= fewKeys {
			longer = prefix
		}
		byPrefix[longer] = append(byPrefix[longer], key)
	}
	for _, each := range slices.Sorted(maps.Keys(byPrefix)) {
		keys := byPrefix[each]
		count := (len(keys) + pageKeys - 1) / pageKeys
		for chunk := range slices.Chunk(keys, (len(keys)+count-1)/count) {
			pages = append(pages, writePage(each, chunk, records))
		}
	}
	return pages
}

// writePage puts all the keys before their records, so that a search need not decode any.
func writePage(prefix entry.KeyPrefix, keys []entry.Key, records Records) Page {
	joined := make([]byte, 0, keyBytes*len(keys))
	for _, key := range keys {
		joined = append(joined, key[:]...)
	}
	c := codec.Encoder(make([]byte, 0, 5*len(joined)/2))
	c.Bytes(&joined)
	page := entry.KeyPage{Earliest: records[keys[0]].Message}
	for _, key := range keys {
		r, latest := records[key], &page.Latest
		r.Code(c)
		page.Earliest = min(page.Earliest, r.Message)
		latest.Message, latest.Time = max(latest.Message, r.Message), max(latest.Time, r.Time)
		latest.Cache = entry.CacheStay{Expires: max(latest.Cache.Expires, r.Cache.Expires), Until: max(latest.Cache.Until, r.Cache.Until)}
	}
	return Page{entry.AddKeyPage{Prefix: prefix, Page: page}, c.Encoded()}
}

// A Body is a page that has been read. The zero value has no keys.
type Body struct{ keys, records []byte }

// Open checks a body as far as its keys. The result aliases it.
func Open(data []byte) (b Body, err error) {
	c := codec.Decoder(data)
	c.Bytes(&b.keys)
	in := c.Input()
	if len(b.keys)%keyBytes != 0 {
		in.Fail()
	}
	b.records = in.Take(in.Len())
	if err := in.Err(); err != nil {
		return Body{}, fmt.Errorf("a page of keys: %w", err)
	}
	return b, nil
}

func (b Body) count() int { return len(b.keys) / keyBytes }

func (b Body) key(i int) entry.Key { return entry.Key(b.keys[i*keyBytes:]) }

// Find adds the page's record of a key to found, if it has one.
func (b Body) Find(key entry.Key, found Records) error {
	for i := range b.count() {
		if b.key(i) == key {
			return b.decode(i, i+1, found)
		}
	}
	return nil
}

// ReadAll adds all the page's records to found.
func (b Body) ReadAll(found Records) error { return b.decode(0, b.count(), found) }

func (b Body) decode(from, to int, found Records) error {
	c := codec.Decoder(b.records)
	var record entry.KeyRecord
	for i := range to {
		record.Code(c)
		if err := c.Input().Err(); err != nil {
			return fmt.Errorf("a page of keys: %w", err)
		}
		if i >= from {
			found.Add(b.key(i), record)
		}
	}
	return nil
}
