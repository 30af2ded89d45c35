// Package history holds what clients saw during a run, and checks it against Warren's promises.
//
// It is pure: a History goes in and violations come out. No rule depends on how long anything took, only
// on what came before what, so a slow machine raises no alarm.
package history

import (
	"fmt"
	"time"
)

// A Time is how long after the start of the run something happened. Zero means never.
type Time = time.Duration

// A History is all that the clients of one run saw. Its queues have been drained.
type History struct {
	// Ordered names the queues that have one consumer at a time. Only they promise an order.
	Ordered []string
	// ExactlyOnce names the MQTT subscribers at QoS 2. To the checker, a subscription is a queue.
	ExactlyOnce []string
	// Limited names the queues that refuse messages when they are full.
	Limited []string
	// Inputs names the queues that workers take from.
	Inputs []string
	// Sessions are indexed by the Session fields of the other records.
	Sessions []Session
	// Publishes are in each publisher's order, and Deliveries in the order of their arrival.
	Publishes     []Publish
	Deliveries    []Delivery
	Decisions     []Decision
	Operations    []Operation
	Subscriptions []Subscription
	Rewind        *Rewind `json:",omitempty"`
}

// A Session is one connection, with one channel at a time.
type Session struct {
	Client, Node   string
	Protocol       Protocol `json:",omitempty"`
	Opened, Closed Time
	// Cause is why it ended. Unexpected says that no fault excuses that, as with a 404 for a durable queue.
	Cause      string `json:",omitempty"`
	Unexpected bool   `json:",omitempty"`
	// Interrupted says that its client cut it on purpose, while waiting for an answer.
	Interrupted bool `json:",omitempty"`
}

// A Protocol is what a session speaks.
type Protocol string

// The protocols.
const (
	AMQP091 Protocol = ""
	AMQP10  Protocol = "AMQP 1.0"
	MQTT    Protocol = "MQTT"
)

// An ID names a message. Only one that is Resent is published twice, so every other repeat is the broker's.
type ID struct{ Publisher, Sequence int }

func (id ID) String() string { return fmt.Sprintf("%d-%d", id.Publisher, id.Sequence) }

// An Answer is what became of a publish, a transaction or a decision.
type Answer string

// The answers.
const (
	Unanswered   Answer = "" // and its connection stayed open
	Confirmed    Answer = "confirmed"
	Nacked       Answer = "nacked" // or refused with 406
	Disconnected Answer = "disconnected"
	Abandoned    Answer = "abandoned" // its client rolled the transaction back, or left before the commit
)

// A Publish is one message in one queue. A message that is routed to several has a Publish for each.
type Publish struct {
	ID             ID
	Queue          string // where it must arrive
	Session        int
	Checksum       uint32
	Sent, Answered Time
	Answer         Answer // in a transaction, that of the commit
	// Resent says that an MQTT client sent it again on a later session, with the same packet ID.
	Resent bool `json:",omitempty"`
	// Key is what its queue orders it by.
	Key string `json:",omitempty"`
	// Prepared is its x-prepare.
	Prepared string `json:",omitempty"`
	// Transaction numbers its transaction, from 1. CommitSent is when the client asked to commit that.
	Transaction int  `json:",omitempty"`
	CommitSent  Time `json:",omitempty"`
	// Input is the message that a worker made it from, and acked in the same transaction.
	Input ID `json:",omitzero"`
}

// A Delivery is one arrival of a message at a consumer.
type Delivery struct {
	ID          ID
	Queue       string
	Session     int
	Checksum    uint32
	Redelivered bool
	Count       int // x-delivery-count
	Received    Time
	// AckSent is taken just before the ack is written.
	AckSent Time `json:",omitempty"`
	Nacked  bool `json:",omitempty"`
	// Committed is when the consumer learnt that the queue had committed its ack.
	Committed Time
	Habit     Habit `json:",omitempty"`
	// SettleSecond says that its AMQP 1.0 link has the broker settle last.
	SettleSecond bool   `json:",omitempty"`
	PacketID     uint16 `json:",omitempty"` // in MQTT
}

// A Habit is a way to take one message at a time.
type Habit string

// The habits.
const (
	PrefetchOne Habit = "prefetch 1"
	Polling     Habit = "polling"
)

// A Rule is one of the things that a run demands.
type Rule string

// The rules.
const (
	Lost            Rule = "lost"
	Invented        Rule = "invented"
	Damaged         Rule = "damaged"
	AckUndone       Rule = "ack undone"
	Reordered       Rule = "reordered"
	UnflaggedRepeat Rule = "unflagged repeat"
	Repeated        Rule = "repeated at QoS 2"
	NoAnswer        Rule = "no answer"
	Refused         Rule = "refused"
	NotLinearizable Rule = "not linearizable"
	StaleRead       Rule = "stale read"
	KeyNotHeld      Rule = "key not held"
	Partial         Rule = "partial commit"
	Uncommitted     Rule = "uncommitted delivery"
	RepeatedOutput  Rule = "repeated output"
	TwoDecisions    Rule = "two decisions"
	WrongRewind     Rule = "wrong rewind"
)

// NeedsDrain reports whether the rule is broken by a message that never came. That proves nothing while the
// queues may still hold it.
func (r Rule) NeedsDrain() bool { return r == Lost || r == Partial }

// A Violation is one breach of a rule.
type Violation struct {
	Rule   Rule
	Detail string
}

func (v Violation) String() string { return string(v.Rule) + ": " + v.Detail }

type verdict []Violation

func (v *verdict) add(rule Rule, format string, args ...any) {
	*v = append(*v, Violation{rule, fmt.Sprintf(format, args...)})
}

// Check returns every violation in a history.
func Check(h *History) []Violation {
	var v verdict
	for _, s := range h.Sessions {
		if s.Unexpected {
			v.add(Refused, "%s on %s, at %v: %s", s.Client, s.Node, s.Closed, s.Cause)
		}
	}
	messages, firsts := v.match(h)
	v.checkMessages(h, messages, firsts)
	v.checkKeys(firsts)
	v.checkTransactions(h, messages)
	v.checkOutputs(h, messages)
	v.checkPrepared(h, messages)
	v.checkRewind(h.Rewind, messages)
	v.checkMetadata(h.Operations)
	v.checkSubscriptions(h.Subscriptions)
	return v
}
