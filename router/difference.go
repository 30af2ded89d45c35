package router

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/incident"
)

// This file tells how a definitions file differs from the queues and exchanges that an import keeps.

// A Difference is a queue, an exchange or the last administrator that was kept although the file defines
// it otherwise, or a binding that was left out because its exchange was kept.
type Difference struct {
	Note
	// Settings are those that the reason names. Received is the file's value.
	Settings []incident.Difference `json:"-"`
}

// keepQueue is the step for a queue that exists. The file's definition must still be valid, as it must on a new cluster.
func (im *importer) keepQueue(q *Queue, asked *QueueDeclaration) error {
	if !im.isDryRun() {
		return nil
	}
	kind := asked.typeIn(im.Vhost(q.Vhost))
	found := q.differences(asked, kind, im.visibleLevel())
	found.compareFlag("exclusive", false, q.Exclusive)
	if len(found) > 0 {
		if err := asked.check(kind, Owner{}, false); err != nil {
			return err
		}
	}
	im.noteDifferences(q.resource(), found, asked.Arguments.Without(queueTypeArgument), q.Arguments.Without(queueTypeArgument))
	return nil
}

// keepExchange is keepQueue for an exchange.
func (im *importer) keepExchange(x *Exchange, asked *ExchangeDeclaration) error {
	if !im.isDryRun() {
		return nil
	}
	found := x.differences(asked, im.visibleLevel())
	if len(found) > 0 {
		if err := cmp.Or(checkExchangeType(asked.Type), asked.checkArguments()); err != nil {
			return err
		}
		im.routesOtherwise[x.resource()] = asked.readSettings().matchAs != x.settings.matchAs
	}
	im.noteDifferences(x.resource(), found, asked.Arguments, x.Arguments)
	return nil
}

// noteDifferences adds the arguments that a redeclaration may differ in: an edit of those has no effect either.
// They are compared as a file holds them, since JSON has fewer types than AMQP.
func (im *importer) noteDifferences(r resource, found differences, asked, current field.Table) {
	names := slices.Concat(asked, current).Canonical()
	for _, e := range names[:min(len(names), maxDifferences)] {
		listed := slices.ContainsFunc(found, func(d difference) bool { return d.Name == e.Name })
		if !listed && !bytes.Equal(asJSON(asked, e.Name), asJSON(current, e.Name)) {
			found.compareArgument(e.Name, asked, current)
		}
	}
	if len(found) == 0 {
		return
	}
	show := func(s *incident.Setting, other *incident.Setting) string {
		switch {
		case s == nil:
			return "not set"
		case other != nil && other.Value == s.Value:
			return "the " + s.Type + " " + quote(s.Value)
		}
		return quote(s.Value)
	}
	texts := convert(found, func(d difference) string {
		return fmt.Sprintf("%s is %s, but %s in the file", quote(d.Name), show(d.Current, d.Received), show(d.Received, d.Current))
	})
	im.differs(Difference{
		Note{Object{r.kind, r.vhost, r.name}, "kept as it is: " + strings.Join(texts, "; ")},
		convert(found, func(d difference) incident.Difference { return d.Difference }),
	})
}

// asJSON returns nil if the table lacks the name.
func asJSON(t field.Table, name string) []byte {
	value, found := t.Get(name)
	if !found {
		return nil
	}
	return must(value.MarshalJSON())
}

func (im *importer) differs(d Difference) {
	im.plan.Differences, im.differed = append(im.plan.Differences, d), true
}
