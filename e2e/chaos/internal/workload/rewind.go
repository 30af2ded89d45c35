package workload

import (
	"errors"
	"time"

	"github.com/warrenmq/warren/e2e/chaos/internal/history"
)

// ReadRewind takes so many copies from RewindTarget, and records them as the rewind of Retained.
func (w *Workload) ReadRewind(timeout time.Duration, node Node, copies int, gaveWay bool) (err error) {
	rewind := &history.Rewind{Queue: Retained, GaveWay: gaveWay}
	read := func(s *session) error {
		deliveries, err := s.Consume(RewindTarget, "", true, false, false, false, nil)
		for err == nil && len(rewind.Copies) < copies {
			d, open := <-deliveries
			if !open {
				return errCancelled
			}
			rewind.Copies = append(rewind.Copies, recordOf(s, RewindTarget, &d))
		}
		return err
	}
	late := w.within(timeout, "a rewind sends fewer messages than it has counted", func() { err = w.once("reader of the rewind", node, read) })
	if err == nil {
		w.record(func(h *history.History) { h.Rewind = rewind })
	}
	return errors.Join(late, err)
}
