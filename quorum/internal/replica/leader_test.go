package replica

import (
	"context"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/frame"
	"github.com/warrenmq/warren/quorum/internal/keypage"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/router"
)

// A bench is a node whose leaders have no goroutines: the test gives them their turns. It is the
// metadata, their host, and the edge of one lane to each.
type bench struct {
	t         *testing.T
	section   cluster.Section
	index     uint64
	router    *router.Router
	filters   *keypage.Filters
	queues    []*benchQueue
	silence   time.Duration // of the lane's node
	start     time.Time
	skew      time.Duration // of the cluster's clock
	unapplied int           // how often a replica has said that it cannot apply an entry
}

// A benchQueue is a queue in memory that can lose entries.
type benchQueue struct {
	*Memory
	entries  map[uint64][]byte
	name     string
	lost     map[uint64]bool
	numbered uint64
	frames   []*frame.Deliveries
	answer   machine.Answer
}

var benchLane = entry.Lane{Origin: entry.Origin{Node: 1}, Incarnation: 1}

func newBench(t *testing.T) *bench {
	b := &bench{t: t, start: time.Now(), filters: keypage.NewFilters()}
	b.router = router.Mount(b, b)
	return b
}

func (b *bench) Mount(_ string, s cluster.Section)            { b.section = s }
func (*bench) Barrier(context.Context) error                  { return nil }
func (*bench) AwaitLease(context.Context) error               { return nil }
func (*bench) Require(cluster.Feature) error                  { return nil }
func (b *bench) KeyFilters() *keypage.Filters                 { return b.filters }
func (*bench) Leased() bool                                   { return true }
func (*bench) ID() cluster.NodeID                             { return 1 }
func (b *bench) Now() time.Time                               { return time.Now().Add(b.skew) }
func (b *bench) Elapsed() time.Duration                       { return time.Since(b.start) }
func (b *bench) View() *router.View                           { return b.router.View() }
func (*bench) Leader(router.QueueID) cluster.NodeID           { return 1 }
func (*bench) Unanswered(router.QueueID, uint64) entry.Sealed { return entry.Sealed{} }
func (*bench) Resign(router.QueueID, uint64)                  {}
func (*bench) Announce(router.QueueID, uint64)                {}
func (*bench) Stale(router.QueueID)                           {}
func (b *bench) CannotApply(router.QueueID)                   { b.unapplied++ }
func (*bench) Remove(router.QueueID)                          {}
func (b *bench) Fail(err error)                               { b.t.Error(err) }
func (*bench) Logger() *slog.Logger                           { return slog.New(slog.DiscardHandler) }

func (b *bench) Peer(cluster.NodeID) cluster.Peer {
	return cluster.Peer{Alive: b.silence == 0, Incarnation: 1, Silent: b.silence}
}

func (*bench) Admit(cluster.NodeID, router.QueueID, int) (func(), bool) { return func() {}, true }

func (b *bench) Propose(_ context.Context, _ string, command []byte) ([]byte, error) {
	b.index++
	return b.section.Apply(b.index, command)
}

func (b *bench) Send(_ cluster.NodeID, queue router.QueueID, f frame.Frame) {
	q := b.queues[queue-1]
	switch f := f.(type) {
	case *frame.Deliveries:
		q.frames = append(q.frames, f)
	case *frame.Answer:
		if f.Lane.Queue == 0 {
			q.answer = f.Answer
		} else {
			b.queues[f.Lane.Queue-1].Receive(1, queue, f)
		}
	default:
		q.Receive(1, queue, f)
	}
}

func (b *bench) declare(name string, arguments ...field.Entry) *benchQueue {
	d := router.QueueDeclaration{Vhost: "/", Name: name, Durable: true, Arguments: arguments}
	record, _, err := b.router.DeclareQueue(b.t.Context(), d, router.Owner{}, func(router.Settings, bool) router.Placement {
		return router.Placement{Home: 1, Replicas: []cluster.NodeID{1}}
	})
	if err != nil {
		b.t.Fatal(err)
	}
	memory := &Memory{Replica: Replica{host: b, id: record.ID, queue: machine.New()}}
	q := &benchQueue{Memory: memory, entries: map[uint64][]byte{}, name: name, lost: map[uint64]bool{}}
	q.log = q
	q.leader.Store(newLeader(&q.Replica, 1))
	q.Receive(1, q.id, &frame.Attach{Lane: benchLane, From: 1})
	b.queues = append(b.queues, q)
	b.runLeaders()
	return q
}

// runLeaders gives the leaders turns until none asks for one.
func (b *bench) runLeaders() {
	for busy := true; busy; {
		busy = false
		for _, q := range b.queues {
			if l := q.leader.Load(); len(l.wake) > 0 {
				<-l.wake
				busy = true
				if l.turn() != nil {
					b.t.Fatal("a turn failed")
				}
			}
		}
	}
}

func (*bench) Unfinished(router.QueueID) {}

func (*benchQueue) unchallenged() bool { return true }

func (q *benchQueue) read(index uint64, _ bool) ([]byte, error) {
	if q.lost[index] {
		return nil, ErrLost
	}
	if data, ok := q.entries[index]; ok {
		return data, nil
	}
	return nil, entry.ErrNoBody
}

// propose frees entries as Memory does, but keeps all of a stream's.
func (q *benchQueue) propose(data []byte) error {
	q.last++
	q.entries[q.last] = data
	freed := q.apply(q.last, 1, data)
	if q.host.View().QueueByID(q.id).Type != router.Stream {
		for _, index := range freed {
			delete(q.entries, index)
		}
	}
	return nil
}

func (q *benchQueue) batch(bodies []string, commands ...entry.Command) []byte {
	var b entry.Builder
	for _, body := range bodies {
		b.Add(&entry.Publish{BodyBytes: uint32(len(body))})
		b.AddMessage(&message.Message{Properties: []byte{0, 0}, Body: []byte(body)})
	}
	for _, c := range commands {
		b.Add(c)
	}
	first := q.numbered + 1
	q.numbered += b.Count()
	return b.Seal(entry.Header{Lane: benchLane, First: first})
}

func (b *bench) send(q *benchQueue, bodies []string, commands ...entry.Command) {
	q.Receive(1, q.id, &frame.Commands{Batch: entry.Sealed{Data: q.batch(bodies, commands...)}})
	b.runLeaders()
}

// fill publishes four messages, and loses the entry of the middle two.
func (b *bench) fill(q *benchQueue) {
	b.send(q, []string{"before"})
	b.send(q, []string{"lost", "lost too"})
	q.lost[q.last] = true
	b.send(q, []string{"after"})
}

func (b *bench) wantDelivered(q *benchQueue, want ...string) {
	b.t.Helper()
	b.send(q, nil, &entry.Consume{Consumer: 1, Prefetch: entry.Unlimited, Credit: 1 << 20, Start: entry.StartFirst})
	var got []string
	var through uint64
	for _, f := range q.frames {
		if f.From != through+1 {
			b.t.Errorf("a frame starts at %d, after %d", f.From, through)
		}
		through = f.Through
		for _, d := range f.Items {
			if m, err := message.Decode(d.Body); err == nil {
				got = append(got, string(m.Body))
			}
		}
	}
	if !slices.Equal(got, want) {
		b.t.Errorf("%s delivered %q, want %q", q.name, got, want)
	}
}

func TestConsumerGetsPastLostMessages(t *testing.T) {
	b := newBench(t)
	q, stream := b.declare("q"), b.declare("stream", field.Entry{Name: "x-queue-type", Value: field.String("stream")})
	for _, q := range []*benchQueue{q, stream} {
		b.fill(q)
		_, list, err := q.List(context.Background(), Query{Through: q.index})
		if err != nil {
			t.Fatal(err)
		}
		var listed []string
		for l, err := range list {
			listed = append(listed, string(l.Content.Body))
			if err != nil {
				t.Error(err)
			}
		}
		b.wantDelivered(q, listed...)
		if !slices.Equal(listed, []string{"before", "after"}) {
			t.Errorf("%s listed %q", q.name, listed)
		}
	}
	if stats, _ := q.Stats(); stats.Dropped[machine.Damaged] != 2 || stats.Unacked != 2 {
		t.Errorf("got %+v", stats)
	}
}

func TestLettersGetPastLostMessages(t *testing.T) {
	b := newBench(t)
	moved, dead := b.declare("moved"), b.declare("dead")
	q := b.declare("q")
	b.fill(q)
	b.send(q, nil, &entry.Act{Verb: entry.Move, Target: uint64(moved.id), All: true, Ready: true})
	b.wantDelivered(moved, "before", "after")

	dying := b.declare("dying", field.Entry{Name: "x-dead-letter-exchange", Value: field.String("")}, field.Entry{Name: "x-dead-letter-routing-key", Value: field.String("dead")})
	b.fill(dying)
	b.send(dying, nil, &entry.Consume{Prefetch: entry.Unlimited, Credit: 1 << 20}, &entry.Cancel{}, &entry.Settle{Outcome: entry.Reject, First: 1, Count: 4})
	b.wantDelivered(dead, "before", "after")
	for _, q := range []*benchQueue{q, dying} {
		if stats, _ := q.Stats(); stats.StoredBytes != 0 {
			t.Errorf("%s is left with %+v", q.name, stats)
		}
	}
}

// An entry can be applied between a leader's answer and its deliveries. A frame that then covered the get's
// delivery, without holding it, would let the get return with no message.
func TestGetGetsNoFrameOnceItsQueueHasClosed(t *testing.T) {
	b := newBench(t)
	q := b.declare("q")
	b.send(q, []string{"m"})
	l := q.leader.Load()
	for _, command := range []entry.Command{&entry.Get{Consumer: 1}, &entry.Delete{}} {
		l.answer(l.touched)
		if err := q.propose(entry.Encode(1, q.batch(nil, command))); err != nil {
			t.Fatal(err)
		}
	}
	l.deliver()
	b.runLeaders()
	if len(q.frames) > 0 || q.answer.State != machine.Closed {
		t.Errorf("got %d frames, and %+v", len(q.frames), q.answer)
	}
}

func TestAcksWaitForAnEntryOnlyWhileTheyReleaseNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t)
		q := b.declare("q")
		var acked uint64
		ack := func() {
			acked++
			q.Receive(1, q.id, &frame.Commands{Batch: entry.Sealed{Data: q.batch(nil, &entry.Settle{Outcome: entry.Ack, First: acked, Count: 1})}, OnlyAcks: true})
			b.runLeaders()
		}
		want := func(when string, entries, unacked uint64) {
			t.Helper()
			if stats, _ := q.Stats(); q.last != entries || stats.Unacked != unacked {
				t.Errorf("%s: got %d entries and %d unacked, want %d and %d", when, q.last, stats.Unacked, entries, unacked)
			}
		}
		b.send(q, []string{"1", "2"}, &entry.Consume{Consumer: 1, Prefetch: 1, Credit: 1 << 20})
		before := q.last

		ack()
		want("with a message ready", before+1, 1)
		ack()
		want("with none ready", before+1, 1)
		b.send(q, []string{"3"})
		want("after a publish", before+2, 1)

		ack()
		time.Sleep(time.Until(q.leader.Load().wakeAt))
		q.Wake()
		b.runLeaders()
		want("at the deadline", before+3, 0)
	})
}

// withUnknownCommand returns a batch whose only command is of no known kind.
func (q *benchQueue) withUnknownCommand() []byte {
	purge := q.batch(nil, &entry.Purge{})
	q.numbered--
	inspect := q.batch(nil, &entry.Inspect{})
	for i := range purge {
		if purge[i] != inspect[i] {
			purge[i] = 99
		}
	}
	return purge
}

func TestUnreadableBatchEndsItsLane(t *testing.T) {
	b := newBench(t)
	for name, before := range map[string][]string{"new lane": nil, "known lane": {"m"}} {
		q := b.declare(name)
		if before != nil {
			b.send(q, before)
		}
		q.Receive(1, q.id, &frame.Commands{Batch: entry.Sealed{Data: q.withUnknownCommand()}})
		b.runLeaders()
		if stats, _ := q.Stats(); q.answer.State != machine.Ended || stats.Ready != uint64(len(before)) {
			t.Errorf("%s: the answer is %+v, and the queue has %+v", name, q.answer, stats)
		}
	}
}

func TestReplicaStopsAtAnEntryThatItCannotApply(t *testing.T) {
	b := newBench(t)
	q := b.declare("q")
	b.send(q, []string{"before"})
	applied, answered := q.Applied(), q.answer.Applied
	bad := q.withUnknownCommand()
	q.numbered--
	for _, batch := range [][]byte{bad, q.batch([]string{"after"})} {
		if err := q.propose(entry.Encode(1, batch)); err != nil {
			t.Fatal(err)
		}
	}
	if q.Err() == nil || b.unapplied != 1 || q.Applied() != applied || q.queue.Ready() != 1 {
		t.Errorf("after %v it went on to entry %d, with %d messages", q.Err(), q.Applied(), q.queue.Ready())
	}
	if q.leader.Load().turn() == nil || q.answer.Applied != answered {
		t.Errorf("its leader went on, and answered %+v", q.answer)
	}
	if _, _, err := q.List(context.Background(), Query{Through: 1}); err == nil {
		t.Error("it listed its messages")
	}
	if _, err := (&fsm{Replica: Replica{queue: q.queue, err: q.Err()}}).Snapshot(); err == nil {
		t.Error("it gave a snapshot")
	}
}

func TestCommandsOfASilentNodeWaitUntilItIsHeard(t *testing.T) {
	b := newBench(t)
	q := b.declare("q")
	b.send(q, []string{"1"})
	b.silence = Grace
	b.send(q, nil, &entry.Consume{Consumer: 1, Prefetch: entry.Unlimited, Credit: 1 << 20})
	if stats, _ := q.Stats(); stats.Delivered != 0 || q.answer.State != machine.Open {
		t.Errorf("a silent node was served: %+v, %+v", stats, q.answer)
	}
	b.silence = 0
	b.send(q, []string{"2"})
	if stats, _ := q.Stats(); stats.Unacked != 2 || stats.Redelivered != 0 || q.answer.Applied != q.numbered {
		t.Errorf("once it was heard: %+v, %+v", stats, q.answer)
	}
}
