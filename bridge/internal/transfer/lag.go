package transfer

import (
	"context"
	"slices"
	"time"

	"github.com/warrenmq/warren/bridge/internal/link"
)

const (
	reportInterval = time.Second
	maxLagSamples  = 64
)

// watchLag reports the lag until ctx ends. It does not ask an idle source, for which that may be a write to disk.
func (t *transfer) watchLag(ctx context.Context, in consumer) {
	ticker := time.NewTicker(reportInterval)
	defer ticker.Stop()
	var history lagHistory
	var admittedBefore int64
	ready := 0
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		t.mu.Lock()
		admitted, held, paused := t.admitted, len(t.window.entries), t.paused
		t.mu.Unlock()
		if admitted == admittedBefore && held == 0 && in.context().Err() == nil {
			ready = 0
		} else if count, err := in.countReady(ctx, paused); err == nil { // or else the last count stands
			ready = count
		}
		admittedBefore = admitted
		t.Attempt.SetLag(history.add(time.Now(), admitted-int64(held), int64(held+ready)))
	}
}

// A lagHistory tells how long the oldest message has waited, from how many had reached the source by when.
type lagHistory struct{ samples []lagSample }

type lagSample struct {
	at      time.Time
	arrived int64 // the messages that were done with or waiting
}

// add takes the count of messages that are done with so far, and of those that wait.
func (h *lagHistory) add(now time.Time, done, waiting int64) link.Lag {
	if waiting == 0 {
		h.samples = nil
		return link.Lag{}
	}
	h.samples = slices.DeleteFunc(h.samples, func(s lagSample) bool { return s.arrived <= done })
	if len(h.samples) == maxLagSamples { // the oldest and the newest matter most
		h.samples = slices.Delete(h.samples, maxLagSamples/2, maxLagSamples/2+1)
	}
	h.samples = append(h.samples, lagSample{now, done + waiting})
	return link.Lag{Messages: uint64(waiting), Time: now.Sub(h.samples[0].at)}
}
