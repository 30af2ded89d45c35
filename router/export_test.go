package router

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"testing"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/router/internal/match"
)

// PlayNextRelease makes the package a release of level 2, until the returned function is called or the test ends. That
// release has the exchange type x-next, and the queue argument x-next with its policy key, which set MaxLength.
func PlayNextRelease(t *testing.T) (undo func()) {
	level, levels, types, known, keys := highestLevel, introducedAt, exchangeTypes, queueArguments, policyKeys
	undo = func() {
		highestLevel, introducedAt, exchangeTypes, queueArguments, policyKeys = level, levels, types, known, keys
	}
	t.Cleanup(undo)

	highestLevel, exchangeTypes, policyKeys = 2, maps.Clone(types), maps.Clone(keys)
	exchangeTypes["x-next"] = match.Fanout{}
	policyKeys["next"] = policyKey{anyQueue, lower, nil}
	queueArguments = append(slices.Clone(known), argument[Settings]{"x-next", nil, always, integer(0, 99, func(s *Settings, n int64) { s.MaxLength = n })})
	introducedAt = map[feature]cluster.FeatureLevel{
		{exchangeTypeFeature, "x-next"}: 2, {queueArgumentFeature, "x-next"}: 2, {policyKeyFeature, "next"}: 2,
	}
	return undo
}

// MoveToLevel2 pretends that something of the first level came with the second. It follows PlayNextRelease.
func MoveToLevel2(kind, name string) { introducedAt[feature{featureKind(kind), name}] = 2 }

// FirstLevelFeatures lists all that the package knows and that has no entry in introducedAt.
func FirstLevelFeatures() (names []string) {
	add := func(kind featureKind, name string) {
		if (feature{kind, name}).level() == firstLevel {
			names = append(names, string(kind)+" "+name)
		}
	}
	for _, f := range commandOperations {
		add(commandFeature, f.Name)
	}
	add(exchangeTypeFeature, delayedType)
	for name := range exchangeTypes {
		add(exchangeTypeFeature, name)
	}
	for _, name := range queueTypes {
		add(queueTypeFeature, string(name))
	}
	for name := range policyKeys {
		add(policyKeyFeature, name)
	}
	for kind, options := range map[featureKind][]Option{queueArgumentFeature: queueArguments.options(), exchangeArgumentFeature: exchangeArguments.options()} {
		for _, o := range options {
			add(kind, o.Name)
			for _, word := range o.Choices {
				add(choiceFeature, o.Name+"="+word)
			}
		}
	}
	slices.Sort(names)
	return names
}

// RecordsSharedWithAuth are the stored types that embed one of package auth.
var RecordsSharedWithAuth = []reflect.Type{reflect.TypeFor[command](), reflect.TypeFor[snapshotItem](), reflect.TypeFor[seed]()}

// PutLegacyPolicy stores a policy in the record that 42d9be6 wrote.
func (r *Router) PutLegacyPolicy(ctx context.Context, p Policy) error {
	p.legacy = true
	return r.change(ctx, command{PutPolicy: p.record()})
}
