package admin

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/bridge"
	"github.com/warrenmq/warren/router"
)

// linkEdge is the kind of an edge that a link makes.
const linkEdge router.EdgeKind = "link"

// drawLinks finds the links that have an end in the vhost, for as long as the map has room for their ends. With a
// focus, one end must be on the map already. It adds to the graph the ends that are its kind of place, and returns
// the others.
func (h linkHandlers) drawLinks(c *call, graph *router.Graph, focused bool, limit int) (others []mapNode, edges []edge) {
	drawn := map[string]bool{}
	for _, p := range graph.Places {
		drawn[mapNodeID(p)] = true
	}
	isDrawn := func(end bridge.End) bool { return drawn[endMapNode(c, end).ID] }
	var links []bridge.Link
	for _, l := range h.links.Links() {
		if !inVhost(l.From, c.vhost()) && !inVhost(l.To, c.vhost()) || !c.may(contentsScope, l.Vhost) {
			continue
		}
		absent := slices.DeleteFunc([]bridge.End{l.From, l.To}, isDrawn)
		if focused && len(absent) == 2 {
			continue
		}
		if len(drawn)+len(absent) > limit || len(links) == limit {
			graph.Truncated = true
			continue
		}
		links = append(links, l)
		for _, end := range absent {
			node := endMapNode(c, end)
			switch {
			case drawn[node.ID]: // the link's other end
			case node.Kind == remoteKind || node.Missing:
				others = append(others, node)
			default:
				graph.Places = append(graph.Places, router.GraphNode{Name: node.Name, IsQueue: end.Queue != ""})
			}
			drawn[node.ID] = true
		}
	}
	return others, each(h.statusesOf(c, links), func(l linkStatus) edge {
		return edge{From: endMapNode(c, l.From).ID, To: endMapNode(c, l.To).ID, Kind: linkEdge, Count: 1, Keys: []string{}, Link: new(newLink(l))}
	})
}

func inVhost(end bridge.End, vhost string) bool { return end.Local() && end.Vhost == vhost }

// remoteKind is that of a place in another broker or vhost, and of a whole vhost.
const remoteKind = "remote"

// endMapNode has no readings.
func endMapNode(c *call, end bridge.End) mapNode {
	switch {
	case !inVhost(end, c.vhost()) || end.Queue == "" && end.Exchange == "":
		name := cmp.Or(end.Queue, end.Exchange, "vhost "+end.Vhost)
		return mapNode{ID: "r:" + end.String(), Kind: remoteKind, Name: name, Host: end.Host, Vhost: end.Vhost}
	case end.Queue != "":
		_, err := c.view.Queue(c.vhost(), end.Queue, router.Owner{})
		return mapNode{ID: mapNodeID(router.GraphNode{Name: end.Queue, IsQueue: true}), Kind: "queue", Name: end.Queue, Missing: err != nil}
	}
	return mapNode{ID: mapNodeID(router.GraphNode{Name: end.Exchange}), Kind: "exchange", Name: end.Exchange}
}
