package router

import (
	"context"
	"errors"
	"slices"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/pattern"
)

// Matching a policy's pattern has a time limit, so replicas could get different
// results. Therefore only the node that proposes a command matches, in its dry
// run. The command carries the results, and applying it only looks them up. Every
// queue and exchange keeps the patterns that match it, so no pair is tested twice.
//
// If another command is applied in between, a result may be missing. The command
// then has no effect, and gets another dry run. That alone would starve a new
// policy while clients keep declaring queues, so before its second try the
// proposer registers the new patterns in the vhost as expected. Every later
// declaration carries results for those too.

// errStale means that a command needs something that its dry run did not foresee.
var errStale = errors.New("the topology changed since the command was validated")

// A matcher tells whether a pattern matches a name.
type matcher struct {
	// ctx is set in a dry run, which alone may match.
	ctx       context.Context
	results   matchResults
	positions map[string]int // of results.Names
	// newPatterns lists the patterns that the command is the first to use in a vhost.
	newPatterns []named
}

func newMatcher(given *matchResults) *matcher {
	m := &matcher{positions: make(map[string]int)}
	if given != nil {
		m.results = *given
	}
	for i, name := range m.results.Names {
		m.positions[name] = i
	}
	return m
}

const (
	tested  = 0b01
	matched = 0b10
)

func (m *matcher) match(source string, p *pattern.Pattern, name string) (bool, error) {
	position, listed := m.positions[name]
	bits := m.results.Bits[source]
	if listed && position/4 < len(bits) {
		if result := bits[position/4] >> (position % 4 * 2); result&tested != 0 {
			return result&matched != 0, nil
		}
	}
	if m.ctx == nil {
		return false, errStale
	}
	if err := m.ctx.Err(); err != nil {
		return false, err
	}
	matches, err := p.Match(name)
	if err != nil {
		return false, fault.Errorf(fault.PreconditionFailed, "cannot tell which policy applies to %s: %v", quote(name), err)
	}
	if !listed {
		position = len(m.results.Names)
		m.positions[name], m.results.Names = position, append(m.results.Names, name)
	}
	if m.results.Bits == nil {
		m.results.Bits = make(map[string][]byte)
	}
	result := byte(tested)
	if matches {
		result |= matched
	}
	bits = append(bits, make([]byte, max(0, position/4+1-len(bits)))...)
	bits[position/4] |= result << (position % 4 * 2)
	m.results.Bits[source] = bits
	return matches, nil
}

// An expectation is a pattern that every queue and exchange declared after some index has been tested against.
type expectation struct {
	pattern *pattern.Pattern
	since   uint64
}

// expect holds until the vhost's policies next change.
func (tx *txn) expect(patterns []named) {
	for _, p := range patterns {
		if s := tx.vhost(p.Vhost).policies; tx.HasVhost(p.Vhost) && s.byPattern.Get(p.Name) == nil && s.expected.Get(p.Name) == nil {
			tx.edit(p.Vhost).policies.expected = s.expected.With(p.Name, &expectation{pattern.New(p.Name), tx.index})
		}
	}
}

// policiesFor chooses the policies of a new queue or exchange.
func (tx *txn) policiesFor(vhost, name string, kind QueueType) (chosen Policies, err error) {
	s := tx.vhost(vhost).policies
	var matches []string
	try := func(source string, p *pattern.Pattern) bool {
		var matched bool
		matched, err = tx.matcher.match(source, p, name)
		if matched {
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
func (tx *txn) rematcher(vhost string, before policySet) func(name string, createdIndex uint64, old []string) ([]string, error) {
	now := tx.vhost(vhost).policies
	var newPatterns []string
	for source := range now.byPattern.All {
		if before.byPattern.Get(source) == nil {
			newPatterns = append(newPatterns, source)
			tx.matcher.newPatterns = append(tx.matcher.newPatterns, named{Vhost: vhost, Name: source})
		}
	}
	return func(name string, createdIndex uint64, old []string) (matches []string, _ error) {
		for _, source := range old {
			if now.byPattern.Get(source) != nil {
				matches = append(matches, source)
			}
		}
		for _, source := range newPatterns {
			if e := before.expected.Get(source); e != nil && e.since < createdIndex {
				continue
			}
			if matched, err := tx.matcher.match(source, now.byPattern.Get(source).pattern, name); err != nil {
				return nil, err
			} else if matched {
				matches = append(matches, source)
			}
		}
		slices.Sort(matches)
		return matches, nil
	}
}
