package router

import (
	"fmt"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router/internal/match"
)

const (
	maxEdgeKeys      = 5   // how many bindings an Edge describes
	maxConditionText = 200 // characters for one binding of a headers exchange
)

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
	Headers  []string // what the first few bindings of a headers exchange ask for
}

// A Graph is the graph of the routes that messages can take through a vhost, or through a part of it.
type Graph struct {
	Places    []GraphNode
	Edges     []*Edge
	Truncated bool
}

// Graph maps at most limit places of a vhost. With a focus, those are the places from which a message can
// come to it or to which one can go on, nearest first. Without, it leaves out built-in exchanges that nothing uses.
// A queue that no binding leads to is drawn from the default exchange, which is the only one that reaches it.
func (v *View) Graph(vhost string, focus *GraphNode, limit int) Graph {
	edges := v.edges(vhost)
	down, up := map[GraphNode][]GraphNode{}, map[GraphNode][]GraphNode{}
	for _, e := range edges {
		down[e.From], up[e.To] = append(down[e.From], e.To), append(up[e.To], e.From)
	}
	var byName []*Edge
	for q := range v.QueuesIn(vhost) {
		if p := (GraphNode{q.Name, true}); len(up[p]) == 0 && !q.Coordinates() {
			byName = append(byName, &Edge{To: p, Kind: ByBinding, Count: 1})
		}
	}
	edges = append(edges, byName...)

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
		// The search does not follow these: a dead letter that passes the default exchange goes to one queue, not to all.
		for _, e := range byName {
			if e.From == *focus || shown[e.To] {
				show(e.From)
				show(e.To)
			}
		}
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
	add := func(from, to GraphNode, kind EdgeKind, key string) *Edge {
		e := merged[ends{from, to, kind}]
		if e == nil {
			e = &Edge{From: from, To: to, Kind: kind}
			merged[ends{from, to, kind}], edges = e, append(edges, e)
		}
		e.Count++
		if key != "" && len(e.Keys) < maxEdgeKeys && !slices.Contains(e.Keys, key) {
			e.Keys = append(e.Keys, key)
		}
		return e
	}
	for x := range v.Exchanges(vhost) {
		for b := range x.Bindings() {
			e := add(GraphNode{Name: x.Name}, GraphNode{b.Destination, !b.ToExchange}, ByBinding, b.Key)
			if x.settings.matchAs == headersType && len(e.Headers) < maxEdgeKeys {
				e.Headers = append(e.Headers, headersCondition(b.Arguments))
			}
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

// headersCondition says what a binding of a headers exchange asks for: "format=pdf and lang=en".
func headersCondition(arguments field.Table) string {
	terms, anyOne := match.Terms(arguments)
	conjunction, withoutTerms := " and ", "every message"
	if anyOne {
		conjunction, withoutTerms = " or ", "no message"
	}
	if len(terms) == 0 {
		return withoutTerms
	}
	texts := make([]string, len(terms))
	for i, term := range terms {
		texts[i] = "has " + term.Name
		if !term.Value.IsVoid() {
			texts[i] = term.Name + "=" + term.Value.String()
		}
	}
	return fmt.Sprintf("%.*s", maxConditionText, strings.Join(texts, conjunction))
}
