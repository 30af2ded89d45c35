package quorum

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/warrenmq/warren/router"
)

// A worker takes one job at a time, as a consumer with prefetch 1 or by gets.
type worker struct {
	*trioClient
	queue    *router.Queue
	consumer *Consumer // nil if it gets
	arrivals chan Delivery
	job      Delivery // the one that it holds
	number   int      // of job
}

func (w *worker) Deliver(deliveries []Delivery) {
	for _, d := range deliveries {
		select {
		case w.arrivals <- d:
		default:
			w.t.Error("a consumer with prefetch 1 has two deliveries")
		}
	}
}

func (*worker) Cancelled() {}

// startWorker returns a worker that holds its first job.
func (n *trioNode) startWorker(t *testing.T, q *router.Queue, gets bool) *worker {
	w := &worker{trioClient: n.connect(t), queue: q, arrivals: make(chan Delivery, 1)}
	if !gets {
		var err error
		w.consumer, err = w.Consume(w.ctx, q, Subscription{Prefetch: 1}, w)
		succeed(t, err)
		t.Cleanup(w.consumer.Close)
	}
	w.take()
	return w
}

func (w *worker) take() {
	w.t.Helper()
	if w.consumer == nil {
		w.job = w.next(w.queue)
	} else {
		select {
		case w.job = <-w.arrivals:
		case <-w.ctx.Done():
			w.t.Fatal("no job has come")
		}
	}
	w.Sent([]Ticket{w.job.Ticket})
	w.number, _ = strconv.Atoi(string(w.job.Message.Body))
}

// advance ends the job, and checks which comes next.
func (w *worker) advance(outcome Outcome, want int) {
	w.t.Helper()
	w.Settle(outcome, []Ticket{w.job.Ticket})
	w.take()
	if w.number != want || w.job.Redelivered != (outcome == Return) {
		w.t.Fatalf("got job %d, redelivered: %v; want %d", w.number, w.job.Redelivered, want)
	}
}

// hurry works until jobs wait in a buffer.
func (w *worker) hurry() {
	w.t.Helper()
	for c := w.job.Ticket.consumer; ; {
		w.advance(Ack, w.number+1)
		c.lane.mu.Lock()
		buffered := len(c.buffer.messages)
		c.lane.mu.Unlock()
		if buffered > 1 {
			return
		}
	}
}

func TestReadingAhead(t *testing.T) {
	t.Parallel()
	const jobs = 3000
	nodes := startTrio(t)
	for name, test := range map[string]func(t *testing.T, w *worker){
		"order and counts hold": func(t *testing.T, w *worker) {
			for w.number < jobs/4 {
				w.hurry()
				w.advance(Return, w.number)
				w.hurry()
				if status, err := w.Inspect(w.ctx, w.queue); err != nil || int(status.Messages) != jobs-w.number-1 {
					t.Fatalf("%d are ready after job %d: %v", status.Messages, w.number, err)
				}
			}
			for w.number < jobs-1 {
				w.advance(Ack, w.number+1)
			}
		},
		"a get counts what remains": func(t *testing.T, w *worker) {
			for i := range jobs / 2 {
				w.send(w.queue, "more")
				d, remaining, _, err := w.Get(w.ctx, w.queue, true)
				if err != nil || remaining != jobs-1 {
					t.Fatalf("%d remain after get %d: %v", remaining, i, err)
				}
				w.Sent([]Ticket{d.Ticket})
			}
		},
		"a busy worker keeps no job from another": func(t *testing.T, w *worker) {
			w.hurry()
			nodes.awaitReport(t, w.queue, "the acks have come", func(r Report) bool { return int(r.Acked) == w.number })
			succeed(t, w.Drain(w.ctx))
			other := nodes[2].startWorker(t, w.queue, false)
			seen := map[int]bool{}
			for ; ; other.take() {
				if seen[other.number] || other.number <= w.number || other.job.Redelivered {
					t.Fatalf("job %d has come again, or is flagged", other.number)
				}
				seen[other.number] = true
				other.Settle(Ack, []Ticket{other.job.Ticket})
				if len(seen) == jobs-w.number-1 {
					break
				}
			}
			other.confirmed()
			if r := nodes.awaitReport(t, w.queue, "all but one are acked", func(r Report) bool { return r.Acked == jobs-1 }); r.Delivered != jobs {
				t.Errorf("%d deliveries are counted", r.Delivered)
			}
		},
		"a higher priority goes first": func(_ *testing.T, w *worker) {
			w.hurry()
			w.send(w.queue, "-1", "priority", 9)
			resume := w.number + 1
			w.advance(Ack, -1)
			w.advance(Ack, resume)
		},
		"a purge through another node takes all": func(t *testing.T, w *worker) {
			other := nodes[2].connect(t)
			w.hurry()
			_, err := other.Purge(w.ctx, w.queue)
			succeed(t, err)
			other.send(w.queue, "-1")
			other.confirmed()
			w.advance(Ack, -1)
			nodes.awaitReport(t, w.queue, "all are counted", func(r Report) bool { return r.Acked+r.Purged == jobs && r.Unacked == 1 })
		},
	} {
		for _, gets := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", gets: ", gets), func(t *testing.T) {
				owner := nodes[0].connect(t)
				q := owner.queue("", "x-queue-type", "quorum")
				owner.fill(q, jobs)
				test(t, nodes[1].startWorker(t, q, gets))
			})
		}
	}
	waitUntil(t, "no buffer holds memory", func() bool { return nodes[1].Client.unwritten.Load() == 0 })
}

func TestPace(t *testing.T) {
	for turn, want := range map[time.Duration]int{time.Microsecond: mostReadAhead, time.Millisecond: 8, 3 * time.Millisecond: 0, time.Second: 0} {
		var p pace
		for now := range readAheadAfter {
			if p.window() != 0 {
				t.Errorf("%d turns of %s are enough", now, turn)
			}
			p.given = time.Unix(int64(now), 0)
			p.wantsMore(p.given.Add(turn))
		}
		if got := p.window(); got != want {
			t.Errorf("turns of %s give a window of %d, not %d", turn, got, want)
		}
	}
}
