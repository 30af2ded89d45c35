package router

import "slices"

// maxEdgeKeys is how many binding keys an Edge names.
const maxEdgeKeys = 5

// A GraphNode is a node of a Graph: a queue or an exchange. An exchange that an argument names may not exist.
type GraphNode struct {
	Name    string
	IsQueue bool
}

// An EdgeKind says what takes messages from one place to another.
type EdgeKind string

// The kinds.
const (
	ByBinding    EdgeKind = "binding"
	ByAlternate  EdgeKind = "alternate"
	ByDeadLetter EdgeKind = "dead_letter"
)

// An Edge stands for all routes of one kind from one node to another.
type Edge struct {
	From, To GraphNode
	Kind     EdgeKind
	Count    int
	Keys     []string // of the first few bindings, or the dead-letter key
}

// A Graph is the graph of the routes that messages can take through a vhost, or through a part of it.
type Graph struct {
	Places    []GraphNode
	Edges     []*Edge
	Truncated bool
}

// Graph maps at most limit places of a vhost. With a focus, those are the places from which a message can
// come to it or to which one can go on, nearest first. Without, it leaves out built-in exchanges that nothing uses.
func (v *View) Graph(vhost string, focus *GraphNode, limit int) Graph {
	edges := v.edges(vhost)
	down, up := map[GraphNode][]GraphNode{}, map[GraphNode][]GraphNode{}
	for _, e := range edges {
		down[e.From], up[e.To] = append(down[e.From], e.To), append(up[e.To], e.From)
	}
	var graph Graph
	shown := map[GraphNode]bool{}
	show := func(p GraphNode) {
		if !shown[p] && len(shown) == limit {
			graph.Truncated = true
		} else if !shown[p] {
			shown[p], graph.Places = true, append(graph.Places, p)
		}
	}
	if focus != nil {
		breadthFirst(*focus, down, up, show)
	} else {
		for _, e := range edges {
			show(e.From)
			show(e.To)
		}
		for x := range v.Exchanges(vhost) {
			if x.Name != "" && !Reserved(x.Name) {
				show(GraphNode{Name: x.Name})
			}
		}
		for q := range v.QueuesIn(vhost) {
			show(GraphNode{q.Name, true})
		}
	}
	graph.Edges = slices.DeleteFunc(edges, func(e *Edge) bool { return !shown[e.From] || !shown[e.To] })
	return graph
}

// breadthFirst searches upstream and downstream at once. A path never changes its direction.
func breadthFirst(focus GraphNode, down, up map[GraphNode][]GraphNode, visit func(GraphNode)) {
	type position struct {
		GraphNode
		upstream bool
	}
	pending := []position{{focus, false}, {focus, true}}
	seen := map[position]bool{pending[0]: true, pending[1]: true}
	for ; len(pending) > 0; pending = pending[1:] {
		at, neighbours := pending[0], down
		visit(at.GraphNode)
		if at.upstream {
			neighbours = up
		}
		for _, p := range neighbours[at.GraphNode] {
			if next := (position{p, at.upstream}); !seen[next] {
				seen[next], pending = true, append(pending, next)
			}
		}
	}
}

// edges has only those of the default exchange's bindings that a dead-letter key names: every queue has one.
func (v *View) edges(vhost string) (edges []*Edge) {
	type ends struct {
		from, to GraphNode
		kind     EdgeKind
	}
	merged := map[ends]*Edge{}
	add := func(from, to GraphNode, kind EdgeKind, key string) {
		e := merged[ends{from, to, kind}]
		if e == nil {
			e = &Edge{From: from, To: to, Kind: kind}
			merged[ends{from, to, kind}], edges = e, append(edges, e)
		}
		e.Count++
		if key != "" && len(e.Keys) < maxEdgeKeys && !slices.Contains(e.Keys, key) {
			e.Keys = append(e.Keys, key)
		}
	}
	for x := range v.Exchanges(vhost) {
		for b := range x.Bindings() {
			add(GraphNode{Name: x.Name}, GraphNode{b.Destination, !b.ToExchange}, ByBinding, b.Key)
		}
		if name, has := x.Alternate(); has && x.Name != "" {
			add(GraphNode{Name: x.Name}, GraphNode{Name: name}, ByAlternate, "")
		}
	}
	for q := range v.QueuesIn(vhost) {
		s := &q.Settings
		if !s.DeadLetter {
			continue
		}
		add(GraphNode{q.Name, true}, GraphNode{Name: s.DeadLetterExchange}, ByDeadLetter, s.DeadLetterKey)
		target := GraphNode{s.DeadLetterKey, true}
		if s.DeadLetterExchange == "" && v.queueNamed(vhost, target.Name) != nil && merged[ends{GraphNode{}, target, ByBinding}] == nil {
			add(GraphNode{}, target, ByBinding, target.Name)
		}
	}
	return edges
}
