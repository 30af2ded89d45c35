package entry

import (
	"github.com/warrenmq/warren/internal/backref"
	"github.com/warrenmq/warren/internal/codec"
)

// FindBodies is the backref.Finder for an entry.
func FindBodies(data []byte, each func(start, end int)) {
	if len(data) < backref.MinBodyBytes || data[0] != Version {
		return
	}
	c := codec.Decoder(data[1:])
	in := c.Input()
	in.Int()
	for in.Len() > 0 && in.Err() == nil {
		findInNextBatch(c, len(data), each)
	}
}

// FindSharedBodies is the backref.Finder for the Shared part of a Sealed.
func FindSharedBodies(data []byte, each func(start, end int)) { each(0, len(data)) }

// FindBatchBodies is the backref.Finder for a batch in one piece.
func FindBatchBodies(data []byte, each func(start, end int)) {
	findInNextBatch(codec.Decoder(data), len(data), each)
}

// findInNextBatch reads one batch from an input of that size.
func findInNextBatch(c *codec.Coder, size int, each func(start, end int)) {
	var b Batch
	b.code(c)
	in := c.Input()
	if in.Err() != nil {
		return
	}
	offset := size - in.Len() - len(b.bodies)
	b.findBodies(func(start, end int) {
		if end-start >= backref.MinBodyBytes {
			each(offset+start, offset+end)
		}
	})
}

// findBodies cuts the batch's bodies at the large ones. The small ones in between count as one, since a connection
// that publishes to several queues usually gives each the same batch of them.
func (b *Batch) findBodies(each func(start, end int)) {
	var small, start int // where the small ones began, and where the next body does
	for i := range b.Bodies() {
		end := int(b.end(i))
		if end < start || end > len(b.bodies) {
			return
		}
		if end-start >= backref.MinBodyBytes {
			each(small, start)
			each(start, end)
			small = end
		}
		start = end
	}
	each(small, start)
}
