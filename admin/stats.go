package admin

import (
	"math"
	"time"

	"github.com/warrenmq/warren/admin/internal/nodestats"
	"github.com/warrenmq/warren/admin/internal/rate"
)

// details stand beside a count x, as x_details.
type details struct {
	Rate    float64  `json:"rate"`
	Samples []sample `json:"samples,omitempty"`
	*averages
}

// averages are over the samples.
type averages struct {
	Mean float64 `json:"avg"`
	Rate float64 `json:"avg_rate"`
}

func newAverages(past []rate.Sample) *averages {
	if len(past) < 2 {
		return nil
	}
	var sum float64
	for _, s := range past {
		sum += float64(s.Count)
	}
	newest, oldest := past[0], past[len(past)-1]
	seconds := float64(newest.At-oldest.At) / 1000
	return &averages{rounded(sum / float64(len(past))), rounded((float64(newest.Count) - float64(oldest.Count)) / seconds)}
}

func split(m rate.Meter) (uint64, details) {
	return m.Count, details{rounded(m.Rate), newSamples(m.Past), newAverages(m.Past)}
}

func rounded(perSecond float64) float64 {
	if r := math.Round(perSecond*100) / 100; r != 0 {
		return r
	}
	return 0 // not -0
}

// notKept stands for a list of the rates between two objects. RabbitMQ too leaves these empty in its rates_mode basic.
type notKept []struct{}

// idleSince is empty for what is not idle.
func idleSince(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(timeFormat)
}

// A depth is what a queue holds, or several do. It is embedded by pointer, so that an unknown one has no fields.
type depth struct {
	Messages        uint64  `json:"messages"`
	MessagesDetails details `json:"messages_details"`
	Ready           uint64  `json:"messages_ready"`
	ReadyDetails    details `json:"messages_ready_details"`
	Unacked         uint64  `json:"messages_unacknowledged"`
	UnackedDetails  details `json:"messages_unacknowledged_details"`
	Delayed         uint64  `json:"messages_delayed"`
	DelayedDetails  details `json:"messages_delayed_details"`
	Parked          uint64  `json:"messages_parked"`
	ParkedDetails   details `json:"messages_parked_details"`
}

func newDepth(ready, unacked, delayed, parked rate.Meter) *depth {
	d := new(depth)
	d.Messages, d.MessagesDetails = split(ready.Plus(unacked))
	d.Ready, d.ReadyDetails = split(ready)
	d.Unacked, d.UnackedDetails = split(unacked)
	d.Delayed, d.DelayedDetails = split(delayed)
	d.Parked, d.ParkedDetails = split(parked)
	return d
}

// queueTotals add up queues. One that has no leader counts with its last known depth.
type queueTotals struct {
	*depth
	*hiddenTotals
	Unknown uint64 `json:"queues_unknown,omitempty"` // they have no leader now
	Stopped uint64 `json:"queues_stopped,omitempty"` // of those, the durable ones that have had none for a while
}

// hiddenTotals count what takes room in queues, and is not for consumers.
type hiddenTotals struct {
	Prepared      uint64 `json:"messages_prepared"`
	Retained      uint64 `json:"messages_retained"`
	RetainedBytes uint64 `json:"retained_bytes"`
}

// newQueueTotals leaves out a sum of nothing, unless that is all there is.
func newQueueTotals(t *nodestats.Totals, queues, stopped uint64) queueTotals {
	totals := queueTotals{newDepth(t.Ready, t.Unacked, t.Delayed, t.Parked), &hiddenTotals{t.Prepared, t.Retained, t.RetainedBytes}, queues - min(queues, t.Queues), stopped}
	if totals.Unknown > 0 && totals.Messages == 0 {
		totals.depth = nil
	}
	if totals.Unknown > 0 && t.Prepared+t.Retained == 0 {
		totals.hiddenTotals = nil
	}
	return totals
}

// flowStats are the message_stats that queues and clients have in common.
type flowStats struct {
	Publish           uint64  `json:"publish"`
	PublishDetails    details `json:"publish_details"`
	DeliverGet        uint64  `json:"deliver_get"`
	DeliverGetDetails details `json:"deliver_get_details"`
	Redeliver         uint64  `json:"redeliver"`
	RedeliverDetails  details `json:"redeliver_details"`
	Ack               uint64  `json:"ack"`
	AckDetails        details `json:"ack_details"`
}

func newFlowStats(published, delivered, redelivered, acked rate.Meter) (s flowStats) {
	s.Publish, s.PublishDetails = split(published)
	s.DeliverGet, s.DeliverGetDetails = split(delivered)
	s.Redeliver, s.RedeliverDetails = split(redelivered)
	s.Ack, s.AckDetails = split(acked)
	return s
}

// unroutableStats are the message_stats that exchanges and clients have in common.
type unroutableStats struct {
	Drop          uint64  `json:"drop_unroutable"`
	DropDetails   details `json:"drop_unroutable_details"`
	Return        uint64  `json:"return_unroutable"`
	ReturnDetails details `json:"return_unroutable_details"`
}

func newUnroutableStats(dropped, returned rate.Meter) (s unroutableStats) {
	s.Drop, s.DropDetails = split(dropped)
	s.Return, s.ReturnDetails = split(returned)
	return s
}

// clientStats are the message_stats of a channel, a vhost or the cluster.
type clientStats struct {
	flowStats
	unroutableStats
	deliveryStats
	Confirm        uint64  `json:"confirm"`
	ConfirmDetails details `json:"confirm_details"`
}

// queueStats are the message_stats of a queue.
type queueStats struct {
	flowStats
	*deliveryStats
}

// deliveryStats split deliver_get by how clients asked.
type deliveryStats struct {
	Deliver             uint64  `json:"deliver"`
	DeliverDetails      details `json:"deliver_details"`
	DeliverNoAck        uint64  `json:"deliver_no_ack"`
	DeliverNoAckDetails details `json:"deliver_no_ack_details"`
	Get                 uint64  `json:"get"`
	GetDetails          details `json:"get_details"`
	GetNoAck            uint64  `json:"get_no_ack"`
	GetNoAckDetails     details `json:"get_no_ack_details"`
	GetEmpty            uint64  `json:"get_empty"`
	GetEmptyDetails     details `json:"get_empty_details"`
}

func newDeliveryStats(d *nodestats.Deliveries) (s deliveryStats) {
	s.Deliver, s.DeliverDetails = split(d.Delivered)
	s.DeliverNoAck, s.DeliverNoAckDetails = split(d.DeliveredNoAck)
	s.Get, s.GetDetails = split(d.Got)
	s.GetNoAck, s.GetNoAckDetails = split(d.GotNoAck)
	s.GetEmpty, s.GetEmptyDetails = split(d.GetEmpty)
	return s
}

func newClientStats(t *nodestats.Traffic) clientStats {
	delivered := t.Delivered.Plus(t.DeliveredNoAck).Plus(t.Got).Plus(t.GotNoAck)
	s := clientStats{flowStats: newFlowStats(t.Published, delivered, t.Redelivered, t.Acked), unroutableStats: newUnroutableStats(t.Dropped, t.Returned)}
	s.Confirm, s.ConfirmDetails = split(t.Confirmed)
	s.deliveryStats = newDeliveryStats(&nodestats.Deliveries{
		Delivered: t.Delivered, DeliveredNoAck: t.DeliveredNoAck, Got: t.Got, GotNoAck: t.GotNoAck, GetEmpty: t.GetEmpty,
	})
	return s
}

type exchangeStats struct {
	In         uint64  `json:"publish_in"`
	InDetails  details `json:"publish_in_details"`
	Out        uint64  `json:"publish_out"`
	OutDetails details `json:"publish_out_details"`
	unroutableStats
}

func newExchangeStats(x nodestats.Exchange) exchangeStats {
	s := exchangeStats{unroutableStats: newUnroutableStats(x.Dropped, x.Returned)}
	s.In, s.InDetails = split(x.In)
	s.Out, s.OutDetails = split(x.Out)
	return s
}

// octets are the bytes that clients have sent to a node and received from it.
type octets struct {
	Received        uint64  `json:"recv_oct"`
	ReceivedDetails details `json:"recv_oct_details"`
	Sent            uint64  `json:"send_oct"`
	SentDetails     details `json:"send_oct_details"`
}

func newOctets(in, out rate.Meter) (o octets) {
	o.Received, o.ReceivedDetails = split(in)
	o.Sent, o.SentDetails = split(out)
	return o
}

type churnRates struct {
	ConnectionCreated        uint64  `json:"connection_created"`
	ConnectionCreatedDetails details `json:"connection_created_details"`
	ConnectionClosed         uint64  `json:"connection_closed"`
	ConnectionClosedDetails  details `json:"connection_closed_details"`
	ChannelCreated           uint64  `json:"channel_created"`
	ChannelCreatedDetails    details `json:"channel_created_details"`
	ChannelClosed            uint64  `json:"channel_closed"`
	ChannelClosedDetails     details `json:"channel_closed_details"`
	QueueDeclared            uint64  `json:"queue_declared"`
	QueueDeclaredDetails     details `json:"queue_declared_details"`
	QueueCreated             uint64  `json:"queue_created"`
	QueueCreatedDetails      details `json:"queue_created_details"`
	QueueDeleted             uint64  `json:"queue_deleted"`
	QueueDeletedDetails      details `json:"queue_deleted_details"`
}

func newChurnRates(c *nodestats.Churn) *churnRates {
	r := new(churnRates)
	r.ConnectionCreated, r.ConnectionCreatedDetails = split(c.ConnectionsOpened)
	r.ConnectionClosed, r.ConnectionClosedDetails = split(c.ConnectionsClosed)
	r.ChannelCreated, r.ChannelCreatedDetails = split(c.ChannelsOpened)
	r.ChannelClosed, r.ChannelClosedDetails = split(c.ChannelsClosed)
	r.QueueDeclared, r.QueueDeclaredDetails = split(c.QueuesDeclared)
	r.QueueCreated, r.QueueCreatedDetails = split(c.QueuesCreated)
	r.QueueDeleted, r.QueueDeletedDetails = split(c.QueuesDeleted)
	return r
}

type sample struct {
	Timestamp int64  `json:"timestamp"`
	Sample    uint64 `json:"sample"`
}

func newSamples(past []rate.Sample) (samples []sample) {
	for _, s := range past {
		samples = append(samples, sample{s.At, s.Count})
	}
	return samples
}
