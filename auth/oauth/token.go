package oauth

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/MicahParks/jwkset"
	"github.com/MicahParks/keyfunc/v3"
	"github.com/golang-jwt/jwt/v5"

	"github.com/warrenmq/warren/auth"
)

const (
	// clockSkew is how far a provider's clock may be ahead, or its fresh tokens would not be valid yet. Expiry has no such allowance.
	clockSkew    = 30 * time.Second
	maxNameBytes = 255
)

// verify checks the signature of a token, which is given as text and as it was parsed.
func (r *server) verify(ctx context.Context, text string, token *jwt.Token) error {
	allowed := algorithms
	if len(r.Algorithms) > 0 {
		allowed = r.Algorithms
	}
	id, isText := token.Header["kid"].(string)
	switch algorithm := token.Method.Alg(); {
	case token.Method == jwt.SigningMethodNone:
		return auth.Refuse("the token is not signed")
	case !slices.Contains(allowed, algorithm):
		return auth.Refuse("the token's algorithm is %s, and must be %s", algorithm, strings.Join(allowed, " or "))
	case token.Header["crit"] != nil:
		return auth.Refuse("the token's header has critical extensions (crit), and Warren knows none")
	case token.Header["kid"] != nil && !isText:
		return auth.Refuse("the token's key ID (kid) is not text")
	}
	id = cmp.Or(id, r.DefaultKey)
	var known []string
	var failure, refusal error
	for _, cache := range r.caches {
		keys, err := cache.find(ctx, id)
		if len(keys) == 0 { // the next place may have the key, even if this one has failed
			known, failure = append(known, cache.ids()...), cmp.Or(failure, err)
			continue
		}
		refusal = checkSignature(ctx, text, keys, allowed)
		if refusal == nil || id != "" {
			return refusal
		}
	}
	return cmp.Or(failure, refusal, auth.Refuse("the token's key (kid) is %.100q, and the provider's keys are %.100q", id, known))
}

func checkSignature(ctx context.Context, text string, keys []jwkset.JWK, allowed []string) error {
	storage := jwkset.NewMemoryStorage()
	if err := storage.KeyReplaceAll(ctx, keys); err != nil {
		return err
	}
	chooser, err := keyfunc.New(keyfunc.Options{Ctx: ctx, Storage: storage})
	if err != nil {
		return err
	}
	token, err := jwt.Parse(text, chooser.Keyfunc, jwt.WithValidMethods(allowed), jwt.WithoutClaimsValidation())
	switch {
	case err == nil:
		return nil
	case errors.Is(err, jwt.ErrInvalidKeyType) || errors.Is(err, jwt.ErrTokenUnverifiable):
		return auth.Refuse("the token's algorithm, %s, does not suit its key", token.Method.Alg())
	}
	return auth.Refuse("the token's signature is wrong")
}

// identity reads the claims of a token whose signature is right.
func (r *server) identity(claims jwt.MapClaims, now time.Time) (*auth.Identity, error) {
	expires, expErr := claims.GetExpirationTime()
	notBefore, nbfErr := claims.GetNotBefore()
	switch {
	case expErr != nil || nbfErr != nil:
		return nil, auth.Refuse("the token's exp or nbf is not a number")
	case expires == nil:
		return nil, auth.Refuse("the token has no expiry (exp)")
	case !now.Before(expires.Time):
		return nil, auth.Refuse("the token expired at %s", expires.UTC().Format(time.RFC3339))
	case notBefore != nil && now.Add(clockSkew).Before(notBefore.Time):
		return nil, auth.Refuse("the token is not valid before %s (nbf)", notBefore.UTC().Format(time.RFC3339))
	}
	name, err := r.userName(claims)
	if err != nil {
		return nil, err
	}
	identity := &auth.Identity{Name: name, Provider: r.provider, Expires: expires.Time}
	identity.Tags, identity.Grants, err = rightsOf(r.scopes(claims), claims)
	if err != nil {
		return nil, err
	}
	return identity, nil
}

func (r *server) userName(claims jwt.MapClaims) (string, error) {
	tried := slices.Concat(r.UsernameClaims, []string{"sub", "client_id"})
	for _, claim := range tried {
		name, _ := claims[claim].(string)
		if len(name) > maxNameBytes || strings.ContainsFunc(name, unicode.IsControl) {
			return "", auth.Refuse("the token's claim %s is no user name: it has over %d bytes, or a control character", claim, maxNameBytes)
		}
		if name != "" {
			return name, nil
		}
	}
	return "", auth.Refuse("the token names no user: it has none of the claims %s", strings.Join(tried, ", "))
}

// scopes returns those that are for this server, sorted and without their prefix.
func (r *server) scopes(claims jwt.MapClaims) (ours []string) {
	var all []string
	// The second is where Keycloak has those of a requesting party token.
	for _, path := range slices.Concat([]string{"scope", "authorization.permissions.scopes"}, r.ScopeClaims) {
		all = append(all, r.scopesAt(map[string]any(claims), path)...)
	}
	slices.Sort(all)
	all = slices.Compact(all)
	for _, scope := range slices.Clip(all) { // what an alias adds is not looked up again
		all = append(all, r.aliases[scope]...)
	}
	prefix := cmp.Or(r.ScopePrefix, r.Audience+".")
	if r.ScopePrefix == NoPrefix {
		prefix = ""
	}
	for _, scope := range all {
		if rest, found := strings.CutPrefix(scope, prefix); found {
			ours = append(ours, rest)
		}
	}
	slices.Sort(ours)
	return slices.Compact(ours)
}

// scopesAt follows a path with dots through decoded JSON, and through every item of a list on the way.
func (r *server) scopesAt(value any, path string) (scopes []string) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			scopes = append(scopes, r.scopesAt(item, path)...)
		}
	case map[string]any:
		// A claim's own name may have dots, as a URL does.
		if found, ok := value[path]; ok {
			return r.scopesIn(found)
		}
		if first, rest, ok := strings.Cut(path, "."); ok {
			return r.scopesAt(value[first], rest)
		}
	}
	return scopes
}

// scopesIn reads a text with spaces or a list. An object has one of those for each resource server, without the prefix.
func (r *server) scopesIn(value any) (scopes []string) {
	switch value := value.(type) {
	case string:
		return strings.FieldsFunc(value, func(c rune) bool { return c == ' ' })
	case []any:
		for _, item := range value {
			if scope, ok := item.(string); ok {
				scopes = append(scopes, scope)
			}
		}
	case map[string]any:
		for _, scope := range r.scopesIn(value[r.Audience]) {
			scopes = append(scopes, r.Audience+"."+scope)
		}
	}
	return scopes
}
