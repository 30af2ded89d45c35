package mqttstate

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/router"
)

func succeed(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func refuse(t *testing.T, err error, kind fault.Kind, text string) {
	t.Helper()
	if !fault.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want a fault of kind %d that says %q", err, kind, text)
	}
}

// A world is the core with a topology and a clock of its own.
type world struct {
	*state
	t         testing.TB
	now       time.Time
	limits    Limits
	indexes   map[string]uint64         // of the vhosts
	queues    map[string]router.QueueID // all durable, by keyOf
	lastQueue router.QueueID
	lastToken uint64
}

func newWorld(t testing.TB, limits Limits) *world {
	return &world{
		state: new(state), t: t, now: time.UnixMilli(1e12), limits: limits.withDefaults(),
		indexes: map[string]uint64{"/": 1, "other": 1}, queues: map[string]router.QueueID{},
	}
}

func (w *world) hasVhost(v vhost) bool { return w.indexes[v.name] == v.createdIndex }

func (w *world) queue(vhost, name string) (router.QueueID, bool) {
	return w.queues[keyOf(vhost, name)], true
}

func (*world) isStandby(string) bool { return false }

func (w *world) hasQueue(id router.QueueID) bool {
	for _, other := range w.queues {
		if other == id {
			return true
		}
	}
	return false
}

func (w *world) declare(vhost, name string) router.QueueID {
	if w.queues[keyOf(vhost, name)] == 0 {
		w.lastQueue++
		w.queues[keyOf(vhost, name)] = w.lastQueue
	}
	return w.queues[keyOf(vhost, name)]
}

func (w *world) command(ch *change) *command {
	c, err := decodeCommand(encodeCommand(w.now, w.limits, [][]byte{ch.encode()}))
	succeed(w.t, err)
	return c
}

// do applies a change, which is for the vhost / unless it names one.
func (w *world) do(ch change) error {
	if ch.vhost.name == "" {
		ch.vhost = vhost{"/", w.indexes["/"]}
	}
	tx, outcomes := w.apply(w.command(&ch), w)
	w.state = &tx.state
	return outcomes[0]
}

func (w *world) pass(d time.Duration) {
	w.now = w.now.Add(d)
	succeed(w.t, w.do(change{kind: sweep}))
}

func (w *world) newToken() token {
	w.lastToken++
	return token{process{1, w.lastToken % 3}, w.lastToken}
}

// connect claims a client ID, whose one queue has its name.
func (w *world) connect(id string, c claim, forbidden ...string) (token, error) {
	c.token, c.queues = w.newToken(), []string{id}
	return c.token, w.do(change{kind: claimID, clientID: id, claim: &c, seen: w.latest("/", id), forbidden: forbidden})
}

func (w *world) latest(vhost, id string) token {
	if c := w.clients.Get(keyOf(vhost, id)); c != nil {
		return c.latest
	}
	return token{}
}

func (w *world) connected(id string, c claim) token {
	w.t.Helper()
	t, err := w.connect(id, c)
	succeed(w.t, err)
	return t
}

func (w *world) drop(id string, t token, expiry time.Duration) {
	succeed(w.t, w.do(change{kind: release, clientID: id, token: t, at: w.now, expiry: expiry, publishWill: true}))
}

func (w *world) client(id string) *client { return w.clients.Get(keyOf("/", id)) }

func (w *world) snapshot() []byte {
	var b bytes.Buffer
	succeed(w.t, w.write(&b))
	return b.Bytes()
}

func testMessage(key, body string) message.Message {
	return message.Message{Exchange: []byte("amq.topic"), RoutingKey: []byte(key), Properties: []byte{0, 0}, Body: []byte(body)}
}

func retained(topic, body string) Retained {
	return Retained{Topic: topic, Message: testMessage(strings.ReplaceAll(topic, "/", "."), body)}
}

func will(body string, delay time.Duration) *Will {
	return &Will{Topic: "wills", Message: testMessage("wills", body), Delay: delay}
}

func TestWhenAWillBecomesDue(t *testing.T) {
	const never = -1
	for name, c := range map[string]struct {
		delay, expiry time.Duration
		next          *claim // takes over
		due           time.Duration
	}{
		"at once":                        {expiry: time.Hour},
		"after its delay":                {delay: time.Minute, expiry: time.Hour, due: time.Minute},
		"with the end of its session":    {delay: time.Hour, expiry: time.Minute, due: time.Minute},
		"with a session that cannot end": {delay: time.Hour},
		"in a takeover":                  {expiry: time.Hour, next: &claim{}},
		"not if delayed and resumed":     {delay: time.Minute, expiry: time.Hour, next: &claim{}, due: never},
		"with a clean start":             {delay: time.Minute, expiry: time.Hour, next: &claim{cleanStart: true}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, Limits{})
			first := w.connected("c", claim{expiry: c.expiry, will: will("gone", c.delay)})
			if c.next != nil {
				w.connected("c", *c.next)
			}
			w.drop("c", first, c.expiry)
			for elapsed := time.Duration(0); elapsed < 2*time.Hour; elapsed += 30 * time.Second {
				if due := w.dueWills.Len() == 1; due != (c.due != never && elapsed >= c.due) {
					t.Fatalf("after %v, %d wills are due", elapsed, w.dueWills.Len())
				}
				w.pass(30 * time.Second)
			}
		})
	}
}

// A client may disconnect from one node and connect to another before the first has read its DISCONNECT.
func TestADisconnectCountsEvenAfterTheNextClaim(t *testing.T) {
	w := newWorld(t, Limits{})
	first := w.connected("c", claim{expiry: time.Hour, will: will("gone", 0)})
	queue := w.declare("/", "c")
	second := w.connected("c", claim{expiry: time.Hour})
	succeed(t, w.do(change{kind: release, clientID: "c", token: first, at: w.now}))
	if c := w.client("c"); !c.holder.is(second) || c.holder.present || w.dueWills.Len() != 0 || !w.discarded.Get(queue) {
		t.Errorf("the holder is %+v, with %d wills due and %d queues discarded", c.holder, w.dueWills.Len(), w.discarded.Len())
	}
}

func TestALateClaimLeavesTheNewerSessionAlone(t *testing.T) {
	w := newWorld(t, Limits{})
	late := change{kind: claimID, clientID: "c", claim: &claim{token: w.newToken(), cleanStart: true, queues: []string{"c"}}}
	newer := w.connected("c", claim{cleanStart: true, expiry: time.Hour})
	w.declare("/", "c")
	refuse(t, w.do(late), fault.Locked, "taken over")
	succeed(t, w.client("c").evicts(newer))
	w.drop("c", newer, time.Hour)
	refuse(t, w.do(late), fault.Locked, "taken over")
	if w.discarded.Len() != 0 {
		t.Error("the session's queue is discarded")
	}
}

func TestAnExpiredSessionIsNotResumedBeforeItIsSwept(t *testing.T) {
	w := newWorld(t, Limits{})
	w.drop("c", w.connected("c", claim{expiry: time.Minute}), time.Minute)
	queue := w.declare("/", "c")
	w.now = w.now.Add(time.Minute)
	w.connected("c", claim{expiry: time.Minute})
	if w.client("c").holder.present || !w.discarded.Get(queue) {
		t.Error("the session is resumed, or its queue is kept")
	}
}

func TestQueuesWithoutARecordAreAdopted(t *testing.T) {
	w := newWorld(t, Limits{})
	w.declare("/", "c")
	_, err := w.connect("c", claim{user: "eve"}, "c")
	refuse(t, err, fault.AccessRefused, "queue 'c'")
	w.connected("c", claim{user: "ann", expiry: time.Hour})
	if holder := w.client("c").holder; !holder.present || w.discarded.Len() != 0 {
		t.Errorf("the holder is %+v", holder)
	}
}

func TestLimits(t *testing.T) {
	w := newWorld(t, Limits{MaxSessions: 1, MaxRetained: 2, MaxRetainedBytes: 100, maxWillBytes: 200, maxSubscriptionBytes: 200})
	a := w.connected("a", claim{expiry: time.Hour, will: will("gone", 0)})
	_, err := w.connect("b", claim{expiry: time.Hour})
	refuse(t, err, fault.Overloaded, "1 MQTT sessions")
	_, err = w.connect("b", claim{will: will("gone", 0)})
	refuse(t, err, fault.Overloaded, "200 bytes of wills")
	w.connected("b", claim{})

	both := []Subscription{{Filter: "x"}, {Filter: "y"}}
	refuse(t, w.do(change{kind: subscribe, clientID: "a", token: a, subscriptions: both}), fault.Overloaded, "bytes of subscriptions")
	for range 2 {
		succeed(t, w.do(change{kind: subscribe, clientID: "a", token: a, subscriptions: both[:1]}))
	}

	put := func(topic, body string) error {
		return w.do(change{kind: retain, retained: new(retained(topic, body))})
	}
	succeed(t, put("a", "1"))
	succeed(t, put("b", "1"))
	refuse(t, put("c", "1"), fault.Overloaded, "2 retained messages")
	refuse(t, put("a", strings.Repeat("x", 90)), fault.Overloaded, "100 bytes")
	w.limits.MaxRetained, w.limits.MaxRetainedBytes = 1, 1
	succeed(t, put("a", "2"))
	succeed(t, put("b", ""))
	if got := slices.Collect(w.retained.Values()); len(got) != 1 || string(got[0].Message.Body) != "2" {
		t.Errorf("retained: %v", got)
	}
}

func TestWhatIsUnknownIsRefused(t *testing.T) {
	w := newWorld(t, Limits{})
	good := encodeCommand(w.now, w.limits, [][]byte{(&change{kind: sweep}).encode()})
	for text, data := range map[string][]byte{
		"format version": append([]byte{formatVersion + 1}, good[1:]...),
		"kind of change": encodeCommand(w.now, w.limits, [][]byte{{byte(lastChangeKind + 1), 0, 0, 0}}),
		"left over":      append(good, 0),
	} {
		if _, err := decodeCommand(data); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("%s: %v", text, err)
		}
	}
	if _, err := readState(bytes.NewReader(append(w.snapshot(), 0))); err == nil {
		t.Error("a snapshot with a further byte is taken")
	}
}

func TestAnotherUsersClientIDNeedsTheRightsEvenWithoutQueues(t *testing.T) {
	w := newWorld(t, Limits{})
	ann := w.connected("c", claim{user: "ann", expiry: time.Hour})
	succeed(t, w.do(change{kind: subscribe, clientID: "c", token: ann, subscriptions: []Subscription{{Filter: "$share/g/x", SharedQueue: "shared"}}}))
	w.declare("/", "shared")
	_, err := w.connect("c", claim{user: "eve", cleanStart: true}, "c")
	refuse(t, err, fault.AccessRefused, "queue 'c'")
	w.drop("c", ann, time.Hour)
	_, err = w.connect("c", claim{user: "eve", cleanStart: true}, "c")
	refuse(t, err, fault.AccessRefused, "queue 'c'")

	w.pass(time.Hour)
	for range 2 { // a free client ID, and then her own
		_, err = w.connect("c", claim{user: "eve"}, "c")
		succeed(t, err)
	}
}

func TestALateRetainedMessageLeavesTheNewerAlone(t *testing.T) {
	w := newWorld(t, Limits{})
	newer := retained("a", "newer")
	newer.Stored = w.now
	succeed(t, w.do(change{kind: retain, retained: &newer}))
	for _, body := range []string{"late", ""} {
		late := retained("a", body)
		late.Stored = w.now.Add(-time.Minute)
		succeed(t, w.do(change{kind: retain, retained: &late}))
		if got := w.retained.Get(keyOf("/", "a")); got == nil || string(got.Message.Body) != "newer" {
			t.Fatalf("after %q the topic has %v", body, got)
		}
	}
}

func TestLargeWillsLeaveRoomForSmallOnes(t *testing.T) {
	w := newWorld(t, Limits{maxWillBytes: 100 << 10})
	for size := 16 << 10; size >= 1<<10; {
		if _, err := w.connect(fmt.Sprint(w.lastToken), claim{will: will(strings.Repeat("x", size), 0)}); err != nil {
			refuse(t, err, fault.Overloaded, "bytes of wills")
			size /= 2
		}
	}
	for range 100 {
		w.connected(fmt.Sprint(w.lastToken), claim{will: will("offline", 0)})
	}
}
