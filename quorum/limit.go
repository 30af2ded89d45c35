package quorum

import (
	"context"
	"errors"

	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/machine"
)

// SetLimit lets a Limited consumer have so many deliveries, counted from its first. Those that the queue has
// made under a higher limit still come.
func (c *Consumer) SetLimit(deliveries uint64) {
	c.act(func(*lane) {
		c.limit = deliveries
		c.sendLimit()
	})
	c.conn.Flush()
}

// sendLimit needs the lane's lock.
func (c *Consumer) sendLimit() {
	c.lane.add(&entry.Limit{Consumer: c.number, Deliveries: c.limit + c.dropped})
}

// makeUpForDropped follows a delivery whose message had left its stream. The queue has counted it, but the
// receiver never gets it. It needs the lane's lock.
func (c *Consumer) makeUpForDropped() {
	if c.limited {
		c.dropped++
		c.sendLimit()
	}
}

// A Supply is what a queue has for a consumer, beyond what it has delivered.
type Supply struct {
	Messages  uint32 // that wait
	Exhausted bool   // it would get none of them now, whatever its limit
}

// Probe returns once the receiver has all the deliveries that the queue could make so far.
func (c *Consumer) Probe(ctx context.Context) (Supply, error) {
	var probe *call
	c.act(func(l *lane) {
		l.add(&entry.Probe{Consumer: c.number})
		probe = l.expectCall(c.conn)
	})
	if probe == nil {
		return Supply{Exhausted: true}, nil
	}
	c.conn.Flush()
	reply, err := c.conn.await(ctx, probe)
	if errors.Is(err, errGone) {
		return Supply{Exhausted: true}, nil
	}
	return Supply{Messages: narrow(reply.Messages), Exhausted: reply.Result == machine.Empty}, err
}
