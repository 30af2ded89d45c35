package migrate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
)

// statisticsLag is how long RabbitMQ's API may go on counting messages as unacknowledged.
const statisticsLag = 12 * time.Second

// compare counts both sides again, and fails unless the source is empty and Warren has what was moved.
func (p *Plan) compare(ctx context.Context, out io.Writer) error {
	sources, err := p.recountSource(ctx)
	if err != nil {
		return err
	}
	targets, err := p.to.queues(ctx)
	if err != nil {
		return err
	}
	var unsettled int
	var repeats int64
	rows := [][]string{{"vhost", "queue", "moved", "at the source", "in Warren"}}
	for _, q := range p.queues {
		source, target := sources[q.queueName], targets[q.queueName]
		left := q.waiting + number(source, "messages_unacknowledged") + number(source, "messages_delayed") + number(source, "messages_dlx")
		result, ok := q.outcome(left, target)
		if !ok {
			unsettled++
		}
		repeats += q.repeats
		if !ok || q.moved > 0 || held(target) > 0 {
			rows = append(rows, []string{q.vhost, q.name, humanize.Comma(q.moved), humanize.Comma(left), humanize.Comma(held(target)), result})
		}
	}
	fmt.Fprintln(out)
	if err := table(out, rows); err != nil {
		return err
	}
	if repeats > 0 {
		fmt.Fprintf(out, "\nThe source had delivered %s before. If that was to a run that was killed, Warren may have them twice.\n", count(repeats, "message"))
	}
	if unsettled > 0 {
		return fmt.Errorf("the counts differ for %s", count(unsettled, "queue"))
	}
	_, err = fmt.Fprintln(out, "\nThe counts agree, and nothing is left to move.")
	return err
}

// recountSource counts what waits in each queue, and returns what the API says of the rest.
func (p *Plan) recountSource(ctx context.Context) (sources map[queueName]management.Object, err error) {
	for start := time.Now(); ; time.Sleep(poll) {
		sources, err = p.from.queues(ctx)
		if err != nil {
			return nil, err
		}
		if time.Since(start) > statisticsLag || p.from.overview.ProductName == management.Product || !slices.ContainsFunc(p.queues, func(q *queue) bool {
			return !q.isStream() && number(sources[q.queueName], "messages_unacknowledged") > 0
		}) {
			break
		}
	}
	for _, queues := range byVhost(p.queues) {
		if errors.Is(queues[0].fault, errClosedVhost) {
			continue
		}
		connection, err := p.from.dial(ctx, queues[0].vhost)
		if err != nil {
			return nil, err
		}
		err = recountAll(connection, queues)
		connection.Close()
		if err != nil {
			return nil, err
		}
	}
	return sources, nil
}

// outcome says how a queue's move has ended, given what is left at the source and what Warren says.
func (q *queue) outcome(left int64, target management.Object) (result string, ok bool) {
	_, counted := target.Int("messages")
	short := q.before + q.moved - held(target)
	switch {
	case q.fault != nil && (left > 0 || q.isStream() || errors.Is(q.fault, errClosedVhost)):
		return q.fault.Error(), false
	case left > q.waiting && !q.isStream():
		return "the source has messages that are delayed, or held by a consumer", false
	case left > 0 && !q.isStream():
		return "more have arrived at the source: stop its publishers, and run again", false
	case q.moved == 0:
		return "ok", true
	case !counted:
		return "Warren cannot count the queue now", false
	case short <= 0:
		return "ok", true
	case q.isStream() && (has(target, "max-age") || has(target, "max-length-bytes")):
		return "ok: the stream's retention has dropped " + humanize.Comma(short), true
	case !q.isStream() && (number(target, "consumers") > 0 || number(target, "message_stats.deliver_get") > 0):
		return "ok: consumers have taken " + humanize.Comma(short), true
	case q.hasMessageTTL || has(target, "message-ttl"):
		return "ok: " + humanize.Comma(short) + " have expired since", true
	}
	return "Warren has " + humanize.Comma(short) + " fewer than it confirmed", false
}
