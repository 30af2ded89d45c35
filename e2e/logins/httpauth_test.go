//go:build unix && logins

package logins

import (
	"net/url"
	"strings"
	"testing"

	"github.com/warrenmq/warren/e2e/internal/identity"
)

// startShopService lets users into the vhost "shop", to queues and topics that begin with their names. It never answers "slow".
func startShopService(t *testing.T) *identity.Service {
	return identity.StartService(t, func(question string, fields url.Values) string {
		user, allowed := fields.Get("username"), false
		switch question {
		case "user":
			if user == "slow" {
				<-t.Context().Done()
			}
			if fields.Get("password") == identity.Password(user) {
				return "allow management"
			}
			return "deny the account is locked"
		case "vhost":
			allowed = fields.Get("vhost") == "shop" && fields.Get("ip") == "127.0.0.1" && fields.Get("tags") == "management"
		case "resource":
			allowed = fields.Get("resource") == "queue" && strings.HasPrefix(fields.Get("name"), user) ||
				fields.Get("name") == "amq.topic" && fields.Get("permission") == "write"
		case "topic":
			allowed = strings.HasPrefix(fields.Get("routing_key"), user)
		}
		if allowed {
			return "allow"
		}
		return "deny"
	})
}

func TestHTTPServiceInBothKindsOfSettings(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string]func(*testing.T, *identity.Service) []string{
		"flags": func(_ *testing.T, s *identity.Service) []string {
			return append(s.Flags(), "--auth-backends=internal,http", "--auth-http-timeout=2s")
		},
		"rabbitmq.conf": func(t *testing.T, s *identity.Service) []string {
			return []string{settingsFile(t, "rabbitmq.conf", `
auth_backends.1 = internal
auth_backends.2 = cache
auth_cache.cached_backend = http
auth_http.user_path = %s/user
auth_http.vhost_path = %[1]s/vhost
auth_http.resource_path = %[1]s/resource
auth_http.topic_path = %[1]s/topic
auth_http.request_timeout = 2000
auth_http.ssl_options.cacertfile = %s
auth_http.ssl_options.certfile = %s
auth_http.ssl_options.keyfile = %s
`, s.URL, s.CAFile, s.NodeCertificate.CertFile, s.NodeCertificate.KeyFile)}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, secret := startShopService(t), identity.Password
			tr := startTrial(t, flags(t, s)...)
			const user = "a&b=c d"
			tr.is(user, secret(user), user, "management")
			tr.may(user, secret(user), "shop", user+".q", "enter declare topic")
			tr.may(user, secret(user), "shop", "other", "enter")
			tr.may(user, secret(user), "/", user+".q", "")
			tr.keptOut(user, "wrong-secret", "refused", "the account is locked")
			tr.keptOut("slow", secret("slow"), "undecided", "no answer in 2 s")
			tr.may("ann", secret("ann"), "shop", "ann.q", "enter declare topic")

			must(t, s.Listener.Close())
			s.CloseClientConnections()
			tr.keptOut("ben", secret("ben"), "undecided", s.URL+"/user: ")
			tr.neverLogged("wrong-secret", secret("slow"), secret("ben"))
		})
	}
}
