// Package signon is the console's client of an OpenID provider: the authorization code flow with PKCE.
//
// The node trades the code, and not the page. So no token reaches a script, the provider needs no CORS, and a
// client's secret stays on the nodes. The package only fetches tokens: the chain of logins checks them.
package signon

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/work"
)

const (
	// Callers that have not logged in cause calls to the provider, so those are bounded.
	maxCalls    = 16
	callTimeout = 10 * time.Second
)

// Config names the provider and the client.
type Config struct {
	ProviderURL, ClientID, ClientSecret string
	Scopes                              []string
	Resource                            string
	Client                              *http.Client // nil for the default
}

// A Client is safe for concurrent use. Its methods fail with AccessRefused if the provider refuses, and with
// Overloaded if it does not answer.
type Client struct {
	config     Config
	calls      chan struct{} // a semaphore
	discovered atomic.Pointer[endpoints]
}

type endpoints struct {
	Authorization string `json:"authorization_endpoint"`
	Token         string `json:"token_endpoint"`
	EndSession    string `json:"end_session_endpoint"`
}

// New does not reach the provider, which may be down when a node starts.
func New(config Config) *Client {
	return &Client{config: config, calls: make(chan struct{}, maxCalls)}
}

// An Attempt is what a browser keeps while it is at the provider.
type Attempt struct {
	State       string `json:"state"`
	Verifier    string `json:"verifier"`
	RedirectURI string `json:"redirect_uri"`
}

// Begin returns where to send a browser, which the provider will send back to redirectURI.
func (c *Client) Begin(ctx context.Context, redirectURI string) (address string, a Attempt, err error) {
	a = Attempt{State: oauth2.GenerateVerifier(), Verifier: oauth2.GenerateVerifier(), RedirectURI: redirectURI}
	at, err := c.endpoints(ctx)
	if err != nil {
		return "", a, err
	}
	return c.oauth(at, redirectURI).AuthCodeURL(a.State, append(c.audience(), oauth2.S256ChallengeOption(a.Verifier))...), a, nil
}

// Finish trades the code that a browser has come back with.
func (c *Client) Finish(ctx context.Context, a Attempt, code string) (access, refresh string, err error) {
	return c.fetchToken(ctx, func(ctx context.Context, at *endpoints) (*oauth2.Token, error) {
		return c.oauth(at, a.RedirectURI).Exchange(ctx, code, append(c.audience(), oauth2.VerifierOption(a.Verifier))...)
	})
}

// Refresh trades a refresh token. It returns that one again unless the provider has replaced it.
func (c *Client) Refresh(ctx context.Context, refreshToken string) (access, refresh string, err error) {
	return c.fetchToken(ctx, func(ctx context.Context, at *endpoints) (*oauth2.Token, error) {
		return c.oauth(at, "").TokenSource(ctx, &oauth2.Token{RefreshToken: refreshToken}).Token()
	})
}

// LogoutURL returns where a browser ends its session at the provider, or "" if that has no such place.
func (c *Client) LogoutURL(ctx context.Context, returnTo string) (string, error) {
	at, err := c.endpoints(ctx)
	if err != nil || at.EndSession == "" {
		return "", err
	}
	address, _ := url.Parse(at.EndSession) // checked at discovery
	query := address.Query()
	query.Set("client_id", c.config.ClientID)
	query.Set("post_logout_redirect_uri", returnTo)
	address.RawQuery = query.Encode()
	return address.String(), nil
}

func (c *Client) oauth(at *endpoints, redirectURI string) *oauth2.Config {
	config := &oauth2.Config{
		ClientID: c.config.ClientID, ClientSecret: c.config.ClientSecret, Scopes: c.config.Scopes, RedirectURL: redirectURI,
		Endpoint: oauth2.Endpoint{AuthURL: at.Authorization, TokenURL: at.Token},
	}
	if config.ClientSecret == "" {
		config.Endpoint.AuthStyle = oauth2.AuthStyleInParams
	}
	return config
}

// audience names the resource server. A provider ignores "audience" unless it knows it, but refuses a "resource"
// that is no absolute URI (RFC 8707). Entra ID, whose IDs begin with api://, refuses any.
func (c *Client) audience() (options []oauth2.AuthCodeOption) {
	id := c.config.Resource
	if id != "" {
		options = append(options, oauth2.SetAuthURLParam("audience", id))
	}
	if strings.HasPrefix(id, "https://") || strings.HasPrefix(id, "urn:") {
		options = append(options, oauth2.SetAuthURLParam("resource", id))
	}
	return options
}

func (c *Client) fetchToken(ctx context.Context, fetch func(context.Context, *endpoints) (*oauth2.Token, error)) (access, refresh string, err error) {
	at, err := c.endpoints(ctx)
	if err != nil {
		return "", "", err
	}
	err = c.call(ctx, func(ctx context.Context) error {
		token, err := fetch(ctx, at)
		if err == nil {
			access, refresh = token.AccessToken, token.RefreshToken
		}
		return err
	})
	return access, refresh, err
}

func (c *Client) endpoints(ctx context.Context) (*endpoints, error) {
	if at := c.discovered.Load(); at != nil {
		return at, nil
	}
	at := new(endpoints)
	err := c.call(ctx, func(ctx context.Context) error {
		// The document may name another issuer, as behind a proxy. It is the token's issuer that counts.
		provider, err := oidc.NewProvider(oidc.InsecureIssuerURLContext(ctx, c.config.ProviderURL), c.config.ProviderURL)
		if err != nil {
			return err
		}
		if err := provider.Claims(at); err != nil {
			return err
		}
		if !c.isSafe(at.Authorization) || !c.isSafe(at.Token) || at.EndSession != "" && !c.isSafe(at.EndSession) {
			return errors.New("its discovery document lacks an endpoint, or names one without https")
		}
		c.discovered.Store(at)
		return nil
	})
	return at, err
}

// isSafe accepts plain HTTP only from a provider that is itself reached so.
func (c *Client) isSafe(endpoint string) bool {
	u, err := url.Parse(endpoint)
	return err == nil && (u.Scheme == "https" || u.Scheme == "http" && strings.HasPrefix(c.config.ProviderURL, "http://"))
}

func (c *Client) call(ctx context.Context, f func(context.Context) error) error {
	if !work.Offer(c.calls, struct{}{}) {
		return fault.Errorf(fault.Overloaded, "the provider %s has yet to answer %d earlier calls", c.config.ProviderURL, maxCalls)
	}
	defer func() { <-c.calls }()
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if c.config.Client != nil {
		ctx = oidc.ClientContext(ctx, c.config.Client)
	}
	err := f(ctx)
	if answer, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		if answer.ErrorCode != "" {
			return fault.Errorf(fault.AccessRefused, "the provider has refused: %.80s %.200s", answer.ErrorCode, answer.ErrorDescription)
		}
		err = errors.New(answer.Response.Status) // its own text would quote the body
	}
	if err != nil {
		return fault.Errorf(fault.Overloaded, "the provider %s is not answering: %.300s", c.config.ProviderURL, err.Error())
	}
	return nil
}
