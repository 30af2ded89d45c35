package router

import (
	"slices"

	"github.com/warrenmq/warren/internal/pattern"
	"github.com/warrenmq/warren/router/linkspec"
)

// An Upstream is a parameter's value as a link uses it: with the overrides of the set that has named it, if any.
type Upstream struct {
	linkspec.Upstream
	Parameter *Parameter
	// SetIndex is the ChangedIndex of that set, or 0.
	SetIndex uint64
}

// Upstreams are those of one vhost in one view. They are not safe for concurrent use.
type Upstreams struct {
	view  *View
	vhost string
	// An upstream that lists queues is for those alone, and is not in forPolicies. Otherwise a policy for all upstreams
	// would federate exchanges with it as well, and those queues would get each message twice.
	forPolicies []Upstream
	byQueue     map[string][]Upstream
	chosen      map[UpstreamChoice][]Upstream
}

// Upstreams parses a vhost's upstreams.
func (v *View) Upstreams(vhost string) *Upstreams {
	known := &Upstreams{view: v, vhost: vhost, byQueue: map[string][]Upstream{}, chosen: map[UpstreamChoice][]Upstream{}}
	for p := range v.Parameters(vhost, linkspec.UpstreamComponent) {
		spec, err := linkspec.ParseUpstream(vhost, p.Value)
		if err != nil { // none that fails is stored
			continue
		}
		u := Upstream{Upstream: spec, Parameter: p}
		if len(spec.Queues) == 0 {
			known.forPolicies = append(known.forPolicies, u)
		}
		for _, name := range spec.Queues {
			known.byQueue[name] = append(known.byQueue[name], u)
		}
	}
	return known
}

// Empty reports whether there are none.
func (known *Upstreams) Empty() bool { return len(known.forPolicies)+len(known.byQueue) == 0 }

// OfExchange returns those that an exchange is federated with.
func (known *Upstreams) OfExchange(x *Exchange) []Upstream {
	if choice, federated := x.Upstreams(); federated && x.Name != "" {
		return known.ChosenBy(choice)
	}
	return nil
}

// OfQueue returns those that a queue is federated with. An exclusive queue is one connection's own, so it has no namesake to share work with.
func (known *Upstreams) OfQueue(q *Queue) (list []Upstream) {
	if q.federable() {
		list = slices.Clone(known.byQueue[q.Name])
	}
	if choice, federated := q.Upstreams(); federated {
		list = append(list, known.ChosenBy(choice)...)
	}
	return slices.DeleteFunc(list, func(u Upstream) bool { return q.Exclusive && u.Queue == "" })
}

// ChosenBy leaves out a name that no upstream has, as it may be set later.
func (known *Upstreams) ChosenBy(choice UpstreamChoice) []Upstream {
	list, seen := known.chosen[choice]
	if seen {
		return list
	}
	switch {
	case choice.Key == UpstreamKey:
		list = known.named(func(name string) bool { return name == choice.Value })
	case choice.Key == UpstreamPatternKey:
		p := pattern.New(choice.Value)
		list = known.named(func(name string) bool {
			matches, _ := p.Match(name) // one that takes too long does not match
			return matches
		})
	case choice.Value == linkspec.AllUpstreams:
		list = known.forPolicies
	default:
		list = known.InSet(known.view.Parameter(known.vhost, linkspec.UpstreamSetComponent, choice.Value))
	}
	known.chosen[choice] = list
	return list
}

func (known *Upstreams) named(matches func(name string) bool) []Upstream {
	return slices.DeleteFunc(slices.Clone(known.forPolicies), func(u Upstream) bool { return !matches(u.Parameter.Name) })
}

// InSet returns the members of a valid set, which may be nil.
func (known *Upstreams) InSet(set *Parameter) (list []Upstream) {
	if set == nil {
		return nil
	}
	members, _ := linkspec.ParseUpstreamSet(set.Value)
	for _, member := range members {
		for _, u := range known.named(func(name string) bool { return name == member.Upstream }) {
			u.Upstream, u.SetIndex = member.Override(u.Upstream), set.ChangedIndex
			list = append(list, u)
		}
	}
	return list
}
