package history

import "testing"

// keyed has two messages of one key, from two publishers, which arrive at 50 and 60.
func keyed() *History {
	h := empty()
	h.Publishes = []Publish{
		{ID: ID{1, 1}, Queue: "q", Key: "k", Session: publishing, Sent: 10, Answered: 15, Answer: Confirmed},
		{ID: ID{2, 2}, Queue: "q", Key: "k", Session: republishing, Sent: 20, Answered: 25, Answer: Confirmed},
	}
	h.deliver(0, 50)
	h.deliver(1, 60)
	return h
}

// redeliver has the first message arrive again, at another consumer.
func (h *History) redeliver(received, ackSent Time) {
	h.arrive(Delivery{ID: ID{1, 1}, Queue: "q", Session: consumingElsewhere, Redelivered: true, Count: 1, Received: received, AckSent: ackSent})
}

func TestKeys(t *testing.T) {
	checkCases(t, keyed, []testCase{
		{"each comes after the ack of the one before", func(*History) {}, ""},
		{"the next comes before the ack", func(h *History) { h.Deliveries[0].AckSent = 61 }, KeyNotHeld},
		{"that has another key", func(h *History) { h.Deliveries[0].AckSent, h.Publishes[1].Key = 61, "l" }, ""},
		{"neither has a key", func(h *History) { h.Deliveries[0].AckSent, h.Publishes[0].Key, h.Publishes[1].Key = 61, "", "" }, ""},
		{"a requeued one keeps its turn", func(h *History) { h.Deliveries[0].AckSent = 0; h.redeliver(55, 56) }, ""},
		{"a requeued one is passed", func(h *History) { h.Deliveries[0].AckSent = 0; h.redeliver(70, 71) }, KeyNotHeld},
		{"a lost ack frees the key", func(h *History) { h.redeliver(55, 65) }, KeyNotHeld},
		{"a client of a silent node acks long after", func(h *History) { h.Deliveries[0].AckSent = 90; h.redeliver(55, 56) }, ""},
		{"a thawed node writes the first delivery after the next", func(h *History) { h.move(0, 90); h.redeliver(55, 56) }, ""},

		{"they change places", func(h *History) { h.move(0, 70) }, Reordered},
		{"their publishes overlapped", func(h *History) { h.move(0, 70); h.Publishes[0].Answered = 21 }, ""},
		{"the first was never confirmed", func(h *History) { h.move(0, 70); h.answer(Disconnected, 0) }, ""},
		{"they overlapped on one channel", func(h *History) {
			h.lose(1)
			h.Publishes[0].Answered, h.Publishes[1].Session, h.Publishes[1].ID = 21, publishing, ID{1, 2}
			h.deliver(1, 40)
		}, Reordered},

		{"the order carries over to a worker's outputs", func(h *History) { h.output(0, 70); h.output(1, 80) }, ""},
		{"a message with no input follows an output", func(h *History) { h.output(0, 70); h.output(1, 80); h.Publishes[3].Input = ID{} }, ""},
		{"the order does not carry over", func(h *History) { h.output(0, 80); h.output(1, 70) }, Reordered},
	})
}

// output adds a transaction of unknown outcome that makes a message of an input, and has that arrive.
func (h *History) output(input int, at Time) {
	n := len(h.Publishes)
	h.Sessions = append(h.Sessions, Session{})
	h.Publishes = append(h.Publishes, Publish{
		ID: ID{10 + n, 1}, Queue: "outputs", Session: len(h.Sessions) - 1, Key: h.Publishes[input].Key, Input: h.Publishes[input].ID,
		Transaction: n, Sent: 62, CommitSent: 63, Answer: Disconnected,
	})
	h.deliver(n, at)
}
