package migrate

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/internal/codec"
)

// A journal lists the messages that have been taken from one of the source's queues and not yet acknowledged
// there. It is saved in Warren before any of them is sent. If the run ends, the source delivers them again,
// and the next run gives each the ticket that it had before, so that Warren's queue stores it once.
// RabbitMQ takes no tickets, so on the way there the journal only tells which messages may arrive twice.
//
// AMQP gives a message no identity, so one is known by its content and its redelivered flag. Where that
// leaves a doubt, it gets a new ticket: it may then arrive twice, but cannot be mistaken for another and lost.
type journal struct {
	name    string // of its global parameter
	batch   int64  // of the tickets; 0 while there are no lines
	lines   []line // a line's index is its ticket's position
	behind  int64  // how many messages the source has left once those in hand are acknowledged
	isSaved bool
}

// A line is a message in a journal.
type line struct {
	digest   uint64
	failures int64 // before any migration took it
	state    lineState
}

type lineState uint8

const (
	seen   lineState = iota // never sent
	sent                    // the target may have it, and the source has
	inHand                  // the target may have it, and the source may have been told so
	gone                    // from the source
)

// maxLines is the number of positions that a batch of tickets has.
const maxLines = math.MaxUint16 + 1

// returning is how many messages the source has if it took back those in hand.
func (j *journal) returning() int64 {
	n := j.behind
	for _, l := range j.lines {
		if l.state == inHand {
			n++
		}
	}
	return n
}

// resume works out, from the number of messages at the source, whether it got the last acknowledgement of the
// run before. The contents cannot tell that if the messages behind are the same as those that were in hand.
func (j *journal) resume(waiting int64) {
	if waiting <= j.behind {
		j.change(inHand, gone)
	} else {
		j.change(inHand, sent)
	}
	if waiting == 0 {
		j.forgetAll()
	}
}

func (j *journal) change(from, to lineState) {
	for i := range j.lines {
		if j.lines[i].state == from {
			j.lines[i].state = to
		}
	}
}

func (j *journal) forgetAll() { j.batch, j.lines = 0, nil }

// outstanding counts the messages that the source should deliver again.
func (j *journal) outstanding() (n int64) {
	for _, l := range j.lines {
		if l.state != gone {
			n++
		}
	}
	return n
}

// enter finds each message's line, or adds one.
func (j *journal) enter(messages []*message) {
	if j.outstanding() == 0 || len(j.lines)+len(messages) > maxLines {
		j.batch, j.lines = 1+rand.Int64N(math.MaxInt64), nil
	}
	unmatched := map[uint64][]int{}
	for position, l := range j.lines {
		if l.state != gone {
			unmatched[l.digest] = append(unmatched[l.digest], position)
		}
	}
	for _, m := range messages {
		digest := m.digest()
		if positions := unmatched[digest]; m.Redelivered && len(positions) > 0 {
			m.position, unmatched[digest] = positions[0], positions[1:]
			m.failures, m.sentBefore = j.lines[m.position].failures, j.lines[m.position].state == sent
			continue
		}
		m.position = len(j.lines)
		j.lines = append(j.lines, line{digest: digest, failures: m.failures})
	}
	// What has come back is delivered first. So the rest has expired or been consumed, and must not match a later twin.
	if slices.ContainsFunc(messages, func(m *message) bool { return !m.Redelivered }) {
		for _, positions := range unmatched {
			for _, position := range positions {
				j.lines[position].state = gone
			}
		}
	}
}

// hold notes which messages the next acknowledgement is for, and how many the source has besides.
func (j *journal) hold(messages []*message, behind int64) {
	j.change(inHand, sent)
	for _, m := range messages {
		j.lines[m.position].state = inHand
	}
	j.behind = behind
}

// acknowledged notes that the source has let go of the messages in hand.
func (j *journal) acknowledged() { j.change(inHand, gone) }

func (j *journal) code(c *codec.Coder) {
	codec.Int(c, &j.batch, &j.behind)
	codec.List(c, &j.lines, func(l *line) {
		codec.Uint(c, &l.digest)
		codec.Int(c, &l.failures)
		codec.Enum(c, "state", &l.state, gone)
	})
}

// journalParameter is the global parameter of Warren's that holds a journal.
type journalParameter struct {
	Value []byte `json:"value"`
}

func (j *journal) path() string { return management.Path("global-parameters", j.name) }

// loadJournals gives each queue the journal that an earlier run has left.
func (p *Plan) loadJournals(ctx context.Context) error {
	parameters, err := p.warren().list(ctx, "global-parameters")
	if err != nil {
		return err
	}
	names := namesOf(parameters)
	for _, q := range p.queues {
		// A queue of Warren's may have had the tickets of a journal of the other direction, and would drop other messages under them.
		q.journal.name = q.workName()
		if !p.to.isWarren() {
			q.journal.name += ".out"
		}
		if !slices.Contains(names, q.journal.name) {
			continue
		}
		saved, err := get[journalParameter](ctx, p.warren(), q.journal.path())
		if err != nil {
			return err
		}
		c := codec.Decoder(saved.Value)
		q.journal.code(c)
		if err := c.Input().End(); err != nil {
			return fmt.Errorf("the journal of %s, in the global parameter '%s': %w", q, q.journal.name, err)
		}
		q.journal.isSaved = true
	}
	return nil
}

// saveJournal deletes a journal that has nothing outstanding.
func (q *queue) saveJournal(ctx context.Context, warren *endpoint) (err error) {
	j := &q.journal
	needed := j.outstanding() > 0
	switch {
	case needed:
		c := codec.Encoder(nil)
		j.code(c)
		err = put(ctx, warren, j.path(), journalParameter{c.Encoded()})
	case j.isSaved:
		err = warren.delete(ctx, j.path())
	}
	j.isSaved = needed || err != nil
	return err
}
