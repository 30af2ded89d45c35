package broker

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/admin"
	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/auth/httpauth"
	"github.com/warrenmq/warren/auth/ldap"
	"github.com/warrenmq/warren/auth/oauth"
)

// The settings of the outside sources of logins.
type (
	OAuth    = oauth.Config
	LDAP     = ldap.Config
	AuthHTTP = httpauth.Config
)

// Logins say where a node checks logins. Every node of a cluster needs the same.
type Logins struct {
	// Backends are tried in order: "internal", "oauth2", "ldap" or "http". In "ldap+internal" the first checks who a user is,
	// and the second gives the rights. "cached:ldap" keeps the answers to logins for CacheTTL. Default: "internal" alone.
	Backends []string
	// CacheTTL is how long a source's answer is kept. Default: 15 s.
	CacheTTL      time.Duration
	CacheRefusals bool

	OAuth  OAuth
	LDAP   LDAP
	HTTP   AuthHTTP
	SignOn SignOn
}

// SignOn is how the console logs users in at an OpenID provider.
type SignOn struct {
	// ClientID turns it on. A public client has no ClientSecret.
	ClientID, ClientSecret string
	// Scopes are those that the console asks for. Default: openid and profile.
	Scopes []string
	// Issuer is the provider. Default: that of the first resource server.
	Issuer string
	// ConsoleOnly leaves the console no other way to log in. The HTTP API still takes passwords.
	ConsoleOnly bool
	// TokensOnly refuses passwords in the console and the HTTP API.
	TokensOnly bool
}

// loginSources are the Logins at work.
type loginSources struct {
	chain  auth.Chain
	signOn admin.SignOn

	oauth *oauth.Source
	ldap  *ldap.Source
	http  *httpauth.Source
}

// openLogins checks the settings and reads their files. It opens no connection, so a node starts while a source is down.
func openLogins(config Config) (*loginSources, error) {
	c := config.Logins
	if c.CacheTTL < 0 {
		return nil, fmt.Errorf("cannot keep the answers of a source of logins for %v", c.CacheTTL)
	}
	s := &loginSources{chain: auth.Chain{CacheTTL: c.CacheTTL, CacheRefusals: c.CacheRefusals}}
	for _, backend := range c.Backends {
		entry, err := s.entry(c, backend)
		if err != nil {
			return nil, err
		}
		s.chain.Entries = append(s.chain.Entries, entry)
	}
	for _, source := range []struct {
		name   string
		unused bool
	}{
		{auth.OAuth2, s.oauth == nil && !reflect.ValueOf(c.OAuth).IsZero()},
		{auth.LDAP, s.ldap == nil && !reflect.ValueOf(c.LDAP).IsZero()},
		{auth.HTTP, s.http == nil && !reflect.ValueOf(c.HTTP).IsZero()},
	} {
		if source.unused {
			config.Logger.Warn("a source of logins has settings, but is not among the auth backends", "source", source.name)
		}
	}
	return s, s.setSignOn(c.SignOn)
}

func (s *loginSources) entry(c Logins, backend string) (entry auth.ChainEntry, err error) {
	names, cached := strings.CutPrefix(backend, "cached:")
	authn, authz, split := strings.Cut(names, "+")
	if !split {
		authz = authn
	}
	entry.Cached = cached
	entry.Authn, err = s.source(c, authn)
	if err != nil {
		return entry, err
	}
	entry.Authz, err = s.source(c, authz)
	switch {
	case err != nil:
		return entry, err
	case authz == auth.LDAP && len(c.LDAP.Grants) == 0:
		return entry, errors.New("logins by ldap: no user would have any right: give it grants, or make the backend ldap+internal")
	case authz == auth.HTTP && (c.HTTP.VhostURL == "" || c.HTTP.ResourceURL == ""):
		return entry, errors.New("logins by http: no user would have any right: give it the URLs for vhosts and resources, or make the backend http+internal")
	}
	return entry, nil
}

// source opens each once. It returns nil for the internal users.
func (s *loginSources) source(c Logins, name string) (source auth.Source, err error) {
	switch name {
	case auth.Internal:
	case auth.OAuth2:
		if s.oauth == nil {
			s.oauth, err = oauth.New(c.OAuth)
		}
		source = s.oauth
	case auth.LDAP:
		if s.ldap == nil {
			s.ldap, err = ldap.New(c.LDAP)
		}
		source = s.ldap
	case auth.HTTP:
		if s.http == nil {
			s.http, err = httpauth.New(c.HTTP)
		}
		source = s.http
	default:
		return nil, fmt.Errorf("an auth backend must be internal, oauth2, ldap or http, or two of them with + between, not %q", name)
	}
	if err != nil {
		return nil, fmt.Errorf("logins by %s: %w", name, err)
	}
	return source, nil
}

func (s *loginSources) setSignOn(c SignOn) error {
	s.signOn.TokensOnly = c.TokensOnly
	switch {
	case c.TokensOnly && s.oauth == nil:
		return errors.New("an API that takes only tokens needs oauth2 among the auth backends")
	case c.ClientID == "" && (cmp.Or(c.ClientSecret, c.Issuer) != "" || len(c.Scopes) > 0 || c.ConsoleOnly):
		return errors.New("the console's sign-on needs a client ID")
	case c.ClientID == "":
		return nil
	case s.oauth == nil:
		return errors.New("the console's sign-on needs oauth2 among the auth backends")
	}
	server, client := s.oauth.ServerOf(c.Issuer)
	issuer := cmp.Or(c.Issuer, server.Issuer)
	if !strings.HasPrefix(issuer, "https://") {
		return errors.New("the console's sign-on needs an issuer, which must be an https URL")
	}
	s.signOn = admin.SignOn{
		ProviderURL: issuer, ClientID: c.ClientID, ClientSecret: c.ClientSecret, Scopes: slices.Clone(c.Scopes),
		Resource: server.Audience, Client: client, TokensOnly: c.TokensOnly, ConsoleOnly: c.ConsoleOnly,
	}
	if len(c.Scopes) == 0 {
		s.signOn.Scopes = []string{"openid", "profile"}
	}
	return nil
}

func (s *loginSources) close() error {
	if s.oauth != nil {
		s.oauth.Close()
	}
	if s.ldap != nil {
		s.ldap.Close()
	}
	if s.http != nil {
		s.http.Close()
	}
	return nil
}
