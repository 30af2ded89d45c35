package hosting

import (
	"context"
	"errors"
	"io"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum/internal/hosting/replicaspb"
	"github.com/warrenmq/warren/quorum/internal/wal"
	"github.com/warrenmq/warren/router"
)

// shipmentBytes is about the size of one request, well under gRPC's limit.
const shipmentBytes = 512 << 10

// shipper returns the function that sends a follower the bodies that a snapshot of the queue refers
// to. They are on its disk before Raft installs that snapshot, so it never refers to what is missing.
func shipper(peers *cluster.Peers, queue router.QueueID, generation uint64) func(context.Context, cluster.ReplicaID, io.Reader) error {
	return func(ctx context.Context, to cluster.ReplicaID, snapshot io.Reader) error {
		conn, err := peers.Conn(to.Node)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream, err := replicaspb.NewReplicasClient(conn).Ship(ctx)
		if err != nil {
			return err
		}
		if err := stream.Send(&replicaspb.ShipRequest{Queue: uint64(queue), Replica: to.Number, Generation: generation}); err != nil {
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

func shipBodies(stream replicaspb.Replicas_ShipClient, snapshot *wal.Snapshot, after uint64) error {
	request, size := new(replicaspb.ShipRequest), 0
	err := snapshot.Bodies(after, func(index uint64, data []byte) error {
		for piece := range slices.Chunk(data, shipmentBytes) {
			data = data[len(piece):]
			request.Pieces = append(request.Pieces, &replicaspb.BodyPiece{Index: index, Data: piece, More: len(data) > 0})
			size += len(piece)
			if size >= shipmentBytes {
				if err := stream.Send(request); err != nil {
					return err
				}
				request, size = new(replicaspb.ShipRequest), 0
			}
		}
		return nil
	})
	if err == nil {
		err = stream.Send(request)
	}
	return errors.Join(err, stream.CloseSend())
}

// server answers the calls of the other nodes' replicas.
type server struct {
	replicaspb.UnimplementedReplicasServer
	reconciler *Reconciler
	replicas   *Replicas
	log        *wal.Log
}

func (s *server) Ship(stream replicaspb.Replicas_ShipServer) error {
	request, err := stream.Recv()
	if err != nil {
		return err
	}
	d := s.replicas.Durable(router.QueueID(request.Queue))
	if d == nil || d.Group() == nil || d.Self.Number != request.Replica || d.Generation() != request.Generation {
		return status.Errorf(codes.NotFound, "replica %d of queue %d is not running here in generation %d", request.Replica, request.Queue, request.Generation)
	}
	// Nothing up to the replica's own snapshot may be shipped. It would come without the messages that have left
	// the queue since, and a revival from this replica would need those.
	if err := stream.Send(&replicaspb.ShipResponse{Applied: max(d.Applied(), d.Group().Indexes().Snapshot)}); err != nil {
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
			body = append(body, piece.Data...)
			if piece.More {
				continue
			}
			if err := d.PutBody(piece.Index, body); err != nil {
				return err
			}
			body = nil
		}
	}
}
