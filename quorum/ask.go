package quorum

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/fxamacker/cbor/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum/internal/browsepb"
	"github.com/warrenmq/warren/quorum/internal/replica"
	"github.com/warrenmq/warren/router"
)

const (
	// answersAtOnce bounds the searches that a node answers at a time, since each may read much of its disk. Other
	// questions have as many places of their own, and so never wait behind those.
	answersAtOnce = 4
	// A leader that fails to answer may only be stopping. After maxFailedAnswers it is taken to be unable to.
	maxFailedAnswers = 5
)

// Names and keys need not be UTF-8, so they are byte strings. The options are constant.
var (
	askEncoding, _ = cbor.EncOptions{String: cbor.StringToByteString}.EncMode()
	askDecoding, _ = cbor.DecOptions{ByteStringToString: cbor.ByteStringToStringAllowed, MaxArrayElements: math.MaxInt32}.DecMode()
)

// ask has a queue's leader answer a question. It waits while there is none.
func (b *Browser) ask(ctx context.Context, q *router.Queue, question replica.Question) (replica.Answer, error) {
	return b.askWhile(ctx, ctx, q, question)
}

// askWhile is ask, but waits for a leader only until waiting ends. That must end with ctx, or sooner.
func (b *Browser) askWhile(ctx, waiting context.Context, q *router.Queue, question replica.Question) (replica.Answer, error) {
	for failures := 0; ; {
		answer, err := b.askAt(ctx, b.leaders.Of(q.ID), q.ID, question)
		if err == nil {
			return answer, nil
		}
		if code := status.Code(err); code == codes.Internal || code == codes.Unimplemented {
			failures++
		}
		if failures == maxFailedAnswers && !b.router.View().Removed(q.ID) {
			return replica.Answer{}, fmt.Errorf("cannot read %s: %s", q, status.Convert(err).Message())
		}
		if err := b.pauseAfter(waiting, q, err); err != nil {
			return replica.Answer{}, err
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
	interval := listingPause
	if question.Demand != nil { // there may be thousands, for days
		interval = time.Second
	}
	b.tasks.Go(func() { cancel(b.awaitLoss(ctx, node, queue, make(chan struct{}), interval)) })
	response, err := browsepb.NewMessagesClient(conn).Ask(ctx, &browsepb.AskRequest{Queue: uint64(queue), Question: encoded}, grpc.MaxCallRecvMsgSize(math.MaxInt32))
	if err != nil {
		return answer, err
	}
	err = askDecoding.Unmarshal(response.Answer, &answer)
	return answer, err
}

var errNoLeader = errors.New("it has no leader")

// answerHere gives the code Internal to an error that waiting for a leader would not cure.
func (b *Browser) answerHere(ctx context.Context, queue router.QueueID, question replica.Question) (replica.Answer, error) {
	if question.Heads != nil {
		return b.headsHere(question.Heads), nil
	}
	r := b.replicas.Get(queue)
	if r == nil {
		return replica.Answer{}, replica.ErrBehind
	}
	if question.Demand != nil { // it reads nothing, and there is only one for each link
		return r.Answer(ctx, question)
	}
	slots := b.answering
	if question.Searches() {
		slots = b.searching
	}
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
	case <-ctx.Done():
		return replica.Answer{}, context.Cause(ctx)
	}
	answer, err := r.Answer(ctx, question)
	if err != nil && ctx.Err() == nil && !errors.Is(err, replica.ErrBehind) {
		err = status.Error(codes.Internal, err.Error())
	}
	return answer, err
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
