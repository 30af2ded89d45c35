package metrics

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/bridge"
)

type link struct {
	bridge.Link
	bridge.Status
}

func (l link) up() bool { return l.State == bridge.Running || l.State == bridge.Finished }

// ownLinks returns the links that this node speaks for: its own, and as the metadata's leader those that have no node.
func (s *scrape) ownLinks() (links []link) {
	node, statuses := s.Collector.Node, s.Collector.Links.Statuses()
	leading := node.Metadata.Leading()
	for _, l := range s.Collector.Links.Links() {
		if l.Node == node.ID() || l.Node == 0 && leading {
			links = append(links, link{l, l.StatusFrom(statuses, true)})
		}
	}
	return links
}

// links counts them all, and names up to a number: first those that are not up, and then those that lag most.
func (s *scrape) links(named int) {
	links := s.ownLinks()
	s.linkTotals(links)
	lag := func(l link) bridge.Lag { return *cmp.Or(l.Lag, new(bridge.Lag)) }
	links = slices.DeleteFunc(links, func(l link) bool { return l.Paused })
	slices.SortStableFunc(links, func(a, b link) int {
		return cmp.Or(cmp.Compare(one(a.up()), one(b.up())), cmp.Compare(lag(b).Time, lag(a).Time), cmp.Compare(lag(b).Messages, lag(a).Messages))
	})
	for _, l := range links[:min(len(links), named)] {
		s.linkDetails(l)
	}
}

func (s *scrape) linkTotals(links []link) {
	type group struct {
		kind  bridge.Kind
		state bridge.State
	}
	own, shovels, federation := map[group]float64{}, map[string]float64{}, map[string]float64{}
	for _, l := range links {
		own[group{l.Kind, l.State}]++
		switch l.Kind {
		case bridge.Shovel:
			shovels[bridge.ShovelState(l.State)]++
		case bridge.FederatedExchange, bridge.FederatedQueue:
			federation[bridge.FederationStatus(l.State)]++
		}
	}
	for g, n := range own {
		s.gauge("warren_links", "Links to other brokers that this node speaks for.", n, label{"kind", string(g.kind)}, label{"state", string(g.state)})
	}
	for status, n := range shovels {
		s.gauge("rabbitmq_shovel_dynamic", "Shovels that this node speaks for.", n, label{"status", status})
	}
	for status, n := range federation {
		s.gauge("rabbitmq_federation_links", "Links of federated exchanges and queues that this node speaks for.", n, label{"status", status})
	}
}

func (s *scrape) linkDetails(l link) {
	labels := []label{{"vhost", l.Vhost}, {"kind", string(l.Kind)}, {"link", l.Name}, {"target", l.To.Queue + l.To.Exchange}, {"id", l.ID}}
	s.gauge("warren_link_up", "1 while the link is running, and 0 while it is starting, waiting or down.", one(l.up()), labels...)
	s.counter("warren_link_messages_carried_total", "Messages that the link has carried on this node.", l.Carried, labels...)
	s.counter("warren_link_failures_total", "Attempts of the link that have failed on this node.", l.Failures, labels...)
	if l.Lag != nil {
		s.gauge("warren_link_lag_messages", "Messages at the link's source that its destination has yet to confirm.", float64(l.Lag.Messages), labels...)
		s.gauge("warren_link_lag_seconds", "How long the oldest of those has waited, as far as the link can tell.", l.Lag.Time.Seconds(), labels...)
	}
}

func one(on bool) float64 {
	if on {
		return 1
	}
	return 0
}
