package hosting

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
	"github.com/warrenmq/warren/quorum/internal/hosting/replicaspb"
	"github.com/warrenmq/warren/quorum/internal/survey"
	"github.com/warrenmq/warren/quorum/internal/wal"
	"github.com/warrenmq/warren/router"
)

// fetchTimeout is how long a peer that seems alive gets to send one entry.
const fetchTimeout = 10 * time.Second

// refusals are the answers of which a peer is certain.
var refusals = map[replicaspb.FetchResponse_Refusal]error{
	replicaspb.FetchResponse_ABSENT:   wal.ErrNoBody,
	replicaspb.FetchResponse_DAMAGED:  wal.ErrLost,
	replicaspb.FetchResponse_UNNEEDED: wal.ErrUnneeded,
}

// A fetcher gets good copies of damaged entries from other nodes.
type fetcher struct {
	config  Config
	started func() bool
}

// fetch asks a queue's other replicas in turn for an entry that is damaged here.
func (f fetcher) fetch(want wal.Want) ([]byte, error) {
	// An outdated list of replicas could leave out the one that has a good copy.
	if !f.started() {
		return nil, errors.New("the node has yet to learn where the queue's replicas are")
	}
	q := f.config.Router.View().QueueByID(router.QueueID(want.Group))
	if q == nil {
		return nil, errors.New("the queue is gone")
	}
	if givenUp(q, cluster.ReplicaID{Node: f.config.Node.ID(), Number: want.Replica}) {
		return nil, errors.New("the queue has been revived without this replica")
	}
	var refused []error
	for _, node := range otherNodes(q, f.config.Node.ID()) {
		data, err := f.fetchFrom(node, q.Revival.Generation, want)
		if err == nil || errors.Is(err, wal.ErrUnneeded) {
			return data, err
		}
		refused = append(refused, err)
	}
	return nil, wal.Tally(want, refused)
}

// givenUp reports whether a replica belongs to a generation before the queue's present one.
func givenUp(q *router.Queue, id cluster.ReplicaID) bool {
	return id.Number < q.Revival.Index && !slices.Contains(q.Replicas, id) && !slices.Contains(q.Leaving, id)
}

// otherNodes returns the other nodes that may hold some of a queue.
func otherNodes(q *router.Queue, self cluster.NodeID) []cluster.NodeID {
	return slices.DeleteFunc(survey.Holders(q), func(node cluster.NodeID) bool { return node == self })
}

func (f fetcher) fetchFrom(node cluster.NodeID, generation uint64, want wal.Want) ([]byte, error) {
	if peer := f.config.Node.Peers.Peer(node); peer.Banned {
		return nil, wal.ErrNoBody
	} else if !peer.Alive {
		return nil, fmt.Errorf("node %s is out of touch", node)
	}
	conn, err := f.config.Node.Peers.Conn(node)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(f.config.Tasks.Context(), fetchTimeout)
	defer cancel()
	stream, err := replicaspb.NewReplicasClient(conn).Fetch(ctx, &replicaspb.FetchRequest{
		Queue: want.Group, Generation: generation, Index: want.Index, Term: want.Term, Whole: want.Whole,
	})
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
		case response.Refusal != replicaspb.FetchResponse_NONE:
			return nil, cmp.Or(refusals[response.Refusal], fmt.Errorf("node %s refuses for an unknown reason", node))
		}
		data = append(data, response.Data...)
	}
}

func (s *server) Fetch(request *replicaspb.FetchRequest, stream replicaspb.Replicas_FetchServer) error {
	data, err := s.readForPeer(request)
	for refusal, meaning := range refusals {
		if errors.Is(err, meaning) {
			return stream.Send(&replicaspb.FetchResponse{Refusal: refusal})
		}
	}
	if err != nil {
		return status.Error(codes.Unavailable, err.Error())
	}
	for piece := range slices.Chunk(data, shipmentBytes) {
		if err := stream.Send(&replicaspb.FetchResponse{Data: piece}); err != nil {
			return err
		}
	}
	return nil
}

// readForPeer answers only from replicas of the generation that asks.
func (s *server) readForPeer(request *replicaspb.FetchRequest) ([]byte, error) {
	id := router.QueueID(request.Queue)
	q := cmp.Or(s.reconciler.config.Router.View().QueueByID(id), new(router.Queue))
	if q.Revival.Generation != request.Generation {
		return nil, fmt.Errorf("the queue is in generation %d here, not %d", q.Revival.Generation, request.Generation)
	}
	want := wal.Want{Group: request.Queue, Index: request.Index, Term: request.Term, Whole: request.Whole}
	return s.log.ReadForPeer(want, func(key wal.Key) (applied uint64, ok bool) {
		if d := s.replicas.Durable(id); d != nil && d.Self.Number == key.Replica {
			applied = d.Applied()
		}
		return applied, !givenUp(q, cluster.ReplicaID{Node: s.reconciler.self, Number: key.Replica})
	})
}
