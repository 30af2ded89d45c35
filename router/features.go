package router

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/field"
)

// Features tells whether every node of the cluster understands something. A *cluster.Features is one.
type Features interface {
	Require(cluster.Feature) error
}

// firstLevel is what every cluster has. In a stored record, level 0 means that 42d9be6 wrote it.
const firstLevel cluster.FeatureLevel = 1

// highestLevel is a variable so that tests can play a later release.
var highestLevel = cluster.HighestFeatureLevel

// introducedAt gives the level of everything that came after the first. A test fails if a new name has no entry.
var introducedAt = map[feature]cluster.FeatureLevel{
	// For example: {exchangeTypeFeature, "x-recent-history"}: 2,
}

// A feature is something that a command can use, and that an older release may not know.
type feature struct {
	kind featureKind
	name string
}

type featureKind string

const (
	commandFeature          featureKind = "command" // named as its field in command
	exchangeTypeFeature     featureKind = "exchange type"
	exchangeArgumentFeature featureKind = "exchange argument"
	queueTypeFeature        featureKind = "queue type"
	queueArgumentFeature    featureKind = "queue argument"
	policyKeyFeature        featureKind = "policy key"
	choiceFeature           featureKind = "setting" // one of an argument's words, as in "x-overflow=drop-head"
)

func (f feature) level() cluster.FeatureLevel { return cmp.Or(introducedAt[f], firstLevel) }

// require is for a dry run. It fails unless the cluster has all of some features.
// It returns the highest of their levels, and raises the command's level to that.
func (tx *txn) require(features ...feature) (cluster.FeatureLevel, error) {
	level := firstLevel
	for _, f := range features {
		if f.level() <= level {
			continue
		}
		level = f.level()
		if err := tx.features.Require(cluster.Feature{Name: fmt.Sprintf("%s '%s'", f.kind, f.name), Level: level}); err != nil {
			return 0, err
		}
	}
	tx.level = max(tx.level, level)
	return level, nil
}

// visibleLevel is the level up to which a txn may look at arguments. When a command is
// applied that is the command's own level, so that a newer node decides as an older one does.
func (tx *txn) visibleLevel() cluster.FeatureLevel {
	if tx.isDryRun() {
		return highestLevel
	}
	return tx.level
}

// argumentsAt returns the given arguments without those that came after a level.
//
// An unknown argument is stored and ignored, and a later release may give it a meaning. So each queue and exchange
// keeps the level at which it was validated, and later arguments stay ignored for as long as it exists.
func argumentsAt(level cluster.FeatureLevel, kind featureKind, given field.Table) field.Table {
	later := func(e field.Entry) bool { return feature{kind, e.Name}.level() > max(level, firstLevel) }
	if !slices.ContainsFunc(given, later) {
		return given
	}
	return slices.DeleteFunc(slices.Clone(given), later)
}

func (d QueueDeclaration) at(level cluster.FeatureLevel) *QueueDeclaration {
	d.Arguments = argumentsAt(level, queueArgumentFeature, d.Arguments)
	return &d
}

func (d ExchangeDeclaration) at(level cluster.FeatureLevel) *ExchangeDeclaration {
	d.Arguments = argumentsAt(level, exchangeArgumentFeature, d.Arguments)
	return &d
}

func (d *QueueDeclaration) features(kind QueueType) []feature {
	return append([]feature{{queueTypeFeature, string(kind)}}, queueArguments.features(queueArgumentFeature, d.Arguments)...)
}

func (d *ExchangeDeclaration) features() []feature {
	return append([]feature{{exchangeTypeFeature, d.Type}}, d.arguments().features(exchangeArgumentFeature, d.Arguments)...)
}

func (p *Policy) features() (used []feature) {
	for _, e := range p.Definition {
		used = append(used, feature{policyKeyFeature, e.Name})
		if form, _ := policyValues(e.Name); form.Choices != nil {
			used = append(used, choiceOf(argumentOf(e.Name), e.Value))
		}
	}
	return used
}

func (as arguments[S]) features(kind featureKind, given field.Table) (used []feature) {
	for _, a := range as {
		value, found := given.Get(a.name)
		if !found {
			continue
		}
		used = append(used, feature{kind, a.name})
		if a.values.Choices != nil {
			used = append(used, choiceOf(a.name, value))
		}
	}
	return used
}

func choiceOf(argument string, value field.Value) feature {
	return feature{choiceFeature, argument + "=" + value.String()}
}
