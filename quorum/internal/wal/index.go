package wal

import (
	"encoding/binary"
	"math"

	"github.com/warrenmq/warren/internal/codec"
)

// A sealed segment ends with its index:
//
//	records | slot blocks | directory | unused | trailer
//
// The slots are the offset and payload length (4 bytes each) of every extent's
// records, extent after extent; see also shortBit. They are read a block at a time, when needed. The
// directory is all that start-up reads. It is uvarints: the end of the records,
// the catalog's location, and for each part its key, its state's location, its
// last index plus one (or 0), its number of extents, and each extent's class, first
// index, count and bytes.
const (
	slotBytes     = 8
	slotsPerBlock = 512
)

// buildIndex returns a full segment's slot blocks and directory, and gives each
// extent its place among the slots.
func (g *segment) buildIndex() (blocks []*record, directory *record) {
	var slots []byte
	b := appendLocation(codec.AppendUint(nil, uint64(g.size)), g.catalog)
	for _, p := range g.parts {
		var last uint64
		if p.movesLast {
			last = p.last + 1
		}
		b = appendLocation(codec.AppendUint(b, p.key.Group, p.key.Replica), p.state)
		b = codec.AppendUint(b, last, uint64(len(p.extents)))
		for _, r := range p.extents {
			b = codec.AppendUint(b, uint64(r.class), r.first, uint64(r.count), uint64(r.bytes))
			r.base = uint32(len(slots) / slotBytes)
			for _, at := range r.slots {
				slots = binary.LittleEndian.AppendUint32(slots, at.offset)
				slots = binary.LittleEndian.AppendUint32(slots, at.length)
			}
		}
	}
	g.slots = uint32(len(slots) / slotBytes)
	for len(slots) > 0 {
		n := min(len(slots), slotsPerBlock*slotBytes)
		// Each block is a copy, so that a cached one does not hold the rest.
		blocks = append(blocks, newRecord(header{kind: kindSlots}, append([]byte(nil), slots[:n]...)))
		slots = slots[n:]
	}
	return blocks, newRecord(header{kind: kindDirectory}, b)
}

// parseDirectory fills in a sealed segment, and reports whether b is well formed.
func (g *segment) parseDirectory(b []byte) bool {
	d := codec.NewReader(b)
	g.size, g.catalog, g.sealed = int64(readUint32(d)), readLocation(d), true
	for d.Len() > 0 {
		p := &part{segment: g, key: Key{Group: d.Uint(), Replica: d.Uint()}, state: readLocation(d)}
		if last := d.Uint(); last > 0 {
			p.last, p.movesLast = last-1, true
		}
		for range d.Count() {
			c, first, count, bytes := d.Uint(), d.Uint(), readUint32(d), readUint32(d)
			slots := int64(g.slots) + int64(count)
			if c >= uint64(classes) || first > maxIndex || count == 0 || slots*headerBytes > g.size {
				return false
			}
			p.addExtent(&extent{segment: g, class: class(c), first: first, count: count, bytes: int64(bytes), base: g.slots})
			g.slots += count
		}
		g.parts = append(g.parts, p)
	}
	return d.Err() == nil
}

// block returns where the block that holds a slot is.
func (g *segment) block(slot uint32) location {
	n := slot / slotsPerBlock
	return location{
		offset: uint32(g.size + int64(n)*recordBytes(slotsPerBlock*slotBytes)),
		length: min(g.slots-n*slotsPerBlock, slotsPerBlock) * slotBytes,
	}
}

func slotIn(block *record, slot uint32) location {
	b := block.payload[slot%slotsPerBlock*slotBytes:]
	return location{offset: binary.LittleEndian.Uint32(b), length: binary.LittleEndian.Uint32(b[4:])}
}

func appendLocation(b []byte, at location) []byte {
	return codec.AppendUint(b, uint64(at.offset), uint64(at.length))
}

func readLocation(d *codec.Reader) location {
	return location{offset: readUint32(d), length: readUint32(d)}
}

func readUint32(d *codec.Reader) uint32 {
	v := d.Uint()
	if v > math.MaxUint32 {
		d.Fail()
		return 0
	}
	return uint32(v)
}
