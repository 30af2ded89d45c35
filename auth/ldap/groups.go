package ldap

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-ldap/ldap/v3"

	"github.com/warrenmq/warren/auth"
)

const (
	// maxGroups bounds those of one user below one base.
	maxGroups = 1000
	// membersPerSearch bounds the size of a filter.
	membersPerSearch = 50
)

// groupsOf finds those of a user's groups that the table may ask about.
func (s *Source) groupsOf(conn *ldap.Conn, userDN string) (m membership, err error) {
	for _, base := range s.table.directBases {
		groups, err := s.groupsListing(conn, base.String(), []string{userDN})
		if err != nil {
			return m, err
		}
		m.direct = append(m.direct, parseAll(groups)...)
	}
	if s.table.hasNested {
		groups, err := s.nestedGroups(conn, userDN)
		if err != nil {
			return m, err
		}
		m.nested = parseAll(groups)
	}
	return m, nil
}

// nestedGroups asks about each group once, so groups that hold each other do no harm.
func (s *Source) nestedGroups(conn *ldap.Conn, userDN string) ([]string, error) {
	members := []string{userDN}
	for asked := 0; asked < len(members); {
		batch := members[asked:min(len(members), asked+membersPerSearch)]
		groups, err := s.groupsListing(conn, s.config.GroupBase, batch)
		if err != nil {
			return nil, err
		}
		asked += len(batch)
		for _, group := range groups {
			if !slices.Contains(members, group) {
				members = append(members, group)
			}
		}
		if len(members) > 1+maxGroups {
			return nil, errTooManyGroups(s.config.GroupBase)
		}
	}
	return members[1:], nil
}

// groupsListing returns the DNs of the groups below a base that list any of the members. A base that does not exist has none.
func (s *Source) groupsListing(conn *ldap.Conn, base string, members []string) (groups []string, err error) {
	var filter strings.Builder
	for _, member := range members {
		fmt.Fprintf(&filter, "(%s=%s)", s.config.MemberAttribute, ldap.EscapeFilter(member))
	}
	found, err := conn.Search(&ldap.SearchRequest{
		BaseDN: base, Scope: ldap.ScopeWholeSubtree, Filter: "(|" + filter.String() + ")", Attributes: []string{noAttributes}, SizeLimit: maxGroups,
	})
	switch {
	case ldap.IsErrorAnyOf(err, ldap.LDAPResultNoSuchObject, ldap.LDAPResultReferral):
		return nil, nil
	case ldap.IsErrorWithCode(err, ldap.LDAPResultSizeLimitExceeded):
		return nil, errTooManyGroups(base)
	case err != nil:
		return nil, failed("the search for groups below "+base, err)
	}
	for _, entry := range found.Entries {
		groups = append(groups, entry.DN)
	}
	return groups, nil
}

func errTooManyGroups(base string) error {
	return auth.Refuse("the user is in more groups below %s than the server lists, or than %d", base, maxGroups)
}

// parseAll leaves out a DN that cannot be parsed, which no row can name either.
func parseAll(texts []string) (dns []*ldap.DN) {
	for _, text := range texts {
		if dn, err := ldap.ParseDN(text); err == nil {
			dns = append(dns, dn)
		}
	}
	return dns
}
