package quorum

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/fxamacker/cbor/v2"
	"google.golang.org/grpc"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum/internal/browsepb"
	"github.com/warrenmq/warren/quorum/internal/replica"
	"github.com/warrenmq/warren/router"
)

// answersAtOnce bounds the questions that a node answers at a time, since each may read much of its disk.
const answersAtOnce = 4

// Names and keys need not be UTF-8, so they are byte strings. The options are constant.
var (
	askEncoding, _ = cbor.EncOptions{String: cbor.StringToByteString}.EncMode()
	askDecoding, _ = cbor.DecOptions{ByteStringToString: cbor.ByteStringToStringAllowed, MaxArrayElements: math.MaxInt32}.DecMode()
)

// ask has a queue's leader answer a question. It waits while there is none.
func (b *Browser) ask(ctx context.Context, q *router.Queue, question replica.Question) (replica.Answer, error) {
	for {
		answer, err := b.askAt(ctx, b.leaders.Of(q.ID), q.ID, question)
		if err == nil {
			return answer, nil
		}
		if err := b.pauseAfter(ctx, q, err); err != nil {
			return answer, err
		}
	}
}

// pauseAfter returns when a queue that could not be read is worth another try, or else why it is not.
func (b *Browser) pauseAfter(ctx context.Context, q *router.Queue, failure error) error {
	if b.router.View().Removed(q.ID) {
		return orNotFound(q, errGone)
	}
	select {
	case <-ctx.Done():
		return fmt.Errorf("cannot read %s: %w: %w", q, failure, context.Cause(ctx))
	case <-b.tasks.Context().Done():
		return errShutdown
	case <-time.After(listingPause):
		return nil
	}
}

func (b *Browser) askAt(ctx context.Context, node cluster.NodeID, queue router.QueueID, question replica.Question) (answer replica.Answer, err error) {
	switch node {
	case 0:
		return answer, errNoLeader
	case b.peers.Self():
		return b.answerHere(ctx, queue, question)
	}
	conn, err := b.peers.Conn(node)
	if err != nil {
		return answer, err
	}
	encoded, err := askEncoding.Marshal(question)
	if err != nil {
		return answer, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	b.tasks.Go(func() { cancel(b.awaitLoss(ctx, node, queue, make(chan struct{}))) })
	response, err := browsepb.NewMessagesClient(conn).Ask(ctx, &browsepb.AskRequest{Queue: uint64(queue), Question: encoded}, grpc.MaxCallRecvMsgSize(math.MaxInt32))
	if err != nil {
		return answer, err
	}
	err = askDecoding.Unmarshal(response.Answer, &answer)
	return answer, err
}

var errNoLeader = errors.New("it has no leader")

func (b *Browser) answerHere(ctx context.Context, queue router.QueueID, question replica.Question) (replica.Answer, error) {
	r := b.replicas.Get(queue)
	if r == nil {
		return replica.Answer{}, replica.ErrBehind
	}
	select {
	case b.answering <- struct{}{}:
		defer func() { <-b.answering }()
		return r.Answer(ctx, question)
	case <-ctx.Done():
		return replica.Answer{}, context.Cause(ctx)
	}
}

func (server *listServer) Ask(ctx context.Context, request *browsepb.AskRequest) (*browsepb.AskResponse, error) {
	var question replica.Question
	if err := askDecoding.Unmarshal(request.Question, &question); err != nil {
		return nil, err
	}
	answer, err := server.browser.answerHere(ctx, router.QueueID(request.Queue), question)
	if err != nil {
		return nil, err
	}
	encoded, err := askEncoding.Marshal(answer)
	return &browsepb.AskResponse{Answer: encoded}, err
}
