package quorum

import "github.com/warrenmq/warren/quorum/internal/entry"

// SetTicket follows RouteRestored for a message that a migration may send twice. The queue stores each position
// of its latest batch once, and refuses what is past its length limits. batch is not 0.
//
// The source has delivered the message, so it is due whatever its headers say. If ignorePriority is set, the
// source paid no heed to its priority either, and it keeps its place among the others.
func (p *Publication) SetTicket(batch uint64, position uint16, ignorePriority bool) {
	p.traits.History.Ticket = entry.Ticket{Batch: batch, Position: position}
	p.traits.DeliverAt = 0
	if ignorePriority {
		p.traits.HasPriority, p.traits.Priority = false, 0
	}
}
