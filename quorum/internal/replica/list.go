package replica

import (
	"context"
	"errors"
	"iter"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/history"
	"github.com/warrenmq/warren/quorum/internal/machine"
)

// ErrBehind means that the replica cannot answer for its queue, as it does not lead or has yet to catch up.
var ErrBehind = errors.New("this replica is not the queue's leader, or has not caught up")

// A Query asks for messages.
type Query struct {
	// If Through is not 0, it asks for all messages, whole, that came after the entry Since and up to that one.
	Since, Through uint64

	State                    machine.State
	Offset, Limit, BodyBytes uint64
}

func (q Query) covers(index uint64) bool {
	return q.Through == 0 || q.Since < index && index <= q.Through
}

// A Listed is a message with what its queue knows of it.
type Listed struct {
	machine.Item
	Published int64
	BodyBytes uint64 // before Content.Body was cut
	Content   message.Message
	Story     history.Story // only in an export from a queue that retains
}

// Code encodes or decodes it all.
func (l *Listed) Code(c *codec.Coder) {
	l.Item.Code(c)
	codec.Int(c, &l.Published)
	codec.Uint(c, &l.BodyBytes)
	l.Story.Code(c)
	var content []byte
	if !c.Decoding() {
		content = l.Content.Append(nil)
	}
	c.Bytes(&content)
	if c.Decoding() {
		var err error
		if l.Content, err = message.Decode(content); err != nil {
			c.Input().Fail()
		}
	}
}

// List answers a query. The counts and the list are of one moment. The bodies are read as the list is, with
// no lock held, and a message that has left the queue by then, or is lost, may be missing. They must not be changed.
func (r *Replica) List(ctx context.Context, query Query) (machine.Counts, iter.Seq2[Listed, error], error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err == nil && query.Through != 0 {
		list, err := r.export(ctx, query)
		return r.queue.Counts(), list, err
	}
	if err := r.leading(); err != nil {
		return machine.Counts{}, nil, err
	}
	return r.queue.Counts(), r.read(r.Reader(), r.queue.List(query.State, query.Offset, query.Limit), query), nil
}

func (r *Replica) read(reader *Reader, items iter.Seq[machine.Item], query Query) iter.Seq2[Listed, error] {
	return func(yield func(Listed, error) bool) {
		pages := pager{replica: r, reader: reader}
		for item := range items {
			var err error
			if item.Message == 0 {
				if item.Message, err = pages.find(item.Offset); err == nil && item.Message == 0 {
					continue
				}
			}
			if err == nil && !query.covers(item.Message.Index()) {
				continue
			}
			l := Listed{Item: item}
			if err == nil {
				l.Content, err = reader.message(item.Message)
			}
			if errors.Is(err, ErrLost) || isGone(err) && !r.keeps(item) {
				continue
			}
			l.Content.Modify(r.modifications(item.Message).Table())
			l.Published, l.BodyBytes = reader.entry.Time, uint64(len(l.Content.Body))
			l.Content.Body = l.Content.Body[:min(l.BodyBytes, query.BodyBytes)]
			if !yield(l, err) || err != nil {
				return
			}
		}
	}
}

func (r *Replica) keeps(item machine.Item) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.queue.Keeps(item)
}

func (r *Replica) modifications(id entry.ID) machine.Modifications {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.queue.Modifications(id)
}
