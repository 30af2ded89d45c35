package history

// A Subscription is the life of a temporary queue. After its bind had returned, one connection published the numbers
// below Sent to it. Either connection may have ended early.
type Subscription struct {
	Queue    string
	Session  int // that declared it
	Sent     int
	Received []int
	// RoutedAfterDelete says that a mandatory message was not returned after the queue's delete had.
	RoutedAfterDelete bool `json:",omitempty"`
}

// checkSubscriptions demands that a temporary queue, for as long as it lasts, gives each message once and in order.
func (v *verdict) checkSubscriptions(subscriptions []Subscription) {
	for _, s := range subscriptions {
		for want, got := range s.Received {
			if got != want {
				v.add(Reordered, "the temporary queue %s gave %v of %d messages", s.Queue, s.Received, s.Sent)
				break
			}
		}
		if s.RoutedAfterDelete {
			v.add(StaleRead, "a message was routed to the temporary queue %s after its delete", s.Queue)
		}
	}
}
