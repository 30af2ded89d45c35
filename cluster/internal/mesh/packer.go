package mesh

import (
	"bufio"
	"slices"

	"github.com/warrenmq/warren/internal/backref"
)

// A flowKey names the messages that must keep their order.
type flowKey struct {
	topic Topic
	key   uint64
}

type outgoing struct {
	flowKey
	parts [][]byte
	size  int
}

// weight is what a message counts against the bound of its queue. The cap lets
// a link carry a message larger than the bound.
func (o outgoing) weight() int64 { return int64(min(o.size, maxQueuedBytes/8)) + 64 }

// A flow is a large message, and those of its key that wait behind it.
type flow struct {
	waiting []outgoing
	sent    int // bytes of waiting[0]
}

// A packer turns messages into records. Small messages go straight out; large
// ones take turns with them and with each other, a chunk at a time.
type packer struct {
	out    *bufio.Writer      // its first error sticks, for whoever flushes it
	packed func(weight int64) // a message has been written

	findBodies backref.Finder // in the parts of TopicRaft's messages; may be nil
	bodies     backref.Encoder

	flows   map[flowKey]*flow
	slots   [slotCount]*flow
	waiting []*flow // for a slot
}

// add takes a message. It does not keep the slice of parts, only their bytes.
func (p *packer) add(o outgoing) {
	f := p.flows[o.flowKey]
	if f == nil {
		if o.size <= maxWholeBytes {
			p.whole(o)
			return
		}
		if p.flows == nil {
			p.flows = make(map[flowKey]*flow)
		}
		f = new(flow)
		p.flows[o.flowKey] = f
		p.waiting = append(p.waiting, f)
	}
	o.parts = slices.Clone(o.parts)
	f.waiting = append(f.waiting, o)
}

// busy reports whether turn has more to do.
func (p *packer) busy() bool { return len(p.flows) > 0 }

// turn packs one chunk of each large message under way.
func (p *packer) turn() {
	for slot := range p.slots {
		if p.slots[slot] == nil && len(p.waiting) > 0 {
			p.slots[slot], p.waiting = p.waiting[0], p.waiting[1:]
		}
		if p.slots[slot] != nil {
			p.advance(slot)
		}
	}
}

func (p *packer) advance(slot int) {
	f := p.slots[slot]
	large := &f.waiting[0]
	n := min(chunkBytes, large.size-f.sent)
	if f.sent == 0 {
		writeHeader(p.out, tagFirst|byte(slot), int(large.topic), large.size, n)
	} else {
		writeHeader(p.out, tagLater|byte(slot), n)
	}
	f.sent += n
	for n > 0 {
		part := large.parts[0]
		taken := min(n, len(part))
		_, _ = p.out.Write(part[:taken])
		n -= taken
		large.parts[0] = part[taken:]
		if taken == len(part) {
			large.parts = large.parts[1:]
		}
	}
	if f.sent < large.size {
		return
	}

	// Those that waited start afresh, so that the next large one queues for a slot.
	p.packed(large.weight())
	p.slots[slot] = nil
	delete(p.flows, large.flowKey)
	for _, o := range f.waiting[1:] {
		p.add(o)
	}
}

func (p *packer) whole(o outgoing) {
	defer p.packed(o.weight())
	if o.topic == TopicRaft && p.findBodies != nil {
		if short, ok := p.bodies.Shorten(nil, o.parts, p.findBodies); ok {
			writeHeader(p.out, tagShort|byte(o.topic), len(short))
			_, _ = p.out.Write(short)
			return
		}
	}
	writeHeader(p.out, tagWhole|byte(o.topic), o.size)
	for _, part := range o.parts {
		_, _ = p.out.Write(part)
	}
}
