//go:build unix && logins

package logins

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/e2e/internal/identity"
)

func publicPEM(t *testing.T, p *identity.Provider) []byte {
	der, err := x509.MarshalPKIXPublicKey(p.Key.Public())
	must(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})
}

func TestOAuthByFlags(t *testing.T) {
	t.Parallel()
	p, other := identity.StartProvider(t, identity.ProviderOptions{}), identity.NewProvider(t, identity.ProviderOptions{})
	tr := startTrial(t, append(p.Flags(), "--auth-backends=internal,oauth2")...)

	token := p.Token(t, "rabbitmq.tag:monitoring rabbitmq.configure:shop/{sub}.* rabbitmq.write:shop/amq.topic/{vhost}.* other.write:*/*", time.Hour)
	tr.is("ignored", token, identity.ServiceClient, "monitoring")
	tr.may("", token, "shop", "service.q", "enter declare")
	tr.may("", token, "shop", "shop.q", "enter topic")
	tr.may("", token, "/", "service.q", "")
	tr.may("", p.Token(t, "rabbitmq.write:%2F/*", time.Hour), "/", "q", "enter publish")
	tr.may("", p.Sign(t, nil), "shop", "q", "enter declare publish topic")

	longest := p.Sign(t, jwt.MapClaims{"pad": strings.Repeat("x", (auth.MaxTokenBytes-len(p.Sign(t, jwt.MapClaims{"pad": ""})))*3/4-2)})
	tr.may("", longest, "shop", "q", "enter declare publish topic")

	sign := func(method jwt.SigningMethod, key any) string {
		token := jwt.NewWithClaims(method, p.Claims(nil))
		token.Header["kid"] = p.KeyID
		text, err := token.SignedString(key)
		must(t, err)
		return text
	}
	parts := strings.Split(token, ".")
	parts[1] = strings.Split(p.Sign(t, nil), ".")[1]
	for _, c := range []struct{ token, reason string }{
		{strings.Join(parts, "."), "signature is wrong"},
		{sign(jwt.SigningMethodRS256, other.Key), "signature is wrong"},
		{sign(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType), "not signed"},
		{sign(jwt.SigningMethodHS256, publicPEM(t, p)), "does not suit its key"},
		{p.TokenFor(t, "billing", identity.AllScopes, time.Hour), `audience (aud) is "billing"`},
		{p.Sign(t, jwt.MapClaims{"iss": other.Issuer}), "issuer (iss) is"},
		{other.Sign(t, nil), "issuer (iss) is"},
		{other.Sign(t, jwt.MapClaims{"iss": p.Issuer}), "the provider's keys are"},
		{p.Sign(t, jwt.MapClaims{"exp": time.Now().Unix() - 1}), "expired at"},
		{p.Sign(t, jwt.MapClaims{"exp": nil}), "no expiry"},
		{p.Sign(t, jwt.MapClaims{"nbf": time.Now().Unix() + 600}), "not valid before"},
	} {
		tr.keptOut("", c.token, "refused", c.reason)
		tr.neverLogged(c.token)
	}
}

func TestOAuthByRabbitMQsKeys(t *testing.T) {
	t.Parallel()
	p, offline := identity.StartProvider(t, identity.ProviderOptions{}), identity.NewProvider(t, identity.ProviderOptions{})
	keyFile := filepath.Join(t.TempDir(), "key.pem")
	must(t, os.WriteFile(keyFile, publicPEM(t, offline), 0o600))
	tr := startTrial(t, settingsFile(t, "rabbitmq.conf", `
auth_backends.1 = internal
auth_backends.2 = oauth2
auth_oauth2.resource_server_id = rabbitmq
auth_oauth2.issuer = %s
auth_oauth2.jwks_uri = %[1]s/jwks
auth_oauth2.https.cacertfile = %s
auth_oauth2.preferred_username_claims.1 = email
auth_oauth2.additional_scopes_key = realm_access.roles
auth_oauth2.scope_aliases.clerk = rabbitmq.tag:management rabbitmq.configure:shop/*
auth_oauth2.oauth_providers.files.signing_keys.%s = %s
auth_oauth2.resource_servers.billing.oauth_provider_id = files
auth_oauth2.resource_servers.billing.scope_prefix = ''
`, p.Issuer, p.CAFile, offline.KeyID, keyFile))

	tr.may("", p.Token(t, "clerk", time.Hour), "shop", "q", "enter declare")
	tr.is("", p.Sign(t, jwt.MapClaims{"scope": nil, "email": "ann@example.org", "realm_access": map[string][]string{"roles": {"clerk"}}}), "ann@example.org", "management")
	tr.may("", offline.Sign(t, jwt.MapClaims{"aud": "billing", "scope": "write:shop/amq.direct"}), "shop", "q", "enter publish")
	withBearer(offline.Sign(t, jwt.MapClaims{"aud": "billing", "sub": "ann", "scope": "tag:management"})).
		call(t, tr.node, "GET", "whoami", nil).expect(t, 200, "owner", "{oauth2:billing}ann")
	// Each provider signs for its own resource server alone.
	tr.keptOut("", offline.Sign(t, jwt.MapClaims{"iss": p.Issuer}), "refused", "the provider's keys are")
	tr.keptOut("", p.TokenFor(t, "billing", "write:*/*", time.Hour), "refused", "the provider's keys are")
	tr.keptOut("", p.Sign(t, jwt.MapClaims{"aud": []string{"billing", "rabbitmq"}}), "refused", "must be for only one")
}

func TestOAuthProviderThatIsDownOrChangesItsKey(t *testing.T) {
	t.Parallel()
	p := identity.NewProvider(t, identity.ProviderOptions{})
	tr := startTrial(t, append(p.Flags(), "--auth-backends=internal,oauth2", "--oauth-timeout=2s")...)
	old := p.Sign(t, nil)
	tr.keptOut("", old, "undecided", "connection refused")
	p.Start()
	tr.awaitEntry("", old)

	p.Kill()
	p.ReplaceKey()
	p.Start()
	current := p.Token(t, identity.AllScopes, time.Hour)
	tr.awaitEntry("", current)
	tr.keptOut("", old, "refused", "the provider's keys are")

	began := time.Now()
	for i := range 50 {
		p.KeyID = strconv.Itoa(i)
		tr.explain("", p.Sign(t, nil))
	}
	if fetches, allowed := strings.Count(p.Stdout(), "GET /jwks"), 3+int(time.Since(began)/(2*time.Second)); fetches > allowed {
		t.Errorf("unknown keys have caused %d fetches", fetches)
	}

	p.Freeze()
	unknown := p.Sign(t, nil)
	tr.node.Await("the provider is found to be silent", func() error {
		if got := tr.explain("", unknown); got.Outcome != "undecided" {
			return errors.New(got.Reason)
		}
		return nil
	})
	tr.may("", current, "shop", "q", "enter declare publish topic")
}

func TestPasswordsTurnedOffOverHTTP(t *testing.T) {
	t.Parallel()
	p := identity.StartProvider(t, identity.ProviderOptions{})
	tr := startTrial(t, append(p.Flags(), "--auth-backends=internal,oauth2", "--oauth-console-client-id", identity.ConsoleClient)...)
	n, token := tr.node, p.Sign(t, nil)
	earlier := apiCaller(logInToConsole(t, n, "guest", "guest").session)
	earlier.call(t, n, "GET", "whoami", nil).expect(t, 200, "name", "guest")
	flags := slices.Clip(n.Flags)
	for flag, passwordStatus := range map[string]int{"--oauth-console-only": 200, "--http-tokens-only": 401} {
		n.Kill()
		n.Flags = append(flags, flag)
		n.Start()
		n.Await("it takes a token", func() error {
			conn, err := tr.dial("", token, "shop")
			if err != nil {
				return err
			}
			return conn.Close()
		})
		asGuest.call(t, n, "GET", "auth", nil).expect(t, 200, "oauth_disable_basic_auth", "true")
		logInToConsole(t, n, "guest", "guest").expect(t, 401, "error", "not_authorised")
		earlier.call(t, n, "GET", "whoami", nil).expect(t, 401, "error", "not_authorised")
		if got := asGuest.call(t, n, "GET", "whoami", nil).status; got != passwordStatus {
			t.Errorf("with %s a password gets %d", flag, got)
		}
		for _, as := range []apiCaller{withBearer(token), withPassword("", token), logInToConsole(t, n, "", token).session} {
			as.call(t, n, "GET", "whoami", nil).expect(t, 200, "source", "oauth2")
		}
		tr.may("guest", "guest", "/", "q", "enter declare publish topic")
	}
}
