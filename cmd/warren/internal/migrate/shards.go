package migrate

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/warrenmq/warren/internal/amqptable"
	envelope "github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/router"
)

// hashTypes are the types of exchange that give each key to one of their bindings.
var hashTypes = []string{"x-consistent-hash", "x-modulus-hash"}

// shards are the queues behind a consistent-hash exchange, and behind any other that shares one with it.
//
// RabbitMQ places a key by the order in which the bindings were made, which it does not tell. So Warren places
// keys in its own way, and each waiting message goes to the queue that its key will reach from now on. A key's
// messages were all in one queue, so they keep their order, and later ones join them.
type shards struct {
	view   *router.View // of Warren's topology
	queues map[string]*queue
	// entrances are the exchanges from which a message can come to one of the hashing exchanges.
	entrances map[string]bool
}

func hashes(x *router.Exchange) bool {
	inner, _ := x.Arguments.Get("x-delayed-type")
	return slices.Contains(hashTypes, x.Type) || x.Type == "x-delayed-message" && slices.Contains(hashTypes, inner.String())
}

// findShards groups the queues of one vhost.
func (p *Plan) findShards(view *router.View, queues []*queue) {
	byName := map[string]*queue{}
	for _, q := range queues {
		byName[q.name] = q
	}
	for x := range view.Exchanges(queues[0].vhost) {
		if !hashes(x) {
			continue
		}
		s := &shards{view: view, queues: map[string]*queue{}, entrances: map[string]bool{}}
		s.addEntrance(x.Vhost, x.Name)
		var behind []*queue
		var obstacle string
		for b := range x.Bindings() {
			names := queuesBehind(view, b, map[string]bool{x.Name: true})
			if len(names) > 1 {
				obstacle = fmt.Sprintf("exchange '%s' leads to several queues", b.Destination)
			}
			for _, name := range names {
				if q := byName[name]; q != nil {
					behind = append(behind, q)
				}
			}
		}
		if slices.ContainsFunc(behind, (*queue).isStream) {
			obstacle = "streams are copied as they are"
		}
		switch {
		case len(behind) < 2:
		case obstacle != "":
			p.refuseShards(x, behind, obstacle)
		default:
			s.join(behind)
			p.note("%s places keys otherwise in Warren: any waiting message goes to the queue that its key has from now on", x)
		}
	}
	for _, q := range queues {
		if q.fault != nil && q.shards != nil {
			for _, other := range q.shards.queues {
				other.fault = cmp.Or(other.fault, errSharesKeys(q))
			}
		}
	}
}

func errSharesKeys(q *queue) error {
	return fmt.Errorf("it shares its keys with queue '%s', whose messages stay", q.name)
}

func (p *Plan) refuseShards(x *router.Exchange, behind []*queue, obstacle string) {
	for _, q := range behind {
		if q.waiting > 0 && q.fault == nil {
			p.conflict(q, fmt.Sprintf("exchange '%s' places keys otherwise in Warren, and the waiting messages cannot follow them, since %s: "+
				"let the consumers finish them at the source", x.Name, obstacle))
		}
	}
}

// queuesBehind names the queues that a binding leads to.
func queuesBehind(view *router.View, b *router.Binding, visited map[string]bool) (names []string) {
	if !b.ToExchange {
		return []string{b.Destination}
	}
	x, err := view.Exchange(b.Vhost, b.Destination)
	if err != nil || visited[b.Destination] {
		return nil
	}
	visited[b.Destination] = true
	for next := range x.Bindings() {
		names = append(names, queuesBehind(view, next, visited)...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (s *shards) addEntrance(vhost, name string) {
	if s.entrances[name] {
		return
	}
	s.entrances[name] = true
	for b := range s.view.BindingsTo(vhost, name, true) {
		s.addEntrance(vhost, b.Source)
	}
	for x := range s.view.Exchanges(vhost) {
		if alternate, has := x.Alternate(); has && alternate == name {
			s.addEntrance(vhost, x.Name)
		}
	}
}

// join takes in queues, with the groups that they are in already.
func (s *shards) join(queues []*queue) {
	for _, q := range queues {
		if q.shards != nil {
			maps.Copy(s.queues, q.shards.queues)
			maps.Copy(s.entrances, q.shards.entrances)
		}
		s.queues[q.name] = q
	}
	for _, q := range s.queues {
		q.shards = s
	}
}

// place returns the queue for a message that waits in from. That is from itself, unless the message came by way
// of the hashing and Warren would route it to another of the queues.
func (s *shards) place(m *message, from *queue) *queue {
	if !s.entrances[m.Exchange] {
		return from
	}
	routed := envelope.Message{Exchange: []byte(m.Exchange), RoutingKey: []byte(m.RoutingKey)}
	targets, _ := s.view.Route(from.vhost, &routed, m.routedProperties(), nil) // one that cannot be routed has no other queue
	var to *queue
	for _, target := range targets {
		if target.Queue.Name == from.name {
			return from
		}
		to = cmp.Or(to, s.queues[target.Queue.Name])
	}
	return cmp.Or(to, from)
}

// routedProperties returns those of the message's properties that an exchange may go by.
func (m *message) routedProperties() *envelope.Properties {
	p := new(envelope.Properties)
	p.SetHeaders(amqptable.ToField(m.Headers))
	p.Set(envelope.CorrelationID, []byte(m.CorrelationId))
	p.Set(envelope.MessageID, []byte(m.MessageId))
	if !m.Timestamp.IsZero() {
		p.Set(envelope.Timestamp, binary.BigEndian.AppendUint64(nil, uint64(m.Timestamp.Unix())))
	}
	return p
}

// byShards puts together the queues that share their keys. Any other is alone in its group.
func byShards(queues []*queue) (groups [][]*queue) {
	indexes := map[*shards]int{}
	for _, q := range queues {
		if i, found := indexes[q.shards]; found && q.shards != nil {
			groups[i] = append(groups[i], q)
			continue
		}
		indexes[q.shards] = len(groups)
		groups = append(groups, []*queue{q})
	}
	return groups
}
