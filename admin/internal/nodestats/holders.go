package nodestats

import (
	"slices"

	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session/connstats"
)

// consuming cuts channels down to the wanted consumers.
func consuming(channels []connstats.Channel, wanted func(connstats.Consumer) bool) (kept []connstats.Channel) {
	for _, channel := range channels {
		channel.Consumers = slices.DeleteFunc(channel.Consumers, func(c connstats.Consumer) bool { return !wanted(c) })
		if len(channel.Consumers) > 0 {
			kept = append(kept, channel)
		}
	}
	return kept
}

// asOwner is how the record of an exclusive queue names one of this node's connections.
func (s *Collector) asOwner(c *connstats.Connection) router.Owner {
	return router.Owner{Node: s.Node.ID(), Incarnation: s.Node.Incarnation(), Connection: c.Owner}
}

func (s *Collector) owns(c *connstats.Connection, queue string) bool {
	q, err := s.Router.View().Queue(c.Vhost, queue, router.Owner{})
	return err == nil && q.Exclusive && q.Owner == s.asOwner(c)
}

// holders cuts connections down as Question.Holders says.
func (s *Collector) holders(all []connstats.Connection) (kept []connstats.Connection) {
	view, owners := s.Router.View(), map[router.Owner]bool{}
	for q := range view.Queues() {
		if q.Exclusive {
			owners[q.Owner] = true
		}
	}
	for _, c := range all {
		c.Channels = consuming(c.Channels, func(k connstats.Consumer) bool {
			q, err := view.Queue(c.Vhost, k.Queue, router.Owner{})
			return k.Exclusive || err == nil && q.Settings.SingleActiveConsumer
		})
		if len(c.Channels) > 0 || owners[s.asOwner(&c)] {
			kept = append(kept, c)
		}
	}
	return kept
}
