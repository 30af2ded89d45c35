package workload

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/chaos/internal/history"
)

// A Kind is a part of the workload that can run by itself.
type Kind string

// The kinds.
const (
	Plain        Kind = "plain"  // publishes, acks and declares
	Habits       Kind = "habits" // prefetch 1, polling and temporary queues
	Keys         Kind = "keys"
	Transactions Kind = "transactions"
	Prepared     Kind = "prepared"
	AMQP10       Kind = "amqp10"
	MQTT         Kind = "mqtt"
)

// Kinds lists them all.
func Kinds() []Kind { return []Kind{Plain, Habits, Keys, Transactions, Prepared, AMQP10, MQTT} }

// The exchange that everything is published to, and the queue that the changing bindings lead to.
const exchange, sink = "chaos", "sink"

// A flow is a queue, with the clients that use it.
type flow struct {
	queue     string
	arguments amqp.Table
	// through is a queue that takes the messages first, and dead-letters them.
	through string
	// consumers run from the start. A queue with none is drained when the faults are over.
	publishers, consumers int
	shared, stream        bool
	traffic               traffic
	// habit, if it is set, makes its consumers take one message at a time.
	habit history.Habit
	// keys, if not 0, orders the queue by key. Its publishers share so many.
	keys int
	// outputs makes its consumers workers. For each message they publish one to each of these queues, in the transaction of its ack.
	outputs []string
	// An auxiliary queue is filled by the broker, and has clients of its own.
	auxiliary bool
	// amqp10 has its clients speak AMQP 1.0. Only its last messages are published in 0-9-1.
	amqp10 bool
}

// traffic is how each of a flow's publishers sends.
type traffic struct {
	size         func(*rand.Rand) int // of a body
	largestBurst int
	longestPause time.Duration // between bursts
	// backlog, if not 0, is how many confirmed messages may wait for a consumer. Beyond it bursts are left
	// out, so that slow consumers do not let the disks fill.
	backlog int64
	heavy   bool // see Ease
}

var (
	small = traffic{size: func(r *rand.Rand) int { return r.IntN(400) }, largestBurst: 24, longestPause: 400 * time.Millisecond}
	// Some bodies are large, so that segments fill and lagging replicas need snapshots.
	mixed = traffic{largestBurst: small.largestBurst, longestPause: small.longestPause, size: func(r *rand.Rand) int {
		if r.IntN(12) == 0 {
			return r.IntN(256 << 10)
		}
		return small.size(r)
	}}
	// A key's messages take a round trip each, so a long backlog would take long to drain.
	sparse = traffic{size: small.size, largestBurst: 6, longestPause: 800 * time.Millisecond, backlog: 40}
	// Most bursts make the queue deep enough for its consumers' nodes to read ahead.
	batches    = traffic{size: small.size, largestBurst: 400, longestPause: 4 * time.Second, backlog: 300}
	keyedFlood = traffic{size: small.size, largestBurst: window, longestPause: 40 * time.Millisecond, backlog: 2_000, heavy: true}
	flood      = traffic{size: small.size, largestBurst: window, longestPause: 8 * time.Millisecond, backlog: 20_000, heavy: true}
	bulk       = traffic{size: func(*rand.Rand) int { return largestBody }, largestBurst: 16, longestPause: 8 * time.Second, backlog: 16, heavy: true}
)

// heavyFlows saturate the machine. In a surge they send more to each node than its links hold.
func heavyFlows() []flow {
	flows := []flow{{queue: "flood", publishers: 2, consumers: 4, shared: true, traffic: flood}}
	for i := range 24 {
		flows = append(flows, flow{queue: fmt.Sprint("bulk-", i), publishers: 2, consumers: 1, traffic: bulk})
	}
	return flows
}

var plainFlows = []flow{
	{queue: "ordered", publishers: 2, consumers: 2, traffic: mixed},
	{queue: "shared", publishers: 1, consumers: 3, shared: true, traffic: small, arguments: amqp.Table{"x-quorum-initial-group-size": 5}},
	{queue: "backlog", publishers: 1, traffic: small},
	{queue: "dead-letters", through: "expiring", publishers: 1, consumers: 1, traffic: small},
	{queue: "stream", publishers: 1, consumers: 1, stream: true, traffic: small},
}

var habitFlows = []flow{
	{queue: "one-worker", publishers: 1, consumers: 2, habit: history.PrefetchOne, traffic: batches},
	{queue: "workers", publishers: 1, consumers: 2, shared: true, habit: history.PrefetchOne, traffic: batches},
	{queue: "polled", publishers: 1, consumers: 2, shared: true, habit: history.Polling, traffic: batches},
}

// Their consumers have little credit, so their backlogs need a bound. Some bodies take more than one frame.
var amqp10Flows = []flow{
	{queue: "ordered-links", amqp10: true, publishers: 2, consumers: 2, traffic: traffic{size: mixed.size, largestBurst: 24, backlog: 200}},
	{queue: "shared-links", amqp10: true, publishers: 1, consumers: 3, shared: true, traffic: traffic{size: small.size, largestBurst: 24, backlog: 200}},
}

// keyHeader is what the queues with keys are ordered by.
const keyHeader = "key"

var (
	keyedFlow      = flow{queue: "keyed", publishers: 2, consumers: 4, shared: true, keys: 4, traffic: sparse}
	heavyKeyedFlow = flow{queue: "keyed-flood", publishers: 2, consumers: 4, shared: true, keys: 500, traffic: keyedFlood}
)

// The queues that transactions and prepared messages go to.
const (
	// Retained keeps all its past, to be rewound at the end. That of brieflyRetained expires during the faults.
	Retained        = "retained"
	brieflyRetained = "briefly-retained"
	journal         = "journal"
	// limited refuses what takes it past its limit.
	limited, limit = "limited", 3
	// RewindTarget gets the copies of a rewind.
	RewindTarget = "rewound"
)

// unlimited are the targets that refuse nothing. The routing key fanOut leads to all of them.
var unlimited = []string{Retained, brieflyRetained, journal}

const fanOut = "fan-out"

var targetFlows = []flow{
	{queue: Retained, consumers: 2, shared: true, traffic: small, arguments: amqp.Table{"x-retain": "24h"}},
	{queue: brieflyRetained, consumers: 1, traffic: small, arguments: amqp.Table{"x-retain": "2s", "x-quorum-initial-group-size": 5}},
	{queue: journal, consumers: 1, stream: true, traffic: small},
	{queue: limited, consumers: 1, traffic: small, arguments: amqp.Table{"x-max-length": limit, "x-overflow": "reject-publish"}},
	{queue: RewindTarget, auxiliary: true},
}

// The order of each key must carry over from orders to invoices.
var workerFlows = []flow{
	{queue: "jobs", publishers: 1, consumers: 2, shared: true, traffic: sparse, outputs: []string{Retained, brieflyRetained}},
	{queue: "orders", publishers: 1, consumers: 2, shared: true, keys: 4, traffic: sparse, outputs: []string{"invoices"}, arguments: amqp.Table{"x-retain": "2s"}},
	{queue: "invoices", consumers: 1, shared: true, keys: 4, traffic: small},
}

func flowsOf(kinds []Kind, heavy bool) (flows []flow) {
	add := func(wanted bool, more ...flow) {
		if wanted {
			flows = append(flows, more...)
		}
	}
	has := func(kind Kind) bool { return slices.Contains(kinds, kind) }
	add(has(Plain), plainFlows...)
	add(has(Habits), habitFlows...)
	add(has(Keys), keyedFlow)
	add(has(Transactions) || has(Prepared), targetFlows...)
	add(has(Transactions), workerFlows...)
	add(has(Prepared), flow{queue: checks, shared: true, auxiliary: true})
	add(has(AMQP10), amqp10Flows...)
	add(heavy, heavyFlows()...)
	add(heavy && has(Keys), heavyKeyedFlow)
	return flows
}

// Targets lists the queues that transactions and prepared messages may wait in.
func (w *Workload) Targets() (names []string) {
	for _, f := range w.flows {
		if f.publishers == 0 && !f.auxiliary {
			names = append(names, f.queue)
		}
	}
	return names
}

// Queues lists the queues that hold no message once the workload is drained.
func (w *Workload) Queues() (names []string) {
	for _, f := range w.flows {
		if !f.stream {
			names = append(names, f.queue)
		}
	}
	for _, t := range w.topics {
		names = append(names, t.brokerQueues()...)
	}
	return names
}

func (f flow) declare(s *session) error {
	own := amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": -1, "x-single-active-consumer": !f.shared}
	maps.Copy(own, f.arguments)
	if f.keys > 0 {
		own["x-ordered-by"] = "header:" + keyHeader
	}
	if f.stream {
		own = amqp.Table{"x-queue-type": "stream"}
	}
	queues, entrance := map[string]amqp.Table{f.queue: own, sink: {"x-max-length": 1}}, f.queue
	if f.through != "" {
		entrance = f.through
		queues[entrance] = amqp.Table{"x-queue-type": "quorum", "x-message-ttl": 50, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": f.queue}
	}
	err := s.ExchangeDeclare(exchange, amqp.ExchangeDirect, true, false, false, false, nil)
	for _, name := range slices.Sorted(maps.Keys(queues)) {
		if err == nil {
			_, err = s.QueueDeclare(name, true, false, false, false, queues[name])
		}
	}
	if err == nil && slices.Contains(unlimited, f.queue) {
		err = s.QueueBind(f.queue, fanOut, exchange, false, nil)
	}
	return errors.Join(err, s.QueueBind(entrance, f.queue, exchange, false, nil))
}
