//go:build unix && browser

package browser

import (
	"testing"
	"time"

	"github.com/warrenmq/warren/e2e/internal/identity"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

func TestSignOn(t *testing.T) {
	t.Parallel()
	cluster := testcluster.New(t, 1)
	n := cluster.Nodes[0]
	console := "http://" + n.HTTPAddr + "/"
	provider := identity.StartProvider(t, identity.ProviderOptions{
		Redirects:     []string{console + "js/oidc-oauth/login-callback.html"},
		Users:         map[string]string{"ada": identity.AllScopes, "untagged": "rabbitmq.read:*/*"},
		UserTokenLife: 10 * time.Second,
	})
	n.Flags = append(append(n.Flags, provider.Flags()...), "--auth-backends", "internal,oauth2", "--oauth-console-client-id", identity.ConsoleClient)
	cluster.Start()

	runScenarios(t, cluster, "signon.test.js", "CONSOLE_URL="+console)
}
