package federation

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/warrenmq/warren/internal/pattern"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/router/linkspec"
)

// An upstream is a parameter's value as a link uses it: with the overrides of the set that has named it, if any.
type upstream struct {
	linkspec.Upstream
	parameter *router.Parameter
	version   string
}

// upstreams are those of one vhost in one view.
type upstreams struct {
	view  *router.View
	vhost string
	all   []upstream
	// byQueue has those that name a queue themselves.
	byQueue map[string][]upstream
	chosen  map[router.UpstreamChoice][]upstream
}

func readUpstreams(view *router.View, vhost string) *upstreams {
	known := &upstreams{view: view, vhost: vhost, byQueue: map[string][]upstream{}, chosen: map[router.UpstreamChoice][]upstream{}}
	for p := range view.Parameters(vhost, linkspec.UpstreamComponent) {
		spec, err := linkspec.ParseUpstream(vhost, p.Value)
		if err != nil { // the router stores none that fails
			continue
		}
		u := upstream{Upstream: spec, parameter: p, version: strconv.FormatUint(p.ChangedIndex, 10)}
		known.all = append(known.all, u)
		for _, name := range spec.Queues {
			known.byQueue[name] = append(known.byQueue[name], u)
		}
	}
	return known
}

func (known *upstreams) ofExchange(x *router.Exchange) []upstream {
	if choice, federated := x.Upstreams(); federated && x.Name != "" {
		return known.chosenBy(choice)
	}
	return nil
}

// ofQueue returns a queue's upstreams. An exclusive queue is one connection's own, so it has no namesake to share work with.
func (known *upstreams) ofQueue(q *router.Queue) (list []upstream) {
	if q.Federable() {
		list = slices.Clone(known.byQueue[q.Name])
	}
	if choice, federated := q.Upstreams(); federated {
		list = append(list, known.chosenBy(choice)...)
	}
	return slices.DeleteFunc(list, func(u upstream) bool { return q.Exclusive && u.Queue == "" })
}

// chosenBy leaves out a name that no upstream has, as it may be set later.
func (known *upstreams) chosenBy(choice router.UpstreamChoice) []upstream {
	list, seen := known.chosen[choice]
	if seen {
		return list
	}
	switch {
	case choice.Key == router.UpstreamKey:
		list = known.named(func(name string) bool { return name == choice.Value })
	case choice.Key == router.UpstreamPatternKey:
		p := pattern.New(choice.Value)
		list = known.named(func(name string) bool {
			matches, _ := p.Match(name) // one that takes too long does not match
			return matches
		})
	case choice.Value == linkspec.AllUpstreams:
		list = known.all
	default:
		list = known.inSet(choice.Value)
	}
	known.chosen[choice] = list
	return list
}

func (known *upstreams) named(matches func(name string) bool) []upstream {
	return slices.DeleteFunc(slices.Clone(known.all), func(u upstream) bool { return !matches(u.parameter.Name) })
}

func (known *upstreams) inSet(name string) (list []upstream) {
	p := known.view.Parameter(known.vhost, linkspec.UpstreamSetComponent, name)
	if p == nil {
		return nil
	}
	members, _ := linkspec.ParseUpstreamSet(p.Value) // the router stores none that fails
	for _, member := range members {
		for _, u := range known.named(func(name string) bool { return name == member.Upstream }) {
			u.Upstream, u.version = member.Override(u.Upstream), fmt.Sprintf("%s/%d", u.version, p.ChangedIndex)
			list = append(list, u)
		}
	}
	return list
}
