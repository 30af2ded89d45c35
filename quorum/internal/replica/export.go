package replica

import (
	"context"
	"iter"
	"math"
	"slices"

	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/history"
	"github.com/warrenmq/warren/quorum/internal/machine"
)

// storiesAtOnce is how many messages of an export have their stories looked up together.
const storiesAtOnce = 8 << 10

// export lists what the queue retains and then what it holds, each message with its story. The caller holds Replica.mu.
func (r *Replica) export(ctx context.Context, query Query) (iter.Seq2[Listed, error], error) {
	// What a transaction has prepared by then would be in no export, should it be committed after this one.
	if r.queue.Closed() == machine.NotClosed && (r.index < query.Through || r.queue.InDoubt(query.Through)) {
		return nil, ErrBehind
	}
	query.BodyBytes = math.MaxUint64
	contents, past := r.queue.Contents(), r.past()
	if len(past.Chunks) == 0 {
		return r.read(r.Reader(), contents, query), nil
	}
	return func(yield func(Listed, error) bool) {
		e := exporter{r, past, query, yield}
		if e.retained(ctx) {
			e.present(ctx, contents)
		}
	}, nil
}

// An exporter yields the messages of a queue that has a past. Its methods report whether to go on.
type exporter struct {
	replica *Replica
	past    history.Past
	query   Query
	yield   func(Listed, error) bool
}

func (e exporter) retained(ctx context.Context) (more bool) {
	for after := entry.MakeID(e.query.Since, math.MaxUint16); after.Index() <= e.query.Through; {
		settled, err := e.past.Next(ctx, after, storiesAtOnce)
		if err != nil {
			return e.fail(err)
		}
		if len(settled) == 0 {
			break
		}
		items := make([]machine.Item, len(settled))
		for i, each := range settled {
			items[i].Message, after = each.Message, each.Message
		}
		if !e.withStories(ctx, items, true) {
			return false
		}
	}
	return true
}

func (e exporter) present(ctx context.Context, contents iter.Seq[machine.Item]) (more bool) {
	var items []machine.Item
	for item := range contents {
		if e.query.covers(item.Message.Index()) {
			items = append(items, item)
		}
		if len(items) == storiesAtOnce {
			if !e.withStories(ctx, items, false) {
				return false
			}
			items = items[:0]
		}
	}
	return e.withStories(ctx, items, false)
}

func (e exporter) withStories(ctx context.Context, items []machine.Item, settled bool) (more bool) {
	ids := make([]entry.ID, len(items))
	for i, item := range items {
		ids[i] = item.Message
	}
	slices.Sort(ids)
	stories, err := e.past.Stories(ctx, ids)
	if err != nil {
		return e.fail(err)
	}
	for l, err := range e.replica.read(e.replica.passingReader(), slices.Values(items), e.query) {
		if err != nil {
			return e.fail(err)
		}
		i, _ := slices.BinarySearch(ids, l.Message)
		if settled && !stories[i].Ended() {
			continue // its page has expired meanwhile, and without its end it would be restored as waiting
		}
		l.Story = withArrival(stories[i], &l.Item, l.Published)
		if !e.yield(l, nil) {
			return false
		}
	}
	return true
}

func (e exporter) fail(err error) (more bool) {
	e.yield(Listed{}, err)
	return false
}
