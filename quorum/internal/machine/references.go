package machine

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/quorum/internal/entry"
)

// A Reference names entries whose bodies the queue needs. A Mask, on a single entry, has a bit set for
// each position that is needed; without one, all are.
type Reference struct {
	First, Last uint64
	Bytes       uint64
	Mask        []byte
}

func wholeEntry(of entry.ID, bytes uint64) Reference {
	return Reference{First: of.Index(), Last: of.Index(), Bytes: bytes}
}

// References lists, in order, what the log must keep beside a snapshot of the present state.
func (q *Queue) References() []Reference {
	stored := q.store.references()
	whole := slices.Concat(q.stream.spans, q.past.references(), q.keys.index.references(), q.outbox.rewindReferences())
	if len(whole) == 0 {
		return stored
	}
	// Spans do not overlap, so any overlap is a single entry within a span or beside its like. The wider goes first, and stays.
	refs := append(whole, stored...)
	slices.SortFunc(refs, func(a, b Reference) int {
		return cmp.Or(cmp.Compare(a.First, b.First), cmp.Compare(b.Last, a.Last), cmp.Compare(len(a.Mask), len(b.Mask)), cmp.Compare(b.Bytes, a.Bytes))
	})
	kept := refs[:1]
	for _, r := range refs[1:] {
		if r.First > kept[len(kept)-1].Last {
			kept = append(kept, r)
		}
	}
	return kept
}

func (s *store) references() (refs []Reference) {
	for _, e := range s.entries {
		if e.live == 0 {
			continue
		}
		ref := Reference{First: e.index, Last: e.index}
		if int(e.live) < len(e.sizes) {
			ref.Mask = make([]byte, (len(e.sizes)+7)/8)
		}
		for position, size := range e.sizes {
			if size == absent {
				continue
			}
			ref.Bytes += uint64(size&^deadLettered + e.overhead)
			if ref.Mask != nil {
				ref.Mask[position/8] |= 1 << (position % 8)
			}
		}
		refs = append(refs, ref)
	}
	return refs
}

// StoredEntries lists, in order, the entries that hold a message of a queue that is not a stream.
func (q *Queue) StoredEntries() (indexes []uint64) {
	for _, e := range q.store.entries {
		if e.live > 0 {
			indexes = append(indexes, e.index)
		}
	}
	return indexes
}
