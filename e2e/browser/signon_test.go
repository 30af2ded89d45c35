//go:build unix && browser

package browser

import (
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/warrenmq/warren/e2e/internal/identity"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

func TestSignOn(t *testing.T) {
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

	scenarios := exec.CommandContext(t.Context(), "node", "--test-reporter=spec", "signon.test.js")
	scenarios.Env = append(os.Environ(), "CONSOLE_URL="+console)
	scenarios.Stdout, scenarios.Stderr = t.Output(), t.Output()
	must(t, scenarios.Run())
}
