package mqttstate

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/router"
)

// A simulation makes random changes, and checks the core against what it has seen from outside.
type simulation struct {
	*world
	random *rand.Rand
	// twin gets the same commands, and now and then is replaced by its own snapshot.
	twin     *state
	commands [][]byte

	claims    []simulatedClaim
	withdrawn map[string]bool     // the wills, by body, of claims that were refused or ended normally
	numbers   map[string]uint64   // with which each will has become due
	topics    map[string]Retained // by keyOf
}

type simulatedClaim struct {
	vhost    vhost
	clientID string
	claim
}

func newSimulation(t testing.TB, seed uint64) *simulation {
	limits := Limits{MaxSessions: 4, MaxRetained: 6, MaxRetainedBytes: 150, maxSubscriptionBytes: 1200, maxWillBytes: 1500}
	return &simulation{
		world: newWorld(t, limits), random: rand.New(rand.NewPCG(seed, 0)), twin: new(state),
		withdrawn: map[string]bool{}, numbers: map[string]uint64{}, topics: map[string]Retained{},
	}
}

func pick[T any](s *simulation, choices ...T) T { return choices[s.random.IntN(len(choices))] }

func (s *simulation) duration() time.Duration {
	return time.Duration(pick(s, 0, 0, 1, 5, 20)) * time.Second
}
func (s *simulation) flip() bool { return s.random.IntN(2) == 0 }

func (s *simulation) anyVhost() vhost {
	name := pick(s, "/", "/", "other")
	return vhost{name, s.indexes[name]}
}

func (s *simulation) anySubscription() Subscription {
	sub := Subscription{Filter: pick(s, "a", "b", "share-1", "share-2"), QoS: pick[uint8](s, 0, 1, 2), NoLocal: s.flip(), ID: s.random.Uint32()}
	if strings.HasPrefix(sub.Filter, "share") {
		sub.SharedQueue = sub.Filter
	}
	return sub
}

func (s *simulation) run(ch change) error {
	if ch.vhost.name == "" {
		ch.vhost = s.anyVhost()
	}
	s.commands = append(s.commands, encodeCommand(s.now, s.limits, [][]byte{ch.encode()}))
	before, earlier := s.snapshot(), *s.world
	tx, outcomes := s.twin.apply(s.command(&ch), s.world)
	s.twin = &tx.state
	err := s.do(ch)
	if fmt.Sprint(err) != fmt.Sprint(outcomes[0]) {
		s.t.Fatalf("the outcome is %v, and after a snapshot %v", err, outcomes[0])
	}
	if !bytes.Equal(before, earlier.snapshot()) {
		s.t.Fatal("a published state has changed")
	}
	return err
}

func (s *simulation) step() {
	switch n := s.random.IntN(100); {
	case n < 22 || len(s.claims) == 0:
		s.claimAny()
	case n < 32:
		s.useHolder()
	case n < 60:
		s.useClaim(s.claims[len(s.claims)-1-s.random.IntN(min(len(s.claims), pick(s, 3, 12)))])
	case n < 72:
		s.retainAny()
	case n < 82:
		s.now = s.now.Add(time.Duration(pick(s, -1, 1, 1, 3, 10)) * time.Second)
	case n < 90:
		s.maintain()
	case n < 93:
		_ = s.run(change{kind: deleteSession, clientID: pick(s, "a", "b", "c")})
	case n < 96:
		s.restoreAny()
	case n < 99:
		restored, err := readState(bytes.NewReader((&world{state: s.twin, t: s.t}).snapshot()))
		succeed(s.t, err)
		s.twin = restored
	default:
		s.replaceVhost("other")
	}
}

func (s *simulation) claimAny() {
	c := simulatedClaim{s.anyVhost(), pick(s, "a", "b", "c"), claim{token: s.newToken(), user: pick(s, "ann", "eve"), cleanStart: s.flip(), expiry: s.duration()}}
	c.queues = []string{c.clientID}
	if s.flip() {
		c.will = will(fmt.Sprint(c.number), s.duration())
	}
	ch := change{kind: claimID, vhost: c.vhost, clientID: c.clientID, claim: &c.claim, seen: s.latest(c.vhost.name, c.clientID)}
	if c.user == "eve" {
		ch.forbidden = c.queues
	}
	old, queue := s.clients.Get(keyOf(c.vhost.name, c.clientID)), s.queues[keyOf(c.vhost.name, c.clientID)]
	if s.run(ch) != nil {
		s.withdrawn[fmt.Sprint(c.number)] = true
		return
	}
	s.claims = append(s.claims, c)
	if c.user == "eve" && old != nil && old.user != "eve" && queue != 0 && !s.discarded.Get(queue) {
		s.t.Fatalf("eve has got at the queue of %+v", old)
	}
	if now := s.clients.Get(keyOf(c.vhost.name, c.clientID)); now.evicts(c.token) != nil || now.next != nil && now.evicts(now.holder.token) == nil {
		s.t.Fatalf("the latest claim does not win: %+v", now)
	}
}

// useHolder keeps an old claim from holding its client ID for good.
func (s *simulation) useHolder() {
	record := s.clients.Get(keyOf(s.anyVhost().name, pick(s, "a", "b", "c")))
	if record != nil && record.holder != nil {
		s.useClaim(s.claims[slices.IndexFunc(s.claims, func(c simulatedClaim) bool { return c.token == record.holder.token })])
	}
}

// useClaim acts for a claim that may have ended long ago.
func (s *simulation) useClaim(c simulatedClaim) {
	ch := change{vhost: c.vhost, clientID: c.clientID, token: c.token}
	record := s.clients.Get(keyOf(c.vhost.name, c.clientID))
	holds := s.hasVhost(c.vhost) && record != nil && record.holder.is(c.token)
	switch ch.kind = pick(s, release, release, subscribe, subscribe, unsubscribe); ch.kind {
	case release:
		ch.at, ch.expiry, ch.publishWill = s.now, c.expiry, s.flip()
		if holds && !ch.publishWill {
			s.withdrawn[fmt.Sprint(c.number)] = true
		}
	case subscribe:
		ch.subscriptions = []Subscription{s.anySubscription(), s.anySubscription()}
	case unsubscribe:
		ch.filters = []string{s.anySubscription().Filter}
	}
	err := s.run(ch)
	switch {
	case ch.kind != release && !holds && err == nil:
		s.t.Fatal("a claim that does not hold its client ID has changed the subscriptions")
	case ch.kind == subscribe && err == nil:
		s.freeAndDeclare(c.vhost.name, c.clientID, ch.subscriptions[0].SharedQueue, ch.subscriptions[1].SharedQueue)
	case ch.publishWill && holds && c.will != nil && c.will.Delay == 0:
		if !slices.ContainsFunc(slices.Collect(s.dueWills.Values()), func(w *dueWill) bool { return string(w.will.Message.Body) == fmt.Sprint(c.number) }) {
			s.t.Fatalf("will %d is lost", c.number)
		}
	}
}

// freeAndDeclare does what a connection does with its queues.
func (s *simulation) freeAndDeclare(vhost string, names ...string) {
	for _, name := range names {
		if s.discarded.Get(s.queues[keyOf(vhost, name)]) {
			delete(s.queues, keyOf(vhost, name))
		}
		if name != "" {
			s.declare(vhost, name)
		}
	}
}

func (s *simulation) restoreAny() {
	v, id, sub := s.anyVhost(), pick(s, "a", "b", "c"), s.anySubscription()
	_ = s.run(change{kind: restoreSession, vhost: v, clientID: id, expiry: time.Minute, queues: []string{id}, subscriptions: []Subscription{sub}})
	if s.sharers.Get(keyOf(v.name, sub.SharedQueue)) > 0 {
		s.freeAndDeclare(v.name, sub.SharedQueue)
	}
}

func (s *simulation) retainAny() {
	v, r := s.anyVhost(), retained(pick(s, "a", "a/b", "b", "$c", "d"), strings.Repeat("x", pick(s, 0, 1, 5, 30)))
	if s.flip() {
		r.Expires = s.now.Add(time.Second + s.duration())
	}
	r.Stored = s.now
	key := keyOf(v.name, r.Topic)
	old := s.retained.Get(key)
	if old != nil && old.Stored.After(r.Stored) { // as Store.Retain does
		r.Stored = old.Stored
	}
	if s.run(change{kind: retain, vhost: v, retained: &r}) != nil {
		return
	}
	if stored := s.retained.Get(key); stored != nil && old != nil {
		if !stored.Stored.After(old.Stored) {
			s.t.Fatal("a retained message is no younger than the one before")
		}
		r.Stored = stored.Stored
	}
	s.topics[key] = r
}

func (s *simulation) isGone(id router.QueueID) bool { return !s.hasQueue(id) }

func (s *simulation) maintain() {
	maps.DeleteFunc(s.queues, func(_ string, id router.QueueID) bool { return s.discarded.Get(id) })
	_ = s.run(change{kind: sweep})
	if _, due := s.firstDue(s.now); due || slices.ContainsFunc(slices.Collect(maps.Keys(maps.Collect(s.discarded.All))), s.isGone) {
		s.t.Fatal("a sweep has left work")
	}
	_ = s.run(change{kind: takeWills, token: s.newToken()})
	for w := range s.dueWills.Values() {
		if s.flip() {
			succeed(s.t, s.run(change{kind: forgetWill, vhost: *s.vhosts.Get(w.vhost), clientID: w.clientID, willNumber: w.number}))
		}
	}
}

func (s *simulation) replaceVhost(name string) {
	s.indexes[name]++
	maps.DeleteFunc(s.queues, func(key string, _ router.QueueID) bool { return strings.HasPrefix(key, keyOf(name, "")) })
	maps.DeleteFunc(s.topics, func(key string, _ Retained) bool { return strings.HasPrefix(key, keyOf(name, "")) })
	_ = s.run(change{kind: sweep})
	if bytes.Contains(s.snapshot(), []byte(name)) {
		s.t.Fatal("something is left of a deleted vhost")
	}
}

// derived lists what follows from the rest of a state.
func derived(s *state) string {
	claimants := map[process]int{}
	for _, c := range s.claimants {
		claimants[c.process] = c.claims
	}
	return fmt.Sprint(s.usage, maps.Collect(s.deadlines.All), maps.Collect(s.sharers.All), claimants)
}

func (s *simulation) check() {
	snapshot := s.snapshot()
	restored, err := readState(bytes.NewReader(snapshot))
	succeed(s.t, err)
	if !bytes.Equal(snapshot, (&world{state: s.twin, t: s.t}).snapshot()) {
		s.t.Fatal("a snapshot has changed the course of the state")
	}
	if got, want := derived(s.state), derived(restored); got != want {
		s.t.Fatalf("the counts have drifted:\n got %s\nwant %s", got, want)
	}
	if u, l := s.usage, s.limits; u.Retained > l.MaxRetained || u.RetainedBytes > l.MaxRetainedBytes || u.WillBytes > l.maxWillBytes ||
		u.SubscriptionBytes > l.maxSubscriptionBytes {
		s.t.Fatalf("over a limit: %+v", u)
	}
	s.checkClients()
	s.checkWills()
	s.checkRetained()
}

func (s *simulation) checkClients() {
	for c := range s.clients.Values() {
		if c.holder == nil && (c.next != nil || c.deleted || c.expires.IsZero() || c.willDue.After(c.expires)) || c.holder != nil && !c.due().IsZero() {
			s.t.Fatalf("client %+v", c)
		}
	}
	for key, id := range s.queues {
		if strings.Contains(key, "share") && (s.sharers.Get(key) == 0) != s.discarded.Get(id) {
			s.t.Fatalf("shared queue %q has %d subscriptions, and discarded is %v", key, s.sharers.Get(key), s.discarded.Get(id))
		}
	}
}

func (s *simulation) checkWills() {
	for w := range s.dueWills.Values() {
		body := string(w.will.Message.Body)
		if number := s.numbers[body]; s.withdrawn[body] || number != 0 && number != w.number {
			s.t.Fatalf("will %s is due though withdrawn, or for the second time", body)
		}
		s.numbers[body] = w.number
	}
}

func (s *simulation) checkRetained() {
	maps.DeleteFunc(s.topics, func(key string, r Retained) bool {
		return len(r.Message.Body) == 0 || r.expired(s.now) && s.retained.Get(key) == nil
	})
	got := map[string]Retained{}
	for key, r := range s.retained.All {
		r := *r
		r.Message.Original = nil // a decoder may leave it empty
		got[key] = r
	}
	if !reflect.DeepEqual(got, s.topics) {
		s.t.Fatalf("retained:\n got %v\nwant %v", got, s.topics)
	}
}

func TestRandomChanges(t *testing.T) {
	t.Parallel()
	dueWills, queues := 0, 0
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := newSimulation(t, seed)
			for range 400 {
				s.step()
				s.check()
			}
			dueWills, queues = dueWills+len(s.numbers), queues+int(s.lastQueue)
		})
	}
	if dueWills == 0 || queues == 0 {
		t.Error("no will has become due, or no queue was declared")
	}
}

func simulated(t testing.TB) *simulation {
	s := newSimulation(t, 1)
	for range 60 {
		s.step()
	}
	return s
}

// Whatever decodes can be applied, and leaves a state that can be stored.
func FuzzCommand(f *testing.F) {
	s := simulated(f)
	for _, command := range s.commands {
		f.Add(command)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if c, err := decodeCommand(data); err == nil {
			tx, _ := s.apply(c, s.world)
			_, err := readState(bytes.NewReader((&world{state: &tx.state, t: t}).snapshot()))
			succeed(t, err)
		}
	})
}

func FuzzSnapshot(f *testing.F) {
	f.Add(simulated(f).snapshot())
	f.Fuzz(func(t *testing.T, data []byte) {
		if s, err := readState(bytes.NewReader(data)); err == nil {
			_, err := readState(bytes.NewReader((&world{state: s, t: t}).snapshot()))
			succeed(t, err)
		}
	})
}
