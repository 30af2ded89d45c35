package oauth

import (
	"net/url"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/golang-jwt/jwt/v5"

	"github.com/warrenmq/warren/auth"
)

const (
	// These bound what a token's variables can make of it, and what each check of a right goes through.
	maxGrants       = 1000
	maxPatternBytes = 2 << 10
	maxRightsBytes  = 128 << 10

	anything, nothing = ".*", "(?!)"
)

var rights = map[string]auth.Right{"configure": auth.Configure, "write": auth.Write, "read": auth.Read}

// rightsOf reads scopes that have lost their prefix. As in RabbitMQ, one that makes no sense gives nothing.
func rightsOf(scopes []string, claims jwt.MapClaims) (tags auth.Tags, grants []auth.Grant, err error) {
	size := 0
	for _, scope := range scopes {
		if tag, isTag := strings.CutPrefix(scope, "tag:"); isTag && tag != "" {
			tags = append(tags, tag)
		} else if grant, ok := parseScope(scope, claims); ok {
			grants = append(grants, grant)
			size += len(grant.Vhost) + len(grant.Name) + len(grant.Key)
		}
		if len(grants) > maxGrants || size > maxRightsBytes {
			return nil, nil, auth.Refuse("the token's scopes come to more than %d permissions or %d bytes", maxGrants, maxRightsBytes)
		}
	}
	return tags, grants, nil
}

// parseScope reads RIGHT:VHOST/NAME[/KEY]. Without a key it covers no topic, as in RabbitMQ.
func parseScope(scope string, claims jwt.MapClaims) (auth.Grant, bool) {
	kind, rest, _ := strings.Cut(scope, ":")
	right, known := rights[kind]
	parts := strings.Split(rest, "/")
	if !known || len(parts) < 2 || len(parts) > 3 {
		return auth.Grant{}, false
	}
	patterns := [3]string{2: nothing}
	for i, part := range parts {
		vhost := "{vhost}"
		if i == 0 { // every vhost equals itself
			vhost = anything
		}
		pattern, ok := patternOf(part, vhost, claims)
		if !ok {
			return auth.Grant{}, false
		}
		patterns[i] = pattern
	}
	return auth.Grant{Right: right, Vhost: patterns[0], Name: patterns[1], Key: patterns[2]}, true
}

// piece is a run of wildcards, a variable, or the text between them.
var piece = regexp.MustCompile(`\*+|\{[^{}]*\}|[^*{]+|\{`)

// patternOf turns one part of a scope into a regular expression. A claim's value stands for itself alone, so
// a user whose name is * gets no more than another. It fails for a variable that is no claim.
func patternOf(part, vhost string, claims jwt.MapClaims) (string, bool) {
	if part == "*" {
		return anything, true
	}
	var pattern strings.Builder
	for _, p := range piece.FindAllString(part, -1) {
		switch {
		case p[0] == '*':
			pattern.WriteString(anything)
		case p == "{vhost}":
			pattern.WriteString(vhost)
		case p[0] == '{':
			value, _ := claims[strings.Trim(p, "{}")].(string)
			if p == "{" || value == "" {
				return "", false
			}
			pattern.WriteString(regexp.QuoteMeta(value))
		default:
			text, err := url.PathUnescape(p)
			if err != nil || !utf8.ValidString(text) {
				return "", false
			}
			pattern.WriteString(regexp.QuoteMeta(text))
		}
		if pattern.Len() > maxPatternBytes {
			return "", false
		}
	}
	return `^` + pattern.String() + `\z`, true
}
