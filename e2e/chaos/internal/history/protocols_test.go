package history

import (
	"strings"
	"testing"
)

// spokenIn is sound with all its clients in one protocol, in which no ack is known to be committed.
func spokenIn(protocol Protocol) *History {
	h := sound()
	for i := range h.Sessions {
		h.Sessions[i].Protocol = protocol
	}
	for i := range h.Deliveries {
		h.Deliveries[i].Committed = 0
	}
	return h
}

func atQoS1() *History { return spokenIn(MQTT) }

func atQoS2() *History {
	h := spokenIn(MQTT)
	h.ExactlyOnce = h.Ordered
	return h
}

func settledSecond() *History {
	h := spokenIn(AMQP10)
	h.Deliveries[0].SettleSecond, h.Deliveries[0].Committed = true, 13
	return h
}

func (h *History) resend() { h.Publishes[0].Resent = true }

func TestQoS1(t *testing.T) {
	checkCases(t, atQoS1, []testCase{
		{"nothing goes wrong", func(*History) {}, ""},
		{"an acknowledged message never comes", func(h *History) { h.lose(1) }, Lost},
		{"nor does one that was sent twice", func(h *History) { h.resend(); h.lose(0) }, Lost},
		{"the broker repeats one with DUP", func(h *History) { h.repeat(consumingLater, 1) }, ""},
		{"it does so without", func(h *History) { h.repeat(consumingLater, 0) }, UnflaggedRepeat},
		{"both copies come of one that was sent twice", func(h *History) { h.resend(); h.repeat(consuming, 0) }, ""},
		{"two messages change places", (*History).swap, Reordered},
	})
}

func TestQoS2(t *testing.T) {
	checkCases(t, atQoS2, []testCase{
		{"nothing goes wrong", func(*History) {}, ""},
		{"a message that was sent twice comes once", (*History).resend, ""},
		{"it comes twice", func(h *History) { h.resend(); h.repeat(consuming, 0) }, Repeated},
		{"the broker repeats one with DUP", func(h *History) { h.repeat(consumingLater, 1) }, Repeated},
		{"an acknowledged message never comes", func(h *History) { h.lose(1) }, Lost},
		{"one comes to only one of two subscribers", func(h *History) {
			other := h.Publishes[0]
			other.Queue = "other subscriber"
			h.Publishes = append(h.Publishes, other)
		}, Lost},
		{"a later one overtakes one that was sent twice", func(h *History) { h.resend(); h.swap(); h.Publishes[1].Session = republishing }, Reordered},
	})
}

func TestSettleModeSecond(t *testing.T) {
	checkCases(t, settledSecond, []testCase{
		{"nothing goes wrong", func(*History) {}, ""},
		{"an accepted message never comes", func(h *History) { h.lose(1) }, Lost},
		{"a message that the broker has settled comes again", func(h *History) { h.repeat(consumingLater, 1) }, AckUndone},
	})
}

func TestCountsOfProtocols(t *testing.T) {
	repeated, resent := atQoS1(), atQoS2()
	repeated.repeat(consumingLater, 1)
	resent.resend()
	var counts Counts
	for _, h := range []*History{sound(), settledSecond(), repeated, resent} {
		counts.Add(h)
	}
	for _, want := range []string{
		"amqp10:   3 accepted; 3 delivered, 0 of those redelivered, 1 settled in mode second",
		"qos 1:    3 acknowledged, 0 resent after a reconnect; 4 delivered, 1 of those marked DUP",
		"qos 2:    3 acknowledged, 1 resent after a reconnect; 3 delivered, 0 of those marked DUP",
	} {
		if !strings.Contains(counts.String(), want) {
			t.Errorf("%q is not in:\n%v", want, &counts)
		}
	}
}
