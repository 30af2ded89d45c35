package ldap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-ldap/ldap/v3"

	"github.com/warrenmq/warren/auth"
)

const (
	// A server may answer a longer request by closing the connection, which would look as if it were down.
	maxNameBytes     = 255
	maxPasswordBytes = 1024

	anyEntry = "(objectClass=*)"
	// noAttributes asks a search for DNs alone.
	noAttributes = "1.1"
)

// A Source is an auth.Source.
type Source struct {
	config Config
	userDN *dnPattern // the UserPattern, if that is a DN
	table  *table
	pool   *pool
}

// New checks the settings and reads their files. It asks no server.
func New(config Config) (s *Source, err error) {
	s = &Source{config: config.withDefaults()}
	if err := s.config.check(); err != nil {
		return nil, err
	}
	if strings.Contains(config.UserPattern, "=") {
		p, err := parseDNPattern(config.UserPattern, userVariable)
		if err != nil {
			return nil, fmt.Errorf("the user pattern: %w", err)
		}
		s.userDN = &p
	} else if config.UserAttribute == "" {
		return nil, errors.New("a user pattern that is no DN needs a user attribute and a user base, by which to find the user's entry")
	}
	s.table, err = parseTable(config.Grants, config.GroupBase)
	if err != nil {
		return nil, err
	}
	s.pool, err = newPool(s.config)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Close closes the connections.
func (s *Source) Close() { s.pool.close() }

// Traits implements auth.Source.
func (s *Source) Traits() auth.Traits {
	return auth.Traits{Name: auth.LDAP, Secrets: auth.Passwords, Timeout: s.config.Timeout, MaxCalls: s.config.PoolSize}
}

// Authenticate implements auth.Source.
func (s *Source) Authenticate(ctx context.Context, login auth.Login) (*auth.Identity, error) {
	switch {
	case login.Secret == "":
		return nil, auth.Refuse("the password is empty, which a server may take for an anonymous bind")
	case len(login.Secret) > maxPasswordBytes || strings.ContainsRune(login.Secret, 0): // a server may read up to the zero, and find it empty
		return nil, auth.Refuse("the password has over %d bytes, or a zero byte", maxPasswordBytes)
	}
	return s.identify(ctx, login.Name, login.Secret)
}

// Lookup implements auth.Source.
func (s *Source) Lookup(ctx context.Context, login auth.Login) (*auth.Identity, error) {
	switch {
	case s.config.BindDN != "":
		return s.identify(ctx, login.Name, "")
	case login.Secret != "":
		return s.Authenticate(ctx, login)
	}
	return nil, auth.Refuse("to look up a user who gives no password, the settings need a bind DN")
}

// identify checks the password, unless that is "".
func (s *Source) identify(ctx context.Context, name, password string) (identity *auth.Identity, err error) {
	if strings.TrimSpace(name) == "" || len(name) > maxNameBytes || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return nil, auth.Refuse("a user name must be text of 1 to %d bytes, with no control character", maxNameBytes)
	}
	err = s.pool.do(ctx, func(conn *ldap.Conn) error {
		u, err := s.logIn(conn, name, password)
		if err != nil {
			return err
		}
		groups, err := s.groupsOf(conn, u.dn)
		if err != nil {
			return err
		}
		identity = &auth.Identity{Name: u.name, CanLookup: s.config.BindDN != ""}
		identity.Tags, identity.Grants = s.table.rightsOf(groups)
		return nil
	})
	return identity, err
}

// A user is an entry, with its name as the directory spells it.
type user struct{ dn, name string }

// logIn leaves the connection bound as the one who reads the user's groups.
func (s *Source) logIn(conn *ldap.Conn, typed, password string) (user, error) {
	bindsFirst := s.config.UserPattern != "" && password != ""
	if bindsFirst {
		if err := bindUser(conn, s.bindName(typed), password); err != nil {
			return user{}, err
		}
	}
	if !bindsFirst || s.config.BindDN != "" {
		if err := s.bindReader(conn); err != nil {
			return user{}, err
		}
	}
	if s.config.UserAttribute == "" {
		return s.readUser(conn, typed)
	}
	u, err := s.searchUser(conn, typed)
	if err != nil || password == "" {
		return u, err
	}
	// The entry that was found need not be the one that the pattern has bound as.
	if err := bindUser(conn, u.dn, password); err != nil || s.config.BindDN == "" {
		return u, err
	}
	return u, s.bindReader(conn)
}

func (s *Source) bindName(typed string) string {
	if s.userDN != nil {
		return s.userDN.fill(typed).String()
	}
	return strings.Replace(s.config.UserPattern, userVariable, typed, 1)
}

// refusedBinds are the results by which servers say that a user is unknown, locked or has another password.
var refusedBinds = []uint16{
	ldap.LDAPResultInvalidCredentials, ldap.LDAPResultInappropriateAuthentication, ldap.LDAPResultInsufficientAccessRights,
	ldap.LDAPResultUnwillingToPerform, ldap.LDAPResultConstraintViolation, ldap.LDAPResultInvalidDNSyntax, ldap.LDAPResultNoSuchObject,
}

func bindUser(conn *ldap.Conn, name, password string) error {
	err := conn.Bind(name, password)
	if ldap.IsErrorAnyOf(err, refusedBinds...) {
		return auth.Refuse("the server refuses the password of %q: %s", name, describe(err))
	}
	return failed("the user's bind", err)
}

// bindReader binds as the node's own account, or anonymously if there is none.
func (s *Source) bindReader(conn *ldap.Conn) error {
	if s.config.BindDN == "" {
		return failed("the anonymous bind", conn.UnauthenticatedBind(""))
	}
	return failed("the bind as "+s.config.BindDN, conn.Bind(s.config.BindDN, s.config.BindPassword))
}

// readUser reads the entry that the pattern names.
func (s *Source) readUser(conn *ldap.Conn, typed string) (user, error) {
	name := s.bindName(typed)
	found, err := conn.Search(&ldap.SearchRequest{BaseDN: name, Scope: ldap.ScopeBaseObject, Filter: s.config.UserFilter, Attributes: []string{noAttributes}})
	switch {
	case ldap.IsErrorAnyOf(err, ldap.LDAPResultNoSuchObject, ldap.LDAPResultInvalidDNSyntax):
		return user{}, auth.Refuse("the entry %q does not exist, or may not be read", name)
	case err != nil:
		return user{}, failed("reading the user", err)
	case len(found.Entries) == 0:
		return user{}, auth.Refuse("the entry %q does not match the filter %s, or may not be read", name, s.config.UserFilter)
	}
	u := user{dn: found.Entries[0].DN}
	if dn, err := ldap.ParseDN(u.dn); err == nil {
		if name, ok := s.userDN.match(dn); ok {
			return user{u.dn, name}, nil
		}
	}
	return user{}, auth.Refuse("the server spells the user's DN as %q, which does not match the user pattern", u.dn)
}

// searchUser finds the entry with a name. If that has several names, the first in sorted order is the user's.
func (s *Source) searchUser(conn *ldap.Conn, typed string) (user, error) {
	entry, err := s.onlyEntry(conn, typed)
	if err != nil {
		return user{}, err
	}
	names := entry.GetEqualFoldAttributeValues(s.config.UserAttribute)
	if len(names) == 0 {
		return user{}, auth.Refuse("the attribute %s of %q may not be read", s.config.UserAttribute, entry.DN)
	}
	u := user{entry.DN, slices.Min(names)}
	if len(names) > 1 { // whoever may add a name to its own entry must not gain another user's
		_, err = s.onlyEntry(conn, u.name)
	}
	return u, err
}

func (s *Source) onlyEntry(conn *ldap.Conn, name string) (*ldap.Entry, error) {
	filter := fmt.Sprintf("(&(%s=%s)%s)", s.config.UserAttribute, ldap.EscapeFilter(name), s.config.UserFilter)
	found, err := conn.Search(&ldap.SearchRequest{
		BaseDN: s.config.UserBase, Scope: ldap.ScopeWholeSubtree, Filter: filter, Attributes: []string{s.config.UserAttribute}, SizeLimit: 2,
	})
	switch {
	case ldap.IsErrorWithCode(err, ldap.LDAPResultSizeLimitExceeded) || err == nil && len(found.Entries) > 1:
		return nil, auth.Refuse("several entries below %s match %s", s.config.UserBase, filter)
	case err != nil:
		return nil, failed("the search below "+s.config.UserBase, err)
	case len(found.Entries) == 0:
		return nil, auth.Refuse("no entry below %s matches %s", s.config.UserBase, filter)
	}
	return found.Entries[0], nil
}

// failed returns nil for nil.
func failed(step string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s failed: %s", step, describe(err))
}

// describe gives a result's name, and what the server has said of it.
func describe(err error) string {
	result, ok := errors.AsType[*ldap.Error](err)
	if !ok {
		return err.Error()
	}
	text := strings.ToLower(cmp.Or(ldap.LDAPResultCodeMap[result.ResultCode], "unknown result"))
	if result.Err != nil && result.Err.Error() != "" {
		text += fmt.Sprintf(" (%.200q)", result.Err.Error())
	}
	return text
}
