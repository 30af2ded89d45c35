package stomp

import (
	"slices"
	"strings"
	"sync"

	"github.com/warrenmq/warren/stomp/internal/frame"
)

const (
	tempQueuePrefix = string(toTempQueue) + "/"
	// maxSubscriptionNameBytes bounds an id, which each of its messages repeats.
	maxSubscriptionNameBytes = 1 << 10
)

// An ackMode says how a subscription's messages are settled.
type ackMode uint8

const (
	ackAuto       ackMode = iota
	ackCumulative         // an ACK or a NACK covers the subscription's earlier messages too
	ackIndividual
)

var ackModes = map[string]ackMode{"": ackAuto, "auto": ackAuto, "client": ackCumulative, "client-individual": ackIndividual}

// A subscriptionKey is what a client knows a subscription by: its id, or else its destination.
type subscriptionKey struct {
	name  string
	hasID bool
}

func subscriptionKeyOf(f *frame.Frame) (subscriptionKey, error) {
	name, hasID := f.Headers.Lookup("id")
	switch {
	case !hasID && durable(f.Headers, false):
		return subscriptionKey{}, refuse("Missing Header", "Header 'id' is required for durable subscriptions")
	case !hasID && f.Headers.Index("destination") < 0:
		return subscriptionKey{}, refuse("Missing destination or id", "%s must include a 'destination' or 'id' header", f.Command)
	case !hasID:
		name = f.Headers.Get("destination")
	case strings.HasPrefix(name, tempQueuePrefix):
		return subscriptionKey{}, refuse("Invalid id", "%s 'id' may not start with %s\n", f.Command, tempQueuePrefix)
	}
	key := subscriptionKey{strings.Clone(name), hasID}
	return key, key.check()
}

func (k subscriptionKey) check() error {
	if len(k.name) > maxSubscriptionNameBytes {
		return refuse("Invalid id", "A subscription's id may have at most %d bytes\n", maxSubscriptionNameBytes)
	}
	return nil
}

// tag is the consumer's, in RabbitMQ's form.
func (k subscriptionKey) tag() string {
	if k.hasID {
		return "T_" + k.name
	}
	return "Q_" + k.name
}

func (k subscriptionKey) String() string {
	if k.hasID {
		return "id='" + k.name + "'"
	}
	return "destination='" + k.name + "'"
}

// A subscription is a consumer of the connection's channel. Only unacked changes once it has been added.
type subscription struct {
	subscriptionKey
	mode    ackMode
	queue   string
	isTopic bool
	unacked []uint64 // with ackCumulative: its delivery tags, in ascending order
}

// subscriptions are those of a connection. Nothing is called with its lock held, so the writer may take
// that while it gathers a batch.
type subscriptions struct {
	mu    sync.Mutex
	byTag map[string]*subscription
	// byDelivery has the unacked deliveries of ackCumulative, even after their subscription has ended. The channel's
	// own multiple ack would also settle those of the other subscriptions.
	byDelivery map[uint64]*subscription
}

func (ss *subscriptions) add(sub *subscription) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if ss.byTag == nil {
		ss.byTag, ss.byDelivery = map[string]*subscription{}, map[uint64]*subscription{}
	}
	ss.byTag[sub.tag()] = sub
}

// find returns nil if no subscription has the tag.
func (ss *subscriptions) find(tag string) *subscription {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return ss.byTag[tag]
}

// remove is for a subscription whose consumer has ended. It returns what find would have.
func (ss *subscriptions) remove(tag string) *subscription {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	sub := ss.byTag[tag]
	delete(ss.byTag, tag)
	return sub
}

// delivered notes a delivery, and returns its subscription.
func (ss *subscriptions) delivered(consumerTag string, deliveryTag uint64) *subscription {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	sub := ss.byTag[consumerTag]
	if sub.mode == ackCumulative {
		sub.unacked = append(sub.unacked, deliveryTag)
		ss.byDelivery[deliveryTag] = sub
	}
	return sub
}

// takeEarlier is for an ACK or a NACK of a delivery. It returns the other deliveries that this settles.
func (ss *subscriptions) takeEarlier(deliveryTag uint64) []uint64 {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	sub := ss.byDelivery[deliveryTag]
	if sub == nil {
		return nil
	}
	i, _ := slices.BinarySearch(sub.unacked, deliveryTag)
	covered := sub.unacked[:i+1]
	sub.unacked = sub.unacked[i+1:]
	for _, tag := range covered {
		delete(ss.byDelivery, tag)
	}
	return covered[:i]
}
