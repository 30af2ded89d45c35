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
		return r.read(contents, query), nil
	}
	return func(yield func(Listed, error) bool) {
		var items []machine.Item
		flush := func() (more bool) {
			more, items = r.tell(ctx, past, items, query, yield), items[:0]
			return more
		}
		for after := entry.MakeID(query.Since, math.MaxUint16); ; {
			settled, err := past.Next(ctx, after, storiesAtOnce)
			if err != nil {
				yield(Listed{}, err)
				return
			}
			if len(settled) == 0 {
				break
			}
			for _, each := range settled {
				items, after = append(items, machine.Item{Message: each.Message}), each.Message
			}
			if !flush() {
				return
			}
		}
		for item := range contents {
			if !query.covers(item.Message.Index()) {
				continue
			}
			if items = append(items, item); len(items) == storiesAtOnce && !flush() {
				return
			}
		}
		flush()
	}, nil
}

// tell yields some messages with their stories, and reports whether to go on.
func (r *Replica) tell(ctx context.Context, past history.Past, items []machine.Item, query Query, yield func(Listed, error) bool) bool {
	ids := make([]entry.ID, len(items))
	for i, item := range items {
		ids[i] = item.Message
	}
	slices.Sort(ids)
	stories, err := past.Stories(ctx, ids)
	if err != nil {
		yield(Listed{}, err)
		return false
	}
	for l, err := range r.read(slices.Values(items), query) {
		if err == nil {
			i, _ := slices.BinarySearch(ids, l.Message)
			l.Story = withArrival(stories[i], &l.Item, l.Published)
		}
		if !yield(l, err) || err != nil {
			return false
		}
	}
	return true
}
