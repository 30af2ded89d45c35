package history

import (
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/quorum/internal/entry"
)

const (
	// A chunk is full at any of these. They bound what its leader reads at a time to make its page.
	fullJournalBytes = 128 << 10
	fullMessages     = 16 << 10
	fullBytes        = 8 << 20
	// One that is closed at under this share of each is not worth a page. Only a few are ever closed so early.
	pageShare = 16
)

// A Chunk is a stretch of a queue's journal, with enough of a summary to pass most chunks over unread.
type Chunk struct {
	Number uint64 // counts the queue's chunks from 1

	// Its events are in the Journal, until they are in the Page.
	Journal   Journal
	Page      entry.ID
	PageBytes uint32

	// These are of the messages that have ended in it.
	Messages, Rewindable uint64
	Bytes                uint64
	Published            Bounds[int64]

	// These cover the IDs of the events that begin, that end, and that do neither.
	Begun, Ended, Others Bounds[entry.ID]
}

// Bounds are the least and the greatest of some positive values. The zero value covers none.
type Bounds[T ~int64 | ~uint64] struct{ Min, Max T }

func (b *Bounds[T]) cover(first, last T) {
	if b.Max == 0 {
		b.Min = first
	}
	b.Min, b.Max = min(b.Min, first), max(b.Max, last)
}

// holdsAny reports whether any of the sorted values lies within the bounds.
func (b Bounds[T]) holdsAny(sorted []T) bool {
	i, _ := slices.BinarySearch(sorted, b.Min)
	return i < len(sorted) && sorted[i] <= b.Max
}

// Add appends an event.
func (c *Chunk) Add(e *Event) {
	c.Journal.Add(e)
	last := e.Message + entry.ID(e.Count-1)
	switch {
	case e.Kind.Begins():
		c.Begun.cover(e.Message, last)
	case !e.Kind.Ends():
		c.Others.cover(e.Message, last)
	default:
		c.Ended.cover(e.Message, last)
		c.Published.cover(e.PublishedAt, e.PublishedAt)
		c.Messages, c.Bytes = c.Messages+e.Count, c.Bytes+e.Bytes
		if e.Kind.Rewinds() {
			c.Rewindable += e.Count
		}
	}
}

// Full reports whether the chunk should take no more events.
func (c *Chunk) Full() bool { return c.reaches(1) }

// NeedsPage reports whether a chunk that takes no more events should be written to the log.
func (c *Chunk) NeedsPage() bool { return c.Page == 0 && c.reaches(pageShare) }

func (c *Chunk) reaches(share uint64) bool {
	return uint64(c.Journal.Size())*share >= fullJournalBytes || c.Messages*share >= fullMessages || c.Bytes*share >= fullBytes
}

// Code encodes or decodes the chunk.
func (c *Chunk) Code(coder *codec.Coder) {
	codec.Uint(coder, &c.Number, &c.Messages, &c.Rewindable, &c.Bytes)
	codec.Uint(coder, &c.Page, &c.Begun.Min, &c.Begun.Max, &c.Ended.Min, &c.Ended.Max, &c.Others.Min, &c.Others.Max)
	codec.Uint(coder, &c.PageBytes)
	codec.Int(coder, &c.Published.Min, &c.Published.Max)
	if c.Page != 0 {
		return
	}
	c.Journal.Code(coder)
	if coder.Decoding() {
		c.Journal.Close() // which copies it out of the input
	}
}
