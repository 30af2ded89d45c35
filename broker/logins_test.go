package broker_test

import (
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker"
)

func TestLoginsThatCannotWorkAreRefused(t *testing.T) {
	directory := broker.LDAP{Servers: []string{"ldaps://directory.example"}, UserPattern: "uid={username},dc=example"}
	service := broker.AuthHTTP{UserURL: "https://service.example/user"}
	var provider broker.OAuth
	provider.Audience, provider.TokenIssuer, provider.JWKSURL = "mq", "us", "https://login.example/keys"
	for want, logins := range map[string]broker.Logins{
		`not "kerberos"`:                 {Backends: []string{"internal+kerberos"}},
		"ldap: it needs a server":        {Backends: []string{"cached:ldap"}},
		"make the backend ldap+internal": {Backends: []string{"ldap"}, LDAP: directory},
		"make the backend http+internal": {Backends: []string{"http"}, HTTP: service},
		"sign-on needs oauth2":           {SignOn: broker.SignOn{ClientID: "console"}},
		"sign-on needs an issuer":        {Backends: []string{"oauth2"}, OAuth: provider, SignOn: broker.SignOn{ClientID: "console"}},
		"sign-on needs a client ID":      {SignOn: broker.SignOn{ConsoleOnly: true}},
		"only tokens needs oauth2":       {SignOn: broker.SignOn{TokensOnly: true}},
	} {
		if err := (broker.Config{DataDir: t.TempDir(), Logins: logins}).Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	chain := broker.Logins{Backends: []string{"oauth2", "cached:ldap+internal", "http+internal"}, OAuth: provider, LDAP: directory, HTTP: service}
	must(t, broker.Config{DataDir: t.TempDir(), Logins: chain}.Check())
}
