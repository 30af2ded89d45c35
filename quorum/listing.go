package quorum

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"google.golang.org/grpc"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/tick"
	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/quorum/internal/browsepb"
	"github.com/warrenmq/warren/quorum/internal/hosting"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/quorum/internal/replica"
	"github.com/warrenmq/warren/router"
)

const (
	// listingBytes is where a response stops taking messages.
	listingBytes = 256 << 10
	// listingPause is the wait before asking for a queue's messages again, and between looks at the
	// health of the node that is sending them.
	listingPause = 50 * time.Millisecond
)

var errSilent = errors.New("the node that leads the queue has fallen silent")

// A Browser reads the messages of any queue from its leader, and changes nothing there.
type Browser struct {
	peers    *cluster.Peers
	router   *router.Router
	leaders  *Leaders
	replicas *hosting.Replicas
	tasks    *work.Tasks

	searching, answering chan struct{} // have an item for each search, and each other question, that this node is answering
}

func newBrowser(peers *cluster.Peers, topology *router.Router, leaders *Leaders, replicas *hosting.Replicas, tasks *work.Tasks) *Browser {
	b := &Browser{peers, topology, leaders, replicas, tasks, make(chan struct{}, answersAtOnce), make(chan struct{}, answersAtOnce)}
	browsepb.RegisterMessagesServer(peers, &listServer{browser: b})
	return b
}

// list has the queue's leader answer a query, and calls each until that returns false. It tries again
// until the first message has come. After that a failure is final, as no other replica has the same list.
func (b *Browser) list(ctx context.Context, q *router.Queue, query replica.Query, each func(*replica.Listed) bool) (machine.Counts, error) {
	for {
		var begun bool
		counts, err := b.listAt(ctx, b.leaders.Of(q.ID), q.ID, query, func(l *replica.Listed) bool { begun = true; return each(l) })
		switch {
		case err == nil:
			return counts, nil
		case begun && !b.router.View().Removed(q.ID):
			return counts, fmt.Errorf("reading %s broke off: %w", q, err)
		}
		if err := b.pauseAfter(ctx, q, err); err != nil {
			return counts, err
		}
	}
}

func (b *Browser) listAt(ctx context.Context, node cluster.NodeID, queue router.QueueID, query replica.Query, each func(*replica.Listed) bool) (counts machine.Counts, err error) {
	switch node {
	case 0:
		return counts, errNoLeader
	case b.peers.Self():
		err = b.listHere(ctx, queue, query, func(n machine.Counts) bool { counts = n; return true }, each)
		return counts, err
	}
	conn, err := b.peers.Conn(node)
	if err != nil {
		return counts, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	answered := make(chan struct{})
	b.tasks.Go(func() { cancel(b.awaitLoss(ctx, node, queue, answered, listingPause)) })
	stream, err := browsepb.NewMessagesClient(conn).List(ctx, &browsepb.ListRequest{
		Queue: uint64(queue), Since: query.Since, Through: query.Through,
		State: uint32(query.State), Offset: query.Offset, Limit: query.Limit, BodyBytes: query.BodyBytes,
	}, grpc.MaxCallRecvMsgSize(math.MaxInt32))
	if err != nil {
		return counts, err
	}
	first, err := stream.Recv()
	if err == nil {
		close(answered)
		copy(counts[:], first.Counts)
		err = receiveListing(stream, each)
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return counts, err
}

// awaitLoss returns when a call to a node is no longer worth waiting for. A frozen node fails no call by
// itself. One that has answered may go on though it no longer leads, since its list is of a past moment anyway.
func (b *Browser) awaitLoss(ctx context.Context, node cluster.NodeID, queue router.QueueID, answered <-chan struct{}, interval time.Duration) error {
	for b.peers.Peer(node).Silent < replica.Grace && (answered == nil || b.leaders.Of(queue) == node) {
		select {
		case <-ctx.Done():
			return nil
		case <-b.tasks.Context().Done():
			return errShutdown
		case <-answered:
			answered = nil
		case <-time.After(tick.Until(interval)):
		}
	}
	return errSilent
}

func receiveListing(stream browsepb.Messages_ListClient, each func(*replica.Listed) bool) error {
	for {
		response, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for c := codec.Decoder(response.Messages); c.Input().Len() > 0; {
			var l replica.Listed
			l.Code(c)
			if c.Input().Err() != nil || !each(&l) {
				return c.Input().Err()
			}
		}
	}
}

// listHere answers a query from this node's replica.
func (b *Browser) listHere(ctx context.Context, queue router.QueueID, query replica.Query, counted func(machine.Counts) bool, each func(*replica.Listed) bool) error {
	r := b.replicas.Get(queue)
	if r == nil {
		return replica.ErrBehind
	}
	counts, list, err := r.List(ctx, query)
	if err != nil || !counted(counts) {
		return err
	}
	for l, err := range list {
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case b.tasks.Context().Err() != nil:
			return errShutdown
		case err != nil || !each(&l):
			return err
		}
	}
	return nil
}

type listServer struct {
	browsepb.UnimplementedMessagesServer
	browser *Browser
}

func (server *listServer) List(request *browsepb.ListRequest, stream browsepb.Messages_ListServer) error {
	var sendErr error
	send := func(response *browsepb.ListResponse) bool {
		sendErr = stream.Send(response)
		return sendErr == nil
	}
	c := codec.Encoder(nil)
	flush := func() bool {
		messages := c.Encoded()
		c = codec.Encoder(nil)
		return send(&browsepb.ListResponse{Messages: messages})
	}
	query := replica.Query{
		Since: request.Since, Through: request.Through,
		State: machine.State(request.State), Offset: request.Offset, Limit: request.Limit, BodyBytes: request.BodyBytes,
	}
	err := server.browser.listHere(stream.Context(), router.QueueID(request.Queue), query,
		func(counts machine.Counts) bool { return send(&browsepb.ListResponse{Counts: counts[:]}) },
		func(l *replica.Listed) bool { l.Code(c); return len(c.Encoded()) < listingBytes || flush() })
	if err == nil && sendErr == nil {
		flush()
	}
	return errors.Join(err, sendErr)
}
