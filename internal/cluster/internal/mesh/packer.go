package mesh

import "slices"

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
// a stream carry a message larger than the bound.
func (o outgoing) weight() int64 { return int64(min(o.size, maxQueuedBytes/8)) + 64 }

// A flow is a large message, and those of its key that wait behind it.
type flow struct {
	waiting []outgoing
	sent    int // bytes of waiting[0]
}

// A packer turns messages into frames. Small messages go straight into the
// frame; large ones take turns with them and with each other, a chunk at a time.
type packer struct {
	frame frameWriter
	// send takes the frame. packed is the weight of the messages that end in it.
	send   func(frame *frameWriter, packed int64) error
	packed int64

	flows   map[flowKey]*flow
	slots   [slotCount]*flow
	waiting []*flow // for a slot
}

// add takes a message. It does not keep the slice of parts, only their bytes.
func (p *packer) add(o outgoing) error {
	f := p.flows[o.flowKey]
	if f == nil {
		if o.size <= maxWholeBytes {
			return p.whole(o)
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
	return nil
}

// busy reports whether turn has more to do.
func (p *packer) busy() bool { return len(p.flows) > 0 }

// turn packs one chunk of each large message under way.
func (p *packer) turn() error {
	for slot := range p.slots {
		if p.slots[slot] == nil && len(p.waiting) > 0 {
			p.slots[slot], p.waiting = p.waiting[0], p.waiting[1:]
		}
		if p.slots[slot] != nil {
			if err := p.advance(slot); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *packer) advance(slot int) error {
	f := p.slots[slot]
	large := &f.waiting[0]
	n := min(chunkBytes, large.size-f.sent)
	if f.sent == 0 {
		p.frame.header(tagFirst|byte(slot), int(large.topic), large.size, n)
	} else {
		p.frame.header(tagLater|byte(slot), n)
	}
	f.sent += n
	for n > 0 {
		part := large.parts[0]
		taken := min(n, len(part))
		p.frame.bytes(part[:taken])
		n -= taken
		if large.parts[0] = part[taken:]; taken == len(part) {
			large.parts = large.parts[1:]
		}
	}
	if err := p.flushIfFull(); err != nil || f.sent < large.size {
		return err
	}

	// Those that waited start afresh, so that the next large one queues for a slot.
	p.packed += large.weight()
	p.slots[slot] = nil
	delete(p.flows, large.flowKey)
	for _, o := range f.waiting[1:] {
		if err := p.add(o); err != nil {
			return err
		}
	}
	return nil
}

func (p *packer) whole(o outgoing) error {
	p.frame.header(tagWhole|byte(o.topic), o.size)
	for _, part := range o.parts {
		p.frame.bytes(part)
	}
	p.packed += o.weight()
	return p.flushIfFull()
}

func (p *packer) flushIfFull() error {
	if p.frame.size < fullFrameBytes {
		return nil
	}
	return p.flush()
}

func (p *packer) flush() error {
	if p.frame.size == 0 && p.packed == 0 {
		return nil
	}
	packed := p.packed
	p.packed = 0
	return p.send(&p.frame, packed)
}
