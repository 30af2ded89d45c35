package quorum

import (
	"slices"
	"time"

	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/forward"
	"github.com/warrenmq/warren/quorum/internal/frame"
	"github.com/warrenmq/warren/quorum/internal/spill"
)

// An outbox holds a lane's batches until they are answered, and knows how many its leader has been sent.
// It is guarded by the lane's lock.
type outbox struct {
	batches []batch
	sent    int // batches[:sent] have gone to the present leader, and count against stream's window

	spilled  int        // batches[:spilled] have their data in spillLog, and no longer count against nodeBytes
	spillLog *spill.Log // by each batch's first command; nil until the queue's node has been absent

	local     bool            // the leader is on this node
	stream    *forward.Stream // to the leader's node; nil if that is this one, unknown or out of reach
	attachDue bool            // the leader has yet to be told where the lane stands
}

// A batch is consecutive commands, encoded.
type batch struct {
	first, last uint64
	data        entry.Sealed // empty once it is spilled
	bytes       int
	onlyAcks    bool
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
			o.stream.Release(b.bytes)
		}
	}
	o.sent -= n
}

// next returns the oldest unsent batch as a frame, or nil if there is none or the stream's window is full.
// It fails if a spilled batch cannot be read.
func (o *outbox) next() (f frame.Frame, err error) {
	if o.sent == len(o.batches) {
		return nil, nil
	}
	b := o.batches[o.sent]
	if o.sent < o.spilled {
		if b.data.Data, err = o.spillLog.Read(b.first); err != nil {
			return nil, err
		}
	}
	if o.stream != nil && !o.stream.Reserve(b.bytes, o.sent == 0) {
		return nil, nil
	}
	o.sent++
	return &frame.Commands{Batch: b.data, OnlyAcks: b.onlyAcks}, nil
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
	l.polls.abandon()
	l.window.Store(0)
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

// batchFrom returns the unanswered batch that starts with a command, or the zero value.
func (l *lane) batchFrom(first uint64) entry.Sealed {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, b := range l.out.batches {
		if b.first == first {
			return b.data
		}
	}
	return entry.Sealed{}
}

// spillBatches hands the batches to the store of the temporary queues, so that a queue whose node is absent
// slows no other. It may wait for the disk, and returns how many bytes the store has of the lane.
func (l *lane) spillBatches() int64 {
	l.spilling.Lock()
	defer l.spilling.Unlock()
	l.mu.Lock()
	batches := slices.Clone(l.out.batches[l.out.spilled:])
	if len(batches) > 0 && l.out.spillLog == nil {
		l.out.spillLog = l.client.reconciler.NewSpillLog()
	}
	log := l.out.spillLog
	l.mu.Unlock()
	if log == nil {
		return 0
	}
	for _, b := range batches {
		if log.Add(l.client.tasks.Context(), b.first, b.data.Bytes()) != nil {
			break // the node is stopping
		}
		if !l.markSpilled(b.first) {
			log.Free(b.first)
		}
	}
	usage := log.Usage()
	return usage.Memory + usage.Disk
}

// markSpilled lets go of a batch's data. It reports false if the batch has been dropped meanwhile.
func (l *lane) markSpilled(first uint64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	o := &l.out
	if o.spilled == len(o.batches) || o.batches[o.spilled].first != first {
		return false
	}
	o.batches[o.spilled].data = entry.Sealed{}
	l.client.unanswered.remove(int64(o.batches[o.spilled].bytes), nodeBytes)
	o.spilled++
	return true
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
		f, err := l.out.next()
		if err != nil {
			l.giveUp(err)
		}
		return f
	}
	f := &frame.Attach{Lane: l.name, From: l.received + 1, Inline: l.inline}
	l.out.attachDue, l.inline = false, false
	return f
}

func (l *lane) enqueue(b batch) {
	l.out.batches = append(l.out.batches, b)
	l.client.unanswered.add(int64(b.bytes))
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
	for i, b := range l.out.batches[:n] {
		if i < l.out.spilled {
			l.out.spillLog.Free(b.first)
		} else {
			l.client.unanswered.remove(int64(b.bytes), nodeBytes)
		}
	}
	l.out.batches, l.out.spilled = slices.Delete(l.out.batches, 0, n), max(l.out.spilled-n, 0)
}
