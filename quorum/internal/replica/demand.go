package replica

import (
	"context"
	"time"
)

// demandGrace is how long consumers may all be busy before their demand has ended. Quick ones are busy for a moment
// after every batch.
const demandGrace = 50 * time.Millisecond

// A DemandWatch is a question whose answer waits until the queue's demand begins or ends. A queue has demand while
// it is empty and a consumer could take more.
type DemandWatch struct {
	Ends bool
	// Limit is at least 1. Demand is counted up to it, and ends at once when more messages than that are ready.
	Limit uint64
}

// awaitDemand looks at the queue after each entry, and so costs an idle queue nothing.
func (r *Replica) awaitDemand(ctx context.Context, w DemandWatch) (Answer, error) {
	l := r.leader.Load()
	if l == nil {
		return Answer{}, ErrBehind
	}
	var graceEnds <-chan time.Time
	for {
		r.mu.Lock()
		d, err, applied := r.queue.Demand(w.Limit), r.leading(), r.nextEntry()
		r.mu.Unlock()
		wanted := d.Ready == 0 && d.Spare > 0
		switch {
		case err != nil:
			return Answer{}, ErrBehind
		case !w.Ends && wanted:
			return Answer{Total: d.Spare}, nil
		case w.Ends && (d.Ready > w.Limit || d.Consumers == 0):
			return Answer{}, nil
		case wanted:
			graceEnds = nil
		case w.Ends && graceEnds == nil:
			graceEnds = time.After(demandGrace)
		}
		select {
		case <-applied:
		case <-graceEnds:
			return Answer{}, nil
		case <-l.deposed:
			return Answer{}, ErrBehind
		case <-ctx.Done():
			return Answer{}, context.Cause(ctx)
		}
	}
}

// nextEntry returns a channel that is closed when another entry is applied. It needs mu.
func (r *Replica) nextEntry() <-chan struct{} {
	if r.entryApplied == nil {
		r.entryApplied = make(chan struct{})
	}
	return r.entryApplied
}
