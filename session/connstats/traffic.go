package connstats

// SizeBounds are the upper bounds, inclusive, of the classes in which message bodies are counted.
var SizeBounds = [...]uint64{1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 5e7, 1e8}

// QueueTypes names the parts of Traffic.Out.
var QueueTypes = [...]string{"classic", "quorum", "stream"}

// Traffic is what clients have sent and received.
type Traffic struct {
	Published           uint64
	PublishedForConfirm uint64 // on channels in confirm mode
	Confirmed           uint64 // acks and nacks alike
	Routed              uint64 // one for each queue reached
	Dropped, Returned   uint64 // of those that reached none

	// Sizes counts the published bodies in each class of SizeBounds alone. The last holds the larger ones.
	Sizes     [len(SizeBounds) + 1]uint64
	BodyBytes uint64

	// Out is by the type of queue. Direct replies count as classic.
	Out [len(QueueTypes)]Deliveries
}

// Deliveries count what went to clients.
type Deliveries struct {
	Delivered, DeliveredNoAck uint64 // to consumers; a delivery is in one of the two
	Got, GotNoAck, GetEmpty   uint64
	Redelivered, Acked        uint64
}

// Add adds other to t.
func (t *Traffic) Add(other *Traffic) {
	t.Published += other.Published
	t.PublishedForConfirm += other.PublishedForConfirm
	t.Confirmed += other.Confirmed
	t.Routed += other.Routed
	t.Dropped += other.Dropped
	t.Returned += other.Returned
	t.BodyBytes += other.BodyBytes
	for i, n := range other.Sizes {
		t.Sizes[i] += n
	}
	for i := range other.Out {
		t.Out[i].Add(other.Out[i])
	}
}

// Deliveries adds up Out.
func (t *Traffic) Deliveries() (all Deliveries) {
	for i := range t.Out {
		all.Add(t.Out[i])
	}
	return all
}

// Add adds other to d.
func (d *Deliveries) Add(other Deliveries) {
	d.Delivered += other.Delivered
	d.DeliveredNoAck += other.DeliveredNoAck
	d.Got += other.Got
	d.GotNoAck += other.GotNoAck
	d.GetEmpty += other.GetEmpty
	d.Redelivered += other.Redelivered
	d.Acked += other.Acked
}

// Add adds other to c.
func (c *Clients) Add(other *Clients) {
	c.Connections += other.Connections
	c.Channels += other.Channels
	c.Consumers += other.Consumers
	c.Publishers += other.Publishers
	c.Traffic.Add(&other.Traffic)
	c.BytesIn += other.BytesIn
	c.BytesOut += other.BytesOut
}
