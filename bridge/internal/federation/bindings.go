package federation

import (
	"iter"
	"slices"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
)

// A binding is one of a federated exchange's, as it is repeated upstream.
type binding struct {
	key       string
	arguments field.Table
}

// A bindingSet has each binding once, however many destinations it has here.
type bindingSet map[bindingID]binding

type bindingID struct{ key, arguments string }

// without returns the bindings that the other set does not have.
func (s bindingSet) without(other bindingSet) bindingSet {
	rest := bindingSet{}
	for id, b := range s {
		if _, found := other[id]; !found {
			rest[id] = b
		}
	}
	return rest
}

// A translation turns the bindings of a federated exchange into those that its upstream needs.
type translation struct {
	cluster, vhost, exchange       string
	upstreamCluster, upstreamVhost string
	maxHops                        int64
	// matchesBoundFrom is set if the upstream's all-with-x would ask each message for the header x-bound-from, as RabbitMQ's does.
	matchesBoundFrom bool
}

// of returns the bindings for the inlet with that suffix. They differ from the other inlet's, because RabbitMQ passes
// every unbinding on to its own upstreams, without asking whether an equal binding is left.
func (t *translation) of(bindings iter.Seq[*router.Binding], suffix string) bindingSet {
	set := bindingSet{}
	for b := range bindings {
		path := arrayIn(b.Arguments, router.BoundFromArgument)
		hops := t.hopsAfter(path)
		if hops <= 0 {
			continue
		}
		arguments := b.Arguments.With(router.BoundFromArgument, prepend(field.Table{
			{Name: "cluster-name", Value: field.String(t.cluster)},
			{Name: "vhost", Value: field.String(t.vhost)},
			{Name: "exchange", Value: field.String(t.vhost + ":" + t.exchange + " " + suffix)},
			{Name: "hops", Value: field.Int(hops)},
		}, path))
		if t.matchesBoundFrom && textIn(arguments, "x-match") == "all-with-x" {
			arguments = arguments.With("x-match", field.String("all")) // which matches more, and never less
		}
		set[bindingID{b.Key, string(arguments.Canonical().Append(nil))}] = binding{b.Key, arguments}
	}
	return set
}

// hopsAfter returns over how many more links a binding may go that has come by this path. It goes as far as a message
// could come from, and never back to where it has been, or a ring would keep it alive for ever.
func (t *translation) hopsAfter(path []field.Value) int64 {
	if len(path) == 0 {
		return t.maxHops
	}
	if slices.ContainsFunc(path, t.isUpstream) {
		return 0
	}
	last, _ := path[0].Table()
	return min(max(integerIn(last, "hops"), 1)-1, t.maxHops)
}

func (t *translation) isUpstream(item field.Value) bool {
	hop, _ := item.Table()
	return textIn(hop, "cluster-name") == t.upstreamCluster && textIn(hop, "vhost") == t.upstreamVhost
}
