package diagnosis

import (
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/cluster/alarm"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
)

func TestDiagnose(t *testing.T) {
	full, free := Consumer{ID: quorum.ConsumerID{Number: 1}, Tag: "a", AtPrefetch: true, Unacked: 10}, Consumer{Tag: "b"}
	consume := func(f *Facts, consumers ...Consumer) {
		f.Consumers, f.Report.Consumers = consumers, uint64(len(consumers))
	}
	hold := func(f *Facts, consumers ...Consumer) {
		*f.Report = quorum.Report{Unacked: 40}
		consume(f, consumers...)
	}
	hung := Consumer{Tag: "h", ClientName: "mailer", NoPrefetch: true, Unacked: 40, Quiet: stuckAfter}
	const coordinator = "amq.warren.decisions"
	now := time.Now()
	minuteAgo := now.Add(-time.Minute)
	prepare := func(f *Facts, checks uint32, checkQueue string) {
		*f.Report = quorum.Report{Prepared: 2, OldestPrepared: minuteAgo}
		f.Undecided = []quorum.Undecided{{Preparation: message.Preparation{User: "app", ID: "id", CheckQueue: checkQueue}, Checks: checks, Since: minuteAgo}}
		f.CheckQueues = map[string]CheckQueue{"missing": {Missing: true}, "idle": {NoConsumer: true}}
	}
	for _, c := range []struct {
		change func(*Facts)
		// A ! marks a cause that is stuck.
		causes, summary string
	}{
		{func(*Facts) {}, "no_consumer!", "1,200 messages are ready, and the queue has no consumer."},
		{func(f *Facts) { f.Flowing = true }, "backlog", "have just been taken"},
		{func(f *Facts) { f.Report.Ready = 0 }, "", "The queue is empty."},
		{func(f *Facts) { f.Queue.Type = router.Stream }, "", "Nothing holds the stream up."},
		{func(f *Facts) { f.Queue.Settings.MessageTTL, f.Role = time.Minute, DelayQueue }, "waiting", "dead-lettered after 1 min"},
		{func(f *Facts) { f.Role = DelayQueue }, "waiting", "when its own TTL ends"},
		{func(f *Facts) { f.Role = DeadLetterQueue }, "dead_letters", "This is a dead-letter queue"},
		{func(f *Facts) { consume(f, full, full) }, "prefetch!", "every consumer is at its prefetch, with 20 unacked"},
		{func(f *Facts) { consume(f, full); f.Flowing = true }, "prefetch", "only as fast as"},
		{func(f *Facts) { consume(f, full, free) }, "", "have room"},
		{func(f *Facts) { consume(f, full); f.Report.Consumers = 2 }, "", "have room"},
		{func(f *Facts) { consume(f, Consumer{Unwritten: 5}) }, "unread!", "not reading"},
		{func(f *Facts) {
			consume(f, full, free)
			f.Queue.Settings.SingleActiveConsumer, f.Report.Active = true, full.ID
		}, "prefetch! single_active_consumer", "consumer 'a' is at its prefetch"},
		{func(f *Facts) {
			consume(f, free)
			f.Queue.Settings.MaxLength, f.Queue.Settings.Overflow = 1200, router.RejectPublish
		}, "full!", "limit of 1,200 messages, so it refuses new ones"},
		{func(f *Facts) { f.Flowing, f.Alarms = true, []alarm.Alarm{{Node: "n2", Resource: "disk"}} }, "alarm! backlog", "node 'n2' is low on disk"},
		{func(f *Facts) {
			*f.Report, f.DeadEnd = quorum.Report{Delayed: 3, Retrying: 1, Forwarding: 1}, router.MissingExchange
		}, "dead_letter_exchange forwarding waiting", "does not exist"},
		{func(f *Facts) {
			*f.Report = quorum.Report{Parked: 3, ParkedFor: map[string]uint64{quorum.ParkedForLimit: 1, quorum.ParkedForCycle: 2}}
		}, "parked! parked!", "1 message is parked for coming back"},
		{func(f *Facts) {
			*f.Report = quorum.Report{Parked: 2, ParkedFor: map[string]uint64{quorum.ParkedForNoRoute: 2}}
			f.Queue.Settings.MaxLength, f.Queue.Settings.Overflow = 2, router.RejectPublish
		}, "full! parked!", "limit of 2 messages"},
		{func(f *Facts) { f.Report, f.Up, f.Down = nil, []string{"n1"}, []string{"n2", "n3"} }, "no_majority!", "it needs 2 of its 3 nodes, and n2 and n3 are down."},
		{func(f *Facts) { f.Report, f.Up, f.Down = nil, []string{"n1", "n2"}, []string{"n3"} }, "no_leader!", "no leader yet"},

		{func(f *Facts) { hold(f, free, hung); f.Flowing = true }, "no_ack!", "Consumer 'h' of client 'mailer' holds 40 messages, and has acked none for 10 s."},
		{func(f *Facts) { hold(f, hung, hung) }, "no_ack!", "1 other consumer does not ack either."},
		{func(f *Facts) { hold(f, Consumer{NoPrefetch: true, Unacked: 40, Quiet: time.Second}) }, "", "Nothing is waiting"},
		{func(f *Facts) { hold(f, Consumer{NoPrefetch: true, Unacked: 1, Quiet: slowAfter}) }, "no_ack", "holds 1 message,"},
		{func(f *Facts) { hold(f, Consumer{Unacked: 40, Quiet: stuckAfter}) }, "", "Nothing is waiting"},
		{func(f *Facts) { hold(f, Consumer{Unacked: 40, Quiet: slowAfter}) }, "no_ack", "none for 1 min."},
		{func(f *Facts) { consume(f, Consumer{AtPrefetch: true, Unacked: 1, Quiet: slowAfter}) }, "prefetch!", "at its prefetch"},

		{func(f *Facts) { f.Role, f.DeadEnd = DelayQueue, router.UnboundExchange }, "waiting dead_letter_exchange", "and then has nowhere to go."},
		{func(f *Facts) {
			f.Report.Ready, f.DeadEnd, f.Queue.Settings.DeadLetterKey = 0, router.UnboundKey, "dead"
		}, "dead_letter_exchange", "Its dead-letter queue 'dead' does not exist, so dead letters have nowhere to go and are parked."},

		{func(f *Facts) { f.Report.BehindKey = 1200 }, "held_keys", "1,200 messages are behind an earlier one"},
		{func(f *Facts) { consume(f, full); f.Report.BehindKey = 1200 }, "held_keys", "no consumer may take"},
		{func(f *Facts) { f.Report.BehindKey = 1199 }, "no_consumer! held_keys", "has no consumer"},
		{func(f *Facts) {
			f.Report.BehindKey, f.Report.ParkedFor = 1200, map[string]uint64{quorum.ParkedForLimit: 1}
			f.HeldKeys = []HeldKey{{HeldKey: quorum.HeldKey{Key: "a\n", Behind: 1200, State: quorum.StateParked, Deliveries: 21, Published: minuteAgo}}}
		}, "held_key! parked! held_keys", `Key 'a\n' is held by a message, published 1 min ago, which is parked after 21 deliveries`},

		{func(f *Facts) { prepare(f, 0, "") }, "prepared", "2 messages are prepared, and hidden until a decision comes. The oldest was published 1 min ago."},
		{func(f *Facts) { *f.Report = quorum.Report{Prepared: 1} }, "prepared", "transaction"},
		{func(f *Facts) { prepare(f, 1, "") }, "prepared_overdue! check_queue! prepared", "1 prepared ID has had no decision in time. 'id' of user 'app' has waited for 1 min."},
		{func(f *Facts) { prepare(f, 1, "served"); f.UndecidedCount = 500 }, "prepared_overdue! prepared", "At least 1"},
		{func(f *Facts) { prepare(f, 0, "missing") }, "check_queue prepared", "'missing' does not exist"},
		{func(f *Facts) { prepare(f, 0, "idle") }, "check_queue prepared", "'idle' has no consumer"},
		{func(f *Facts) {
			prepare(f, 0, "served")
			f.Queue.Settings.MaxLength, f.Queue.Settings.Overflow = 2, router.RejectPublish
		}, "full! prepared", "limit of 2 messages"},
		{func(f *Facts) { f.Queue.Name, *f.Report = coordinator, quorum.Report{} }, "", "No ID waits"},
		{func(f *Facts) { f.Queue.Name, *f.Report = coordinator, quorum.Report{Undecided: 3, Overdue: 2} }, "prepared_overdue! prepared", "2 prepared IDs have"},
		{func(f *Facts) { f.Queue.Name, f.Report, f.Down = coordinator, nil, []string{"n1"} }, "no_majority!", "no message can be prepared or decided"},

		{func(f *Facts) {
			f.Queue.Settings.Retain, *f.Report = time.Hour, quorum.Report{GaveWay: 9, OldestRetained: minuteAgo}
		}, "gave_way", "The queue is empty."},
		{func(f *Facts) {
			f.Queue.Settings.Retain, *f.Report = time.Minute, quorum.Report{GaveWay: 9, OldestRetained: minuteAgo}
		}, "", "The queue is empty."},
	} {
		facts := Facts{
			Queue:  &router.Queue{Settings: router.Settings{MessageTTL: router.Unlimited, MaxLength: router.Unlimited, MaxLengthBytes: router.Unlimited}},
			Report: &quorum.Report{Ready: 1200},
			Now:    now,
		}
		c.change(&facts)
		findings, summary := Diagnose(facts)
		var causes []string
		for _, f := range findings {
			causes = append(causes, f.Cause+map[bool]string{true: "!"}[f.Stuck])
		}
		if strings.Join(causes, " ") != c.causes || !strings.Contains(summary, c.summary) {
			t.Errorf("got %v: %s\nwant %s: %s", causes, summary, c.causes, c.summary)
		}
	}
}
