package machine

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/quorum/internal/entry"
)

const (
	// FullPrefix is the number of pages at which a prefix should hand its keys on to longer ones.
	FullPrefix = 16
	// sweepSpacing is the least time between two looks at every page.
	sweepSpacing = int64(10 * time.Second / time.Microsecond)
)

// A keyIndex lists the pages of keys by their prefixes: see package keypage. The pages are bodies in the log,
// so they are replicated, shipped and repaired as messages are. The state machine never reads one.
// Without pages it is the zero value.
type keyIndex struct {
	pages      map[entry.KeyPrefix][]keyPage // each list in the order of the log
	full       map[entry.KeyPrefix]bool
	longest    entry.KeyPrefix // no prefix with pages is greater, so none is longer
	bytes      uint64
	sweptAt    int64
	unswept    bool  // entries have come since, which may have made a page useless
	nextExpiry int64 // as of sweptAt, the first time at which a page stops counting
}

type keyPage struct {
	entry.KeyPage
	body  entry.ID // alone in its entry
	bytes uint32
}

func (x *keyIndex) add(prefix entry.KeyPrefix, page keyPage) {
	if x.pages == nil {
		x.pages, x.full = map[entry.KeyPrefix][]keyPage{}, map[entry.KeyPrefix]bool{}
	}
	x.pages[prefix] = append(x.pages[prefix], page)
	x.longest = max(x.longest, prefix)
	x.bytes += uint64(page.bytes)
	if len(x.pages[prefix]) >= FullPrefix {
		x.full[prefix] = true
	}
}

// drop removes the unwanted pages of a prefix.
func (x *keyIndex) drop(prefix entry.KeyPrefix, effects *Effects, unwanted func(keyPage) bool) {
	kept := slices.DeleteFunc(x.pages[prefix], func(p keyPage) bool {
		if !unwanted(p) {
			return false
		}
		x.bytes -= uint64(p.bytes)
		effects.Freed, effects.KeyPages = append(effects.Freed, p.body.Index()), append(effects.KeyPages, p.body)
		return true
	})
	if len(kept) < FullPrefix {
		delete(x.full, prefix)
	}
	if len(kept) > 0 {
		x.pages[prefix] = kept
		return
	}
	delete(x.pages, prefix)
	if len(x.pages) == 0 {
		*x = keyIndex{}
	}
}

func (q *Queue) dropKeys(command *entry.DropKeys) {
	if command.Prefix == 0 {
		q.keys.dropBefore(command.Before)
	} else {
		q.keys.index.drop(command.Prefix, &q.effects, func(p keyPage) bool { return p.body < command.Before })
	}
}

// sweepKeyPages drops the pages in which no key counts any more.
func (q *Queue) sweepKeyPages() {
	x := &q.keys.index
	x.unswept = len(x.pages) > 0 && q.now < after(x.sweptAt, sweepSpacing)
	if len(x.pages) == 0 || x.unswept {
		return
	}
	x.sweptAt, x.nextExpiry = q.now, never
	for _, prefix := range slices.Sorted(maps.Keys(x.pages)) {
		x.drop(prefix, &q.effects, func(p keyPage) bool {
			switch {
			case q.inWindow(p.Latest):
				x.nextExpiry = min(x.nextExpiry, after(p.Latest.Time, q.settings.DeduplicationWindow))
			case q.inCache(p.Latest):
				x.nextExpiry = min(x.nextExpiry, p.Latest.Cache.Expires)
			default:
				return !q.settings.DeduplicateWhileQueued || !q.store.holdsAny(p.Earliest, p.Latest.Message)
			}
			return false
		})
	}
}

// sweepDeadline is when a sweep may next find something.
func (q *Queue) sweepDeadline() int64 {
	switch x := &q.keys.index; {
	case len(x.pages) == 0:
		return never
	case x.unswept:
		return after(x.sweptAt, sweepSpacing)
	default:
		return max(after(x.sweptAt, sweepSpacing), x.nextExpiry)
	}
}

// HasKeys reports whether the queue remembers any keys.
func (q *Queue) HasKeys() bool { return len(q.keys.order) > 0 || len(q.keys.index.pages) > 0 }

// PagesFor appends the pages that may hold a key.
func (q *Queue) PagesFor(key entry.Key, list []entry.ID) []entry.ID {
	x := &q.keys.index
	for prefix, ok := entry.AllKeys, true; ok && prefix <= x.longest; prefix, ok = prefix.Longer(key) {
		list = x.appendBodies(list, prefix)
	}
	return list
}

func (x *keyIndex) appendBodies(list []entry.ID, prefix entry.KeyPrefix) []entry.ID {
	for _, p := range x.pages[prefix] {
		list = append(list, p.body)
	}
	return list
}

// KeyPages lists every page, in no order.
func (q *Queue) KeyPages() (list []entry.ID) {
	for prefix := range q.keys.index.pages {
		list = q.keys.index.appendBodies(list, prefix)
	}
	return list
}

// PrefixPages are the pages of one prefix, in the order of the log.
type PrefixPages struct {
	Prefix entry.KeyPrefix
	Pages  []entry.ID
}

// FullestPrefixes returns up to limit of the prefixes that are full, the fullest first.
func (q *Queue) FullestPrefixes(limit int) (list []PrefixPages) {
	x := &q.keys.index
	full := slices.SortedFunc(maps.Keys(x.full), func(a, b entry.KeyPrefix) int {
		return cmp.Or(len(x.pages[b])-len(x.pages[a]), cmp.Compare(a, b))
	})
	for _, prefix := range full[:min(limit, len(full))] {
		list = append(list, PrefixPages{prefix, x.appendBodies(nil, prefix)})
	}
	return list
}

// references lists the pages, in no order.
func (x *keyIndex) references() (refs []Reference) {
	for _, pages := range x.pages {
		for _, p := range pages {
			refs = append(refs, wholeEntry(p.body, uint64(p.bytes)))
		}
	}
	return refs
}

func (x *keyIndex) code(c *codec.Coder) {
	codec.Int(c, &x.sweptAt, &x.nextExpiry)
	c.Bool(&x.unswept)
	prefixes := slices.Sorted(maps.Keys(x.pages))
	codec.List(c, &prefixes, func(prefix *entry.KeyPrefix) {
		codec.Uint(c, prefix)
		var pages []keyPage
		if !c.Decoding() {
			pages = x.pages[*prefix]
		}
		codec.List(c, &pages, func(p *keyPage) {
			p.Code(c)
			codec.Uint(c, &p.body)
			codec.Uint(c, &p.bytes)
			if c.Decoding() {
				x.add(*prefix, *p)
			}
		})
	})
}
