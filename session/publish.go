package session

import (
	"context"
	"sync"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/quorum"
)

// PublishOptions say how a message is published. The zero value sends it at once and waits for its queues.
type PublishOptions struct {
	// Channel, if set, takes the outcome in the caller's place: it confirms the message, returns it or
	// holds it for a commit, as its mode says. Publish then waits only while too much is unanswered.
	Channel *Channel
	// Mandatory asks the Channel to return a message that has no queue.
	Mandatory bool
	// Reported says that the caller itself tells the publisher of a message that has no queue or is refused with
	// an error. The Channel then neither returns nor confirms it.
	Reported bool
	// Unconfirmed spares the message its confirm, and so its tag, on a Channel in confirm mode.
	Unconfirmed bool
	// Queue, with a Channel, is the message's only queue, whatever its exchange and key. No right is checked,
	// so it is for an edge's own records.
	Queue string
	// Batch, if set, lets the message wait for others until the batch ends.
	Batch *Batch
}

// returns reports whether the publisher learns that its message had no queue.
func (o *PublishOptions) returns() bool { return o.Mandatory || o.Reported && !o.Unconfirmed }

// A Receipt says what came of a publish. With a Channel it says only whether it was routed.
type Receipt struct {
	Routed  bool // it had a queue
	Refused bool // one of its queues is full, or all have gone with their nodes
}

// A PropertiesError refuses a message whose properties cannot be decoded. Its kind is PreconditionFailed,
// but a protocol may count it as a broken frame.
type PropertiesError struct{ error }

func (e PropertiesError) Unwrap() error { return e.error }

// Publish checks a message, routes it and hands it to its queues. It keeps none of m's bytes. What
// has been handed over goes on even if ctx ends.
func (s *Session) Publish(ctx context.Context, m message.Message, options PublishOptions) (Receipt, error) {
	if options.Channel != nil && !options.Channel.Open() {
		return Receipt{}, nil
	}
	batch := options.Batch
	if batch == nil {
		batch = s.newBatch()
		defer batch.end()
	}
	p := &batch.publication
	p.Message = m
	if err := p.Properties.Parse(m.Properties); err != nil {
		return Receipt{}, PropertiesError{fault.Errorf(fault.PreconditionFailed, "cannot decode the message's properties: %v", err)}
	}
	if options.Channel != nil {
		tag := options.Channel.NextConfirmTag()
		routed, err := options.Channel.publisher.publish(ctx, p, &options)
		if err != nil && options.Reported {
			options.Channel.Out.withdrawConfirm(tag)
		}
		return Receipt{Routed: routed}, err
	}
	return s.publishAndWait(ctx, p)
}

// queueAnswers collects the answers to one request. It has capacity for all, so it never blocks a sender.
// It implements quorum.Requester.
type queueAnswers chan queueAnswer

type queueAnswer struct {
	accepted bool
	err      error
}

func (a queueAnswers) Confirm(_ []uint64, accepted bool) { a <- queueAnswer{accepted: accepted} }
func (a queueAnswers) Fail(err error)                    { work.Offer(a, queueAnswer{err: err}) }

// await reports whether all the answers are acceptances.
func (a queueAnswers) await(ctx context.Context, count int) (accepted bool, err error) {
	for range count {
		select {
		case answer := <-a:
			if !answer.accepted {
				return false, answer.err
			}
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
	return true, nil
}

func (s *Session) publishAndWait(ctx context.Context, p *quorum.Publication) (Receipt, error) {
	if IsDecision(p.Message.Exchange) {
		return Receipt{Routed: true}, s.Decide(ctx, s.client.User, string(p.Message.RoutingKey), string(p.Message.Exchange) == CommitExchange)
	}
	queues, err := s.route(ctx, p, false, true)
	if err != nil {
		return Receipt{}, err
	}
	count, answers := queues, make(queueAnswers, queues+1)
	if p.Prepared() {
		count, err = max(queues, 1), s.queues.Prepare(ctx, s.vhost, p, answers, 1)
	} else {
		err = s.queues.Publish(ctx, p, answers, 1)
	}
	if err != nil {
		return Receipt{}, err
	}
	s.queues.Flush()
	accepted, err := answers.await(ctx, count)
	if err != nil {
		return Receipt{}, err
	}
	return Receipt{Routed: queues > 0, Refused: !accepted}, nil
}

// A Batch lets publishes that arrive together reach each queue together. It is for one goroutine, and
// valid only inside the function that InBatch gave it to.
type Batch struct {
	queues      *quorum.Conn
	publication quorum.Publication // working space, reused for each message
}

var batches = sync.Pool{New: func() any { return new(Batch) }}

// InBatch calls f, and then sends what it has published. So f should handle the input that is at hand,
// and return before it waits for more.
func (s *Session) InBatch(f func(*Batch) error) error {
	batch := s.newBatch()
	defer batch.end()
	return f(batch)
}

// Flush sends what has been published so far, for a caller that is about to do something slow.
func (b *Batch) Flush() { b.queues.Flush() }

func (s *Session) newBatch() *Batch {
	b := batches.Get().(*Batch)
	b.queues = s.queues
	return b
}

func (b *Batch) end() {
	b.Flush()
	b.queues = nil
	b.publication.Reset() // it points into the caller's buffer
	batches.Put(b)
}
