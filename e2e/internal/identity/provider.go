//go:build unix

package identity

import (
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"

	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

const (
	// Audience is the resource server that tokens are for.
	Audience = "rabbitmq"
	// ServiceClient is the client, and so the user, of the tokens that Token returns.
	ServiceClient = "service"
	// ConsoleClient is a public client, which must use PKCE.
	ConsoleClient = "console"
	// AllScopes let a token do everything.
	AllScopes = "rabbitmq.configure:*/* rabbitmq.write:*/*/* rabbitmq.read:*/*/* rabbitmq.tag:administrator"
)

// ProviderOptions are for logins in a browser. The login page has the fields "login" and "password", and one button.
type ProviderOptions struct {
	// Redirects are those of ConsoleClient.
	Redirects []string
	// Users have the scopes that their tokens get.
	Users map[string]string
	// UserTokenLife defaults to an hour.
	UserTokenLife time.Duration
}

// A Provider is a running oidc-provider. It prints the method and path of each request.
type Provider struct {
	*testcluster.Process
	Certificate
	Issuer string
	// Key signs tokens, under KeyID.
	Key   *rsa.PrivateKey
	KeyID string
	// Client trusts the provider.
	Client *http.Client

	t       testcluster.TB
	options ProviderOptions
}

// NewProvider lays a provider out, and starts nothing.
func NewProvider(t testcluster.TB, options ProviderOptions) *Provider {
	t.Helper()
	p := &Provider{Certificate: NewCertificate(t), Issuer: "https://" + testcluster.ReserveAddress(t), t: t, options: options}
	p.Client = &http.Client{Transport: &http.Transport{TLSClientConfig: p.clientTLS(t), DisableKeepAlives: true}, Timeout: time.Minute}
	p.ReplaceKey()
	return p
}

// StartProvider returns a provider that is listening.
func StartProvider(t testcluster.TB, options ProviderOptions) *Provider {
	t.Helper()
	p := NewProvider(t, options)
	p.Start()
	return p
}

// Flags have a node accept the provider's tokens.
func (p *Provider) Flags() []string {
	return []string{"--oauth-issuer", p.Issuer, "--oauth-audience", Audience, "--oauth-ca-file", p.CAFile}
}

// ReplaceKey makes a new key, which is the only one from the next Start on.
func (p *Provider) ReplaceKey() {
	p.t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(p.t, err)
	p.Key, p.KeyID = key, rand.Text()
}

// Start starts the provider, for the first time or after Kill, and waits until it listens.
func (p *Provider) Start() {
	p.t.Helper()
	key, err := jwkset.NewJWKFromKey(p.Key, jwkset.JWKOptions{
		Marshal: jwkset.JWKMarshalOptions{Private: true}, Metadata: jwkset.JWKMetadataOptions{KID: p.KeyID},
	})
	must(p.t, err)
	settings, err := json.Marshal(map[string]any{
		"issuer": p.Issuer, "certFile": p.CertFile, "keyFile": p.KeyFile, "keys": []jwkset.JWKMarshal{key.Marshal()}, "audience": Audience,
		"redirects": append([]string{}, p.options.Redirects...), "users": p.options.Users,
		"userTokenSeconds": cmp.Or(p.options.UserTokenLife, time.Hour).Seconds(),
	})
	must(p.t, err)
	dir, err := exec.Command("go", "list", "-f", "{{.Dir}}", "github.com/warrenmq/warren/e2e/internal/identity").Output()
	must(p.t, err)
	script := filepath.Join(strings.TrimSpace(string(dir)), "provider", "provider.js")
	p.Process = testcluster.Command{Binary: "node", Args: []string{script, write(p.t, tempDir(p.t), "settings.json", settings)}}.Start(p.t)
	p.AwaitOutput("listening")
}

// Token asks the provider for a token of ServiceClient with scopes, which have spaces between them.
func (p *Provider) Token(t testcluster.TB, scopes string, life time.Duration) string {
	t.Helper()
	return p.TokenFor(t, Audience, scopes, life)
}

// TokenFor is Token for any audience.
func (p *Provider) TokenFor(t testcluster.TB, audience, scopes string, life time.Duration) string {
	t.Helper()
	form := url.Values{"grant_type": {"client_credentials"}, "scope": {scopes}, "resource": {"urn:audience:" + audience}}
	request, err := http.NewRequest(http.MethodPost, p.Issuer+"/token", strings.NewReader(form.Encode()))
	must(t, err)
	request.SetBasicAuth(ServiceClient, Password(ServiceClient))
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("X-Token-Seconds", strconv.Itoa(int(life.Seconds())))
	response, err := p.Client.Do(request)
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	var answer struct {
		AccessToken string `json:"access_token"`
	}
	if json.Unmarshal(body, &answer) != nil || answer.AccessToken == "" {
		t.Fatalf("the provider gave no token: %s", body)
	}
	return answer.AccessToken
}

// Claims are those of a good token of ServiceClient with AllScopes, with some changed. A nil value removes one.
func (p *Provider) Claims(changes jwt.MapClaims) jwt.MapClaims {
	claims := jwt.MapClaims{"iss": p.Issuer, "aud": Audience, "sub": ServiceClient, "scope": AllScopes, "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	return claims
}

// Sign signs Claims(changes) with the provider's key, for a token that the provider would not issue.
func (p *Provider) Sign(t testcluster.TB, changes jwt.MapClaims) string {
	t.Helper()
	token := jwt.NewWithClaims(jwt.SigningMethodRS256, p.Claims(changes))
	token.Header["kid"] = p.KeyID
	text, err := token.SignedString(p.Key)
	must(t, err)
	return text
}
