package nodestats

import (
	"time"

	"github.com/warrenmq/warren/admin/internal/rate"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session/connstats"
)

// Deliveries split what clients were sent from a queue by how they asked for it. The queue's leader does
// not keep that, so each node counts for its own clients.
type Deliveries struct {
	Delivered, DeliveredNoAck, Got, GotNoAck, GetEmpty rate.Meter
}

func newDeliveries(d connstats.Deliveries) *Deliveries {
	return &Deliveries{rate.Of(d.Delivered), rate.Of(d.DeliveredNoAck), rate.Of(d.Got), rate.Of(d.GotNoAck), rate.Of(d.GetEmpty)}
}

func (d *Deliveries) meters() []*rate.Meter {
	return []*rate.Meter{&d.Delivered, &d.DeliveredNoAck, &d.Got, &d.GotNoAck, &d.GetEmpty}
}

func (s *Collector) sampleDeliveries(now time.Time) {
	for id, counted := range s.Clients.QueueDeliveries(nil) {
		s.deliveries.Record(id, now, 0, newDeliveries(counted).meters())
	}
	s.deliveries.EndRound(now)
}

func (s *Collector) queueDeliveries(q Question, now time.Time) map[router.QueueID]*Deliveries {
	view, byQueue := s.Router.View(), map[router.QueueID]*Deliveries{}
	for id, counted := range s.Clients.QueueDeliveries(q.QueueIDs) {
		if record := view.QueueByID(id); record != nil && selects(q.Vhost, record.Vhost) {
			d := newDeliveries(counted)
			s.deliveries.Measure(id, now, d.meters())
			s.deliveries.FillPast(id, q.Rates, d.meters())
			byQueue[id] = d
		}
	}
	return byQueue
}

// Deliveries adds up those of one queue. It returns nil if no client has asked the queue for a message.
func (as Answers) Deliveries(id router.QueueID) (sum *Deliveries) {
	for _, r := range as.Reports() {
		if d := r.Deliveries[id]; d != nil {
			if sum == nil {
				sum = new(Deliveries)
			}
			rate.Add(sum.meters(), d.meters())
		}
	}
	return sum
}
