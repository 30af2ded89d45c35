package machine

// A Demand is what a queue's consumers could take from elsewhere. Those of negative priority do not count: a link
// that pulls for another queue is one, and two queues that pulled for each other's links would never rest.
type Demand struct {
	// Spare is how many more messages they could take now.
	Spare uint64
	// Ready is how many wait in the queue.
	Ready uint64
	// Consumers counts all, whatever their priority.
	Consumers uint64
}

// Demand counts Spare no further than limit.
func (q *Queue) Demand(limit uint64) Demand {
	d := Demand{Ready: q.undelivered(), Consumers: uint64(q.consumers.count)}
	first, ok := q.consumers.eligible.Min()
	if !ok {
		return d
	}
	q.consumers.eligible.Ascend(first, func(c *consumer) bool {
		if c.priority < 0 {
			return false
		}
		d.Spare += c.spare(limit - d.Spare)
		return d.Spare < limit
	})
	return d
}

// spare is for a consumer that has capacity.
func (c *consumer) spare(limit uint64) uint64 {
	if c.prefetch >= 0 {
		limit = min(limit, uint64(c.prefetch-c.holding))
	}
	if c.limited {
		limit = min(limit, c.limit-c.deliveries)
	}
	return limit
}
