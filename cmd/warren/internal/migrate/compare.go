package migrate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/router"
)

// compare counts both sides again, and fails unless the source is empty and the target has what was moved.
func (p *Plan) compare(ctx context.Context, out io.Writer) error {
	sources, err := p.recountSource(ctx)
	if err != nil {
		return err
	}
	delayed, err := p.delayedExchanges(ctx)
	if err != nil {
		return err
	}
	targets, err := p.countTargets(ctx)
	if err != nil {
		return err
	}
	var unsettled int
	var expired int64
	rows := [][]string{{"vhost", "queue", "moved", "at the source", "in " + p.to.product()}}
	for _, q := range slices.Concat(p.queues, p.newQueues(sources)) {
		source, target := sources[q.queueName], targets[q.queueName]
		left := q.waiting + outOfReach(source) + number(source, "messages_dlx")
		result, ok := q.outcome(left, target, p.to, time.Since(q.began))
		if q.repeated > 0 {
			result += fmt.Sprintf(" (up to %s may be there twice, after an interrupted run)", humanize.Comma(q.repeated))
		}
		if !ok {
			unsettled++
		}
		expired += q.lost(target, "expired")
		if !ok || q.moved > 0 || held(target) > 0 {
			rows = append(rows, []string{q.vhost, q.name, humanize.Comma(q.moved), humanize.Comma(left), humanize.Comma(held(target)), result})
		}
	}
	fmt.Fprintln(out)
	if err := table(out, rows); err != nil {
		return err
	}
	section(out, "Still at the source:", delayed)
	switch {
	case unsettled > 0:
		return fmt.Errorf("the counts differ for %s", count(unsettled, "queue"))
	case len(delayed) > 0:
		return fmt.Errorf("the source has delayed messages in %s", count(len(delayed), "exchange"))
	case expired > 0:
		_, err = fmt.Fprintf(out, "\nNothing is left to move. In Warren, %s reached the TTL that they had at the source too.\n", count(expired, "message"))
	default:
		_, err = fmt.Fprintln(out, "\nThe counts agree, and nothing is left to move.")
	}
	return err
}

func (p *Plan) countTargets(ctx context.Context) (map[queueName]management.Object, error) {
	if p.to.isWarren() {
		return p.to.queues(ctx, withStatistics)
	}
	return p.countTargetsInRabbitMQ(ctx)
}

// newQueues returns the queues that have been declared at the source since the plan.
func (p *Plan) newQueues(sources map[queueName]management.Object) (queues []*queue) {
	for _, name := range slices.SortedFunc(maps.Keys(sources), queueName.compare) {
		source := sources[name]
		_, planned := slices.BinarySearchFunc(p.queues, name, (*queue).compare)
		inScope := len(p.Vhosts) == 0 || slices.Contains(p.Vhosts, name.vhost)
		if !planned && inScope && !source.Is("exclusive") && !strings.HasPrefix(name.name, workPrefix) && !p.isMQTTState(name.name) {
			queues = append(queues, &queue{queueName: name, source: source, waiting: number(source, "messages_ready"), fault: errNew})
		}
	}
	return queues
}

var errNew = errors.New("it was declared during this run: run again")

// recountSource counts what waits in each queue, and returns what the API says of the rest.
func (p *Plan) recountSource(ctx context.Context) (sources map[queueName]management.Object, err error) {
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
	for start := time.Now(); ; time.Sleep(poll) {
		sources, err = p.from.queues(ctx, withStatistics)
		if err != nil || p.from.isWarren() || time.Since(start) > statisticsLag ||
			!slices.ContainsFunc(p.queues, func(q *queue) bool { return q.mayLag(sources[q.queueName]) }) {
			return sources, err
		}
	}
}

// mayLag reports whether RabbitMQ's statistics of a queue may be from before the move, or may not show yet what a consumer holds.
func (q *queue) mayLag(source management.Object) bool {
	if q.isStream() || source == nil || errors.Is(q.fault, errClosedVhost) {
		return false
	}
	ready, counted := source.Int("messages_ready")
	return !counted || ready != q.waiting-q.safeguard.caught || number(source, "messages_unacknowledged") > 0 || q.consumers > 0
}

// since returns by how much a counter of Warren's queue has risen since the first message was sent there.
func (q *queue) since(target management.Object, counter string) int64 {
	if q.before == nil {
		return 0
	}
	return max(0, number(target, counter)-number(q.before, counter))
}

// lost counts the messages that Warren's queue has dropped or dead-lettered for a reason during this run.
func (q *queue) lost(target management.Object, reason string) int64 {
	return q.since(target, "messages_dropped."+reason) + q.since(target, "messages_dead_lettered."+reason)
}

// mayHaveExpired is how many messages a TTL can have taken from the target's queue since its move began. The age of those that it had before is unknown.
func (q *queue) mayHaveExpired(elapsed time.Duration) (n int64) {
	ttl := q.settings.MessageTTL
	if q.isStream() {
		ttl = q.settings.MaxAge
	}
	if ttl != router.Unlimited {
		n = held(q.before)
	}
	switch {
	case ttl != router.Unlimited && ttl <= elapsed:
		n += q.arrived
	case !q.isStream() && q.shortestTTL <= elapsed:
		n += q.withTTL
	}
	return n
}

// mayBeOverSize reports whether a stream can have reached its max-length-bytes, which counts more than the bodies.
func (q *queue) mayBeOverSize() bool {
	const allowance = 1 << 10 // for a message's properties and framing
	most := q.settings.MaxLengthBytes
	return most != router.Unlimited && (held(q.before) > 0 || q.arrivedBytes+q.arrived*allowance > most)
}

// outcome says how a queue's move has ended, given what is left at the source, what the target says, and how long ago the move began.
// A shortage is excused only as far as Warren's own counters explain it. RabbitMQ has none, so there it is as far as TTLs can have run out.
func (q *queue) outcome(left int64, target management.Object, to *endpoint, elapsed time.Duration) (result string, ok bool) {
	_, counted := target.Int("messages")
	short := held(q.before) + q.arrived - held(target)
	expired, taken := q.lost(target, "expired"), q.since(target, "message_stats.deliver_get")+number(q.before, "messages_unacknowledged")
	switch {
	case q.fault != nil && (left > 0 || q.moved > 0 || q.isStream() || errors.Is(q.fault, errClosedVhost) || errors.Is(q.fault, errNoLeader)):
		return q.fault.Error(), false
	case left > q.waiting && !q.isStream():
		return "the source has messages that are delayed, parked, prepared, or held by a consumer", false
	case left > 0 && !q.isStream() && !q.takesEvents:
		return "more have arrived at the source: stop its publishers, and run again", false
	case q.moved == 0 && q.arrived == 0:
		return "ok", true
	case !counted:
		return to.product() + " cannot count the queue now", false
	case !q.isStream() && q.lost(target, "maxlen") > 0:
		return "its length limit has pushed out " + humanize.Comma(q.lost(target, "maxlen")) + ": something else publishes to it in Warren", false
	case short <= 0:
		return "ok", true
	case q.isStream() && (short <= q.mayHaveExpired(elapsed) || q.mayBeOverSize()):
		return "ok: the stream's retention has dropped " + humanize.Comma(short), true
	case short <= expired:
		return "ok: " + humanize.Comma(short) + " have expired since", true
	case !q.isStream() && short <= expired+taken:
		return "ok: consumers have taken " + humanize.Comma(short-expired), true
	case !to.isWarren() && short <= q.mayHaveExpired(elapsed):
		return "ok: it has " + humanize.Comma(short) + " fewer, whose TTL may have run out", true
	case !to.isWarren() && !q.isStream() && number(target, "consumers") > 0:
		return "not verified: RabbitMQ has " + humanize.Comma(short) + " fewer than it confirmed, which its consumers may have taken", false
	}
	return to.product() + " has " + humanize.Comma(short) + " fewer than it confirmed", false
}
