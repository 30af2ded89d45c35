package quorum

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum/internal/quorumpb"
	"github.com/warrenmq/warren/quorum/internal/wal"
	"github.com/warrenmq/warren/router"
)

// lendPatience is how long a peer that seems alive gets to send one entry.
const lendPatience = 10 * time.Second

// refusals are the answers of which a peer is certain.
var refusals = map[quorumpb.LendResponse_Refusal]error{
	quorumpb.LendResponse_ABSENT:   wal.ErrNoBody,
	quorumpb.LendResponse_DAMAGED:  wal.ErrLost,
	quorumpb.LendResponse_UNNEEDED: wal.ErrUnneeded,
}

// fetch asks a queue's other replicas in turn for an entry that is damaged here.
func (s *Service) fetch(want wal.Want) ([]byte, error) {
	// An outdated list of replicas could leave out the one that has a good copy.
	if !s.started.Load() {
		return nil, errors.New("the node has yet to learn where the queue's replicas are")
	}
	q := s.router.View().QueueByID(router.QueueID(want.Group))
	if q == nil {
		return nil, errGone
	}
	var refused []error
	for _, node := range s.peersOf(q) {
		data, err := s.borrow(node, want)
		if err == nil || errors.Is(err, wal.ErrUnneeded) {
			return data, err
		}
		refused = append(refused, err)
	}
	return nil, wal.Tally(want, refused)
}

// peersOf returns the other nodes that may hold some of a queue.
func (s *Service) peersOf(q *router.Queue) (nodes []cluster.NodeID) {
	for _, id := range slices.Concat(q.Replicas, q.Leaving) {
		if id.Node != s.node.ID() && !slices.Contains(nodes, id.Node) {
			nodes = append(nodes, id.Node)
		}
	}
	return nodes
}

func (s *Service) borrow(node cluster.NodeID, want wal.Want) ([]byte, error) {
	if peer := s.node.Peers.Peer(node); peer.Banned {
		return nil, wal.ErrNoBody
	} else if !peer.Alive {
		return nil, fmt.Errorf("node %s is out of touch", node)
	}
	conn, err := s.node.Peers.Conn(node)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(s.ctx, lendPatience)
	defer cancel()
	stream, err := quorumpb.NewReplicasClient(conn).Lend(ctx, &quorumpb.LendRequest{Queue: want.Group, Index: want.Index, Term: want.Term, Whole: want.Whole})
	if err != nil {
		return nil, err
	}
	var data []byte
	for {
		response, err := stream.Recv()
		switch {
		case errors.Is(err, io.EOF):
			return data, nil
		case err != nil:
			return nil, fmt.Errorf("node %s: %w", node, err)
		case response.Refusal != quorumpb.LendResponse_NONE:
			return nil, cmp.Or(refusals[response.Refusal], fmt.Errorf("node %s refuses for an unknown reason", node))
		}
		data = append(data, response.Data...)
	}
}

func (server *shipServer) Lend(request *quorumpb.LendRequest, stream quorumpb.Replicas_LendServer) error {
	want := wal.Want{Group: request.Queue, Index: request.Index, Term: request.Term, Whole: request.Whole}
	data, err := server.s.log.Lend(want, func(key wal.Key) uint64 {
		if d := server.s.durableReplica(router.QueueID(key.Group)); d != nil && d.Self.Number == key.Replica {
			return d.Applied()
		}
		return 0
	})
	for refusal, meaning := range refusals {
		if errors.Is(err, meaning) {
			return stream.Send(&quorumpb.LendResponse{Refusal: refusal})
		}
	}
	if err != nil {
		return status.Error(codes.Unavailable, err.Error())
	}
	for piece := range slices.Chunk(data, shipmentBytes) {
		if err := stream.Send(&quorumpb.LendResponse{Data: piece}); err != nil {
			return err
		}
	}
	return nil
}
