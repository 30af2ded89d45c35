package admin

import (
	"cmp"
	"net/netip"
	"time"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/fault"
)

// The outcomes of a login.
const loginAccepted, loginRefused, loginUndecided = "accepted", "refused", "undecided"

type loginExplanation struct {
	Outcome string             `json:"outcome"`
	Node    string             `json:"node"`
	Sources []entryExplanation `json:"sources"`
}

// An entryExplanation has a reason or a user.
type entryExplanation struct {
	Authn   string         `json:"authn"`
	Authz   string         `json:"authz"`
	Outcome string         `json:"outcome"`
	Reason  string         `json:"reason,omitempty"`
	User    *explainedUser `json:"user,omitempty"`
}

type explainedUser struct {
	identity
	Owner        string           `json:"owner"`
	Expires      time.Time        `json:"expires,omitzero"`
	AsksEachTime bool             `json:"asks_each_time"`
	Vhosts       []string         `json:"vhosts"` // that exist, and that it may enter
	Grants       []explainedGrant `json:"grants"`
}

// An explainedGrant has patterns. One with a routing key is about topic exchanges.
type explainedGrant struct {
	Right string `json:"permission"`
	Vhost string `json:"vhost"`
	Name  string `json:"name"`
	Key   string `json:"routing_key"`
}

// explain tries a login with each source. It counts no attempt, and neither logs nor keeps the secret.
func (h loginHandlers) explain(c *call) error {
	spec, err := read[struct {
		Name     string     `json:"username"`
		Password *string    `json:"password"` // or a token. With none, the name is taken as a certificate's
		From     netip.Addr `json:"address"`
		Vhost    string     `json:"vhost"`
		ClientID string     `json:"client_id"`
	}](c)
	if err != nil {
		return err
	}
	if spec.Name == "" && spec.Password == nil {
		return badRequest("give a username, a password or both. A token goes in the place of the password")
	}
	answer := loginExplanation{Outcome: loginRefused, Node: h.node.Name()}
	for _, e := range h.auth.Explain(c.ctx, auth.Login{
		Name: spec.Name, Secret: *cmp.Or(spec.Password, new("")), Certified: spec.Password == nil,
		From: cmp.Or(spec.From, netip.IPv6Loopback()), Vhost: spec.Vhost, ClientID: spec.ClientID,
	}) {
		entry := entryExplanation{Authn: e.Authn, Authz: e.Authz}
		switch {
		case e.Err == nil:
			entry.Outcome, entry.User = loginAccepted, h.explainUser(c, &e)
		case fault.Is(e.Err, fault.AccessRefused):
			entry.Outcome, entry.Reason = loginRefused, auth.Reason(e.Err)
		default:
			entry.Outcome, entry.Reason = loginUndecided, auth.Reason(e.Err)
		}
		if answer.Outcome != loginAccepted && entry.Outcome != loginRefused {
			answer.Outcome = entry.Outcome
		}
		answer.Sources = append(answer.Sources, entry)
	}
	return send(c, answer)
}

func (h loginHandlers) explainUser(c *call, e *auth.Explanation) *explainedUser {
	p := e.Principal
	u := &explainedUser{
		identity: identity{p.Name, p.Tags}, Owner: p.Owner(), Expires: p.Expires.UTC(), AsksEachTime: e.AsksEachTime,
		Vhosts: []string{}, Grants: []explainedGrant{},
	}
	entry := vhostEntry{users: h.auth, user: p}
	for vhost := range c.view.Vhosts() {
		if entry.allows(c.view, vhost.Name) {
			u.Vhosts = append(u.Vhosts, vhost.Name)
		}
	}
	grants := p.Grants
	if p.Authz == "" {
		grants = c.view.Access().DescribeGrants(p.Name)
	}
	for _, g := range grants {
		u.Grants = append(u.Grants, explainedGrant{g.Right.String(), g.Vhost, g.Name, g.Key})
	}
	return u
}
