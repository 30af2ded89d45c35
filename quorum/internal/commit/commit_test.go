package commit

import (
	"flag"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/machine"
)

var (
	firstSeed = flag.Uint64("commit.seed", 1, "the first seed")
	runs      = flag.Uint64("commit.runs", 4000, "how many seeds to run")
)

const maxTransactions = 3

// A transaction publishes one message to each of its queues, and acks one in some. The sizes of those are
// powers of two of its own, so a queue's ready bytes tell which messages it has.
type transaction struct {
	entry.Prepare
	input, output uint32
	acks          map[*queue]taken
	told          entry.Verdict // to its client, for certain
}

// taken is a delivery.
type taken struct {
	lane   *lane
	number uint64
}

// A run is some transactions of one node, and the faults that they meet.
type run struct {
	*cluster
	nodes        []*node // the first is the transactions' own
	transactions []*transaction
	recoveries   int
}

func newRun(t *testing.T, seed uint64) *run {
	r := &run{cluster: &cluster{t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0))}}
	for id := range uint64(3) {
		r.nodes = append(r.nodes, &node{id: id + 1, incarnation: 1, lanes: map[*queue]*lane{}})
	}
	for id := range 2 + r.random.Uint64N(3) {
		q := &queue{Queue: machine.New(), id: id}
		r.limit(q, entry.Unlimited)
		r.queues = append(r.queues, q)
	}
	for number := range 1 + r.random.Uint64N(maxTransactions) {
		r.begin(number)
	}
	for _, q := range r.queues {
		if r.oneIn(4) {
			r.limit(q, r.random.Int64N(2))
		}
	}
	return r
}

// limit makes a queue refuse messages past a length.
func (r *run) limit(q *queue, length int64) {
	const none = entry.Unlimited
	r.lead(q, &entry.Configure{Revision: q.Revision() + 1, Settings: entry.Settings{
		MessageTTL: none, Expires: none, MaxAge: none, MaxLength: length, MaxLengthBytes: none, DeliveryLimit: none, PageBytes: none,
		Overflow: entry.RejectPublish, Rules: entry.CurrentRules,
	}})
}

func (r *run) begin(number uint64) {
	x := &transaction{output: 1 << number, input: 1 << (maxTransactions + number), acks: map[*queue]taken{}}
	var ids []uint64
	for _, i := range r.random.Perm(len(r.queues))[:2+r.random.IntN(len(r.queues)-1)] {
		ids = append(ids, uint64(i))
		if q := r.queues[i]; r.oneIn(3) {
			l := r.lane(r.nodes[0], q)
			l.send(false, &entry.Publish{BodyBytes: x.input}, &entry.Get{Consumer: number + 1})
			r.move(l)
			x.acks[q] = taken{l, q.Delivered(l.name)}
		}
	}
	x.Prepare = entry.Prepare{ID: entry.TransactionID{Node: 1, Incarnation: 1, Number: number}, Queues: entry.ListQueues(ids)}
	r.transactions = append(r.transactions, x)
	r.start(r.nodes[0], func(k *task) { r.commit(k, x) })
}

// commit is what the transaction's own node does.
func (r *run) commit(k *task, x *transaction) {
	ids := x.Queues.IDs()
	var parts []*request
	for _, id := range ids {
		q := r.queues[id]
		l, commands := r.lane(k.node, q), []entry.Command{&x.Prepare, &entry.Publish{BodyBytes: x.output}}
		if input, acks := x.acks[q]; acks {
			l, commands = input.lane, append(commands, &entry.Settle{Outcome: entry.Ack, First: input.number, Count: 1})
		}
		parts = append(parts, l.send(true, commands...))
	}
	var votes Votes
	certain := true // the client will take a rollback at its word
	for i, part := range parts {
		if !k.await(part) {
			return
		}
		if part.lost || part.result == machine.NotPrepared || r.oneIn(20) { // or the client has gone
			votes, certain = Votes{Against: true}, false
			break
		}
		switch {
		case part.gone:
			votes.Against = votes.Against || r.oneIn(2) // if its message was mandatory
		case part.result == machine.Refused:
			votes.Against, votes.Refused = true, append(votes.Refused, ids[i])
		default:
			votes.For++
		}
	}
	verdict, err := Finish(r.t.Context(), k, x.Prepare, votes, ids[r.random.IntN(len(ids)+1):])
	r.note("transaction %d with %+v: verdict %d, error %v", x.ID.Number, votes, verdict, err)
	if err == nil && (certain || verdict == entry.Commit) {
		x.told = verdict
	}
	for _, q := range r.survivors(x) {
		if x.told == entry.Commit && !x.isIn(q) {
			r.fail("transaction %d has returned before queue %d has committed it", x.ID.Number, q.id)
		}
	}
}

func (x *transaction) isIn(q *queue) bool { return q.Stats().ReadyBytes&uint64(x.output) != 0 }

func (r *run) survivors(x *transaction) (queues []*queue) {
	for _, id := range x.Queues.IDs() {
		if q := r.queues[id]; !q.deleted {
			queues = append(queues, q)
		}
	}
	return queues
}

// recover has some node finish what a queue finds abandoned, whether or not another is at it.
func (r *run) recover(q *queue) {
	if q.deleted {
		return
	}
	for _, t := range slices.SortedFunc(q.Abandoned(), func(a, b entry.Prepare) int { return a.ID.Compare(b.ID) }) {
		n := pick(r.cluster, r.nodes)
		r.note("node %d recovers transaction %d", n.id, t.ID.Number)
		r.recoveries++
		r.start(n, func(k *task) { _ = Recover(r.t.Context(), k, t) }) // it fails only with its node
	}
}

func (r *run) endLane(l *lane) {
	r.note("queue %d ends a lane of node %d", l.queue.id, l.name.Node)
	r.lead(l.queue, &entry.EndLane{Lane: l.name})
}

// suffer runs the transactions among faults. A paused node does nothing, and nothing arrives from it.
func (r *run) suffer() {
	var paused uint64
	deletes, crashes := r.oneIn(2), r.oneIn(2)
	r.losing = r.oneIn(2)
	for range 120 {
		switch q, dice := pick(r.cluster, r.queues), r.random.IntN(100); {
		case dice < 8:
			r.endLane(r.lane(r.nodes[0], q))
		case dice < 10:
			r.endLane(r.lane(pick(r.cluster, r.nodes), q))
		case dice < 20:
			r.recover(q)
		case dice < 26:
			paused = r.random.Uint64N(uint64(len(r.nodes)) + 1)
		case dice < 28:
			r.restore(q)
		case dice < 31 && deletes:
			r.note("queue %d is deleted", q.id)
			q.deleted = true
		case dice == 31 && crashes:
			i := r.random.IntN(len(r.nodes))
			old := r.nodes[i]
			r.kill(old)
			r.nodes[i] = &node{id: old.id, incarnation: old.incarnation + 1, lanes: map[*queue]*lane{}}
		default:
			r.step(paused)
		}
	}
}

// heal ends every lane, which requeues what is held, and lets the queues' leaders finish all that is left.
func (r *run) heal() {
	r.losing = false
	r.settle()
	for _, l := range r.lanes {
		r.endLane(l)
		l.ended = true
	}
	for _, q := range r.queues {
		r.recover(q)
	}
	r.settle()
}

// check returns how many transactions have committed.
func (r *run) check() (committed int) {
	for _, x := range r.transactions {
		queues := r.survivors(x)
		if len(queues) == 0 {
			continue
		}
		commits := x.isIn(queues[0])
		if x.told != entry.Undecided && commits != (x.told == entry.Commit) {
			r.fail("transaction %d: its client was told of verdict %d, and queue %d has the other", x.ID.Number, x.told, queues[0].id)
		}
		for _, q := range queues {
			_, acks := x.acks[q]
			requeued := q.Stats().ReadyBytes&uint64(x.input) != 0
			if x.isIn(q) != commits || acks && requeued == commits {
				r.fail("transaction %d: queues %d and %d do not agree", x.ID.Number, queues[0].id, q.id)
			}
		}
		if commits {
			committed++
		}
	}
	for _, q := range r.queues {
		if s := q.Stats(); !q.deleted && (s.Prepared > 0 || s.Unacked > 0 || q.HasUnfinished()) {
			r.fail("queue %d has something left: %+v", q.id, s)
		}
	}
	return committed
}

func TestAllQueuesOrNoneCommitThroughAnyFault(t *testing.T) {
	t.Parallel()
	var all, committed, recoveries int
	for seed := range *runs {
		r := newRun(t, *firstSeed+seed)
		r.suffer()
		r.heal()
		all, committed, recoveries = all+len(r.transactions), committed+r.check(), recoveries+r.recoveries
	}
	t.Logf("%d of %d transactions have committed, with %d recoveries", committed, all, recoveries)
	if *runs >= 100 && (committed < all/20 || recoveries < all/2) {
		t.Error("the runs do not cover enough")
	}
}

// Few seeds come to this: a queue takes a rollback and is deleted, and another node commits in the rest.
func TestVerdictOfADeletedQueueIsNotReported(t *testing.T) {
	r := newRun(t, 29_357)
	r.suffer()
	r.heal()
	r.check()
}

func TestNothingIsLeftToRecoverWithoutAFault(t *testing.T) {
	t.Parallel()
	for seed := range *runs / 10 {
		r := newRun(t, *firstSeed+seed)
		r.settle()
		r.heal()
		r.check()
		if r.recoveries > 0 {
			r.fail("a transaction was not forgotten")
		}
	}
}
