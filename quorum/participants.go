package quorum

import (
	"context"

	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/machine"
)

// participants reaches the queues of one transaction. It implements commit.Queues.
type participants struct {
	client  *Client
	excused []uint64 // temporary queues that may not have the verdict yet
}

func (c *Client) participants() *participants { return &participants{client: c} }

// Call does not wait for a temporary queue whose node is absent, except for its vote.
func (p *participants) Call(ctx context.Context, queues []uint64, command entry.Command) ([]machine.Result, error) {
	_, votes := command.(*entry.Vote)
	results, excused, err := p.client.byID().call(ctx, queues, command, !votes)
	p.excused = append(p.excused, excused...)
	return results, err
}

// A lateVerdict is one that some temporary queues have yet to answer. The other queues must remember it until
// then: one that returned and found it forgotten would roll back its part.
type lateVerdict struct {
	entry.Prepare
	verdict entry.Verdict
	excused []uint64
}

// Forget does not block.
func (p *participants) Forget(t entry.Prepare, verdict entry.Verdict) {
	c := p.client
	if len(p.excused) == 0 {
		c.byID().tell(t.Queues.IDs(), &entry.Forget{ID: t.ID})
	} else if idle := c.lateVerdicts.Put(lateVerdict{t, verdict, p.excused}); idle {
		c.tasks.Go(c.deliverLateVerdicts)
	}
}

func (c *Client) deliverLateVerdicts() {
	for list := c.lateVerdicts.Take(); len(list) > 0; list = c.lateVerdicts.Take() {
		for _, late := range list {
			if _, _, err := c.byID().call(c.tasks.Context(), late.excused, &entry.Conclude{ID: late.ID, Verdict: late.verdict}, false); err != nil {
				return // the node is stopping
			}
			c.byID().tell(late.Queues.IDs(), &entry.Forget{ID: late.ID})
		}
	}
}
