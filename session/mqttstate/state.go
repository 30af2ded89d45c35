package mqttstate

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/tree"
	"github.com/warrenmq/warren/router"
)

// A state is all that is replicated, at one moment. Once published it is immutable, with all that it refers to.
type state struct {
	// vhosts has each vhost that anything here has been stored for.
	vhosts   tree.Map[string, *vhost]
	clients  tree.Map[string, *client]   // by keyOf(vhost, client ID)
	retained tree.Map[string, *Retained] // by keyOf(vhost, topic)
	dueWills tree.Map[string, *dueWill]  // by their key
	lastWill uint64
	// discarded are the queues of ended sessions, until they are deleted.
	discarded tree.Map[router.QueueID, bool]

	// The rest follows from the above, and is in no snapshot.
	deadlines tree.Map[string, deadline]
	sharers   tree.Map[string, int] // the subscriptions of each shared queue, by keyOf(vhost, its name)
	claimants []claimant
	usage     Usage
}

type vhost struct {
	name         string
	createdIndex uint64 // tells it from a later one of the same name
}

// keyOf joins names so that the keys of one vhost, and only those, begin with keyOf(vhost, "").
func keyOf(vhost, name string) string { return string(append(codec.AppendBytes(nil, vhost), name...)) }

// A process is one incarnation of a node.
type process struct {
	node        cluster.NodeID
	incarnation uint64
}

// A claimant is a process that has claims.
type claimant struct {
	process
	claims int
}

// A token names a claim.
type token struct {
	process
	number uint64
}

// A claim is a connection that holds a client ID, or waits for it.
type claim struct {
	token
	user       string
	cleanStart bool
	expiry     time.Duration
	queues     []string // only while it waits
	will       *Will
	present    bool // it has resumed a session
}

func (c *claim) is(t token) bool { return c != nil && c.token == t }

// A client is a client ID that is held, or has a session.
type client struct {
	vhost, id string
	// next waits for holder to let go, so there is none without a holder.
	holder, next *claim
	// latest names the last claim that was accepted, for as long as its session lasts.
	latest token
	// deleted says that the session ends when its holder lets go.
	deleted bool

	user string // of the latest holder
	// lasting says that the session has, or once had, an expiry. Any other has only exclusive queues, and
	// records only its shared subscriptions.
	lasting       bool
	queues        []string
	subscriptions tree.Map[string, *Subscription]

	// These are set only while there is no holder.
	disconnected, expires time.Time
	delayedWill           *Will
	willDue               time.Time // not after expires
}

func (c *client) key() string { return keyOf(c.vhost, c.id) }

// due returns when the client next changes by itself, or the zero time.
func (c *client) due() time.Time {
	if c.delayedWill != nil {
		return c.willDue
	}
	return c.expires
}

// A dueWill can no longer be withdrawn, and stays until it has been published.
type dueWill struct {
	vhost, clientID, user string
	number                uint64
	since                 time.Time
	will                  *Will
	publisher             process // zero until one has taken it
}

// willsOf is the prefix of the keys of a client's due wills.
func willsOf(vhost, clientID string) string { return keyOf(vhost, keyOf(clientID, "")) }

func willKey(vhost, clientID string, number uint64) string {
	return string(binary.BigEndian.AppendUint64([]byte(willsOf(vhost, clientID)), number))
}

func (w *dueWill) key() string { return willKey(w.vhost, w.clientID, w.number) }

// A deadline is when a client or a retained message is next looked at.
type deadline struct {
	at       time.Time
	retained bool
	key      string
}

// order sorts deadlines by time.
func (d deadline) order() string {
	return string(append(codec.AppendBool(binary.BigEndian.AppendUint64(nil, uint64(d.at.UnixMilli())), d.retained), d.key...))
}

// firstDue returns the earliest deadline, if that has come.
func (s *state) firstDue(now time.Time) (d deadline, ok bool) {
	for first := range s.deadlines.Values() {
		return first, !first.at.After(now)
	}
	return d, false
}

// The methods below change a state that is not yet published, and keep what follows from it in step.

// countDeadline adds a deadline (by = 1) or takes it away (by = -1).
func (s *state) countDeadline(d deadline, by int) {
	switch {
	case d.at.IsZero():
	case by > 0:
		s.deadlines = s.deadlines.With(d.order(), d)
	default:
		s.deadlines = s.deadlines.Without(d.order())
	}
}

func (s *state) countWill(w *Will, by int) {
	if w != nil {
		s.usage.Wills += by
		s.usage.WillBytes += int64(by) * w.bytes()
	}
}

func (s *state) countClaim(c *claim, by int) {
	if c == nil {
		return
	}
	s.countWill(c.will, by)
	s.claimants = slices.Clone(s.claimants)
	i := slices.IndexFunc(s.claimants, func(other claimant) bool { return other.process == c.process })
	switch {
	case i < 0:
		s.claimants = append(s.claimants, claimant{c.process, by})
	case s.claimants[i].claims+by == 0:
		s.claimants = slices.Delete(s.claimants, i, i+1)
	default:
		s.claimants[i].claims += by
	}
}

// countClient covers all of a client but its subscriptions, which are counted one by one.
func (s *state) countClient(key string, c *client, by int) {
	if c == nil {
		return
	}
	if c.holder != nil {
		s.usage.Connected += by
	}
	if c.lasting {
		s.usage.Sessions += by
	}
	s.countClaim(c.holder, by)
	s.countClaim(c.next, by)
	s.countWill(c.delayedWill, by)
	s.countDeadline(deadline{at: c.due(), key: key}, by)
}

// countSubscription reports whether it has taken away the last subscription of a shared queue.
func (s *state) countSubscription(vhost string, sub *Subscription, by int) (wasLast bool) {
	s.usage.Subscriptions += by
	s.usage.SubscriptionBytes += int64(by) * sub.bytes()
	if sub.SharedQueue == "" {
		return false
	}
	key := keyOf(vhost, sub.SharedQueue)
	if count := s.sharers.Get(key) + by; count > 0 {
		s.sharers = s.sharers.With(key, count)
		return false
	}
	s.sharers = s.sharers.Without(key)
	return true
}

// putClient stores a client, or removes it if it has neither a holder nor a session.
func (s *state) putClient(c *client) {
	key := c.key()
	s.countClient(key, s.clients.Get(key), -1)
	if c.holder == nil && !c.lasting {
		s.clients = s.clients.Without(key)
		return
	}
	s.clients = s.clients.With(key, c)
	s.countClient(key, c, 1)
}

func (s *state) countRetained(key string, r *Retained, by int) {
	if r != nil {
		s.usage.Retained += by
		s.usage.RetainedBytes += int64(by) * r.Bytes()
		s.countDeadline(deadline{at: r.Expires, retained: true, key: key}, by)
	}
}

// putRetained stores a message, or with nil removes one.
func (s *state) putRetained(key string, r *Retained) {
	s.countRetained(key, s.retained.Get(key), -1)
	s.countRetained(key, r, 1)
	if r == nil {
		s.retained = s.retained.Without(key)
	} else {
		s.retained = s.retained.With(key, r)
	}
}

func (s *state) addDueWill(w *dueWill) {
	s.dueWills = s.dueWills.With(w.key(), w)
	s.countWill(w.will, 1)
}

func (s *state) removeDueWill(key string) {
	if w := s.dueWills.Get(key); w != nil {
		s.dueWills = s.dueWills.Without(key)
		s.countWill(w.will, -1)
	}
}
