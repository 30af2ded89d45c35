package ldap

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-ldap/ldap/v3"
)

// A dnPattern is a DN that may have a variable in one of its values. As in a directory, case does not count.
type dnPattern struct {
	dn *ldap.DN
	// The variable is in the RDN at this index, between before and after. Without one the index is -1.
	index         int
	before, after string
}

func parseDNPattern(text, variable string) (dnPattern, error) {
	dn, err := ldap.ParseDN(text)
	if err == nil && len(dn.RDNs) == 0 {
		err = errors.New("it is empty")
	}
	if err != nil {
		return dnPattern{}, fmt.Errorf("%q is not a DN: %w", text, err)
	}
	p := dnPattern{dn: dn, index: -1}
	for i, rdn := range dn.RDNs {
		if len(rdn.Attributes) != 1 {
			continue
		}
		if before, after, found := strings.Cut(rdn.Attributes[0].Value, variable); found {
			p.index, p.before, p.after = i, before, after
		}
	}
	if count := strings.Count(text, variable); count > 1 || count == 1 && p.index < 0 {
		return dnPattern{}, fmt.Errorf("%q may have %s once, as a value or a part of one", text, variable)
	}
	return p, nil
}

func (p dnPattern) hasVariable() bool { return p.index >= 0 }

// match returns what a DN has in place of the variable.
func (p dnPattern) match(dn *ldap.DN) (value string, ok bool) {
	if !p.hasVariable() {
		return "", p.dn.EqualFold(dn)
	}
	if len(dn.RDNs) != len(p.dn.RDNs) || len(dn.RDNs[p.index].Attributes) != 1 {
		return "", false
	}
	whole := dn.RDNs[p.index].Attributes[0].Value
	if len(whole) <= len(p.before)+len(p.after) {
		return "", false
	}
	value = whole[len(p.before) : len(whole)-len(p.after)]
	return value, p.fill(value).EqualFold(dn)
}

// fill puts a value in place of the variable. The DN escapes it when it is written.
func (p dnPattern) fill(value string) *ldap.DN {
	rdns := slices.Clone(p.dn.RDNs)
	attribute := &ldap.AttributeTypeAndValue{Type: rdns[p.index].Attributes[0].Type, Value: p.before + value + p.after}
	rdns[p.index] = &ldap.RelativeDN{Attributes: []*ldap.AttributeTypeAndValue{attribute}}
	return &ldap.DN{RDNs: rdns}
}

// parent is the lowest entry that all matching DNs are below.
func (p dnPattern) parent() *ldap.DN { return &ldap.DN{RDNs: p.dn.RDNs[max(p.index, 0)+1:]} }

func isWithin(dn, base *ldap.DN) bool { return base.EqualFold(dn) || base.AncestorOfFold(dn) }
