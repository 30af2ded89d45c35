package admin

import (
	"crypto/subtle"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/warrenmq/warren/admin/internal/signon"
	"github.com/warrenmq/warren/auth"
)

// SignOn is how the console logs users in at an OpenID provider. The zero SignOn is off.
type SignOn struct {
	// ProviderURL is the issuer, whose discovery document names the endpoints.
	ProviderURL string
	ClientID    string
	// ClientSecret is empty for a public client. It stays on the nodes.
	ClientSecret string
	Scopes       []string
	// Resource is the resource server's ID, which is asked for as the token's audience.
	Resource string
	// Client reaches the provider, and trusts its certificate.
	Client *http.Client
	// TokensOnly refuses passwords, in the console and in the rest of the API. ConsoleOnly refuses them in the console.
	TokensOnly, ConsoleOnly bool
}

const (
	// callbackPath is RabbitMQ's, so that a client which is registered at the provider needs no change.
	callbackPath = "/js/oidc-oauth/login-callback.html"
	// attemptLife is how long a user may take at the provider.
	attemptLife    = 15 * time.Minute
	attemptPurpose = "sign-on"
)

func (s SignOn) consoleTakesPasswords() bool { return !s.TokensOnly && !s.ConsoleOnly }

func (s SignOn) client() *signon.Client {
	if s.ProviderURL == "" {
		return nil
	}
	return signon.New(signon.Config{
		ProviderURL: s.ProviderURL, ClientID: s.ClientID, ClientSecret: s.ClientSecret, Scopes: s.Scopes, Resource: s.Resource, Client: s.Client,
	})
}

// A signOnAttempt is in a sealed cookie, so that any node can finish it, and only for the browser that has begun it.
type signOnAttempt struct {
	signon.Attempt
	Expires time.Time `json:"expires"`
}

type redirection struct {
	URL string `json:"url"`
}

func (h loginHandlers) getSettings(c *call) error {
	return send(c, struct {
		OAuth    bool   `json:"oauth_enabled"`
		Only     bool   `json:"oauth_disable_basic_auth,omitempty"`
		ClientID string `json:"oauth_client_id,omitempty"`
		Provider string `json:"oauth_provider_url,omitempty"`
	}{h.provider != nil, !h.signOn.consoleTakesPasswords(), h.signOn.ClientID, h.signOn.ProviderURL})
}

// withProvider wraps the routes that need one.
func (h loginHandlers) withProvider(handle func(*call) error) func(*call) error {
	return func(c *call) error {
		if h.provider == nil {
			return badRequest("single sign-on is not set up on this node")
		}
		return handle(c)
	}
}

// readConsoleURL takes the console's address from the page, since only that knows what a proxy has made of it.
// The provider checks it against those that are registered.
func readConsoleURL(c *call) (string, error) {
	spec, err := readBeforeLogin[struct {
		Console string `json:"console_url"`
	}](c)
	if err != nil {
		return "", err
	}
	u, err := url.Parse(spec.Console)
	if err != nil || len(spec.Console) > 1024 || u.Scheme != "http" && u.Scheme != "https" || u.RawQuery != "" || u.Fragment != "" {
		return "", badRequest("console_url must be the console's address, with http or https and no query")
	}
	return strings.TrimSuffix(spec.Console, "/"), nil
}

func (h loginHandlers) beginSignOn(c *call) error {
	console, err := readConsoleURL(c)
	if err != nil {
		return err
	}
	address, attempt, err := h.provider.Begin(c.ctx, console+callbackPath)
	if err != nil {
		return h.refuse(c, "", err)
	}
	data, _ := json.Marshal(signOnAttempt{attempt, h.node.Peers.Now().Add(attemptLife)}) // it has only texts and a time
	setCookie(c, h.cookieName(attemptPurpose), h.auth.State().SessionKey().Seal(attemptPurpose, data), attemptLife)
	return send(c, redirection{address})
}

func (h loginHandlers) finishSignOn(c *call) error {
	spec, err := readBeforeLogin[struct {
		Code  string `json:"code"`
		State string `json:"state"`
	}](c)
	if err != nil {
		return err
	}
	var attempt signOnAttempt
	data, ok := h.auth.State().SessionKey().Open(attemptPurpose, cookieValue(c, h.cookieName(attemptPurpose)))
	if !ok || json.Unmarshal(data, &attempt) != nil || h.node.Peers.Now().After(attempt.Expires) ||
		subtle.ConstantTimeCompare([]byte(attempt.State), []byte(spec.State)) != 1 {
		return h.refuse(c, "", auth.Refuse("this sign-on was not begun in this browser, or has taken too long: try again"))
	}
	setCookie(c, h.cookieName(attemptPurpose), "", 0)
	access, refresh, err := h.provider.Finish(c.ctx, attempt.Attempt, spec.Code)
	if err != nil {
		return h.refuse(c, "", err)
	}
	user, err := h.check(c, auth.Login{Secret: access, Bearer: true})
	if err != nil {
		return err
	}
	return h.startSession(c, user, refresh)
}

func (h loginHandlers) renewSignOn(c *call) error {
	user, token, err := h.auth.RenewSession(c.ctx, h.sessionToken(c), c.from().Addr(), h.node.Peers.Now(), h.provider.Refresh)
	if err != nil {
		return err
	}
	return h.keepSession(c, user, token)
}

func (h loginHandlers) getProviderLogout(c *call) error {
	console, err := readConsoleURL(c)
	if err != nil {
		return err
	}
	address, err := h.provider.LogoutURL(c.ctx, console+"/")
	if err != nil {
		return err
	}
	return send(c, redirection{address})
}
