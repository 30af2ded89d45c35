package admin

import (
	"maps"
	"slices"

	"github.com/warrenmq/warren/admin/internal/nodestats"
	"github.com/warrenmq/warren/router"
)

// The number of exchanges and queues on a map.
const (
	defaultMapNodes = 100
	maxMapNodes     = 500
)

type topologyMap struct {
	Nodes     []mapNode `json:"nodes"`
	Edges     []edge    `json:"edges"`
	Truncated bool      `json:"truncated"`
}

type mapNode struct {
	ID         string  `json:"id"`
	Kind       string  `json:"kind"`
	Name       string  `json:"name"`
	Host       string  `json:"host,omitempty"` // of a remote place
	Vhost      string  `json:"vhost,omitempty"`
	Type       string  `json:"type,omitempty"`
	Missing    bool    `json:"missing,omitempty"`
	In         float64 `json:"rate_in"`
	Out        float64 `json:"rate_out"`
	Unroutable float64 `json:"rate_unroutable"`
	Returned   float64 `json:"rate_returned"`     // part of Unroutable
	Unbound    bool    `json:"unbound,omitempty"` // an exchange that can pass nothing on
	State      string  `json:"state,omitempty"`
	Messages   *uint64 `json:"messages,omitempty"`
	Delayed    *uint64 `json:"messages_delayed,omitempty"`
	Consumers  *uint64 `json:"consumers,omitempty"`
}

type edge struct {
	From    string          `json:"from"`
	To      string          `json:"to"`
	Kind    router.EdgeKind `json:"kind"`
	Count   int             `json:"count"`
	Keys    []string        `json:"keys"`
	Headers []string        `json:"headers,omitempty"`
	Link    *link           `json:"link,omitempty"`
	// DeadEnd marks dead letters that reach no queue.
	DeadEnd bool `json:"dead_end,omitempty"`
}

func mapNodeID(p router.GraphNode) string {
	if p.IsQueue {
		return "q:" + p.Name
	}
	return "e:" + p.Name
}

// mapFocus is nil if the query names none.
func mapFocus(c *call) (*router.GraphNode, error) {
	switch {
	case c.query.Has("queue"):
		_, err := c.view.Queue(c.vhost(), c.query.Get("queue"), router.Owner{})
		return &router.GraphNode{Name: c.query.Get("queue"), IsQueue: true}, err
	case c.query.Has("exchange"):
		name := exchangeName(c.query.Get("exchange"))
		_, err := c.view.Exchange(c.vhost(), name)
		return &router.GraphNode{Name: name}, err
	}
	return nil, nil
}

func (h routingHandlers) getMap(c *call) error {
	limit, err := c.number("limit", defaultMapNodes, maxMapNodes)
	if err != nil {
		return err
	}
	focus, err := mapFocus(c)
	if err != nil {
		return err
	}
	drawn := c.view.Graph(c.vhost(), focus, int(limit))
	linkEnds, linkEdges := h.links.drawLinks(c, &drawn, focus != nil, int(limit))
	queues := map[string]*router.Queue{}
	for _, p := range drawn.Places {
		if p.IsQueue {
			queues[p.Name], _ = c.view.Queue(c.vhost(), p.Name, router.Owner{}) // the map is drawn from the same view
		}
	}
	answers, leaders := h.stats.collectQueues(c, nodestats.Question{Exchanges: true}, listLeaderTimeout, slices.Collect(maps.Values(queues))...)
	counts := answers.Exchanges()
	return send(c, topologyMap{
		Nodes: append(each(drawn.Places, func(p router.GraphNode) mapNode {
			if p.IsQueue {
				return queueMapNode(p, queues[p.Name], answers, leaders)
			}
			return exchangeMapNode(c, p, counts[nodestats.ExchangeName{Vhost: c.vhost(), Name: p.Name}])
		}), linkEnds...),
		Edges: append(each(drawn.Edges, func(e *router.Edge) edge {
			return edge{
				From: mapNodeID(e.From), To: mapNodeID(e.To), Kind: e.Kind, Count: e.Count, Keys: append([]string{}, e.Keys...), Headers: e.Headers,
				DeadEnd: e.Kind == router.ByDeadLetter && c.view.DeadEndOf(queues[e.From.Name]) != router.NoDeadEnd,
			}
		}), linkEdges...),
		Truncated: drawn.Truncated,
	})
}

func queueMapNode(p router.GraphNode, q *router.Queue, answers nodestats.Answers, leaders nodestats.LeaderReports) mapNode {
	described := mapNode{ID: mapNodeID(p), Kind: "queue", Name: p.Name, Type: string(q.Type), State: stateOf(q, answers, leaders)}
	if leader, known := leaders[q.ID]; known {
		described.In, described.Out = rounded(leader.Published.Rate), rounded(leader.Delivered.Rate)
		described.Messages, described.Delayed = new(leader.Ready.Count+leader.Unacked.Count), &leader.Delayed.Count
		described.Consumers = &leader.Facts.Consumers
	}
	return described
}

func exchangeMapNode(c *call, p router.GraphNode, counts nodestats.Exchange) mapNode {
	described := mapNode{
		ID: mapNodeID(p), Kind: "exchange", Name: p.Name, Missing: true,
		In: rounded(counts.In.Rate), Out: rounded(counts.Out.Rate), Unroutable: rounded(counts.Dropped.Rate + counts.Returned.Rate),
		Returned: rounded(counts.Returned.Rate),
	}
	if x, err := c.view.Exchange(c.vhost(), p.Name); err == nil {
		described.Type, described.Missing = x.Type, false
		described.Unbound = x.Unbound()
	}
	return described
}
