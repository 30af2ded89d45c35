package quorum

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/router"
)

// MaxChosen is the most messages that an Action can name.
const MaxChosen = 10_000

// A Verb is what an Action does.
type Verb uint8

// The verbs.
const (
	// VerbMove appends messages to the Target. They keep their exchange, routing key, properties and
	// delivery count, and a delayed one its due time. A TTL starts again. They push nothing out of a
	// full target: one that refuses publishes makes them wait, and one that drops its head ends the move.
	VerbMove = Verb(entry.Move)
	// VerbReplay appends dead letters to the queue where they last died, with the exchange and routing
	// key that they had there. Their x-death stays, and their delivery count starts again. A message
	// that this broker did not dead-letter, or whose queue is no more, is skipped.
	VerbReplay = Verb(entry.Replay)
	// VerbDiscard drops messages, and does not dead-letter them. It is how a delayed one is cancelled.
	VerbDiscard = Verb(entry.Discard)
	// VerbRelease makes delayed, retrying or parked messages ready now. The delivery count of a parked one starts again.
	VerbRelease = Verb(entry.Wake)
	// VerbRewind is the verb of a rewind's Progress: see Conn.Rewind.
	VerbRewind = Verb(entry.Rewind)
)

// An Action is something that an operator does with the messages that are in a queue when it starts. It
// leaves alone those that a consumer holds when it gets to them.
type Action struct {
	Verb   Verb
	Target *router.Queue // of VerbMove

	// It takes All messages or the Chosen ones, but only while they are in one of the States. Those are
	// StateReady, StateDelayed, StateRetrying and StateParked, and none stands for all four.
	All    bool
	Chosen []MessageID
	States []State
}

// Progress is how far an Action has come. When it is over, what Done and Skipped lack of Total are the
// messages that it did not find: they had left the queue, or were with a consumer.
type Progress struct {
	Number  uint64 // counts the queue's actions from 1; 0 if there has been none
	Verb    Verb
	Target  router.QueueID
	Started time.Time

	Total, Done uint64
	Skipped     uint64 // still in the queue: there was none to go to or no room there, or Halt called them back
	Moving      uint64 // on their way; a full target makes them wait

	Running    bool
	Halted     bool // by Halt
	TargetGone bool // it ended because its Target was deleted
	TargetFull bool // a target would have dropped other messages to take one
}

func progressOf(p machine.Progress) Progress {
	return Progress{
		Number: p.Number, Verb: Verb(p.Verb), Target: router.QueueID(p.Target), Started: message.Time(p.Started),
		Total: p.Total, Done: p.Done, Skipped: p.Skipped, Moving: p.Moving,
		Running: p.Running, Halted: p.Halted, TargetGone: p.TargetGone, TargetFull: p.TargetFull,
	}
}

// Act commits an action to the queue's log and returns its number. The queue carries it out in steps,
// whichever node leads it, and its Report has the Progress. A message stays in the queue's keeping until
// its target has committed it, so no failure loses or doubles one. A queue runs one action at a time.
func (c *Conn) Act(ctx context.Context, q *router.Queue, a Action) (number uint64, err error) {
	command, err := a.command(q)
	if err != nil {
		return 0, err
	}
	return c.act(ctx, q, command)
}

func (c *Conn) act(ctx context.Context, q *router.Queue, command *entry.Act) (number uint64, err error) {
	command.Client = c.whoFor(q)
	r, err := c.call(ctx, q, func(*lane) entry.Command { return command })
	if err == nil && r.Result == machine.InUse {
		return 0, fault.Errorf(fault.Locked, "%s is still busy with action %d", q, r.Messages)
	}
	return r.Messages, orNotFound(q, err)
}

// Halt makes an action take no more messages. Those that are Moving come back, unless their target has them already.
func (c *Client) Halt(ctx context.Context, q *router.Queue, number uint64) error {
	_, err := c.operator().call(ctx, q, func(*lane) entry.Command { return &entry.Halt{Action: number} })
	return orNotFound(q, err)
}

// Check returns the reason why Act would refuse the action whatever the queue holds, if there is one.
func (a *Action) Check(q *router.Queue) error {
	_, err := a.command(q)
	return err
}

// StatesTaken returns the states in which the action takes messages, each once.
func (a *Action) StatesTaken() []State {
	if len(a.States) == 0 {
		return []State{StateReady, StateDelayed, StateRetrying, StateParked}
	}
	return slices.Compact(slices.Sorted(slices.Values(a.States)))
}

func (a *Action) command(q *router.Queue) (*entry.Act, error) {
	refuse := func(why string) (*entry.Act, error) {
		return nil, fault.Errorf(fault.PreconditionFailed, "cannot act on the messages of %s: %s", q, why)
	}
	switch {
	case q.Type == router.Stream:
		return refuse("only retention takes them out of a stream")
	case a.Verb < VerbMove || a.Verb > VerbRelease:
		return refuse("the verb is unknown")
	case a.All == (len(a.Chosen) > 0):
		return refuse("take either all or chosen ones")
	case len(a.Chosen) > MaxChosen:
		return refuse(fmt.Sprintf("at most %d can be chosen", MaxChosen))
	case (a.Verb == VerbMove) != (a.Target != nil):
		return refuse("a move needs a target, and nothing else takes one")
	case a.Target != nil && a.Target.ID == q.ID:
		return refuse("it is its own target")
	case a.Target != nil && a.Target.Coordinates():
		return refuse("its target keeps decisions, and takes no messages")
	}
	command := &entry.Act{Verb: entry.Verb(a.Verb), All: a.All}
	if a.Target != nil {
		command.Target = uint64(a.Target.ID)
	}
	for _, state := range a.StatesTaken() {
		switch state {
		case StateReady:
			command.Ready = true
		case StateDelayed:
			command.Delayed = true
		case StateRetrying:
			command.Retrying = true
		case StateParked:
			command.Parked = true
		default:
			return refuse("only ready, delayed, retrying and parked ones can be taken")
		}
	}
	for _, id := range a.Chosen {
		command.Messages = append(command.Messages, entry.ID(id))
	}
	return command, nil
}
