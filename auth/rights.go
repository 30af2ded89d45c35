package auth

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/pattern"
)

// outsideRights are what a guard knows of a login that an outside source had a part in. A renewal replaces them.
type outsideRights struct {
	*Principal
	vhost, clientID string
	// authorizer is asked if it is set. Otherwise rules count, unless the rights are an internal user's.
	authorizer *outsideSource
	rules      []grantRule // of the grants that cover the vhost
	writable   nameCache
}

// A grantRule is a Grant in one vhost.
type grantRule struct {
	right     Right
	source    string // of name
	name, key *pattern.Pattern
}

func newOutsideRights(p *Principal, authorizer *outsideSource, vhost, clientID string) *outsideRights {
	r := &outsideRights{Principal: p, vhost: vhost, clientID: clientID, authorizer: authorizer}
	variables := []string{"{username}", regexp.QuoteMeta(p.Name), "{vhost}", regexp.QuoteMeta(vhost)}
	if clientID != "" {
		variables = append(variables, clientIDVariable, quoteClientID(clientID))
	}
	expand, covers := strings.NewReplacer(variables...).Replace, map[string]bool{}
	for _, g := range p.Grants {
		if _, known := covers[g.Vhost]; !known {
			covers[g.Vhost], _ = newPattern(g.Vhost).Match(vhost) // a pattern that fails covers nothing
		}
		if covers[g.Vhost] {
			r.rules = append(r.rules, grantRule{g.Right, expand(g.Name), newPattern(expand(g.Name)), pattern.New(expand(g.Key))})
		}
	}
	return r
}

// decide reports whether the source gives the rights, and not the State. It takes a nil receiver.
func (r *outsideRights) decide() bool { return r != nil && r.Authz != "" }

// checkExpiry takes a nil receiver, for which it does not read the clock.
func (r *outsideRights) checkExpiry() error {
	if r != nil && r.Expired() {
		return r.errExpired()
	}
	return nil
}

func (r *outsideRights) mayEnter() (bool, error) {
	if r.authorizer != nil {
		return r.ask(Question{Subject: VhostSubject, From: r.From})
	}
	return len(r.rules) > 0, nil
}

// allows keeps neither name nor key. An error says why the answer is no.
func (r *outsideRights) allows(subject Subject, right Right, name, key string) (allowed bool, err error) {
	if r.authorizer != nil {
		return r.ask(Question{Subject: subject, Right: right, Name: strings.Clone(name), Key: strings.Clone(key)})
	}
	cacheable := right == Write && subject != TopicSubject
	if cacheable && r.writable.has(name) {
		return true, nil
	}
	for _, rule := range r.rules {
		if rule.right != right {
			continue
		}
		matches, failure := rule.name.Match(name)
		if matches && subject == TopicSubject {
			matches, failure = rule.key.Match(key)
		}
		if matches && cacheable {
			r.writable.add(name)
		}
		if matches {
			return true, nil
		}
		err = errors.Join(err, failure)
	}
	return false, err
}

func (r *outsideRights) ask(q Question) (bool, error) {
	q.User, q.Tags, q.Vhost, q.ClientID = r.Name, r.Tags, r.vhost, r.clientID
	err := r.authorizer.authorize(q)
	return err == nil, err
}

func (r *outsideRights) everywhere(right Right) bool {
	return slices.ContainsFunc(r.rules, func(rule grantRule) bool { return rule.right == right && rule.name.MatchesAll() })
}

// isUndecided reports whether a check has failed because its source is not answering, which is no refusal.
func isUndecided(err error) bool { return fault.Is(err, fault.Overloaded) }
