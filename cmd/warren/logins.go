package main

import (
	"github.com/spf13/pflag"
	_ "golang.org/x/crypto/x509roots/fallback" // the image has no authorities by which to verify a provider

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/cmd/warren/internal/settings"
)

func registerLogins(flags *pflag.FlagSet, c *broker.Logins) {
	flags.StringSliceVar(&c.Backends, "auth-backends", nil, "`sources` of logins, in order: internal, oauth2, ldap or http; ldap+internal takes rights from the second; cached:ldap keeps logins (default internal)")
	flags.DurationVar(&c.CacheTTL, "auth-cache-ttl", 0, "`time` for which a source's answer is kept (default 15s)")
	flags.BoolVar(&c.CacheRefusals, "auth-cache-refusals", false, "keep a source's refusals too")
	registerOAuth(flags, &c.OAuth)
	registerSignOn(flags, &c.SignOn)
	registerLDAP(flags, &c.LDAP)
	registerAuthHTTP(flags, &c.HTTP)
}

func registerOAuth(flags *pflag.FlagSet, c *broker.OAuth) {
	flags.StringVar(&c.Audience, "oauth-audience", "", "`name` that a token's claim aud must include")
	flags.BoolVar(&c.AnyAudience, "oauth-any-audience", false, "accept the provider's tokens whatever their audience")
	flags.StringVar(&c.Issuer, "oauth-issuer", "", "https `URL` of the provider, whose discovery document says where its keys are")
	flags.StringVar(&c.TokenIssuer, "oauth-token-issuer", "", "`text` that a token's claim iss must be, or any (default that of --oauth-issuer)")
	flags.StringVar(&c.DiscoveryURL, "oauth-discovery-url", "", "`URL` of the discovery document, if it is not in the usual place")
	flags.StringVar(&c.JWKSURL, "oauth-jwks-url", "", "`URL` of the provider's keys, in place of discovery")
	flags.StringSliceVar(&c.KeyFiles, "oauth-key-files", nil, "`files` with keys: ID=FILE for one in PEM, or FILE for a JWK or a JWKS")
	flags.StringVar(&c.DefaultKey, "oauth-default-key", "", "`ID` of the key for a token that names none (default any key)")
	flags.StringSliceVar(&c.Algorithms, "oauth-algorithms", nil, "`algorithms` that may sign a token, such as RS256 (default any that suits the key)")
	flags.StringVar(&c.CAFile, "oauth-ca-file", "", "`file` with the authorities of the provider's certificate (default the system's)")
	flags.DurationVar(&c.Timeout, "oauth-timeout", 0, "longest `time` to wait for the provider's keys (default 5s)")
	flags.StringVar(&c.ScopePrefix, "oauth-scope-prefix", "", "`text` that begins the scopes that count, or none (default the audience and a dot)")
	flags.StringSliceVar(&c.ScopeClaims, "oauth-scope-claims", nil, "`claims` with further scopes, such as roles or realm_access.roles")
	flags.Var(settings.Rows(&c.ScopeAliases), "oauth-scope-aliases", `scopes that a role stands for, such as: alias=reader scopes="rabbitmq.read:*/*"`)
	flags.StringSliceVar(&c.UsernameClaims, "oauth-username-claims", nil, "`claims` to try for the user's name, before sub and client_id")
	flags.Var(settings.Rows(&c.ResourceServers), "oauth-resource-servers", "further audiences and providers, such as: audience=billing issuer=https://login.example")
}

func registerSignOn(flags *pflag.FlagSet, c *broker.SignOn) {
	flags.StringVar(&c.ClientID, "oauth-console-client-id", "", "`ID` of the console at the provider, which turns single sign-on on")
	flags.StringVar(&c.ClientSecret, "oauth-console-client-secret", "", "`secret` of that client, unless it is a public one; prefer the variable or the file")
	settings.AddFileForm(flags, "oauth-console-client-secret")
	flags.StringSliceVar(&c.Scopes, "oauth-console-scopes", nil, "`scopes` that the console asks for (default openid,profile)")
	flags.StringVar(&c.Issuer, "oauth-console-issuer", "", "`URL` of the provider at which the console's users log in (default that of --oauth-issuer)")
	flags.BoolVar(&c.ConsoleOnly, "oauth-console-only", false, "refuse passwords in the console, and leave them to the HTTP API")
	flags.BoolVar(&c.TokensOnly, "http-tokens-only", false, "refuse passwords in the console and the HTTP API")
}

func registerLDAP(flags *pflag.FlagSet, c *broker.LDAP) {
	flags.StringSliceVar(&c.Servers, "ldap-servers", nil, "`URLs` of the directory, tried in order: ldaps://host for TLS, ldap://host for StartTLS")
	flags.BoolVar(&c.Plaintext, "ldap-plaintext", false, "leave out StartTLS, and send passwords to ldap:// servers unencrypted")
	registerClientTLS(flags, "ldap", "the directory", &c.CAFile, &c.CertFile, &c.KeyFile, &c.ServerName)
	flags.DurationVar(&c.Timeout, "ldap-timeout", 0, "longest `time` for one login, over all servers (default 5s)")
	flags.IntVar(&c.PoolSize, "ldap-pool-size", 0, "largest `number` of connections to the directory, at most 64 (default 16)")
	flags.StringVar(&c.BindDN, "ldap-bind-dn", "", "`DN` of an account that reads users and groups (default none: each user reads its own)")
	flags.StringVar(&c.BindPassword, "ldap-bind-pass", "", "`password` of that account; prefer the variable or the file")
	settings.AddFileForm(flags, "ldap-bind-pass")
	flags.StringVar(&c.UserPattern, "ldap-user-pattern", "", "`DN` that a user binds as, such as uid={username},ou=people,dc=example,dc=org")
	flags.StringVar(&c.UserAttribute, "ldap-user-attribute", "", "`attribute` by which to search for a user, such as uid or sAMAccountName")
	flags.StringVar(&c.UserBase, "ldap-user-base", "", "`DN` below which to search for users")
	flags.StringVar(&c.UserFilter, "ldap-user-filter", "", "`filter` that a user's entry must match to log in")
	flags.StringVar(&c.GroupBase, "ldap-group-base", "", "`DN` below which the groups are")
	flags.StringVar(&c.MemberAttribute, "ldap-member-attribute", "", "`attribute` of a group that holds its members' DNs (default member)")
	flags.Var(settings.Rows(&c.Grants), "ldap-grants", "what the members of a group may do, such as: group=ops tags=monitoring vhost=shop read=.*")
}

func registerAuthHTTP(flags *pflag.FlagSet, c *broker.AuthHTTP) {
	flags.StringVar(&c.UserURL, "auth-http-user-url", "", "`URL` of a service that is asked about logins")
	flags.StringVar(&c.VhostURL, "auth-http-vhost-url", "", "`URL` at which to ask about vhosts")
	flags.StringVar(&c.ResourceURL, "auth-http-resource-url", "", "`URL` at which to ask about queues and exchanges")
	flags.StringVar(&c.TopicURL, "auth-http-topic-url", "", "`URL` at which to ask about topics")
	flags.StringVar(&c.Method, "auth-http-method", "", "`method` of those requests: post, or get, which puts passwords in URLs (default post)")
	flags.DurationVar(&c.Timeout, "auth-http-timeout", 0, "longest `time` for one of them (default 5s)")
	registerClientTLS(flags, "auth-http", "that service", &c.CAFile, &c.CertFile, &c.KeyFile, &c.ServerName)
}

// registerClientTLS adds the flags for TLS to a server that the node dials.
func registerClientTLS(flags *pflag.FlagSet, prefix, server string, caFile, certFile, keyFile, serverName *string) {
	flags.StringVar(caFile, prefix+"-ca-file", "", "`file` with the authorities of the certificate of "+server+" (default the system's)")
	flags.StringVar(certFile, prefix+"-cert-file", "", "certificate `file` to show to "+server)
	flags.StringVar(keyFile, prefix+"-key-file", "", "`file` with that certificate's key")
	flags.StringVar(serverName, prefix+"-server-name", "", "`name` that the certificate of "+server+" must have (default its host)")
}
