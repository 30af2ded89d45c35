package history

import (
	"cmp"
	"context"
	"slices"

	"github.com/warrenmq/warren/quorum/internal/entry"
)

// A chooser calls each with those messages of a chunk that it wants.
type chooser func(ctx context.Context, c *Chunk, each func(entry.Settled)) error

func settled(e *Event, id entry.ID) entry.Settled {
	return entry.Settled{Message: id, Bytes: uint32(e.Bytes / e.Count)}
}

// forRewind chooses what a rewind puts in again. It leaves out the copies that earlier rewinds have brought into
// the same queue, or a second rewind would bring each message twice.
func (p Past) forRewind(s entry.Selection) chooser {
	return func(ctx context.Context, c *Chunk, each func(entry.Settled)) error {
		if c.Rewindable == 0 || c.Published.Max < s.Since || c.Published.Min > s.Until {
			return nil
		}
		page, err := p.open(ctx, c, true)
		if err != nil {
			return err
		}
		var matches []entry.ID
		if s.MessageID != "" {
			if matches, err = p.matches(page, Term{MessageID, s.MessageID}); err != nil || len(matches) == 0 {
				return err
			}
		}
		return page.scanEnds(func(e *Event, m ending) {
			inTime := s.Since <= e.PublishedAt && e.PublishedAt <= s.Until
			if inTime && e.Kind.Rewinds() && !contains(page.echoes, m.position) && (s.MessageID == "" || contains(matches, m.id)) {
				each(settled(e, m.id))
			}
		})
	}
}

// Count returns how many messages a rewind would put in again, and about what they take in the log.
func (p Past) Count(ctx context.Context, s entry.Selection) (messages, bytes uint64, err error) {
	choose := p.forRewind(s)
	for i := 0; i < len(p.Chunks) && err == nil; i++ {
		err = choose(ctx, &p.Chunks[i], func(m entry.Settled) { messages, bytes = messages+1, bytes+uint64(m.Bytes) })
	}
	return messages, bytes, err
}

// Select returns the next messages of a rewind: up to limit of those after the given one, in the order of publishing.
func (p Past) Select(ctx context.Context, s entry.Selection, after entry.ID, limit int) ([]entry.Settled, error) {
	return p.next(ctx, p.forRewind(s), after, limit)
}

// Next is Select for all settled messages.
func (p Past) Next(ctx context.Context, after entry.ID, limit int) ([]entry.Settled, error) {
	return p.next(ctx, func(ctx context.Context, c *Chunk, each func(entry.Settled)) error {
		page, err := p.open(ctx, c, false)
		if err != nil {
			return err
		}
		return page.scanEnds(func(e *Event, m ending) { each(settled(e, m.id)) })
	}, after, limit)
}

// next goes through the chunks by their earliest messages, until no later one can have any among the first limit.
// Messages mostly end in the order in which they came, so that is soon.
func (p Past) next(ctx context.Context, choose chooser, after entry.ID, limit int) (list []entry.Settled, err error) {
	var chunks []*Chunk
	for i := range p.Chunks {
		if p.Chunks[i].Ended.Max > after {
			chunks = append(chunks, &p.Chunks[i])
		}
	}
	slices.SortFunc(chunks, func(a, b *Chunk) int { return cmp.Compare(a.Ended.Min, b.Ended.Min) })
	last := ^entry.ID(0) // no later message can be among the first limit
	trim := func() {
		slices.SortFunc(list, func(a, b entry.Settled) int { return cmp.Compare(a.Message, b.Message) })
		if len(list) >= limit {
			list, last = list[:limit], list[limit-1].Message
		}
	}
	for _, c := range chunks {
		if c.Ended.Min > last {
			break
		}
		err := choose(ctx, c, func(m entry.Settled) {
			if after < m.Message && m.Message < last {
				list = append(list, m)
			}
		})
		if err != nil {
			return nil, err
		}
		if len(list) >= limit+limit/4 {
			trim()
		}
	}
	trim()
	return list, nil
}
