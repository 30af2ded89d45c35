package quorum

import (
	"context"
	"errors"
	"io"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum/internal/quorumpb"
	"github.com/warrenmq/warren/quorum/internal/wal"
	"github.com/warrenmq/warren/router"
)

// shipmentBytes is about the size of one request, well under gRPC's limit.
const shipmentBytes = 512 << 10

// shipper returns the function that sends a follower the bodies that a snapshot of the queue refers
// to. They are on its disk before raft installs that snapshot, which so never points at nothing.
func (s *Service) shipper(queue router.QueueID) func(context.Context, cluster.ReplicaID, io.Reader) error {
	return func(ctx context.Context, to cluster.ReplicaID, snapshot io.Reader) error {
		conn, err := s.node.Peers.Conn(to.Node)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream, err := quorumpb.NewReplicasClient(conn).Ship(ctx)
		if err != nil {
			return err
		}
		if err := stream.Send(&quorumpb.ShipRequest{Queue: uint64(queue), Replica: to.Number}); err != nil {
			return err
		}
		has, err := stream.Recv()
		if err != nil {
			return err
		}
		if err := shipBodies(stream, snapshot.(*wal.Snapshot), has.Applied); err != nil {
			return err
		}
		if _, err := stream.Recv(); !errors.Is(err, io.EOF) {
			return errors.Join(errors.New("the follower did not sync the bodies"), err)
		}
		return nil
	}
}

func shipBodies(stream quorumpb.Replicas_ShipClient, snapshot *wal.Snapshot, after uint64) error {
	request, size := new(quorumpb.ShipRequest), 0
	err := snapshot.Bodies(after, func(index uint64, data []byte) error {
		for piece := range slices.Chunk(data, shipmentBytes) {
			data = data[len(piece):]
			request.Pieces = append(request.Pieces, &quorumpb.Piece{Index: index, Data: piece, More: len(data) > 0})
			if size += len(piece); size >= shipmentBytes {
				if err := stream.Send(request); err != nil {
					return err
				}
				request, size = new(quorumpb.ShipRequest), 0
			}
		}
		return nil
	})
	if err == nil {
		err = stream.Send(request)
	}
	return errors.Join(err, stream.CloseSend())
}

type shipServer struct {
	quorumpb.UnimplementedReplicasServer
	s *Service
}

func (server *shipServer) Ship(stream quorumpb.Replicas_ShipServer) error {
	request, err := stream.Recv()
	if err != nil {
		return err
	}
	d := server.s.durableReplica(router.QueueID(request.Queue))
	if d == nil || d.Self.Number != request.Replica {
		return status.Errorf(codes.NotFound, "replica %d of queue %d is not running here", request.Replica, request.Queue)
	}
	if err := stream.Send(&quorumpb.ShipResponse{Applied: d.Applied()}); err != nil {
		return err
	}
	var body []byte
	for {
		request, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return d.Store.Sync()
		} else if err != nil {
			return err
		}
		for _, piece := range request.Pieces {
			if body = append(body, piece.Data...); piece.More {
				continue
			}
			if err := d.Store.PutBody(piece.Index, body); err != nil {
				return err
			}
			body = nil
		}
	}
}
