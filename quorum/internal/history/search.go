package history

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/warrenmq/warren/quorum/internal/entry"
)

// A Past is a queue's chunks at one moment, oldest first, and where to read them. The queue may go on meanwhile.
// Its methods stop with the cause of their context's end.
type Past struct {
	Chunks []Chunk
	Source Source
}

// open returns a chunk's page. For a chunk that is still in memory that takes reading its messages, which is
// done only if the caller needs the index.
func (p Past) open(ctx context.Context, c *Chunk, indexed bool) (*page, error) {
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case c.Page != 0:
		return readPage(c, p.Source)
	case indexed:
		return index(c, p.Source)
	}
	return &page{journal: c.Journal}, nil
}

// Find returns up to limit of the settled messages that match, the latest first. With an error it returns those
// that it had found by then.
func (p Past) Find(ctx context.Context, t Term, limit int) (found []entry.ID, err error) {
	for i := len(p.Chunks) - 1; i >= 0 && len(found) < limit; i-- {
		if p.Chunks[i].Messages == 0 {
			continue
		}
		page, err := p.open(ctx, &p.Chunks[i], true)
		if err != nil {
			return found, err
		}
		matches, err := p.matches(page, t)
		if err != nil {
			return found, err
		}
		slices.Reverse(matches)
		found = append(found, matches[:min(len(matches), limit-len(found))]...)
	}
	return found, nil
}

// matches returns, in order, the messages of a page that match.
func (p Past) matches(page *page, t Term) (ids []entry.ID, err error) {
	positions := page.candidates(t)
	if len(positions) == 0 {
		return nil, nil
	}
	var candidates []entry.ID
	err = page.scanEnds(func(_ *Event, each ending) {
		if contains(positions, each.position) {
			candidates = append(candidates, each.id)
		}
	})
	if err != nil {
		return nil, err
	}
	slices.Sort(candidates)
	for _, id := range candidates {
		m, err := ReadMessage(p.Source, id)
		if err != nil && !errors.Is(err, ErrGone) {
			return nil, err
		}
		if err == nil && t.Matches(&m) {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

func contains[T cmp.Ordered](sorted []T, value T) bool {
	_, found := slices.BinarySearch(sorted, value)
	return found
}

// Stories returns the story of each of the sorted messages, as far as the past has it.
func (p Past) Stories(ctx context.Context, ids []entry.ID) ([]Story, error) {
	stories := make([]Story, len(ids))
	for i := range p.Chunks {
		c := &p.Chunks[i]
		if !c.Begun.holdsAny(ids) && !c.Others.holdsAny(ids) && !c.Ended.holdsAny(ids) {
			continue
		}
		page, err := p.open(ctx, c, false)
		if err != nil {
			return nil, err
		}
		err = page.journal.Scan(func(e *Event) {
			at, _ := slices.BinarySearch(ids, e.Message)
			for ; at < len(ids) && ids[at] < e.Message+entry.ID(e.Count); at++ {
				stories[at] = stories[at].with(e.Step)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return stories, nil
}
