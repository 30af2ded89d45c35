package admin

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/admin/internal/diagnosis"
	"github.com/warrenmq/warren/admin/internal/nodestats"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
)

// revivalHandlers list the stopped queues, and revive them.
type revivalHandlers struct {
	stats   clusterStats
	reviver *quorum.Reviver
}

// surveyTimeout is how long a diagnosis waits for nodes to say what they have of stopped queues.
const surveyTimeout = 5 * time.Second

type stoppedQueue struct {
	Vhost string `json:"vhost"`
	Name  string `json:"name"`
	*stoppage
	Cause      string    `json:"cause"`
	Summary    string    `json:"summary"`
	Down       []string  `json:"nodes_down"`
	Unreadable []string  `json:"nodes_unreadable"`
	Survivor   *survivor `json:"survivor"`
}

func (q *stoppedQueue) Key() (vhost, name string) { return q.Vhost, q.Name }

type survivor struct {
	Node string `json:"node"`
	*lastKnownDepth
	LastChangeAt int64 `json:"last_change_at"`
	Suspect      bool  `json:"suspect"`
}

func newStoppedQueue(o *quorum.Outage) *stoppedQueue {
	finding := diagnosis.OfOutage(o)
	q := &stoppedQueue{Vhost: o.Queue.Vhost, Name: o.Queue.Name, Cause: finding.Cause, Summary: finding.Text}
	q.Down, q.Unreadable = append([]string{}, o.Down...), append([]string{}, o.Unreadable...)
	if s := o.Survivor; s != nil {
		q.Survivor = &survivor{s.Node, newLastKnownDepth(&s.Holds), milliseconds(s.LastChange), s.Suspect}
	}
	return q
}

// stoppedIn returns the stopped queues of the path's vhost, or of all that the caller can see.
func (h revivalHandlers) stoppedIn(c *call) ([]*router.Queue, error) {
	stopped, complete := h.stats.availability().Stopped()
	if !complete {
		return nil, unavailable("this node has only just started, and cannot tell yet which queues are stopped")
	}
	return slices.DeleteFunc(stopped, func(q *router.Queue) bool { return !c.selects("vhost", q.Vhost) || !c.may(contentsScope, q.Vhost) }), nil
}

func (h revivalHandlers) list(c *call) error {
	records, err := h.stoppedIn(c)
	if err != nil {
		return err
	}
	answers, _ := h.stats.collectQueues(c, nodestats.Question{}, 0, records...)
	depths := answers.LastKnown()
	return sendList(c, each(h.reviver.Examine(c.ctx, records), func(o quorum.Outage) *stoppedQueue {
		q := newStoppedQueue(&o)
		q.stoppage = h.stats.stoppageOf(o.Queue, depths[o.Queue.ID])
		return q
	}))
}

// examineStopped finds out why those of some queues that are stopped are so.
func examineStopped(c *call, reviver *quorum.Reviver, queues []*queue) map[router.QueueID]*quorum.Outage {
	var records []*router.Queue
	for _, q := range queues {
		if q.stoppage != nil {
			records = append(records, q.record)
		}
	}
	ctx, cancel := context.WithTimeout(c.ctx, surveyTimeout)
	defer cancel()
	outages := map[router.QueueID]*quorum.Outage{}
	for _, o := range reviver.Examine(ctx, records) {
		outages[o.Queue.ID] = &o
	}
	return outages
}

// A revivalRequest changes nothing unless it says confirm.
type revivalRequest struct {
	Confirm    boolean `json:"confirm"`
	EvenIfDown boolean `json:"even_if_down"`
	AllowEmpty boolean `json:"allow_empty"`
}

type revivalAnswer struct {
	Risks  string          `json:"risks"`
	Queues []*queueRevival `json:"queues"`
}

type queueRevival struct {
	*stoppedQueue
	Forecast string `json:"forecast,omitempty"`
	// Refusal says why the request does not revive the queue. Needs is the field of a request that would, if there is one.
	Refusal string `json:"refusal,omitempty"`
	Needs   string `json:"needs,omitempty"`
	Revived bool   `json:"revived"`
	Running bool   `json:"running"`
}

var consentFields = map[quorum.Obstacle]string{quorum.NodesAreDown: "even_if_down", quorum.WouldBeEmpty: "allow_empty"}

func newQueueRevival(r *quorum.Revival, consent quorum.Consent) *queueRevival {
	obstacle := r.Obstacle(consent)
	q := &queueRevival{
		stoppedQueue: newStoppedQueue(&r.Outage), Refusal: diagnosis.OfObstacle(&r.Outage, obstacle), Needs: consentFields[obstacle],
		Revived: r.Revived, Running: r.Running,
	}
	if obstacle != quorum.HasMajority {
		q.Forecast = diagnosis.Forecast(&r.Outage)
	} else {
		q.Summary = q.Refusal
	}
	return q
}

func (h revivalHandlers) reviveAll(c *call) error {
	records, err := h.stoppedIn(c)
	if err != nil {
		return err
	}
	answer, _, err := h.revive(c, records)
	if err != nil {
		return err
	}
	return send(c, answer)
}

func (h revivalHandlers) reviveOne(c *call) error {
	record, err := findQueue(c)
	if err != nil {
		return err
	}
	if len(record.Replicas) == 0 {
		return badRequest("%s is not replicated, so it ends with its node and cannot be revived", record)
	}
	answer, confirmed, err := h.revive(c, []*router.Queue{record})
	if err != nil {
		return err
	}
	if q := answer.Queues[0]; confirmed && q.Needs != "" {
		return badRequest("%s is not revived. %s To revive it all the same, set %s, or give warren ctl --%s.",
			record, q.Refusal, q.Needs, strings.ReplaceAll(q.Needs, "_", "-"))
	} else if confirmed && !q.Revived {
		return badRequest("%s is not revived. %s", record, q.Refusal)
	}
	return send(c, answer)
}

func (h revivalHandlers) revive(c *call, records []*router.Queue) (answer revivalAnswer, confirmed bool, err error) {
	request, err := read[revivalRequest](c)
	if err != nil {
		return answer, false, err
	}
	confirmed, consent := bool(request.Confirm), quorum.Consent{EvenIfDown: bool(request.EvenIfDown), AllowEmpty: bool(request.AllowEmpty)}
	var revivals []quorum.Revival
	if confirmed {
		revivals, err = h.reviver.Revive(c.ctx, records, consent)
	} else {
		revivals = each(h.reviver.Examine(c.ctx, records), func(o quorum.Outage) quorum.Revival { return quorum.Revival{Outage: o} })
	}
	answer = revivalAnswer{Risks: diagnosis.RevivalRisks, Queues: []*queueRevival{}}
	for i := range revivals {
		q := newQueueRevival(&revivals[i], consent)
		if confirmed && !q.Revived && q.Refusal == "" {
			q.Refusal = "It was deleted or given other replicas meanwhile."
		}
		answer.Queues = append(answer.Queues, q)
	}
	return answer, confirmed, err
}
