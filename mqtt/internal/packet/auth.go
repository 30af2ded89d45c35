package packet

import (
	"bytes"

	v5 "github.com/eclipse/paho.golang/packets"
)

// TokenMethod is the one method of enhanced authentication. Its data is a token, and it takes one step.
const TokenMethod = "OAUTH2-JWT"

// DecodeAuth returns the token with which a client asks to be authenticated again.
func DecodeAuth(f Frame) (token string, err error) {
	s := scan(f, V5)
	if reason, found := s.optionalReason(inAuth); reason != Reauthenticate || !found.has(v5.PropAuthMethod) {
		s.fail(ProtocolError, "it must ask to re-authenticate, and name its method")
	}
	if err := s.end(); err != nil {
		return "", err
	}
	p := v5.Auth{Properties: new(v5.Properties)}
	if err := unpack(f.Type, func() error { return p.Unpack(bytes.NewBuffer(f.Body)) }); err != nil {
		return "", err
	}
	if p.Properties.AuthMethod != TokenMethod {
		return "", Errorf(ProtocolError, "AUTH must name the method of the CONNECT, %s", TokenMethod)
	}
	return string(p.Properties.AuthData), nil
}

// AppendAuthSuccess encodes the answer to an AUTH whose token is accepted.
func AppendAuthSuccess(b []byte) []byte {
	return append5(b, &v5.Auth{Properties: &v5.Properties{AuthMethod: TokenMethod}})
}
