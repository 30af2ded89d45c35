package quorum

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/standbyformat"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/quorum/internal/replica"
	"github.com/warrenmq/warren/router"
)

// headsTimeout keeps a node that does not answer from holding up the queues of the others.
const headsTimeout = time.Second

// Heads says where some queues' logs end, with one call to each node that leads any. It writes nothing.
func (b *Browser) Heads(ctx context.Context, queues []router.QueueID) []standbyformat.Head {
	ctx, cancel := context.WithTimeout(ctx, headsTimeout)
	defer cancel()
	heads, led := make([]standbyformat.Head, len(queues)), map[cluster.NodeID][]int{}
	for i, id := range queues {
		node := b.leaders.Of(id)
		heads[i].Queue, led[node] = uint64(id), append(led[node], i)
	}
	var asking sync.WaitGroup
	for node, places := range led {
		asking.Go(func() {
			var question replica.Question
			for _, i := range places {
				question.Heads = append(question.Heads, queues[i])
			}
			answer, _ := b.askAt(ctx, node, question.Heads[0], question) // without an answer they have no leader
			for k, h := range answer.Heads[:min(len(answer.Heads), len(places))] {
				head := &heads[places[k]]
				head.Generation, head.Index, head.Messages = h.Generation, h.Index, h.Messages
			}
		})
	}
	asking.Wait()
	return heads
}

func (b *Browser) headsHere(queues []router.QueueID) (a replica.Answer) {
	a.Heads = make([]replica.Head, len(queues))
	for i, id := range queues {
		if r := b.replicas.Get(id); r != nil {
			a.Heads[i] = r.Head()
		}
	}
	return a
}

// Changes reads what a standby lacks of a queue, with about maxBytes of messages at most. It writes nothing, and does
// not wait for a leader.
func (b *Browser) Changes(ctx context.Context, q *router.Queue, query *standbyformat.Query, maxBytes int) (*standbyformat.Changes, error) {
	asked := replica.ChangesQuery{Generation: query.Generation, From: machine.Cursor(query.From), WithFates: query.WithFates, Hold: query.Hold}
	if query.WithMessages {
		asked.MaxBytes = uint64(maxBytes)
	}
	answer, err := b.askAt(ctx, b.leaders.Of(q.ID), q.ID, replica.Question{Changes: &asked})
	if err == nil && answer.Changes == nil {
		err = replica.ErrBehind
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", q, err)
	}
	found := answer.Changes
	changes := &standbyformat.Changes{
		Queue: query.Queue, Next: standbyformat.Cursor(found.Next), Reached: found.Reached, Remaining: found.Remaining, FirstOffset: found.FirstOffset,
		Targets: found.Targets, Forwarded: found.Forwarded, Escaped: found.Escaped,
	}
	for _, f := range found.Fates {
		fate := standbyformat.Fate{First: f.First, Last: f.Last, Gone: f.Gone, Parked: f.Parked.String()}
		if f.Parked != entry.NotParked && f.Parked != entry.DefaultLimit {
			fate.Died = machine.Reason(f.Reason).String()
		}
		changes.Fates = append(changes.Fates, fate)
	}
	c := codec.Decoder(found.Messages)
	for c.Input().Len() > 0 {
		var l replica.Listed
		if l.Code(c); c.Input().Err() != nil {
			return nil, c.Input().Err()
		}
		number := uint64(l.Message)
		if q.Type == router.Stream {
			number = l.Offset + 1
		}
		changes.Messages = append(changes.Messages, standbyformat.Copy{Number: number, Published: l.Published, Message: new(stored(&l)).Record()})
	}
	return changes, nil
}
