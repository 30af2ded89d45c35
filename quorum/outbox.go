package quorum

import (
	"slices"
	"time"

	"github.com/warrenmq/warren/quorum/internal/forward"
	"github.com/warrenmq/warren/quorum/internal/frame"
)

// An outbox holds a lane's batches until they are answered, and knows how many its leader has been sent.
// It is guarded by the lane's lock.
type outbox struct {
	batches []batch
	sent    int // batches[:sent] have gone to the present leader, and count against stream's window

	local     bool            // the leader is on this node
	stream    *forward.Stream // to the leader's node; nil if that is this one, unknown or out of reach
	attachDue bool            // the leader has yet to be told where the lane stands
}

// A batch is consecutive commands, encoded.
type batch struct {
	first, last uint64
	data        []byte
	onlyAcks    bool
	excused     bool      // it counts against maxExcusedBytes, and no longer against nodeBytes
	published   time.Time // when its first message came, if it has any
}

// onlyAcks reports whether nobody waits for the answer to any of the batches.
func (o *outbox) onlyAcks() bool {
	return !slices.ContainsFunc(o.batches, func(b batch) bool { return !b.onlyAcks })
}

// rewind makes every batch unsent.
func (o *outbox) rewind() { o.release(o.sent) }

// release gives the stream's window back for the first n batches, as far as they were sent.
func (o *outbox) release(n int) {
	n = min(n, o.sent)
	if o.stream != nil {
		for _, b := range o.batches[:n] {
			o.stream.Release(len(b.data))
		}
	}
	o.sent -= n
}

// next returns the oldest unsent batch as a frame, or nil if there is none or the stream's window is full.
func (o *outbox) next() frame.Frame {
	if o.sent == len(o.batches) {
		return nil
	}
	b := &o.batches[o.sent]
	if o.stream != nil && !o.stream.Reserve(len(b.data), o.sent == 0) {
		return nil
	}
	o.sent++
	return &frame.Commands{Batch: b.data, OnlyAcks: b.onlyAcks}
}

// attach points the lane at the queue's leader, which is then told where the lane stands and sent all
// that is unanswered.
func (l *lane) attach() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.over.Load() {
		return
	}
	d := l.client.dispatcher
	leader := d.leaders.Of(l.queue.ID)
	l.out.rewind()
	l.out.local, l.out.stream, l.out.attachDue = leader == d.self, d.streams.To(leader), true
	l.send()
}

// pull returns the lane's next frame for a stream's sender, or nil.
func (l *lane) pull(stream *forward.Stream) frame.Frame {
	l.mu.Lock()
	defer l.mu.Unlock()
	if stream != l.out.stream {
		return nil
	}
	return l.nextFrame()
}

// batchFrom returns the unanswered batch that starts with a command, or nil.
func (l *lane) batchFrom(first uint64) []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, b := range l.out.batches {
		if b.first == first {
			return b.data
		}
	}
	return nil
}

// The methods below need l.mu.

// send hands what is unsent to a leader on this node, or has the stream to another node pull it.
func (l *lane) send() {
	switch d := l.client.dispatcher; {
	case !l.out.attachDue && l.out.sent == len(l.out.batches):
	case l.out.stream != nil:
		l.out.stream.Notify(l.queue.ID)
	case l.out.local:
		for f := l.nextFrame(); f != nil; f = l.nextFrame() {
			d.Receive(d.self, l.queue.ID, f)
		}
	}
}

func (l *lane) nextFrame() frame.Frame {
	if !l.out.attachDue {
		return l.out.next()
	}
	f := &frame.Attach{Lane: l.name, From: l.received + 1, Inline: l.inline}
	l.out.attachDue, l.inline = false, false
	return f
}

func (l *lane) enqueue(b batch) {
	l.out.batches = append(l.out.batches, b)
	l.client.unanswered.add(int64(len(b.data)))
	l.send()
}

// dropAnswered lets go of the batches whose commands the queue has applied. That makes way for unsent ones.
func (l *lane) dropAnswered(applied uint64) {
	n := 0
	for ; n < len(l.out.batches) && l.out.batches[n].last <= applied; n++ {
		if published := l.out.batches[n].published; !published.IsZero() {
			l.client.confirms.Observe(time.Since(published).Seconds())
		}
	}
	l.dropBatches(n)
	l.send()
}

func (l *lane) dropBatches(n int) {
	l.out.release(n)
	for _, b := range l.out.batches[:n] {
		if !b.excused {
			l.client.unanswered.remove(int64(len(b.data)), nodeBytes)
		}
	}
	l.out.batches = slices.Delete(l.out.batches, 0, n)
}

// uncountBatches takes the batches off the node's count, so that a queue whose node is absent slows no other.
func (l *lane) uncountBatches() {
	for i := len(l.out.batches) - 1; i >= 0 && !l.out.batches[i].excused; i-- {
		l.out.batches[i].excused = true
		l.client.unanswered.remove(int64(len(l.out.batches[i].data)), nodeBytes)
	}
}
