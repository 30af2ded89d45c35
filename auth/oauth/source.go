package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/auth/internal/outbound"
)

const (
	defaultTimeout = 5 * time.Second
	maxCalls       = 256
	// maxConnections is for each provider. The console's sign-on shares them.
	maxConnections = 8
)

// A Source is an auth.Source.
type Source struct {
	servers     []*server
	anyAudience bool
	timeout     time.Duration

	mu    sync.Mutex // keeps a load from being added to loads once Close waits for them
	ctx   context.Context
	stop  context.CancelFunc
	loads sync.WaitGroup
}

// A server is a ResourceServer at work.
type server struct {
	ResourceServer
	provider string // as an auth.Identity has it
	aliases  map[string][]string
	client   *http.Client
	caches   []*keyCache // that of the files comes first, so that their keys never wait for the provider
}

// New checks the settings and reads their files. It asks no provider.
func New(config Config) (*Source, error) {
	if config.Timeout < 0 {
		return nil, fmt.Errorf("the timeout cannot be %v", config.Timeout)
	}
	servers, err := config.Servers()
	if err != nil {
		return nil, err
	}
	s := &Source{anyAudience: config.AnyAudience, timeout: cmp.Or(config.Timeout, defaultTimeout)}
	for _, settings := range servers {
		aliases, err := config.aliases(settings.Audience, servers)
		if err != nil {
			return nil, err
		}
		if err := s.add(&server{ResourceServer: settings, provider: settings.providerName(servers[0].Provider), aliases: aliases}); err != nil {
			return nil, fmt.Errorf("the resource server %q: %w", settings.Audience, err)
		}
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s, nil
}

func (s *Source) add(r *server) (err error) {
	if err := r.check(); err != nil {
		return err
	}
	if slices.ContainsFunc(s.servers, func(other *server) bool {
		return other.Audience == r.Audience && (other.issues(r.tokenIssuer()) || r.issues(other.tokenIssuer()))
	}) {
		return errors.New("it is there twice for one issuer")
	}
	r.client, err = outbound.NewClient(outbound.TLS{CAFile: r.CAFile}, maxConnections, http.ProxyFromEnvironment)
	if err != nil {
		return err
	}
	if len(r.KeyFiles) > 0 {
		if _, err := r.readKeyFiles(context.Background()); err != nil {
			return err
		}
		r.caches = append(r.caches, &keyCache{load: r.readKeyFiles, spawn: s.spawn})
	}
	if r.isRemote() {
		fetch := func(ctx context.Context) ([]jwkset.JWK, error) { return r.fetchKeys(ctx, r.client) }
		r.caches = append(r.caches, &keyCache{load: fetch, spawn: s.spawn})
	}
	s.servers = append(s.servers, r)
	return nil
}

func (s *Source) spawn(load func(context.Context)) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return false
	}
	s.loads.Go(func() {
		ctx, cancel := context.WithTimeout(s.ctx, s.timeout)
		defer cancel()
		load(ctx)
	})
	return true
}

// Close ends the fetching of keys.
func (s *Source) Close() {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.loads.Wait()
	for _, r := range s.servers {
		r.client.CloseIdleConnections()
	}
}

// ServerOf returns the first resource server whose tokens an issuer signs, or the first of all if there is none.
// The client trusts its provider.
func (s *Source) ServerOf(issuer string) (ResourceServer, *http.Client) {
	r := s.servers[max(0, slices.IndexFunc(s.servers, func(r *server) bool { return issuer != "" && sameIssuer(r.Issuer, issuer) }))]
	return r.ResourceServer, r.client
}

// Traits implements auth.Source.
func (s *Source) Traits() auth.Traits {
	return auth.Traits{Name: auth.OAuth2, Secrets: auth.Tokens, Timeout: s.timeout, MaxCalls: maxCalls}
}

// Lookup implements auth.Source.
func (s *Source) Lookup(ctx context.Context, login auth.Login) (*auth.Identity, error) {
	if login.Secret == "" {
		return nil, auth.Refuse("rights come only with a token, and this login has none")
	}
	return s.Authenticate(ctx, login)
}

// Authenticate implements auth.Source. The login's name is ignored.
func (s *Source) Authenticate(ctx context.Context, login auth.Login) (*auth.Identity, error) {
	if len(login.Secret) > auth.MaxTokenBytes {
		return nil, auth.Refuse("the token has %d bytes, and the limit is %d", len(login.Secret), auth.MaxTokenBytes)
	}
	claims := jwt.MapClaims{}
	token, _, err := jwt.NewParser().ParseUnverified(login.Secret, claims)
	if errors.Is(err, jwt.ErrTokenUnverifiable) {
		return nil, auth.Refuse("the token names no algorithm that Warren knows")
	} else if err != nil {
		return nil, auth.Refuse("the token is not a well-formed JWT")
	}
	r, err := s.serverFor(claims)
	if err != nil {
		return nil, err
	}
	if err := r.verify(ctx, login.Secret, token); err != nil {
		return nil, err
	}
	return r.identity(claims, time.Now())
}

// serverFor checks a token's audience and issuer.
func (s *Source) serverFor(claims jwt.MapClaims) (*server, error) {
	// A claim of the wrong type counts as missing.
	audiences, _ := claims.GetAudience()
	issuer, _ := claims.GetIssuer()
	addressed := slices.DeleteFunc(slices.Clone(s.servers), func(r *server) bool { return !slices.Contains(audiences, r.Audience) })
	if len(addressed) == 0 && s.anyAudience {
		addressed = s.servers[:1]
	}
	if len(addressed) == 0 {
		return nil, auth.Refuse("the token's audience (aud) is %.200q, and must include %s",
			strings.Join(audiences, " "), listOf(s.servers, func(r *server) string { return r.Audience }, " or "))
	}
	matching := slices.DeleteFunc(slices.Clone(addressed), func(r *server) bool { return !r.issues(issuer) })
	switch len(matching) {
	case 0:
		return nil, auth.Refuse("the token's issuer (iss) is %.200q, and must be %s", issuer, listOf(addressed, (*server).tokenIssuer, " or "))
	case 1:
		return matching[0], nil
	}
	return nil, auth.Refuse("the token is for the resource servers %s, and must be for only one", listOf(matching, func(r *server) string { return r.Audience }, " and "))
}

func listOf(servers []*server, text func(*server) string, separator string) string {
	texts := make([]string, len(servers))
	for i, r := range servers {
		texts[i] = strconv.Quote(text(r))
	}
	return strings.Join(texts, separator)
}
