package machine

import (
	"fmt"
	"iter"
	"sort"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/quorum/internal/entry"
)

const (
	// A page is sealed once it has this many extents, or its messages this many bytes.
	pageExtents = 4096
	pageBytes   = 64 << 20
	// A span of the log goes on over entries that hold no message, up to this many bytes in a row.
	spanGapBytes = 64 << 10
)

// A stream keeps its messages until retention drops them. Only the tail of its index, from offsets to
// bodies, is in memory. The leader commits the rest to the log in pages, which are then replicated,
// shipped and freed like any body.
type stream struct {
	next  uint64   // the offset of the next message
	bytes uint64   // retained
	pages []Extent // each names its page's body, and has the time of its last message
	tail  []Extent
	spans []Reference // the parts of the log that hold messages and pages
	gap   uint64      // bytes of entries since the last span
	grew  bool        // the entry that is being applied holds something to keep

	lastEntry uint64 // the offset at which the latest entry's messages start
	appended  bool   // the entry that is being applied has added a message

	late []lateMessage // in order
}

// A lateMessage was committed after retention had passed its entry. The store keeps it, as it did while it was prepared.
type lateMessage struct {
	offset uint64
	id     entry.ID
}

// An Extent is messages with consecutive offsets and IDs.
type Extent struct {
	Offset, Count uint64
	ID            entry.ID
	Time          int64
	Bytes         uint64
	index         uint64 // neither it nor a later extent needs a span's entry before this one
}

func (e *Extent) code(c *codec.Coder) {
	codec.Uint(c, &e.Offset, &e.Count, &e.Bytes, &e.index)
	codec.Uint(c, &e.ID)
	codec.Int(c, &e.Time)
}

// A Page is a part of a stream's index, in order.
type Page []Extent

func (p *Page) code(c *codec.Coder) { codec.List(c, (*[]Extent)(p), func(e *Extent) { e.code(c) }) }

// DecodePage reads the body of a SealPage.
func DecodePage(body []byte) (p Page, err error) {
	c := codec.Decoder(body)
	p.code(c)
	if err := c.Input().End(); err != nil {
		return nil, fmt.Errorf("a page of a stream's index: %w", err)
	}
	return p, nil
}

// Holding returns the extent that holds an offset.
func (p Page) Holding(offset uint64) (Extent, bool) {
	i := sort.Search(len(p), func(i int) bool { return offset < p[i].Offset+p[i].Count })
	if i == len(p) || offset < p[i].Offset {
		return Extent{}, false
	}
	return p[i], true
}

// Since returns the first extent whose time is not before the given one.
func (p Page) Since(time int64) (Extent, bool) {
	i := sort.Search(len(p), func(i int) bool { return p[i].Time >= time })
	if i == len(p) {
		return Extent{}, false
	}
	return p[i], true
}

// oldest returns the list that holds the oldest messages, or nil if there are none.
func (s *stream) oldest() *[]Extent {
	switch {
	case len(s.pages) > 0:
		return &s.pages
	case len(s.tail) > 0:
		return &s.tail
	}
	return nil
}

func (s *stream) first() uint64 {
	if list := s.oldest(); list != nil {
		return (*list)[0].Offset
	}
	return s.next
}

// append adds a message. index is as in an Extent, and lowers that of earlier ones if it must.
func (s *stream) append(id entry.ID, size int, now int64, index uint64) {
	if !s.appended {
		s.lastEntry, s.appended = s.next, true
	}
	for _, list := range [][]Extent{s.tail, s.pages} {
		for i := len(list) - 1; i >= 0 && list[i].index > index; i-- {
			list[i].index = index
		}
	}
	if n := len(s.tail); n == 0 || s.tail[n-1].ID+entry.ID(s.tail[n-1].Count) != id || s.tail[n-1].Time != now {
		s.tail = append(s.tail, Extent{Offset: s.next, ID: id, Time: now, index: index})
	}
	last := &s.tail[len(s.tail)-1]
	last.Count, last.Bytes = last.Count+1, last.Bytes+uint64(size)
	s.next, s.bytes, s.grew = s.next+1, s.bytes+uint64(size), true
}

// admitLate is admit for a stream's message that was prepared, and so is in the store.
func (q *Queue) admitLate(a *arrival) {
	s, index := &q.stream, a.id.Index()
	if index == q.index || len(s.spans) > 0 && s.spans[0].First <= index {
		q.store.release(a.id, 1, &q.effects)
	} else {
		s.late, index = append(s.late, lateMessage{s.next, a.id}), q.index
	}
	q.notePublished(a)
	q.remember(&a.Publish, a.id)
	s.append(a.id, a.size, q.now, index)
}

// applied notes whether the log must keep an entry.
func (s *stream) applied(index uint64, e *entry.Entry) {
	s.appended = false
	if !s.grew {
		s.gap += uint64(e.Size)
		return
	}
	if n := len(s.spans); n > 0 && s.gap < spanGapBytes && s.spans[n-1].Bytes < pageBytes {
		s.spans[n-1].Last = index
		s.spans[n-1].Bytes += s.gap + uint64(e.Size)
	} else {
		s.spans = append(s.spans, Reference{First: index, Last: index, Bytes: uint64(e.Size)})
	}
	s.gap, s.grew = 0, false
}

// pageLimit keeps pages small beside the retention limit, since they are dropped whole.
func (q *Queue) pageLimit() uint64 {
	limit := int64(pageBytes)
	if q.settings.PageBytes > 0 {
		limit = min(limit, q.settings.PageBytes)
	}
	if q.settings.MaxLengthBytes >= 0 {
		limit = min(limit, q.settings.MaxLengthBytes/8)
	}
	return uint64(max(limit, 64<<10))
}

// FullPage returns the SealPage that is due, and its body.
func (q *Queue) FullPage() (command entry.SealPage, body []byte, ok bool) {
	s := &q.stream
	limit := q.pageLimit()
	var bytes uint64
	for i, e := range s.tail {
		bytes += e.Bytes
		if i+1 == pageExtents || bytes >= limit {
			page, c := Page(s.tail[:i+1]), codec.Encoder(nil)
			page.code(c)
			return entry.SealPage{End: e.Offset + e.Count}, c.Encoded(), true
		}
	}
	return command, nil, false
}

// sealPage is safe to repeat: a page's body always covers the tail from its start at that time.
func (s *stream) sealPage(end uint64, id entry.ID) {
	if len(s.tail) == 0 || s.tail[0].Offset >= end {
		return
	}
	page := Extent{Offset: s.tail[0].Offset, ID: id, index: s.tail[0].index}
	for ; len(s.tail) > 0 && s.tail[0].Offset < end; s.tail = s.tail[1:] {
		e := s.tail[0]
		page.Count, page.Bytes, page.Time = page.Count+e.Count, page.Bytes+e.Bytes, e.Time
	}
	s.pages, s.grew = append(s.pages, page), true
}

func (q *Queue) retentionDeadline() int64 {
	if list := q.stream.oldest(); list != nil {
		return after((*list)[0].Time, q.settings.MaxAge)
	}
	return never
}

// retain drops the oldest page or extent while all of it is too old, or the rest fills the size limit.
func (q *Queue) retain() {
	s := &q.stream
	for list := s.oldest(); list != nil; list = s.oldest() {
		oldest, reason := (*list)[0], Expired
		if q.retentionDeadline() > q.now {
			if limit := q.settings.MaxLengthBytes; limit < 0 || s.bytes-oldest.Bytes < uint64(max(limit, 1)) {
				s.dropSpansBefore(oldest.index)
				return
			}
			reason = MaxLength
		}
		q.counters.Dropped[reason] += oldest.Count
		*list, s.bytes = (*list)[1:], s.bytes-oldest.Bytes
		for ; len(s.late) > 0 && s.late[0].offset < s.first(); s.late = shift(s.late) {
			q.store.release(s.late[0].id, 1, &q.effects)
		}
	}
	s.spans = nil
}

func (s *stream) dropSpansBefore(index uint64) {
	for s.spans[0].Last < index {
		s.spans = s.spans[1:]
	}
	if first := &s.spans[0]; first.First < index {
		perEntry := first.Bytes / (first.Last - first.First + 1)
		first.First, first.Bytes = index, first.Bytes-perEntry*(index-first.First)
	}
}

func (q *Queue) placeReader(c *consumer, command *entry.Consume) {
	s := &q.stream
	switch time := command.StartValue; command.Start {
	case entry.StartFirst:
	case entry.StartLast:
		c.offset = s.lastEntry
	case entry.StartOffset:
		c.offset = min(uint64(max(command.StartValue, 0)), s.next)
	case entry.StartTime, entry.StartAge:
		if command.Start == entry.StartAge {
			time = q.now - time
		}
		c.offset = s.next
		if page, ok := Page(s.pages).Since(time); ok {
			c.offset, c.seekTo = page.Offset, max(time, 1)
		} else if extent, ok := Page(s.tail).Since(time); ok {
			c.offset = extent.Offset
		}
	case entry.StartNext:
		c.offset = s.next
	}
}

// A Seeker is a reader that waits to be told the first offset since Time. Its Seek holds the first
// offset of the page to look in.
type Seeker struct {
	Seek entry.Seek
	Time int64
}

// Seekers lists the readers that wait for a Seek, in no order.
func (q *Queue) Seekers() iter.Seq[Seeker] {
	return func(yield func(Seeker) bool) {
		for _, l := range q.lanes {
			for _, c := range l.consumers {
				if c.seekTo != 0 && !yield(Seeker{entry.Seek{Lane: l.name, Consumer: c.id, Offset: c.offset}, c.seekTo}) {
					return
				}
			}
		}
	}
}

func (q *Queue) seek(command *entry.Seek) {
	if l := q.lane(command.Lane); l != nil {
		q.adjust(l, command.Consumer, func(c *consumer) {
			if c.seekTo != 0 {
				c.offset, c.seekTo = command.Offset, 0
			}
		})
	}
}

// Locate finds a stream's message. If paged, the extent's ID is that of the page to look in.
func (q *Queue) Locate(offset uint64) (e Extent, paged, ok bool) {
	e, ok = Page(q.stream.tail).Holding(offset)
	if ok {
		return e, false, true
	}
	e, ok = Page(q.stream.pages).Holding(offset)
	return e, true, ok
}

func (q *Queue) dispatchToReaders() {
	s := &q.stream
	q.redeliverToLinks()
	for _, c := range q.consumers.eligible.Items() {
		c.offset = max(c.offset, s.first())
		var extent Extent
		for ; c.offset < s.next && c.hasCapacity(); c.offset++ {
			if c.offset >= extent.Offset+extent.Count {
				extent, _, _ = q.Locate(c.offset)
			}
			q.deliver(c, messageRange{place: c.offset, count: 1}, uint32(extent.Bytes/extent.Count))
		}
		q.updateEligibility(c)
	}
}
