package replica

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/history"
	"github.com/warrenmq/warren/quorum/internal/machine"
)

// searchTime bounds each of a trace's two searches: among the messages that wait, which have no index, and in the past.
const searchTime = 5 * time.Second

// streamBlock is how many messages of a stream are searched at a time.
const streamBlock = 4096

var errSearchTime = errors.New("the search has taken too long")

// A Trace is what a queue knows of one message.
type Trace struct {
	Message entry.ID
	Summary Summary
	Story   history.Story // it begins with the message's arrival, whatever else is missing
	Item    *machine.Item // nil once it has left the queue
}

func (r *Replica) trace(ctx context.Context, term history.Term, limit int) (a Answer, err error) {
	// The past is taken after the search of what waits, so that a message which is settled meanwhile is in it.
	present, err := r.findWaiting(ctx, term, limit)
	if a.Incomplete = errors.Is(err, errSearchTime); err != nil && !a.Incomplete {
		return a, err
	}
	r.mu.Lock()
	past := r.past()
	r.mu.Unlock()
	bounded, cancel := context.WithTimeoutCause(ctx, searchTime, errSearchTime)
	defer cancel()
	ids, err := past.Find(bounded, term, limit+1)
	if errors.Is(err, errSearchTime) {
		a.Incomplete = true
	} else if err != nil {
		return a, err
	}

	ids = slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(ids, maps.Keys(present)))))
	if len(ids) > limit {
		ids, a.Incomplete = ids[len(ids)-limit:], true
	}
	stories, err := past.Stories(ctx, ids)
	if err != nil {
		return a, err
	}
	from := r.source()
	for i, id := range ids {
		if ctx.Err() != nil {
			return a, context.Cause(ctx)
		}
		m, err := history.ReadMessage(from, id)
		if errors.Is(err, history.ErrGone) {
			continue
		} else if err != nil {
			return a, err
		}
		t := Trace{Message: id, Summary: summaryOf(&m), Story: stories[i]}
		if item, waits := present[id]; waits && !t.Story.Ended() {
			t.Item = &item
		}
		t.Story = withArrival(t.Story, t.Item, from.reader.entry.Time)
		a.Traces = append(a.Traces, t)
	}
	return a, nil
}

// withArrival gives a story its first step, if the queue has not retained that. item may be nil.
func withArrival(story history.Story, item *machine.Item, published int64) history.Story {
	if len(story) > 0 && (story[0].Kind.Begins() || !story[0].Kind.Rewinds() && story[0].Kind.Ends()) {
		return story
	}
	first := history.Step{Kind: history.Published, Time: published}
	if item != nil && item.State == machine.Prepared {
		first.Kind = history.Prepared
	}
	return slices.Insert(story, 0, first)
}

// findWaiting returns the messages in the queue that match. If it has stopped early, it returns those that it
// has found, with errSearchTime.
func (r *Replica) findWaiting(ctx context.Context, term history.Term, limit int) (map[entry.ID]machine.Item, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, searchTime, errSearchTime)
	defer cancel()
	r.mu.Lock()
	stream, indexes := r.queue.IsStream(), r.queue.StoredEntries()
	r.mu.Unlock()
	if stream {
		return r.findInStream(ctx, term, limit)
	}
	found := map[entry.ID]machine.Item{}
	for len(indexes) > 0 && len(found) <= limit {
		var candidates []entry.ID
		var err error
		for len(indexes) > 0 && len(candidates) <= limit && err == nil {
			latest := indexes[len(indexes)-1]
			indexes = indexes[:len(indexes)-1]
			candidates, err = r.appendMatches(ctx, candidates, latest, term)
		}
		if len(candidates) > 0 {
			slices.Sort(candidates)
			r.mu.Lock()
			items := r.queue.Find(candidates)
			r.mu.Unlock()
			for item := range items {
				found[item.Message] = item
			}
		}
		if err != nil {
			return found, err
		}
	}
	return found, nil
}

// appendMatches appends the messages of an entry that match, whether or not they are still in the queue.
func (r *Replica) appendMatches(ctx context.Context, ids []entry.ID, index uint64, term history.Term) ([]entry.ID, error) {
	if ctx.Err() != nil {
		return ids, context.Cause(ctx)
	}
	data, err := r.log.read(index, true)
	if isGone(err) || err == nil && !bytes.Contains(data, []byte(term.Value)) {
		return ids, nil
	}
	var e entry.Entry
	if err == nil {
		err = e.Decode(data)
	}
	if err != nil {
		return ids, err
	}
	for position := range e.Bodies() {
		body, _ := e.Body(position) // none, if it has been trimmed away
		if m, err := message.Decode(body); err == nil && term.Matches(&m) {
			ids = append(ids, entry.MakeID(index, position))
		}
	}
	return ids, nil
}

// findInStream reads a stream from its end, a block at a time. Retention only moves the blocks toward those that
// have been read, so it makes the search miss nothing.
func (r *Replica) findInStream(ctx context.Context, term history.Term, limit int) (map[entry.ID]machine.Item, error) {
	r.mu.Lock()
	items, left := r.queue.List(machine.Prepared, 0, machine.MaxPrepared), r.queue.Ready()
	r.mu.Unlock()
	found := map[entry.ID]machine.Item{}
	for {
		for l, err := range r.read(r.passingReader(), items, Query{}) {
			switch {
			case err != nil:
				return nil, err
			case ctx.Err() != nil:
				return found, context.Cause(ctx)
			case term.Matches(&l.Content):
				found[l.Message] = l.Item
			}
		}
		if left == 0 || len(found) > limit {
			return found, nil
		}
		count := min(left, streamBlock)
		left -= count
		r.mu.Lock()
		items = r.queue.List(machine.Ready, left, count)
		r.mu.Unlock()
	}
}
