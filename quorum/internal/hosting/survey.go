package hosting

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum/internal/hosting/replicaspb"
	"github.com/warrenmq/warren/quorum/internal/replica"
	"github.com/warrenmq/warren/quorum/internal/survey"
	"github.com/warrenmq/warren/quorum/internal/wal"
	"github.com/warrenmq/warren/router"
)

// surveyTimeout is how long nodes get to answer. They keep what they have replayed, so a later survey gets further.
const surveyTimeout = 30 * time.Second

// Survey asks the nodes that are up about their copies of some queues. A node that is up and does not answer in
// time gives copies whose state is unknown, so that it is never taken for one that is down.
func (r *Reconciler) Survey(ctx context.Context, queues []*router.Queue) map[router.QueueID][]survey.Copy {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	asked := map[cluster.NodeID][]*router.Queue{}
	for _, q := range queues {
		for _, node := range survey.Holders(q) {
			asked[node] = append(asked[node], q)
		}
	}
	var mu sync.Mutex
	var calls sync.WaitGroup
	copies := map[router.QueueID][]survey.Copy{}
	for node, its := range asked {
		if !r.config.Node.Peers.Peer(node).Alive {
			continue
		}
		calls.Go(func() {
			answers, err := r.surveyNode(ctx, node, its)
			if err != nil || len(answers) != len(its) {
				r.config.Logger.Debug("a node does not say what it has of stopped queues", "peer", node, "error", err)
				answers = make([]survey.Copy, len(its))
			}
			mu.Lock()
			defer mu.Unlock()
			for i, q := range its {
				answers[i].Replica, _ = q.ReplicaOn(node)
				copies[q.ID] = append(copies[q.ID], answers[i])
			}
		})
	}
	calls.Wait()
	return copies
}

func (r *Reconciler) surveyNode(ctx context.Context, node cluster.NodeID, queues []*router.Queue) (copies []survey.Copy, err error) {
	request := new(replicaspb.SurveyRequest)
	for _, q := range queues {
		request.Queues = append(request.Queues, &replicaspb.SurveyRequest_Queue{Id: uint64(q.ID), PlacementIndex: q.PlacementIndex})
	}
	if node == r.self {
		return r.describeCopies(ctx, request)
	}
	conn, err := r.config.Node.Peers.Conn(node)
	if err != nil {
		return nil, err
	}
	response, err := replicaspb.NewReplicasClient(conn).Survey(ctx, request)
	if err == nil {
		err = cbor.Unmarshal(response.Copies, &copies)
	}
	return copies, err
}

func (s *server) Survey(ctx context.Context, request *replicaspb.SurveyRequest) (*replicaspb.SurveyResponse, error) {
	copies, err := s.reconciler.describeCopies(ctx, request)
	if err != nil {
		return nil, err
	}
	encoded, err := cbor.Marshal(copies)
	return &replicaspb.SurveyResponse{Copies: encoded}, err
}

func (r *Reconciler) describeCopies(ctx context.Context, request *replicaspb.SurveyRequest) ([]survey.Copy, error) {
	copies := make([]survey.Copy, len(request.Queues))
	for i, asked := range request.Queues {
		q := r.config.Router.View().QueueByID(router.QueueID(asked.Id))
		if q == nil || q.PlacementIndex != asked.PlacementIndex || !r.Started() {
			continue
		}
		if err := r.reading.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		copies[i] = r.describeCopy(q)
		r.reading.Release(1)
	}
	return copies, nil
}

// describeCopy may read the replica's whole log. A failure to do so makes the copy unreadable, unless the
// replica is known to be damaged: only an operator may give such a copy up.
func (r *Reconciler) describeCopy(q *router.Queue) (c survey.Copy) {
	self, _ := q.ReplicaOn(r.self)
	key, d := keyOf(q.ID, self), r.config.Replicas.Durable(q.ID)
	var contents replica.Contents
	var store *wal.Store
	var err error
	switch fault := r.repairer.fault(key); {
	case d != nil && d.Self == self && d.Generation() == q.Revival.Generation && d.Group() != nil && !d.Halted():
		c.State, c.Voters, c.Led = survey.Running, d.Group().Voters(), d.Group().Status().Leader != 0
		if c.Led {
			return c
		}
		store = d.Store
		contents, err = d.ReadContents()
	case errors.Is(fault, wal.ErrSuspect) && !r.repairer.replacing(key):
		c.State, store = survey.Suspect, r.stores.log.Store(key)
		contents, err = replica.ReadContents(store)
	case isDamage(fault):
		return survey.Copy{State: survey.Damaged}
	case r.repairer.faultLasts(key):
		return survey.Copy{State: survey.Unreadable}
	default:
		return c
	}
	if err == nil {
		c.Term, c.Index, err = cluster.LastEntry(store)
	}
	switch {
	case err == nil:
	case c.State == survey.Suspect:
		return survey.Copy{State: survey.Damaged}
	case r.config.Replicas.Durable(q.ID) != d || d.Group().Status().Leader != 0: // the log has changed under the replay
		return survey.Copy{}
	default:
		r.config.Logger.Warn("cannot read what a stopped queue holds", "queue", q.ID, "error", err)
		return survey.Copy{State: survey.Unreadable}
	}
	c.Depth, c.LastChange = contents.Depth, contents.LastChange
	return c
}

func isDamage(err error) bool {
	_, damaged := errors.AsType[*wal.DamageError](err)
	return damaged || errors.Is(err, wal.ErrSuspect) || errors.Is(err, wal.ErrBroken)
}

// readContents leaves out a group that has a majority, and is only slow to elect: it is about to read its log anyway.
func (r *Reconciler) readContents(id router.QueueID) {
	d := r.config.Replicas.Durable(id)
	if d == nil || d.Group() == nil || !d.Group().Leaderless() || r.reading.Acquire(r.config.Tasks.Context(), 1) != nil {
		return
	}
	defer r.reading.Release(1)
	if _, err := d.ReadContents(); err != nil {
		r.config.Logger.Warn("cannot read what a stopped queue holds", "queue", id, "error", err)
	}
}
