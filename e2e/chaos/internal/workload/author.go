package workload

import (
	"fmt"
	"hash/crc32"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/chaos/internal/history"
)

// An author is a client that makes messages, and numbers them.
type author struct {
	client
	id    history.ID // of its latest message
	surge chan struct{}
}

func (w *Workload) newAuthor(role string) author {
	w.publishers++
	name := fmt.Sprintf("publisher %d %s", w.publishers, role)
	return author{client: w.newClient(name), id: history.ID{Publisher: w.publishers}, surge: make(chan struct{}, 1)}
}

// compose makes the next message. It completes the record for each of the message's queues, and returns their places in the history.
func (a *author) compose(record history.Publish, t traffic, queues ...string) (message amqp.Publishing, places []int) {
	a.id.Sequence++
	message = amqp.Publishing{MessageId: a.id.String(), DeliveryMode: amqp.Persistent, Body: a.noise[a.IntN(largestBody):][:t.size(a.Rand)]}
	if record.Key != "" {
		message.Headers = amqp.Table{keyHeader: record.Key}
	}
	record.ID, record.Checksum, record.Sent = a.id, crc32.ChecksumIEEE(message.Body), a.Now()
	a.record(func(h *history.History) {
		for _, record.Queue = range queues {
			places, h.Publishes = append(places, len(h.Publishes)), append(h.Publishes, record)
		}
	})
	return message, places
}

// A route is a routing key, with the queues that it leads to.
type route struct {
	key    string
	queues []string
}

func routeTo(queue string) route { return route{queue, []string{queue}} }

// anyRoute leads to one of the targets that refuse nothing, or to all of them.
func (a *author) anyRoute() route {
	if a.oneIn(3) {
		return route{fanOut, unlimited}
	}
	return routeTo(unlimited[a.IntN(len(unlimited))])
}

func (a *author) note(places []int, change func(*history.Publish)) {
	a.record(func(h *history.History) {
		for _, place := range places {
			change(&h.Publishes[place])
		}
	})
}

func (a *author) noteAnswer(places []int, answer history.Answer) {
	now := a.Now()
	a.note(places, func(p *history.Publish) { p.Answer, p.Answered = answer, now })
}

// rest waits for a while or until a surge, and reports whether to go on with the session.
func (a *author) rest(t *transport) bool {
	longest := 400 * time.Millisecond
	if a.heavy && !a.eased.Load() {
		longest = 50 * time.Millisecond
	}
	select {
	case <-time.After(a.between(longest/8, longest)):
	case <-a.surge:
	case <-a.working.Done():
		return false
	}
	return !a.restless(t)
}
