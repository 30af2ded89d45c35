package oauth

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/internal/row"
)

const (
	// AnyIssuer, as a TokenIssuer, leaves the claim iss unchecked.
	AnyIssuer = "any"
	// NoPrefix, as a ScopePrefix, is the empty one.
	NoPrefix = "none"
)

// Config says which tokens are accepted.
type Config struct {
	// ResourceServer is the usual one. Without an Audience it only has the defaults for the others.
	ResourceServer
	// ResourceServers are rows for further ones, such as "audience=billing issuer=https://login.example". A row that
	// names an issuer or keys has a provider of its own. Whatever else it leaves out is as in ResourceServer.
	ResourceServers []string
	// ScopeAliases are rows such as `alias=admin scopes="rabbitmq.tag:administrator rabbitmq.read:*/*"`,
	// for every resource server unless they name an audience.
	ScopeAliases []string
	// AnyAudience gives the usual resource server the tokens that are for no other, whatever their audience.
	AnyAudience bool
	// Timeout bounds the fetching of keys. Default: 5 s.
	Timeout time.Duration
}

// A ResourceServer is a name by which a provider knows the cluster, with the way to read the tokens for it.
type ResourceServer struct {
	Provider
	// Audience must be in a token's claim aud.
	Audience string
	// ScopePrefix begins the scopes that count. Default: Audience and a dot.
	ScopePrefix string
	// ScopeClaims hold scopes besides the claim scope. Each is a name, or a path such as "realm_access.roles".
	ScopeClaims []string
	// UsernameClaims are tried for the user's name, before sub and client_id.
	UsernameClaims []string
}

// A Provider signs tokens.
type Provider struct {
	// Issuer is the provider's https URL. Its discovery document says where the keys are.
	Issuer string
	// TokenIssuer must be a token's claim iss. Default: Issuer.
	TokenIssuer string
	// DiscoveryURL is that document, if it is not at .well-known/openid-configuration below Issuer.
	DiscoveryURL string
	// JWKSURL has the keys, in place of discovery.
	JWKSURL string
	// KeyFiles have further keys: ID=FILE for one in PEM, or FILE for a JWK or a set of them.
	KeyFiles []string
	// DefaultKey is the ID of the key for a token that names none. Default: every key is tried.
	DefaultKey string
	// Algorithms may sign a token. Default: any that suits the key.
	Algorithms []string
	// CAFile holds the authorities of the provider's certificate. Default: the system's.
	CAFile string
}

var (
	serverColumns = row.Columns{
		Single:   []string{"audience", "issuer", "token-issuer", "discovery-url", "jwks-url", "default-key", "ca-file", "scope-prefix"},
		Repeated: []string{"key-file", "algorithm", "scope-claim", "username-claim"},
	}
	aliasColumns = row.Columns{Single: []string{"alias", "scopes", "audience"}}
)

// Servers lists the resource servers, the usual one first.
func (c Config) Servers() (servers []ResourceServer, err error) {
	if c.Audience != "" {
		servers = append(servers, c.ResourceServer)
	} else if c.AnyAudience || len(c.ResourceServers) == 0 {
		return nil, errors.New("it needs an audience")
	}
	for i, text := range c.ResourceServers {
		r, err := serverColumns.Parse(text)
		if err == nil && r.Value("audience") == "" {
			err = errors.New("it needs an audience")
		}
		if err != nil {
			return nil, fmt.Errorf("row %d of the resource servers: %w", i+1, err)
		}
		servers = append(servers, c.with(r))
	}
	return servers, nil
}

// with returns the resource server of a row, for which s has the defaults.
func (s ResourceServer) with(r row.Row) ResourceServer {
	if cmp.Or(r.Value("issuer"), r.Value("discovery-url"), r.Value("jwks-url"), r.Value("key-file")) != "" {
		s.Provider = Provider{Issuer: r.Value("issuer"), DiscoveryURL: r.Value("discovery-url"), JWKSURL: r.Value("jwks-url"), KeyFiles: r.Values("key-file")}
	}
	for column, field := range map[string]*string{
		"audience": &s.Audience, "token-issuer": &s.TokenIssuer, "default-key": &s.DefaultKey, "ca-file": &s.CAFile, "scope-prefix": &s.ScopePrefix,
	} {
		*field = cmp.Or(r.Value(column), *field)
	}
	for column, field := range map[string]*[]string{"algorithm": &s.Algorithms, "scope-claim": &s.ScopeClaims, "username-claim": &s.UsernameClaims} {
		if values := r.Values(column); len(values) > 0 {
			*field = values
		}
	}
	return s
}

// aliases returns those for one of the servers.
func (c Config) aliases(audience string, servers []ResourceServer) (map[string][]string, error) {
	aliases := map[string][]string{}
	for i, text := range c.ScopeAliases {
		r, err := aliasColumns.Parse(text)
		alias, only := r.Value("alias"), r.Value("audience")
		switch {
		case err != nil:
			return nil, fmt.Errorf("row %d of the scope aliases: %w", i+1, err)
		case alias == "" || r.Value("scopes") == "":
			return nil, fmt.Errorf("row %d of the scope aliases needs alias and scopes", i+1)
		case only == "" || only == audience:
			aliases[alias] = append(aliases[alias], strings.Fields(r.Value("scopes"))...)
		case !slices.ContainsFunc(servers, func(s ResourceServer) bool { return s.Audience == only }):
			return nil, fmt.Errorf("row %d of the scope aliases: no resource server has the audience %q", i+1, only)
		}
	}
	return aliases, nil
}

// Files lists those that a source reads. Some may be "".
func (c Config) Files() (files []string) {
	servers, _ := c.Servers() // New reports the error
	for _, s := range servers {
		files = append(files, s.CAFile)
		for _, entry := range s.KeyFiles {
			_, path := splitKeyFile(entry)
			files = append(files, path)
		}
	}
	return files
}

// algorithms are all that may sign a token. Each verifies with one type of key alone, so a
// public key cannot be passed off as the secret of an HMAC.
var algorithms = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA", "HS256", "HS384", "HS512"}

func (p Provider) isRemote() bool { return cmp.Or(p.Issuer, p.DiscoveryURL, p.JWKSURL) != "" }

func (p Provider) check() error {
	switch {
	case !p.isRemote() && len(p.KeyFiles) == 0:
		return errors.New("it needs an issuer, a JWKS URL or key files")
	case p.Issuer == "" && p.TokenIssuer == "":
		return fmt.Errorf("it needs an issuer, or else a token issuer: what tokens have in their claim iss, or %q", AnyIssuer)
	}
	for _, address := range []string{p.Issuer, p.DiscoveryURL, p.JWKSURL} {
		if address != "" && !isHTTPS(address) {
			return errors.New("the issuer and the URLs for discovery and for keys must be like https://host/path")
		}
	}
	for _, name := range p.Algorithms {
		if !slices.Contains(algorithms, name) {
			return fmt.Errorf("the algorithm %q is not among %s", name, strings.Join(algorithms, ", "))
		}
	}
	return nil
}

func isHTTPS(address string) bool {
	u, err := url.Parse(address)
	return err == nil && u.Scheme == "https" && u.Host != ""
}

func (p Provider) tokenIssuer() string { return cmp.Or(p.TokenIssuer, p.Issuer) }

// issues reports whether tokens may have this issuer.
func (p Provider) issues(issuer string) bool {
	return p.TokenIssuer == AnyIssuer || sameIssuer(issuer, p.tokenIssuer())
}

// providerName tells the server's provider from the others, and is "" for the first. One whose tokens may have any
// issuer is known by its keys, and named by the audience.
func (s ResourceServer) providerName(first Provider) string {
	sameKeys := s.Issuer == first.Issuer && s.DiscoveryURL == first.DiscoveryURL && s.JWKSURL == first.JWKSURL && slices.Equal(s.KeyFiles, first.KeyFiles)
	switch issuer := s.tokenIssuer(); {
	case sameIssuer(issuer, first.tokenIssuer()) && (issuer != AnyIssuer || sameKeys):
		return ""
	case issuer == AnyIssuer:
		return s.Audience
	default:
		return strings.TrimSuffix(strings.TrimPrefix(issuer, "https://"), "/")
	}
}

// sameIssuer overlooks a slash at the end, which some providers have and most settings leave out.
func sameIssuer(a, b string) bool { return strings.TrimSuffix(a, "/") == strings.TrimSuffix(b, "/") }
