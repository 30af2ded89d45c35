package machine

import (
	"cmp"
	"sort"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/history"
)

const (
	// chunksPerLimit is how many chunks at least the retained age, or size, is cut into, since each expires whole.
	chunksPerLimit = 8
	// pastSpanBytes is where a span of the past ends.
	pastSpanBytes = 8 << 20
)

// past is what a queue retains of the messages that have left it: see package history.
//
// To keep their bodies in the log with no memory for each, it keeps whole spans of entries. A span stays until
// the last chunk expires in which any of its messages has ended. One slow message must not keep the others
// for ever, so once the first such chunk has expired, the messages that are still to end are kept one by one,
// in the store. The log therefore holds at most about twice what is retained.
type past struct {
	chunks []*chunk // oldest first; only the last can be open
	spans  []pastSpan
	made   uint64 // chunks so far

	lastKept uint64 // the latest entry in any span
	gap      uint64 // bytes of entries since

	purger entry.Client // who asked for the latest purge

	// These sum up the chunks.
	messages, bytes, pageBytes uint64
	unsealed                   int // those that await a page
}

type chunk struct {
	history.Chunk
	closed         bool
	opened, latest int64     // by the queue's time; latest is that of its latest event
	stragglers     []idRange // ended in it, and kept in the store
}

type idRange struct {
	id    entry.ID
	count uint16
}

type pastSpan struct {
	Reference
	firstEnd, lastEnd uint64 // the numbers of the chunks in which its messages have ended, or 0
}

func (q *Queue) retains() bool {
	return q.settings.Retention.Age > 0 && !q.settings.Stream && q.closed == NotClosed && q.following == nil
}

// note records a step of some messages, as of now.
func (q *Queue) note(r messageRange, step history.Step) {
	if q.retains() && r.id != q.retold {
		step.Time = q.toClock(q.now)
		q.record(&history.Event{Step: step, Message: r.id, Count: uint64(r.count)}, q.now)
	}
}

// record adds an event, whose time by the queue's own is at, to the open chunk.
func (q *Queue) record(e *history.Event, at int64) *chunk {
	p, c := &q.past, q.openChunk()
	p.tally(c, -1)
	c.Add(e)
	c.latest = max(c.latest, at)
	p.tally(c, 1)
	if limit := q.settings.Retention.Bytes; c.Full() || limit >= 0 && c.Bytes > uint64(limit/chunksPerLimit) {
		p.close(c)
	}
	return c
}

func (q *Queue) openChunk() *chunk {
	p := &q.past
	if n := len(p.chunks); n > 0 && !p.chunks[n-1].closed {
		if q.now-p.chunks[n-1].opened <= q.settings.Retention.Age/chunksPerLimit {
			return p.chunks[n-1]
		}
		p.close(p.chunks[n-1])
	}
	p.made++
	c := &chunk{Chunk: history.Chunk{Number: p.made}, opened: q.now}
	p.chunks = append(p.chunks, c)
	return c
}

func (p *past) close(c *chunk) {
	p.tally(c, -1)
	c.closed = true
	c.Journal.Close()
	p.tally(c, 1)
}

func (c *chunk) awaitsPage() bool { return c.closed && c.NeedsPage() }

// tally adds a chunk to the sums, or with a sign of -1 subtracts it.
func (p *past) tally(c *chunk, sign int) {
	by := uint64(sign)
	p.messages, p.bytes, p.pageBytes = p.messages+by*c.Rewindable, p.bytes+by*c.Bytes, p.pageBytes+by*uint64(c.PageBytes)
	if c.awaitsPage() {
		p.unsealed += sign
	}
}

// retell records the story that a message has brought from a backup, and reports whether it had one.
// An end is left to the caller.
func (q *Queue) retell(a *arrival) bool {
	story, _ := history.DecodeStory(a.History.Story) // its sender has checked it
	a.History.Story = ""
	if len(story) == 0 || !q.retains() {
		return false
	}
	for _, step := range story {
		if !step.Kind.Ends() {
			q.record(&history.Event{Step: step, Message: a.id, Count: 1}, q.now)
		}
	}
	if story[len(story)-1].Kind == history.Delivered {
		q.note(a.messageRange(), history.Step{Kind: history.Requeued, Detail: uint8(entry.Lost)})
	}
	return true
}

// restoreSettled takes a message from a backup straight to the past, if its story has ended. It expires there when it would have.
func (q *Queue) restoreSettled(a *arrival) (settled bool) {
	story, _ := history.DecodeStory(a.History.Story)
	if !story.Ended() || !q.retains() {
		return story.Ended()
	}
	q.storeArrival(a)
	end := history.Event{Step: story[len(story)-1], Message: a.id, Count: 1, PublishedAt: max(story[0].Time, 1)}
	at := min(q.fromClock(end.Time), q.now)
	for _, step := range story[:len(story)-1] {
		q.record(&history.Event{Step: step, Message: a.id, Count: 1}, at)
	}
	q.keepSettled(&end, at)
	return true
}

// finish lets go of messages that have left the queue for good. The caller has taken them out of wherever they were.
func (q *Queue) finish(r messageRange, how history.Step) {
	q.leaveLine(r)
	q.noteChange(r, how.Kind == history.Forwarded || how.Kind == history.Moved)
	if !q.retains() {
		q.store.release(r.id, r.count, &q.effects)
		return
	}
	how.Time = q.toClock(q.now)
	q.keepSettled(&history.Event{Step: how, Message: r.id, Count: uint64(r.count), PublishedAt: max(q.store.find(r.id).time, 1)}, q.now)
}

// keepSettled records the end of some stored messages, and hands their bodies to the past.
func (q *Queue) keepSettled(end *history.Event, at int64) {
	p, count := &q.past, uint16(end.Count)
	end.Bytes = uint64(q.store.bodyBytes(end.Message, count)) + end.Count*uint64(q.store.find(end.Message).overhead)
	c := q.record(end, at)
	if s := p.spanOf(end.Message.Index()); s != nil && (s.firstEnd == 0 || s.firstEnd >= p.chunks[0].Number) {
		s.firstEnd, s.lastEnd = cmp.Or(s.firstEnd, c.Number), c.Number
		q.store.release(end.Message, count, &q.effects)
		return
	}
	q.store.markDeadLettered(end.Message, count) // to de-duplication they have left
	if n := len(c.stragglers); n > 0 && c.stragglers[n-1].id+entry.ID(c.stragglers[n-1].count) == end.Message {
		c.stragglers[n-1].count += count
	} else {
		c.stragglers = append(c.stragglers, idRange{end.Message, count})
	}
}

// keepsSettled reports whether the log still has to hold the body of a message that has ended.
func (q *Queue) keepsSettled(id entry.ID) bool {
	return q.past.spanOf(id.Index()) != nil || q.store.state(id) != absent
}

func (p *past) spanOf(index uint64) *pastSpan {
	i := sort.Search(len(p.spans), func(i int) bool { return p.spans[i].Last >= index })
	if i == len(p.spans) || index < p.spans[i].First {
		return nil
	}
	return &p.spans[i]
}

// keepEntry puts an entry that has a message in a span. One that has seen the ends of earlier chunks grows no more.
func (p *past) keepEntry(index, size uint64) {
	if p.lastKept == index {
		return
	}
	s := p.spanOf(p.lastKept)
	if s != nil && p.gap < spanGapBytes && s.Bytes < pastSpanBytes && (s.firstEnd == 0 || s.firstEnd == p.made) {
		s.Last, s.Bytes = index, s.Bytes+p.gap+size
	} else {
		p.spans = append(p.spans, pastSpan{Reference: Reference{First: index, Last: index, Bytes: size}})
	}
	p.lastKept, p.gap = index, 0
}

// pastDeadline is when the oldest chunk expires. None does during a rewind, which would find less than it was to.
func (q *Queue) pastDeadline() int64 {
	p, limit := &q.past, q.settings.Retention
	switch {
	case len(p.chunks) == 0 || q.retains() && q.action.feeds():
		return never
	case !q.retains() || limit.Bytes >= 0 && p.bytes > uint64(limit.Bytes):
		return q.now
	}
	return after(p.chunks[0].latest, limit.Age)
}

// trimPast ends every entry.
func (q *Queue) trimPast(e *entry.Entry) {
	p := &q.past
	q.dropChunks(func(*chunk) bool { return q.pastDeadline() <= q.now })
	switch {
	case !q.retains():
		*p = past{made: p.made}
	case p.lastKept != q.index:
		p.gap = min(p.gap+uint64(e.Size), spanGapBytes)
	}
}

// dropChunks drops the oldest chunk for as long as that is due.
func (q *Queue) dropChunks(due func(*chunk) bool) {
	p := &q.past
	var last uint64
	for len(p.chunks) > 0 && due(p.chunks[0]) {
		c := p.chunks[0]
		p.chunks[0] = nil
		p.chunks, last = shift(p.chunks), c.Number
		p.tally(c, -1)
		for _, r := range c.stragglers {
			q.store.release(r.id, r.count, &q.effects)
		}
	}
	if last > 0 {
		p.spans = sweep(p.spans, func(s pastSpan) bool { return s.lastEnd != 0 && s.lastEnd <= last })
	}
}

func (q *Queue) giveWay(command *entry.GiveWay) {
	retained := q.past.messages
	q.dropChunks(func(c *chunk) bool { return c.Number <= command.Through })
	q.counters.GaveWay += retained - q.past.messages
	q.effects.GaveWay = true
}

func (q *Queue) sealChunk(command *entry.SealChunk, page entry.ID, size int) {
	p := &q.past
	if len(p.chunks) == 0 {
		return
	}
	if i := command.Chunk - p.chunks[0].Number; i < uint64(len(p.chunks)) && p.chunks[i].awaitsPage() {
		c := p.chunks[i]
		p.tally(c, -1)
		c.Page, c.PageBytes, c.Journal = page, uint32(size), history.Journal{}
		p.tally(c, 1)
	}
}

// UnsealedChunk returns the oldest chunk that awaits a page.
func (q *Queue) UnsealedChunk() (history.Chunk, bool) {
	left := q.past.unsealed
	for i := len(q.past.chunks) - 1; left > 0; i-- {
		c := q.past.chunks[i]
		if !c.awaitsPage() {
			continue
		}
		left--
		if left == 0 {
			return c.Chunk, true
		}
	}
	return history.Chunk{}, false
}

// Chunks returns the past as it is now. It may be read while the queue goes on.
func (q *Queue) Chunks() []history.Chunk {
	chunks := make([]history.Chunk, len(q.past.chunks))
	for i, c := range q.past.chunks {
		chunks[i] = c.Chunk
	}
	return chunks
}

// A ChunkWeight is what giving a chunk up would free.
type ChunkWeight struct {
	Number, Bytes uint64
	Latest        int64 // its latest event, by the clock
}

// ChunkWeights lists the chunks, the oldest first.
func (q *Queue) ChunkWeights() (weights []ChunkWeight) {
	for _, c := range q.past.chunks {
		weights = append(weights, ChunkWeight{c.Number, c.Bytes + uint64(c.PageBytes), q.toClock(c.latest)})
	}
	return weights
}

// earliest is when the earliest retained message was published, or 0.
func (p *past) earliest() (time int64) {
	for _, c := range p.chunks {
		if c.Rewindable > 0 && (time == 0 || c.Published.Min < time) {
			time = c.Published.Min
		}
	}
	return time
}

func (p *past) references() (refs []Reference) {
	for _, s := range p.spans {
		refs = append(refs, s.Reference)
	}
	for _, c := range p.chunks {
		if c.Page != 0 {
			refs = append(refs, wholeEntry(c.Page, uint64(c.PageBytes)))
		}
	}
	return refs
}

func (p *past) code(c *codec.Coder) {
	if !c.Field(entry.TagPast, p.made > 0 || p.lastKept > 0 || p.gap > 0 || p.purger != entry.Client{}) {
		return
	}
	codec.Uint(c, &p.made, &p.lastKept, &p.gap)
	p.purger.CodeOptional(c)
	codec.List(c, &p.spans, func(s *pastSpan) { codec.Uint(c, &s.First, &s.Last, &s.Bytes, &s.firstEnd, &s.lastEnd) })
	codec.List(c, &p.chunks, func(each **chunk) {
		if c.Decoding() {
			*each = new(chunk)
		}
		k := *each
		k.Code(c)
		c.Bool(&k.closed)
		codec.Int(c, &k.opened, &k.latest)
		codec.List(c, &k.stragglers, func(r *idRange) {
			codec.Uint(c, &r.id)
			codec.Uint(c, &r.count)
		})
		if c.Decoding() {
			p.tally(k, 1)
		}
	})
}
