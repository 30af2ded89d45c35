package router

import (
	"sync"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/tree"
	"github.com/warrenmq/warren/router/internal/match"
	"github.com/warrenmq/warren/router/internal/set"
)

// A Target is a queue that a message reaches.
type Target struct {
	Queue *Queue
	// Delayed is set if every way to the queue leads through an x-delayed-message exchange.
	Delayed bool
	// Cache is set if the way to the queue leads through an x-message-deduplication
	// exchange, and is that of the first one. A way without such an exchange is preferred.
	Cache *DeduplicationCache
}

// Route appends to into each queue that a message reaches, once. It follows
// CC and BCC, exchange bindings and alternate exchanges. It fails with NotFound for
// a missing exchange, and with PreconditionFailed if CC or BCC is not an array.
//
// It takes no lock, and allocates only when it has to decode headers: for CC,
// BCC, a headers exchange or hash-header.
func (v *View) Route(vhost string, m *message.Message, p *message.Properties, into []Target) ([]Target, error) {
	host := v.vhost(vhost)
	x := host.exchange(m.Exchange)
	if x == nil {
		return into, errNotFound(resource{"exchange", vhost, string(m.Exchange)})
	}
	copies, err := CarbonCopies(p)
	if err != nil {
		return into, err
	}
	if x.Name == "" && len(copies) == 0 {
		if id := tree.GetBytes(host.queues, m.RoutingKey); id != 0 && string(m.RoutingKey) != coordinatorName {
			into = append(into, Target{Queue: v.queues.Get(id)})
		}
		return into, nil
	}
	w := v.walk(host, x, m.RoutingKey, copies, p, nil)
	for _, t := range w.targets {
		if !t.Queue.Coordinates() { // which takes no messages
			into = append(into, t)
		}
	}
	w.release()
	return into, nil
}

// PassesDelay reports whether a message's way from an exchange leads through an x-delayed-message exchange, or starts at one.
func (v *View) PassesDelay(x *Exchange, m *message.Message, p *message.Properties) (passes bool) {
	copies, _ := CarbonCopies(p) // Route has refused what is invalid
	v.walk(v.vhost(x.Vhost), x, m.RoutingKey, copies, p, func(visited *Exchange, _ []*match.Group) {
		passes = passes || visited.Type == delayedType
	}).release()
	return passes
}

// walk routes a message from an exchange on. The caller releases the result.
func (v *View) walk(host *vhost, x *Exchange, key []byte, copies [][]byte, p *message.Properties, watch watcher) *walk {
	w := walks.Get().(*walk)
	w.view, w.host, w.watch, w.query.Locator = v, host, watch, (*locator)(v)
	w.query.Keys, w.query.Properties = append(append(w.query.Keys, key), copies...), p
	w.run(x)
	return w
}

// A locator is a view as a match.Locator.
type locator View

func (l *locator) IsLocal(queue uint64) bool { return l.queues.Get(QueueID(queue)).Home == l.node }

// A watcher is told of each exchange that a walk visits, with the groups that matched there.
type watcher func(*Exchange, []*match.Group)

// copyHeaders hold further routing keys.
var copyHeaders = [...]string{"CC", "BCC"}

// CarbonCopies returns the routing keys in the CC and BCC headers. Like
// RabbitMQ, it skips items that are not strings.
func CarbonCopies(p *message.Properties) (keys [][]byte, err error) {
	if !p.Has(message.Headers) {
		return nil, nil
	}
	for _, header := range copyHeaders {
		value, found := p.Header(header)
		if !found {
			continue
		}
		items, isArray := value.Array()
		if !isArray {
			return nil, fault.Errorf(fault.PreconditionFailed,
				"invalid message: {unacceptable_type_in_header,%q,%s}: expected an array of routing keys", header, value.Type())
		}
		for _, item := range items {
			// A longer string is no routing key, and the limit bounds the cost of topic matching.
			if key, isText := item.Text(); isText && len(key) <= maxShortString {
				keys = append(keys, []byte(key))
			}
		}
	}
	return keys, nil
}

// A walk is the scratch work of routing one message.
type walk struct {
	view  *View
	host  *vhost
	query match.Query
	watch watcher // nil unless the route is being explained

	seen set.Ordered[*Exchange] // each is visited once, which ends cycles
	// pending are the exchanges to visit by the current way, and deferred are those that change the way.
	way      way
	pending  []*Exchange
	deferred []branch

	targets []Target
	// reached indexes a prefix of targets. It is filled only when a second
	// group comes along, since a single group holds no queue twice.
	reached set.Ordered[QueueID]
}

// A way is what the exchanges that a message has passed do to it. See Target.
type way struct {
	delayed bool
	cache   *DeduplicationCache
}

// through returns the way after one more exchange.
func (w way) through(x *Exchange) way {
	w.delayed = w.delayed || x.Type == delayedType
	// Without bindings it passes the message to its alternate exchange, duplicate or not.
	if x.settings.cache.Size > 0 && w.cache == nil && x.bindings.Len() > 0 {
		w.cache = &x.settings.cache
	}
	return w
}

type branch struct {
	from *Exchange
	way  way
}

var walks = sync.Pool{New: func() any { return new(walk) }}

// run follows the plain ways first, then those that de-duplicate, and last those that delay. A queue
// is reached once, so one with several kinds of way gets its message by the way that holds back least.
func (w *walk) run(first *Exchange) {
	w.enqueue(first)
	w.drain()
	for _, delayed := range [...]bool{false, true} {
		for i := 0; i < len(w.deferred); i++ {
			if b := w.deferred[i]; b.way.delayed == delayed {
				w.way, w.pending = b.way, append(w.pending, b.from)
				w.drain()
			}
		}
	}
}

func (w *walk) drain() {
	for i := 0; i < len(w.pending); i++ {
		w.visit(w.pending[i])
	}
	clear(w.pending)
	w.pending = w.pending[:0]
}

func (w *walk) enqueue(x *Exchange) {
	if x == nil || !w.seen.Add(x) {
		return
	}
	if next := w.way.through(x); next != w.way {
		w.deferred = append(w.deferred, branch{x, next})
	} else {
		w.pending = append(w.pending, x)
	}
}

func (w *walk) visit(x *Exchange) {
	stopped := x.settings.hops.stops(w.query.Properties)
	if !stopped {
		x.table.Match(&w.query)
	}
	groups := w.query.Groups.Items()
	if w.watch != nil {
		w.watch(x, groups)
	}
	if x.Name == "" { // its table is empty
		w.visitDefault()
		return
	}
	for _, group := range groups {
		w.reachGroup(group)
	}
	// As in RabbitMQ, a binding to an exchange counts as a route, even if it leads to no queue.
	if len(groups) == 0 && x.settings.hasAlternate && !stopped {
		w.enqueue(w.host.exchanges.Get(x.settings.alternate))
	}
	w.query.Groups.Reset()
}

func (w *walk) visitDefault() {
	w.indexTargets()
	for _, key := range w.query.Keys {
		if id := tree.GetBytes(w.host.queues, key); id != 0 && w.reached.Add(id) {
			w.reach(id)
		}
	}
}

func (w *walk) reachGroup(group *match.Group) {
	first := len(w.targets) == 0
	w.indexTargets()
	for id := range group.Queues.All {
		if first || w.reached.Add(QueueID(id)) {
			w.reach(QueueID(id))
		}
	}
	for name := range group.Exchanges.All {
		w.enqueue(w.host.exchanges.Get(name))
	}
}

func (w *walk) indexTargets() {
	for _, target := range w.targets[len(w.reached.Items()):] {
		w.reached.Add(target.Queue.ID)
	}
}

func (w *walk) reach(id QueueID) {
	w.targets = append(w.targets, Target{Queue: w.view.queues.Get(id), Delayed: w.way.delayed, Cache: w.way.cache})
}

// release readies the walk for another message, and lets go of this one.
func (w *walk) release() {
	clear(w.query.Keys)
	clear(w.deferred)
	w.query.Keys, w.deferred, w.targets = w.query.Keys[:0], w.deferred[:0], w.targets[:0]
	w.view, w.host, w.watch, w.query.Properties, w.query.Locator, w.way = nil, nil, nil, nil, nil, way{}
	w.seen.Reset()
	w.reached.Reset()
	walks.Put(w)
}
