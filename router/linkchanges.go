package router

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/warrenmq/warren/internal/tree"
	"github.com/warrenmq/warren/router/linkspec"
)

// VhostsWithOtherLinks lists the vhosts, deleted ones too, whose links may not be those that they had in an older
// view: their parameters differ, or which of their exchanges and queues are federated, or the cluster's name.
// It costs about as much as the changes between the views did, and a reading of the upstreams where a queue has come or gone.
// It costs nothing where there are no parameters.
func (v *View) VhostsWithOtherLinks(old *View) []string {
	if v.parameterLoad.count+old.parameterLoad.count == 0 {
		return nil
	}
	changed := map[string]bool{}
	for d := range tree.Diff(old.vhosts, v.vhosts) {
		before, after := old.vhost(d.Key), v.vhost(d.Key)
		if before.parameters.byID != after.parameters.byID || v.hasUpstreams(d.Key) && federatedExchangesDiffer(before, after) {
			changed[d.Key] = true
		}
	}
	parsed := map[string]*Upstreams{}
	isListed := func(q *Queue) bool {
		if parsed[q.Vhost] == nil {
			parsed[q.Vhost] = v.Upstreams(q.Vhost)
		}
		return parsed[q.Vhost].byQueue[q.Name] != nil
	}
	for d := range tree.Diff(old.queues, v.queues) {
		q := cmp.Or(d.Old, d.New)
		if changed[q.Vhost] || !v.hasUpstreams(q.Vhost) {
			continue
		}
		comesOrGoes := d.Old == nil || d.New == nil || d.Old.Name != d.New.Name
		if d.Old.federation() != d.New.federation() || comesOrGoes && isListed(q) {
			changed[q.Vhost] = true
		}
	}
	if !bytes.Equal(old.GlobalParameter("cluster_name"), v.GlobalParameter("cluster_name")) {
		for name, host := range v.vhosts.All {
			if host.parameters.byID.Len() > 0 {
				changed[name] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(changed))
}

func (v *View) hasUpstreams(vhost string) bool {
	for range v.Parameters(vhost, linkspec.UpstreamComponent) {
		return true
	}
	return false
}

// A federation is what an exchange's or a queue's links depend on. It is zero for one that is absent or not federated.
type federation struct {
	choice       UpstreamChoice
	name         string
	createdIndex uint64
}

func (q *Queue) federation() federation {
	if q == nil {
		return federation{}
	}
	if choice, federated := q.Upstreams(); federated {
		return federation{choice, q.Name, q.createdIndex}
	}
	return federation{}
}

func (x *Exchange) federation() federation {
	if x == nil {
		return federation{}
	}
	if choice, federated := x.Upstreams(); federated {
		return federation{choice, x.Name, x.createdIndex}
	}
	return federation{}
}

func federatedExchangesDiffer(before, after *vhost) bool {
	for d := range tree.Diff(before.exchanges, after.exchanges) {
		if d.Old.federation() != d.New.federation() {
			return true
		}
	}
	return false
}
