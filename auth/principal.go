package auth

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/fxamacker/cbor/v2"
)

// A Delegate is a stored record of who someone is, by which any node can act with their rights later.
// See [Service.Assume]. The zero Delegate is nobody.
type Delegate struct {
	Name string `cbor:"1,keyasint,omitempty"`
	// CreatedIndex is that of the internal user, if there is one.
	CreatedIndex uint64 `cbor:"2,keyasint,omitempty"`
	// Operator is whoever has a node's control socket or its settings, and may do everything.
	Operator bool `cbor:"3,keyasint,omitempty"`
	// Authn names the source that vouched for the name, and Authz the one that gives the rights. "" is Internal.
	Authn string `cbor:"4,keyasint,omitempty"`
	Authz string `cbor:"5,keyasint,omitempty"`
	// Tags and Grants are what Authz gave. An internal user's are in the State, and with CanLookup the source has them.
	Tags      Tags    `cbor:"6,keyasint,omitempty"`
	Grants    []Grant `cbor:"7,keyasint,omitempty"`
	CanLookup bool    `cbor:"8,keyasint,omitempty"`
	// Provider is as in the Identity from Authn.
	Provider string `cbor:"9,keyasint,omitempty"`
}

// Equal reports whether two records are the same.
func (d Delegate) Equal(other Delegate) bool {
	return d.Name == other.Name && d.CreatedIndex == other.CreatedIndex && d.Operator == other.Operator && d.Authn == other.Authn &&
		d.Authz == other.Authz && d.Provider == other.Provider && d.CanLookup == other.CanLookup &&
		slices.Equal(d.Tags, other.Tags) && slices.Equal(d.Grants, other.Grants)
}

// Encode returns the record as a format that is not CBOR holds it.
func (d Delegate) Encode() string {
	data, _ := cbor.Marshal(d) // its types are plain
	return string(data)
}

// DecodeDelegate reads what Encode has written.
func DecodeDelegate(encoded string) (d Delegate, err error) {
	err = cbor.Unmarshal([]byte(encoded), &d)
	return d, err
}

// IsInternal reports whether this is a user of the State, which it is if either source is Internal.
func (d Delegate) IsInternal() bool { return !d.Operator && (d.Authn == "" || d.Authz == "") }

// HasOutsideSource reports whether an outside source has a part in who this is, or in what it may do.
func (d Delegate) HasOutsideSource() bool { return d.Authn != "" || d.Authz != "" }

// Owner is the name under which it owns things and is counted: prepared IDs, MQTT sessions, connections. That of an
// outside identity is like "{ldap}alice" or "{oauth2:login.partner.example}alice", so that it shares nothing with a
// user of the same name from elsewhere.
func (d Delegate) Owner() string {
	switch {
	case d.Operator || d.IsInternal():
		return d.Name
	case d.Provider != "":
		return "{" + d.Authn + ":" + d.Provider + "}" + d.Name
	}
	return "{" + d.Authn + "}" + d.Name
}

// IsOutsideOwner reports whether a name has the form of an outside identity's Owner.
func IsOutsideOwner(name string) bool {
	return slices.ContainsFunc([]string{OAuth2, LDAP, HTTP}, func(source string) bool {
		return strings.HasPrefix(name, "{"+source+"}") || strings.HasPrefix(name, "{"+source+":")
	})
}

// User returns the internal user that it stands for. That is nil for anybody else, and once the user is deleted.
func (d Delegate) User(state *State) *User {
	if u := state.User(d.Name); d.IsInternal() && u != nil && u.CreatedIndex == d.CreatedIndex {
		return u
	}
	return nil
}

// A Principal is someone who has logged in. It is immutable. Its Tags are those at the login, for an internal user too.
type Principal struct {
	Delegate
	Expires time.Time  // zero for never
	From    netip.Addr // not valid for a delegate
}

// Operator is the caller on a control socket. It has no name.
var Operator = &Principal{Delegate: Delegate{Operator: true, Tags: Tags{Administrator}}}

// Principal returns an internal user as one who has logged in.
func (u *User) Principal() *Principal {
	return &Principal{Delegate: Delegate{Name: u.Name, CreatedIndex: u.CreatedIndex, Tags: u.Tags}}
}

// Is reports whether it had a tag at its login, or one that includes it.
func (p *Principal) Is(tag string) bool { return p.Tags.include(tag) }

// Expired reports whether its token has run out.
func (p *Principal) Expired() bool { return !p.Expires.IsZero() && !time.Now().Before(p.Expires) }

// Record returns what is stored to act for it later. That does not expire with a token.
func (p *Principal) Record() Delegate {
	d := p.Delegate
	if d.Authz == "" || d.CanLookup {
		d.Tags, d.Grants = nil, nil
	}
	return d
}
