package mqtt

import (
	"slices"
	"strings"
	"sync"

	"github.com/warrenmq/warren/session/mqttstate"
)

// maxSubscriptions bounds those of one session.
const maxSubscriptions = 10_000

// A subscription is a filter with its options, and where its messages wait.
type subscription struct {
	mqttstate.Subscription
	topicFilter string // without any $share/NAME/
	key         string // of its binding

	// These two are for one that is not shared. They change under the table's lock.
	queue sessionQueue
	moved bool // from qos0Queue, which may still have messages for it
}

// newSubscription checks the filter.
func newSubscription(options mqttstate.Subscription) (*subscription, error) {
	topicFilter, shared, err := parseFilter(options.Filter)
	sub := &subscription{Subscription: options, topicFilter: topicFilter, key: bindingKey(topicFilter)}
	if shared {
		sub.SharedQueue = sharedQueueName(options.Filter)
	}
	if options.QoS > 0 {
		sub.queue = qos1Queue
	}
	return sub, err
}

func (s *subscription) shared() bool { return s.SharedQueue != "" }

func (s *subscription) in(q sessionQueue) bool { return !s.shared() && s.queue == q }

// A grant is what the subscriptions that match a message allow together.
type grant struct {
	qos             uint8
	keepsRetain     bool
	shared          bool
	subscriptionIDs []uint32
}

func (g *grant) add(s *subscription) {
	g.qos, g.keepsRetain, g.shared = max(g.qos, s.QoS), g.keepsRetain || s.RetainAsPublished, s.shared()
	if s.ID != 0 {
		g.subscriptionIDs = append(g.subscriptionIDs, s.ID)
	}
}

// A subscriptionTable is a session's subscriptions. Only the reader changes it, so that reads it without the lock.
//
// Invariant: no subscription in qos0Queue overlaps one in qos1Queue. So a message is wanted from only one of the
// two, and is delivered once.
type subscriptionTable struct {
	mu        sync.Mutex
	byFilter  map[string]*subscription
	wildcards []*subscription // those that are not shared, and have one
	inQueue   [2]int
	noLocal   int
}

func (t *subscriptionTable) get(filter string) *subscription { return t.byFilter[filter] }

func (t *subscriptionTable) anyNoLocal() bool { return t.noLocal > 0 }

// chooseQueue puts a subscription of QoS 0 in qos1Queue if it replaces or overlaps one there.
func (t *subscriptionTable) chooseQueue(sub *subscription) {
	if sub.in(qos0Queue) && len(t.overlapping(sub.key, qos1Queue)) > 0 {
		sub.queue = qos1Queue
	}
}

func (t *subscriptionTable) overlapping(key string, q sessionQueue) (found []*subscription) {
	if t.inQueue[q] == 0 {
		return nil
	}
	for _, other := range t.byFilter {
		if other.in(q) && overlap(key, other.key) {
			found = append(found, other)
		}
	}
	return found
}

// put adds or replaces a subscription whose queue has been chosen. It returns the keys of those that it has had to
// move from qos0Queue to qos1Queue.
func (t *subscriptionTable) put(sub *subscription) (movedKeys []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if sub.in(qos1Queue) {
		movedKeys = t.moveOverlapping(sub.key)
	}
	if old := t.byFilter[sub.Filter]; old != nil {
		sub.moved = old.moved
		t.removeLocked(old)
	}
	if t.byFilter == nil {
		t.byFilter = map[string]*subscription{}
	}
	t.byFilter[sub.Filter] = sub
	if !sub.shared() && strings.ContainsAny(sub.Filter, "+#") {
		t.wildcards = append(t.wildcards, sub)
	}
	t.count(sub, 1)
	return movedKeys
}

// moveOverlapping also moves what overlaps those that it moves.
func (t *subscriptionTable) moveOverlapping(key string) []string {
	keys := []string{key}
	for i := 0; i < len(keys); i++ {
		for _, other := range t.overlapping(keys[i], qos0Queue) {
			t.count(other, -1)
			other.queue, other.moved = qos1Queue, true
			t.count(other, 1)
			keys = append(keys, other.key)
		}
	}
	return keys[1:]
}

func (t *subscriptionTable) count(sub *subscription, change int) {
	if !sub.shared() {
		t.inQueue[sub.queue] += change
	}
	if sub.NoLocal {
		t.noLocal += change
	}
}

func (t *subscriptionTable) remove(sub *subscription) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byFilter[sub.Filter] == sub {
		t.removeLocked(sub)
	}
}

func (t *subscriptionTable) removeLocked(sub *subscription) {
	delete(t.byFilter, sub.Filter)
	t.wildcards = slices.DeleteFunc(t.wildcards, func(other *subscription) bool { return other == sub })
	t.count(sub, -1)
}

// sharesBinding reports whether another subscription needs the same binding, as a/+ and a/* do.
func (t *subscriptionTable) sharesBinding(sub *subscription) bool {
	return strings.Contains(sub.key, "*") &&
		slices.ContainsFunc(t.overlapping(sub.key, sub.queue), func(other *subscription) bool { return other != sub && other.key == sub.key })
}

// binds reports whether a queue has a binding for any of the routing keys.
func (t *subscriptionTable) binds(q sessionQueue, keys ...string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.ContainsFunc(keys, func(key string) bool { return len(t.overlapping(key, q)) > 0 })
}

// match finds the subscriptions that want a message from a consumer. A shared one has a consumer of its own, whose
// tag is its filter. local says that this client has published the message.
func (t *subscriptionTable) match(consumerTag, topic string, local bool) (g grant, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	try := func(sub *subscription, served bool) {
		if served && (!local || !sub.NoLocal) && mqttstate.Matches(sub.topicFilter, topic) {
			g.add(sub)
			ok = true
		}
	}
	if strings.HasPrefix(consumerTag, sharePrefix) {
		sub := t.byFilter[consumerTag]
		try(sub, sub != nil)
		return g, ok
	}
	serves := func(sub *subscription) bool {
		return !sub.shared() && (sub.queue.consumerTag() == consumerTag || sub.moved)
	}
	if sub := t.byFilter[topic]; sub != nil {
		try(sub, serves(sub))
	}
	for _, sub := range t.wildcards {
		try(sub, serves(sub))
	}
	return g, ok
}

// grantOf is for a consumer's messages that match no filter.
func (t *subscriptionTable) grantOf(consumerTag string) (g grant) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if sub := t.byFilter[consumerTag]; sub != nil && sub.shared() {
		g.add(sub)
		return g
	}
	return grant{qos: 1}
}

// matchRetained is match for a retained message that one subscription is owed.
func (t *subscriptionTable) matchRetained(filter, topic string) (g grant, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	sub := t.byFilter[filter]
	if sub == nil || sub.shared() || !mqttstate.Matches(filter, topic) {
		return g, false
	}
	g.add(sub)
	g.keepsRetain = true
	return g, true
}
