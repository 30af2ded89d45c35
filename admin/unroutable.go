package admin

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/admin/internal/nodestats"
	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
)

// maxUnroutableSamples is how many samples are shown of one exchange.
const maxUnroutableSamples = 20

// unroutable tells of the messages that were published to an exchange and reached no queue.
type unroutable struct {
	Vhost    string             `json:"vhost"`
	Name     string             `json:"name"`
	Count    uint64             `json:"count"`
	Rate     float64            `json:"rate"`
	Dropped  uint64             `json:"dropped"`
	Returned uint64             `json:"returned"`
	Samples  []unroutableSample `json:"samples"`
}

func (u *unroutable) Key() (vhost, name string) { return u.Vhost, u.Name }

type unroutableSample struct {
	RoutingKey     string         `json:"routing_key"`
	Headers        field.Table    `json:"headers"`
	HeadersOmitted bool           `json:"headers_omitted"`
	Returned       bool           `json:"returned"`
	Count          uint64         `json:"count"`
	LastAt         int64          `json:"last_at"`
	Node           string         `json:"node"`
	Publisher      clientIdentity `json:"publisher"`
}

// collectUnroutable lists the exchanges that the caller can see and that have had unroutable messages.
func (h routingHandlers) collectUnroutable(c *call, exchange *string) (list []*unroutable) {
	answers := h.stats.collect(c, nodestats.Question{Exchanges: true, Unroutable: true, Vhost: c.param("vhost"), Exchange: exchange})
	samples := map[nodestats.ExchangeName][]unroutableSample{}
	for member, report := range answers.Reports() {
		for _, x := range report.Exchanges {
			// Headers are part of a message. Whoever may read the exchange could bind a queue and get them anyway.
			hideHeaders := len(x.Unroutable) > 0 && guardOf(c, h.auth, x.Vhost).Exchange(auth.Read, x.Name) != nil
			for _, s := range x.Unroutable {
				samples[x.ExchangeName] = append(samples[x.ExchangeName], newUnroutableSample(s, member.Name, hideHeaders))
			}
		}
	}
	for name, x := range answers.Exchanges() {
		if count, all := split(x.Dropped.Plus(x.Returned)); count > 0 && c.may(contentsScope, name.Vhost) {
			latest := append([]unroutableSample{}, samples[name]...)
			slices.SortStableFunc(latest, func(a, b unroutableSample) int { return cmp.Compare(b.LastAt, a.LastAt) })
			latest = latest[:min(len(latest), maxUnroutableSamples)]
			list = append(list, &unroutable{name.Vhost, name.Name, count, all.Rate, x.Dropped.Count, x.Returned.Count, latest})
		}
	}
	return list
}

func newUnroutableSample(s router.UnroutableSample, node string, hideHeaders bool) unroutableSample {
	if hideHeaders && len(s.Headers) > 0 {
		s.Headers, s.HeadersOmitted = nil, true
	}
	headers, _ := field.Parse(s.Headers) // checked when they were published
	return unroutableSample{string(s.Key), headers, s.HeadersOmitted, s.Returned, s.Count, s.Last.UnixMilli(), node, newClientIdentity(s.Publisher)}
}

func (h routingHandlers) listUnroutable(c *call) error {
	return sendList(c, h.collectUnroutable(c, nil))
}

func (h routingHandlers) getUnroutable(c *call) error {
	x, err := findExchange(c)
	if err != nil {
		return err
	}
	if list := h.collectUnroutable(c, &x.Name); len(list) > 0 {
		return send(c, list[0])
	}
	return send(c, unroutable{Vhost: x.Vhost, Name: x.Name, Samples: []unroutableSample{}})
}
