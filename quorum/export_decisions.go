package quorum

import (
	"context"
	"slices"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/replica"
	"github.com/warrenmq/warren/router"
)

const (
	// decisionBytes is the size of an exported decision, which is the key that its coordinator remembers it by.
	decisionBytes = len(entry.Key{})
	// decisionsAtOnce is the most that are exported, or sent to a coordinator, in one piece.
	decisionsAtOnce = 4096
)

// ExportDecisions calls each with the decisions that a vhost's coordinator remembers, many at a time. It has all
// that were made up to a Position, and may have any twice. It goes on through changes of leader.
func (c *Client) ExportDecisions(ctx context.Context, coordinator *router.Queue, through uint64, each func([]byte) error) error {
	for cursor := (replica.KeyCursor{Through: through}); ; {
		answer, err := c.browser.ask(ctx, coordinator, replica.Question{Keys: &cursor})
		if err != nil {
			return err
		}
		for decisions := range slices.Chunk(answer.Keys, decisionsAtOnce*decisionBytes) {
			if err := each(decisions); err != nil {
				return err
			}
		}
		if answer.LastPage == 0 {
			return nil
		}
		cursor.After = answer.LastPage
	}
}

// AddDecisions has a coordinator remember exported decisions, as if they had just been made.
func (i *Import) AddDecisions(ctx context.Context, decisions []byte) error {
	if !i.queue.Coordinates() || len(decisions)%decisionBytes != 0 {
		return fault.Errorf(fault.PreconditionFailed, "%s takes no decisions, or %d bytes are no whole number of them", i.queue, len(decisions))
	}
	for piece := range slices.Chunk(decisions, decisionsAtOnce*decisionBytes) {
		_, err := i.conn.onLane(i.queue, func(l *lane) {
			for key := range slices.Chunk(piece, decisionBytes) {
				l.add(&entry.RestoreVerdict{Key: entry.Key(key)})
			}
		})
		if err == nil {
			_, err = i.conn.mark(ctx, i.queue) // an entry must not bring more keys than fit in memory
		}
		if err != nil {
			return orNotFound(i.queue, err)
		}
	}
	return nil
}
