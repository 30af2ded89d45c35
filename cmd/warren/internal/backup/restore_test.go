package backup

import (
	"errors"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/internal/backupformat"
)

func (n *node) export(queue string) (records []*backupformat.Message) {
	answer, err := n.api.Stream(n.t.Context(), management.Request{Method: http.MethodGet, Path: queueName{"/", queue}.path()})
	must(n.t, err)
	defer answer.Close()
	for m, err := range backupformat.Read(answer) {
		must(n.t, err)
		records = append(records, m)
	}
	return records
}

func (n *node) await(what string, done func() bool) {
	n.t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			n.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// take gets a message, which must be the next, and leaves it unacked.
func (n *node) take(queue, want string) amqp.Delivery {
	n.t.Helper()
	d, _, err := n.Get(queue, false)
	must(n.t, err)
	if string(d.Body) != want {
		n.t.Fatalf("%s delivers %q, want %q", queue, d.Body, want)
	}
	return d
}

func (n *node) deliversNothing(queue string) {
	n.t.Helper()
	n.take(queue, "")
}

// refusal returns the code with which a decision is refused.
func (n *node) refusal(exchange, id string) int {
	n.t.Helper()
	ch, err := n.conn.Channel()
	must(n.t, err)
	closed := ch.NotifyClose(make(chan *amqp.Error, 1))
	must(n.t, ch.Confirm(false))
	confirm, err := ch.PublishWithDeferredConfirm(exchange, id, false, false, amqp.Publishing{})
	must(n.t, err)
	if confirm.Wait() {
		n.t.Fatalf("%s has taken %s", exchange, id)
	}
	return (<-closed).Code
}

func TestThePastComesBackOnceAndIsNotDelivered(t *testing.T) {
	t.Parallel()
	old := start(t)
	old.declare("dead", amqp.Table{"x-retain": "1h"})
	arguments := deadLettersTo("dead")
	arguments["x-retain"] = "1h"
	old.declare("work", arguments)
	for _, body := range []string{"acked", "rejected", "requeued", "fresh"} {
		old.publish("", "work", body)
	}
	must(t, old.take("work", "acked").Ack(false))
	must(t, old.take("work", "rejected").Reject(false))
	must(t, old.take("work", "requeued").Nack(false, true))
	old.awaitReady("dead")
	must(t, old.take("dead", "rejected").Ack(false))
	old.deliversNothing("dead")
	old.awaitDeparture("dead")
	old.await("the dead letter is let go", func() bool { return old.export("work")[1].Retained })

	archive, fresh, progress := old.backup(nil), start(t), new(Progress)
	if got := archive.manifest.Parts; len(got) != 2 || got[0].tally != (tally{Retained: 1}) || got[1].tally != (tally{Messages: 2, Retained: 2}) {
		t.Errorf("the manifest has %#v", got)
	}
	_, err := archive.Restore(t.Context(), fresh.api, Options{}, progress)
	must(t, err)
	if !strings.Contains(progress.String(), " 2 messages and 3 retained ones") {
		t.Errorf("the summary is %q", progress)
	}
	for _, queue := range []string{"work", "dead"} {
		if got, want := fresh.export(queue), old.export(queue); !reflect.DeepEqual(got, want) || len(got[0].Story) != 3 {
			t.Errorf("%s has come back as\n%+v, want\n%+v", queue, got, want)
		}
	}
	fresh.holds("work", "requeued", "fresh")
	fresh.holds("dead")

	if _, err = archive.Restore(t.Context(), fresh.api, Options{}, new(Progress)); err == nil || !strings.Contains(err.Error(), "'work' in vhost '/' holds messages") {
		t.Errorf("a second restore: %v", err)
	}
	_, err = fresh.QueuePurge("work", false)
	must(t, err)
	progress = new(Progress)
	_, err = archive.Restore(t.Context(), fresh.api, Options{}, progress)
	must(t, err)
	fresh.holds("work", "requeued", "fresh")
	if len(fresh.export("dead")) != 1 || !strings.Contains(progress.String(), "without 3 retained") {
		t.Errorf("a restore after a purge says %q, and leaves %+v", progress, fresh.export("dead"))
	}
}

func TestAQueueThatRetainsNoMoreGetsOnlyWhatWaits(t *testing.T) {
	t.Parallel()
	old, fresh := start(t), start(t)
	setPolicy := func(n *node, name string, priority int, definition map[string]any) {
		policy := map[string]any{"pattern": "work", "priority": priority, "definition": definition}
		must(t, management.Put(t.Context(), n.api, management.Path("policies", "/", name), policy))
	}
	setPolicy(old, "retain", 1, map[string]any{"retain": "1h"})
	setPolicy(fresh, "stronger", 2, map[string]any{"max-length": 10})
	old.declare("work", nil)
	old.publish("", "work", "acked")
	old.publish("", "work", "waits")
	must(t, old.take("work", "acked").Ack(false))
	old.take("work", "waits")

	archive := old.backup(nil)
	_, err := archive.Restore(t.Context(), fresh.api, Options{}, new(Progress))
	must(t, err)
	if got := fresh.export("work"); archive.manifest.Parts[0].Retained != 1 || len(got) != 1 || string(got[0].Body) != "waits" {
		t.Errorf("of %#v the queue has %+v", archive.manifest.Parts, got)
	}
}

func TestPreparedMessagesAndDecisionsComeBack(t *testing.T) {
	t.Parallel()
	old := start(t)
	for _, queue := range []string{"1-first", "2-second"} {
		must(t, old.QueueBind(old.declare(queue, nil), "", "amq.fanout", false, nil))
	}
	old.declare("checks", nil)
	for _, id := range []string{"committed", "rolled back", "undecided", "committed midway", "rolled back midway"} {
		old.publishWith("amq.fanout", "", id, amqp.Table{"x-prepare": id})
	}
	old.publish("amq.warren.commit", "committed", "")
	old.publish("amq.warren.rollback", "rolled back", "")
	old.publishWith("", "1-first", "checked", amqp.Table{"x-prepare": "checked\xff", "x-check-queue": "checks", "x-check-after": 200})

	fresh := old.restored(map[string][]func(){"2-second": {func() {
		old.publish("amq.warren.commit", "committed midway", "")
		old.publish("amq.warren.rollback", "rolled back midway", "")
	}}})
	fresh.publish("amq.warren.commit", "undecided", "")
	for _, queue := range []string{"1-first", "2-second"} {
		fresh.holds(queue, "committed", "committed midway", "undecided")
	}
	fresh.publish("amq.warren.commit", "committed", "")
	got := []int{
		fresh.refusal("amq.warren.rollback", "committed midway"), fresh.refusal("amq.warren.commit", "rolled back midway"),
		fresh.refusal("amq.warren.commit", "rolled back"), fresh.refusal("amq.warren.commit", "unknown"),
	}
	if !slices.Equal(got, []int{406, 406, 406, 404}) {
		t.Errorf("the decisions are refused with %v", got)
	}

	_, err := fresh.QueuePurge("checks", false) // of those that the old node has sent
	must(t, err)
	fresh.awaitReady("checks")
	check, _, err := fresh.Get("checks", true)
	must(t, err)
	if check.Headers["x-prepare"] != "checked\xff" || check.MessageId != "checked" {
		t.Errorf("the check is %+v", check)
	}
	fresh.publish("amq.warren.commit", "checked\xff", "")
	fresh.holds("1-first", "committed", "committed midway", "undecided", "checked")
}

func TestAVhostsFirstIDIsDecidedDuringTheLastPass(t *testing.T) {
	t.Parallel()
	old := start(t)
	for _, queue := range []string{"1-first", "2-second"} {
		must(t, old.QueueBind(old.declare(queue, nil), "", "amq.fanout", false, nil))
	}
	wait := func() {}
	fresh := old.restored(map[string][]func(){
		"1-first":  {wait, wait, func() { old.publishWith("amq.fanout", "", "late", amqp.Table{"x-prepare": "late"}) }},
		"2-second": {wait, wait, func() { old.publish("amq.warren.commit", "late", "") }},
	})
	fresh.holds("1-first", "late")
	fresh.holds("2-second", "late")
}

func TestOrderKeysComeBackHeld(t *testing.T) {
	t.Parallel()
	old := start(t)
	old.declare("retries", amqp.Table{"x-ordered-by": "header:key", "x-max-priority": 9, "x-delayed-retry-type": "failed", "x-delayed-retry-min": 3_600_000})
	old.declare("parks", amqp.Table{"x-queue-type": "quorum", "x-ordered-by": "header:key"})
	send := func(queue, body string, priority uint8) {
		confirm, err := old.PublishWithDeferredConfirm("", queue, false, false, amqp.Publishing{Headers: amqp.Table{"key": body[:1]}, Priority: priority, Body: []byte(body)})
		if err != nil || !confirm.Wait() {
			t.Fatal(errors.Join(errors.New(body+" was not confirmed"), err))
		}
	}
	send("retries", "a1", 0)
	must(t, old.take("retries", "a1").Reject(true))
	send("retries", "b1", 0)
	old.take("retries", "b1")
	send("retries", "a2", 9)
	send("retries", "b2", 9)
	send("retries", "c1", 5)
	send("parks", "a1", 0)
	send("parks", "a2", 0)
	old.await("a1 is parked", func() bool {
		d, ok, err := old.Get("parks", false)
		must(t, err)
		if ok {
			must(t, d.Reject(true))
		}
		return old.export("parks")[0].Parked != ""
	})
	send("parks", "b1", 0)

	fresh := old.restored(nil)
	fresh.take("retries", "c1")
	first := fresh.take("retries", "b1")
	fresh.deliversNothing("retries")
	must(t, first.Ack(false))
	fresh.take("retries", "b2")
	fresh.deliversNothing("retries")

	fresh.take("parks", "b1")
	fresh.deliversNothing("parks")
	release := []byte(`{"verb":"release","all":true}`)
	for _, queue := range []string{"retries", "parks"} {
		_, err := fresh.api.Do(t.Context(), management.Request{Method: http.MethodPost, Path: management.Path("queues", "/", queue, "action"), Body: release})
		must(t, err)
		must(t, fresh.take(queue, "a1").Ack(false))
		fresh.take(queue, "a2")
	}
}
