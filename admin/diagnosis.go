package admin

import (
	"maps"
	"slices"

	"github.com/warrenmq/warren/admin/internal/diagnosis"
	"github.com/warrenmq/warren/admin/internal/nodestats"
	"github.com/warrenmq/warren/session/connstats"
)

type queueDiagnosis struct {
	Stuck        bool                `json:"stuck"`
	Summary      string              `json:"summary"`
	Findings     []diagnosis.Finding `json:"findings"`
	OldestAge    *int64              `json:"oldest_message_age_ms,omitempty"`
	Dropped      map[string]uint64   `json:"dropped"`
	DeadLettered map[string]uint64   `json:"dead_lettered"`
	Refused      uint64              `json:"refused"`
}

// diagnose examines queues that have been described from answers with their consumers.
func (h queueHandlers) diagnose(c *call, answers nodestats.Answers, leaders nodestats.LeaderReports, queues ...*queue) {
	consumers := map[queueName][]diagnosis.Consumer{}
	for k := range subscriptions(clientsOf(answers)) {
		own := k.Prefetch > 0 && k.Unacked >= k.Prefetch
		shared := k.channel.GlobalPrefetch > 0 && k.channel.Unacked >= k.channel.GlobalPrefetch
		name := queueName{k.Queue, k.client.Facts.Vhost}
		consumers[name] = append(consumers[name], diagnosis.Consumer{
			ID: k.id(), Tag: k.Tag, AtPrefetch: !k.NoAck && (own || shared), Blocked: k.client.Facts.State == connstats.Blocked,
			Unacked: k.Unacked, Unwritten: k.Unwritten,
			ClientName: k.client.givenName(), NoPrefetch: k.Prefetch == 0 && k.channel.GlobalPrefetch == 0, Quiet: k.Quiet,
		})
	}
	alarms, now, roles := h.alarms.Raised(), h.now(), diagnosis.NewRoles(c.view)
	outages := examineStopped(c, h.reviver, queues)
	for _, q := range queues {
		facts := diagnosis.Facts{
			Queue: q.record, Outage: outages[q.record.ID], Up: q.Online, Consumers: consumers[queueName{q.Name, q.Vhost}], Alarms: alarms, Now: now,
			DeadEnd: c.view.DeadEndOf(q.record),
			Down:    slices.DeleteFunc(slices.Clone(q.Members), func(node string) bool { return slices.Contains(q.Online, node) }),
		}
		if c.param("name") != nil {
			facts.Details = h.details(c, q.record, answers, leaders)
		}
		d := &queueDiagnosis{Dropped: map[string]uint64{}, DeadLettered: map[string]uint64{}}
		if leader, known := leaders[q.record.ID]; known {
			facts.Report, facts.Flowing, d.Refused = &leader.Facts, leader.Delivered.Rate > 0, q.Refused
			facts.Role = roles.Of(q.record, facts.Report)
			maps.Copy(d.Dropped, q.Dropped)
			maps.Copy(d.DeadLettered, q.DeadLettered)
			if head := leader.Facts.Head; !head.IsZero() {
				d.OldestAge = new(max(0, now.Sub(head).Milliseconds()))
			}
		}
		d.Findings, d.Summary = diagnosis.Diagnose(facts)
		d.Stuck = len(d.Findings) > 0 && d.Findings[0].Stuck
		q.Diagnosis = d
	}
}

func (h queueHandlers) getDiagnosis(c *call) error {
	record, err := findQueue(c)
	if err != nil {
		return err
	}
	q := newQueue(record)
	answers, leaders := h.stats.collectQueues(c, consumersOf(q.Vhost, q.Name), queueLeaderTimeout, record)
	q.describe(answers, leaders)
	h.stats.markStopped(answers, q)
	h.diagnose(c, answers, leaders, q)
	return send(c, q.Diagnosis)
}
