package admin

import "net/http"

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
	// Only refuses passwords, in the console and in the rest of the API.
	Only bool
}
