package router

import "slices"

// maxEdgeKeys is how many binding keys an Edge names.
const maxEdgeKeys = 5

// A Place is a node of a Chart: a queue or an exchange. An exchange that an argument names may not exist.
type Place struct {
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
	From, To Place
	Kind     EdgeKind
	Count    int
	Keys     []string // of the first few bindings, or the dead-letter key
}

// A Chart is the graph of the routes that messages can take through a vhost, or through a part of it.
type Chart struct {
	Places    []Place
	Edges     []*Edge
	Truncated bool
}

// Chart maps at most limit places of a vhost. With a focus, those are the places from which a message can
// come to it or to which one can go on, nearest first. Without, it leaves out built-in exchanges that nothing uses.
func (v *View) Chart(vhost string, focus *Place, limit int) Chart {
	edges := v.edges(vhost)
	down, up := map[Place][]Place{}, map[Place][]Place{}
	for _, e := range edges {
		down[e.From], up[e.To] = append(down[e.From], e.To), append(up[e.To], e.From)
	}
	var graph Chart
	shown := map[Place]bool{}
	show := func(p Place) {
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
				show(Place{Name: x.Name})
			}
		}
		for q := range v.QueuesIn(vhost) {
			show(Place{q.Name, true})
		}
	}
	graph.Edges = slices.DeleteFunc(edges, func(e *Edge) bool { return !shown[e.From] || !shown[e.To] })
	return graph
}

// breadthFirst searches upstream and downstream at once. A path never changes its direction.
func breadthFirst(focus Place, down, up map[Place][]Place, visit func(Place)) {
	type position struct {
		Place
		upstream bool
	}
	pending := []position{{focus, false}, {focus, true}}
	seen := map[position]bool{pending[0]: true, pending[1]: true}
	for ; len(pending) > 0; pending = pending[1:] {
		at, neighbours := pending[0], down
		visit(at.Place)
		if at.upstream {
			neighbours = up
		}
		for _, p := range neighbours[at.Place] {
			if next := (position{p, at.upstream}); !seen[next] {
				seen[next], pending = true, append(pending, next)
			}
		}
	}
}

// edges has only those of the default exchange's bindings that a dead-letter key names: every queue has one.
func (v *View) edges(vhost string) (edges []*Edge) {
	type ends struct {
		from, to Place
		kind     EdgeKind
	}
	merged := map[ends]*Edge{}
	add := func(from, to Place, kind EdgeKind, key string) {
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
			add(Place{Name: x.Name}, Place{b.Destination, !b.ToExchange}, ByBinding, b.Key)
		}
		if name, has := x.Alternate(); has && x.Name != "" {
			add(Place{Name: x.Name}, Place{Name: name}, ByAlternate, "")
		}
	}
	for q := range v.QueuesIn(vhost) {
		s := &q.Settings
		if !s.DeadLetter {
			continue
		}
		add(Place{q.Name, true}, Place{Name: s.DeadLetterExchange}, ByDeadLetter, s.DeadLetterKey)
		target := Place{s.DeadLetterKey, true}
		if s.DeadLetterExchange == "" && v.queueNamed(vhost, target.Name) != nil && merged[ends{Place{}, target, ByBinding}] == nil {
			add(Place{}, target, ByBinding, target.Name)
		}
	}
	return edges
}
