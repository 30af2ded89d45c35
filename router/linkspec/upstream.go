package linkspec

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

// AllUpstreams names the built-in set of all upstreams of a vhost.
const AllUpstreams = "all"

// An Upstream is a broker from which federated exchanges and queues get messages.
type Upstream struct {
	// URIs has at least one. Their default vhost is the upstream's own.
	URIs []URI
	// Prefetch is 0 if it is not given.
	Prefetch int
	// ReconnectDelay is above 0.
	ReconnectDelay time.Duration
	AckMode        AckMode
	TrustUserID    bool

	// Exchange is the upstream's exchange, or "" for the one with the federated exchange's name.
	Exchange string
	MaxHops  int
	// Expires, MessageTTL and QueueType are for the buffer. The first two are 0 for none, and the type is classic or quorum.
	Expires, MessageTTL time.Duration
	QueueType           string
	// KeepBuffer is set by resource-cleanup-mode never.
	KeepBuffer bool

	// Queue is the upstream's queue, or "" for the one with the federated queue's name.
	Queue       string
	ConsumerTag string

	// Queues, if there are any, are federated with the upstream without a policy, and no policy can choose it.
	// This key and the next are Warren's own, and no set overrides them.
	Queues []string
	// AsPublished makes a federated queue store each message as it was at the upstream, with no header of federation's.
	AsPublished bool
}

// ParseUpstream reads the value of an upstream in a vhost.
func ParseUpstream(vhost string, value json.RawMessage) (Upstream, error) {
	o := readObject(value)
	u := o.upstreamSettings(Upstream{
		URIs: o.uris("uri", vhost), ReconnectDelay: DefaultReconnectDelay, AckMode: OnConfirm, MaxHops: 1, QueueType: "classic",
	})
	u.Queues = valueOr(take(o, "queues", "a list of names of queues", func(names []string) bool {
		return !slices.ContainsFunc(names, func(name string) bool { return name == "" || len(name) > maxNameBytes })
	}), nil)
	u.AsPublished = o.flag("as-published", false)
	if err := o.finish("an upstream"); err != nil {
		return Upstream{}, err
	}
	return u, nil
}

// upstreamSettings returns the upstream with the settings that the object has.
//
// Libraries for the HTTP API send "" and 0 for what their caller has left out, so those count as absent.
func (o *object) upstreamSettings(u Upstream) Upstream {
	milliseconds := func(key string) time.Duration {
		return time.Duration(valueOr(o.integer(key, 0, math.MaxInt64/int64(time.Millisecond)), 0)) * time.Millisecond
	}
	u.Prefetch, u.ReconnectDelay = o.prefetch("prefetch-count", u.Prefetch), cmp.Or(o.reconnectDelay(u.ReconnectDelay), time.Second)
	u.AckMode, u.TrustUserID = o.ackMode(u.AckMode), o.flag("trust-user-id", u.TrustUserID)
	u.Exchange, u.MaxHops = cmp.Or(o.name("exchange"), u.Exchange), cmp.Or(int(valueOr(o.integer("max-hops", 0, math.MaxInt16), 0)), u.MaxHops)
	u.Expires, u.MessageTTL = cmp.Or(milliseconds("expires"), u.Expires), cmp.Or(milliseconds("message-ttl"), u.MessageTTL)
	u.QueueType = oneOf(o, "queue-type", u.QueueType, "classic", "quorum")
	if mode := oneOf(o, "resource-cleanup-mode", "", "default", "never"); mode != "" {
		u.KeepBuffer = mode == "never"
	}
	u.Queue, u.ConsumerTag = cmp.Or(o.name("queue"), u.Queue), cmp.Or(o.name("consumer-tag"), u.ConsumerTag)

	// These choose how RabbitMQ uses its channels, and how its release 3 mirrored the buffer.
	o.flag("bind-nowait", false)
	oneOf(o, "channel-use-mode", "", "multiple", "single")
	o.text("ha-policy")
	return u
}

// An UpstreamSet is the upstreams that one policy can name together. It may have one upstream
// several times, for different exchanges or queues.
type UpstreamSet []Member

// A Member is an upstream in a set, with settings that override the upstream's own.
type Member struct {
	Upstream string
	value    json.RawMessage
}

// Override returns the member's upstream as the set has it.
func (m Member) Override(u Upstream) Upstream { return readObject(m.value).upstreamSettings(u) }

// ParseUpstreamSet reads the value of a set of upstreams.
func ParseUpstreamSet(value json.RawMessage) (set UpstreamSet, err error) {
	if err := checkSize(value); err != nil {
		return nil, err
	}
	var members []json.RawMessage
	if json.Unmarshal(value, &members) != nil || members == nil {
		return nil, errors.New(`its value must be a list such as [{"upstream": "NAME"}]`)
	}
	for i, member := range members {
		o := readObject(member)
		name := o.name("upstream")
		if name == "" {
			o.fail("'upstream' is required")
		}
		o.upstreamSettings(Upstream{})
		if err := o.finish("a member of a set"); err != nil {
			return nil, fmt.Errorf("in member %d, %w", i+1, err)
		}
		set = append(set, Member{name, member})
	}
	return set, nil
}
