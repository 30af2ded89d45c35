package quorum

import (
	"bytes"
	"context"
	"math"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/quorum/internal/replica"
	"github.com/warrenmq/warren/router"
)

const (
	// MaxPageMessages is the most messages that Browse can be asked for.
	MaxPageMessages = 1000
	// pageBytes is where a page ends early.
	pageBytes = 32 << 20
)

// A State is where in its queue a message is.
type State uint8

// The states, each with the order in which Browse lists it. All of a stream's messages are ready, and
// those that a reader holds are unacked too.
const (
	StateReady      = State(machine.Ready)      // in the order of delivery
	StateUnacked    = State(machine.Unacked)    // by node, in the order in which they went there
	StateDelayed    = State(machine.Delayed)    // soonest due first
	StateRetrying   = State(machine.Retrying)   // soonest due first
	StateForwarding = State(machine.Forwarding) // dead letters and moved messages that a target has yet to commit
	StateParked     = State(machine.Parked)     // those past the default delivery limit, and then dead letters, oldest first
	StatePrepared   = State(machine.Prepared)   // by ID, oldest first, and then those of transactions that are being committed
)

// The reasons for which a queue parks a message.
var (
	ParkedForLimit   = entry.DefaultLimit.String() // it passed the default delivery limit, and there is no dead-letter exchange
	ParkedForNoRoute = entry.NoRoute.String()      // it is a dead letter that reaches no queue
	ParkedForCycle   = entry.Cycle.String()        // it is a dead letter that reaches only queues where it has died before

	ParkReasons = []string{ParkedForLimit, ParkedForNoRoute, ParkedForCycle}
)

// A MessageID names a message within its queue, for as long as it is there. It may exceed 2^53.
type MessageID uint64

// A Stored is a message as its queue keeps it. Times that do not apply are zero.
type Stored struct {
	ID        MessageID
	State     State
	Message   message.Message
	BodyBytes int // before Message.Body was cut

	Published    time.Time // when it came into this queue
	Due, Expires time.Time
	Deliveries   uint32     // how often it may have been delivered, an unacked delivery included
	Holder       ConsumerID // of one that is unacked; a basic.get has a number of its own
	Offset       uint64     // in a stream
	Died         string     // for a dead letter that waits for its target or is parked, the reason as in x-death
	ParkedFor    string     // of one that is parked: one of ParkReasons

	// Preparation is set while it waits for a decision on its ID.
	Preparation *message.Preparation
	// Only an export has these. A message whose Story has an end is one that the queue retains, and has no State.
	Story   []Event
	Rewound bool // it is a copy from this queue's own past
}

// DiedIn names the queue to which VerbReplay would take the message, if it is a dead letter.
func (m *Stored) DiedIn() (queue string, ok bool) {
	death, ok := m.Message.LatestDeath()
	return death.Queue, ok
}

func stored(l *replica.Listed) Stored {
	m := Stored{
		ID: MessageID(l.Message), State: State(l.State), Message: l.Content, BodyBytes: int(l.BodyBytes),
		Published: message.Time(l.Published), Due: message.Time(l.Due), Expires: message.Time(l.Expires),
		Deliveries: l.Deliveries, Holder: ConsumerID{cluster.NodeID(l.Node), l.Consumer}, Offset: l.Offset,
		ParkedFor: l.ParkedFor.String(),
	}
	if l.Dead {
		m.Died = l.Reason.String()
	}
	if a := l.Content.Annotations; a != nil && l.State == machine.Prepared {
		m.Preparation = a.Prepared
	}
	return m
}

// A Query asks for a page of the messages that are in one state.
type Query struct {
	State     State
	Offset    uint64 // how many to pass over
	Limit     int    // from 0 to MaxPageMessages
	BodyBytes int    // bodies are cut to this
}

// A Page is part of a queue at one moment. It lacks the messages that left while it was being read, and
// ends early at 32 MiB.
type Page struct {
	Ready, Unacked, Delayed, Retrying, Forwarding, Parked, Prepared uint64
	Messages                                                        []Stored
}

// Browse looks into a queue, and changes nothing there. It waits while the queue has no leader.
func (b *Browser) Browse(ctx context.Context, q *router.Queue, query Query) (Page, error) {
	if query.State >= State(machine.States) || query.Limit < 0 || query.Limit > MaxPageMessages || query.BodyBytes < 0 {
		return Page{}, fault.Errorf(fault.PreconditionFailed, "a page of %s needs a known state, a limit of 0 to %d messages and a body size of 0 or more", q, MaxPageMessages)
	}
	var page Page
	var size int
	n, err := b.list(ctx, q, replica.Query{
		State: machine.State(query.State), Offset: query.Offset, Limit: uint64(query.Limit), BodyBytes: uint64(query.BodyBytes),
	}, func(l *replica.Listed) bool {
		m := &l.Content
		for _, part := range []*[]byte{&m.Exchange, &m.RoutingKey, &m.Properties, &m.Original, &m.Body} {
			*part = bytes.Clone(*part) // or a few bytes would keep their whole entry in memory
			size += len(*part)
		}
		page.Messages = append(page.Messages, stored(l))
		return size < pageBytes
	})
	page.Ready, page.Unacked, page.Forwarding = n[machine.Ready], n[machine.Unacked], n[machine.Forwarding]
	page.Delayed, page.Retrying, page.Parked = n[machine.Delayed], n[machine.Retrying], n[machine.Parked]
	page.Prepared = n[machine.Prepared]
	return page, err
}

// Scan calls each with the messages that are in a state, without their bodies, until it returns false.
func (b *Browser) Scan(ctx context.Context, q *router.Queue, state State, each func(Stored) bool) error {
	query := replica.Query{State: machine.State(state), Limit: math.MaxUint64}
	_, err := b.list(ctx, q, query, func(l *replica.Listed) bool { return each(stored(l)) })
	return err
}
