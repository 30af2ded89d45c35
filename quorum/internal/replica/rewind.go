package replica

import (
	"context"
	"slices"

	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/history"
	"github.com/warrenmq/warren/quorum/internal/machine"
)

// searchMessages is how many messages of a rewind are looked up at a time.
const searchMessages = 64 << 10

// A rewinder finds the messages of a rewind. That may take reading the whole past, so it is done beside the
// leader's goroutine. The zero value has no rewind.
type rewinder struct {
	action   uint64
	found    []entry.Settled // the next messages
	complete bool            // no others follow those

	result chan searchResult // of the search that is running, or nil
	cancel context.CancelFunc
}

type searchResult struct {
	found []entry.Settled
	err   error
}

func (w *rewinder) reset() {
	if w.cancel != nil {
		w.cancel()
	}
	*w = rewinder{}
}

// feedRewind gives a rewind its next messages, or starts to look for them.
func (l *leader) feedRewind(b *entry.Builder, rewind machine.Rewind) {
	w := &l.rewinder
	if w.action != rewind.Action {
		w.reset()
		w.action = rewind.Action
	}
	select {
	case r := <-w.result:
		w.cancel()
		w.found, w.complete, w.result = r.found, r.err == nil && len(r.found) < searchMessages, nil
		if r.err != nil {
			l.logFault("retained messages cannot be read", r.err)
			l.wakeIn(retryPause)
			return
		}
	default:
	}
	for len(w.found) > 0 && w.found[0].Message <= rewind.After {
		w.found = w.found[1:]
	}
	switch {
	case len(w.found) == 0 && !w.complete && w.result == nil:
		l.searchPast(rewind)
	case w.result == nil && rewind.Room >= machine.MaxMoving/2:
		b.Add(&entry.Feed{Action: rewind.Action, After: rewind.After, Messages: w.found[:min(len(w.found), rewind.Room)]})
	}
}

func (l *leader) searchPast(rewind machine.Rewind) {
	l.mu.Lock()
	past := l.past()
	l.mu.Unlock()
	past.Chunks = slices.DeleteFunc(past.Chunks, func(c history.Chunk) bool { return c.Number > rewind.LastChunk })
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan searchResult, 1)
	l.rewinder.result, l.rewinder.cancel = result, cancel
	l.leaders.Go(func() {
		found, err := past.Select(ctx, rewind.Selection, rewind.After, searchMessages)
		result <- searchResult{found, err}
		l.wakeUp()
	})
}
