package auth

import (
	"bytes"
	"encoding/base64"
	"strings"
)

// MaxTokenBytes is the length of the longest token.
const MaxTokenBytes = 32 << 10

// IsToken reports whether a text has the form of a JWT, signed or encrypted, whether or not it is valid.
func IsToken(text string) bool {
	if dots := strings.Count(text, "."); dots != 2 && dots != 4 {
		return false
	}
	encoded, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(text), "Bearer "), ".")
	header, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(encoded, "="))
	return err == nil && bytes.HasPrefix(bytes.TrimSpace(header), []byte("{")) && bytes.Contains(header, []byte(`"alg"`))
}

// ShownName is a name that a client has offered, fit for a log: some clients put their token there.
func ShownName(name string) string {
	if IsToken(name) {
		return "(a token)"
	}
	return name
}
