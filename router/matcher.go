package router

import (
	"context"
	"errors"
	"slices"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/pattern"
)

// Matching a policy's pattern has a time limit, so replicas could disagree on
// it. They never try. The node that proposes a command matches while it
// rehearses, and sends its verdicts along; applying the command only looks them
// up. Every queue and exchange keeps the patterns that match it, so no pair is
// judged twice.
//
// If another command comes in between, a verdict may be missing. The command
// then has no effect, and is rehearsed again. That alone would starve a new
// policy while clients keep declaring queues, so before its second try the
// proposer has the vhost expect the new patterns. Whoever declares from then on
// brings verdicts for those too.

// errStale means that a command needs something that its rehearsal did not foresee.
var errStale = errors.New("the topology changed since the command was rehearsed")

// A judge tells whether a pattern matches a name.
type judge struct {
	// ctx is set in a rehearsal, which alone may match.
	ctx      context.Context
	verdicts verdicts
	places   map[string]int // of verdicts.Names
	// adopted lists the patterns that the command is the first to use in a vhost.
	adopted []named
}

func newJudge(given *verdicts) *judge {
	j := &judge{places: make(map[string]int)}
	if given != nil {
		j.verdicts = *given
	}
	for i, name := range j.verdicts.Names {
		j.places[name] = i
	}
	return j
}

const (
	judged  = 0b01
	matched = 0b10
)

func (j *judge) match(source string, p *pattern.Pattern, name string) (bool, error) {
	place, placed := j.places[name]
	bits := j.verdicts.Bits[source]
	if placed && place/4 < len(bits) {
		if verdict := bits[place/4] >> (place % 4 * 2); verdict&judged != 0 {
			return verdict&matched != 0, nil
		}
	}
	if j.ctx == nil {
		return false, errStale
	}
	if err := j.ctx.Err(); err != nil {
		return false, err
	}
	matches, err := p.Match(name)
	if err != nil {
		return false, fault.Errorf(fault.PreconditionFailed, "cannot tell which policy applies to %s: %v", quote(name), err)
	}
	if !placed {
		place = len(j.verdicts.Names)
		j.places[name], j.verdicts.Names = place, append(j.verdicts.Names, name)
	}
	if j.verdicts.Bits == nil {
		j.verdicts.Bits = make(map[string][]byte)
	}
	verdict := byte(judged)
	if matches {
		verdict |= matched
	}
	bits = append(bits, make([]byte, max(0, place/4+1-len(bits)))...)
	bits[place/4] |= verdict << (place % 4 * 2)
	j.verdicts.Bits[source] = bits
	return matches, nil
}

// An expectation is a pattern that every queue and exchange declared after some index has been judged by.
type expectation struct {
	pattern *pattern.Pattern
	since   uint64
}

// expect holds until the vhost's policies next change.
func (d *draft) expect(patterns []named) {
	for _, p := range patterns {
		if s := d.vhost(p.Vhost).policies; d.HasVhost(p.Vhost) && s.byPattern.Get(p.Name) == nil && s.expected.Get(p.Name) == nil {
			d.edit(p.Vhost).policies.expected = s.expected.With(p.Name, &expectation{pattern.New(p.Name), d.index})
		}
	}
}

// policiesFor chooses the policies of a new queue or exchange.
func (d *draft) policiesFor(vhost, name string, kind QueueType) (chosen Policies, err error) {
	s := d.vhost(vhost).policies
	var matches []string
	try := func(source string, p *pattern.Pattern) bool {
		var matched bool
		if matched, err = d.judge.match(source, p, name); matched {
			matches = append(matches, source)
		}
		return err == nil
	}
	s.byPattern.All(func(source string, use *patternUse) bool { return try(source, use.pattern) })
	if err == nil {
		s.expected.All(func(source string, e *expectation) bool { return try(source, e.pattern) })
	}
	slices.Sort(matches)
	return s.choose(kind, matches), err
}

// rematcher returns a function that updates the matches of a queue or an exchange after a change of policies.
func (d *draft) rematcher(vhost string, before policySet) func(name string, createdIndex uint64, old []string) ([]string, error) {
	now := d.vhost(vhost).policies
	var adopted []string
	for source := range now.byPattern.All {
		if before.byPattern.Get(source) == nil {
			adopted = append(adopted, source)
			d.judge.adopted = append(d.judge.adopted, named{Vhost: vhost, Name: source})
		}
	}
	return func(name string, createdIndex uint64, old []string) (matches []string, _ error) {
		for _, source := range old {
			if now.byPattern.Get(source) != nil {
				matches = append(matches, source)
			}
		}
		for _, source := range adopted {
			if e := before.expected.Get(source); e != nil && e.since < createdIndex {
				continue
			}
			if matched, err := d.judge.match(source, now.byPattern.Get(source).pattern, name); err != nil {
				return nil, err
			} else if matched {
				matches = append(matches, source)
			}
		}
		slices.Sort(matches)
		return matches, nil
	}
}
