package oauth

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/fault"
)

var (
	secret     = []byte(strings.Repeat("s", minSecretBytes))
	privateKey = ed25519.NewKeyFromSeed(secret)
	encode     = base64.RawURLEncoding.EncodeToString
	keySet     = fmt.Sprintf(`{"keys": [{"kty": "new"}, {"kty": "oct", "kid": "shared", "k": %q}, {"kty": "OKP", "crv": "Ed25519", "kid": "ed", "x": %q}]}`,
		encode(secret), encode(privateKey.Public().(ed25519.PublicKey)))
)

func writeFile(t testing.TB, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func open(t testing.TB, p Provider) *Source {
	s, err := New(Config{ResourceServer: ResourceServer{Audience: "mq", Provider: p}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func sign(t testing.TB, method jwt.SigningMethod, header map[string]any, changes jwt.MapClaims) string {
	claims := jwt.MapClaims{"aud": "mq", "iss": "us/", "sub": "ann", "exp": time.Now().Unix() + 600}
	maps.Copy(claims, changes)
	token := jwt.NewWithClaims(method, claims)
	maps.Copy(token.Header, header)
	text, err := token.SignedString(map[string]any{"HS256": secret, "EdDSA": privateKey}[method.Alg()])
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestTokensAgainstKeysInAFile(t *testing.T) {
	files := Provider{TokenIssuer: "us", KeyFiles: []string{writeFile(t, keySet)}}
	strict := files
	strict.Algorithms, strict.DefaultKey = []string{"EdDSA"}, "shared"
	ed, hmac := jwt.SigningMethodEdDSA, jwt.SigningMethodHS256
	for _, c := range []struct {
		provider Provider
		token    string
		reason   string
	}{
		{files, sign(t, ed, nil, nil), ""},
		{files, sign(t, hmac, map[string]any{"kid": "shared"}, jwt.MapClaims{"nbf": time.Now().Unix() + 5}), ""},
		{files, sign(t, hmac, map[string]any{"kid": "ed"}, nil), "does not suit"},
		{files, sign(t, ed, map[string]any{"kid": 1}, nil), "not text"},
		{files, sign(t, ed, map[string]any{"crit": []string{"b64"}}, nil), "critical"},
		{files, sign(t, ed, map[string]any{"alg": "NoNe"}, nil), "no algorithm"},
		{files, sign(t, ed, nil, jwt.MapClaims{"exp": "never"}), "not a number"},
		{files, sign(t, ed, nil, jwt.MapClaims{"aud": nil}), "audience"},
		{files, sign(t, ed, nil, jwt.MapClaims{"iss": nil}), "issuer"},
		{files, sign(t, ed, nil, jwt.MapClaims{"sub": 7}), "names no user"},
		{files, sign(t, ed, nil, jwt.MapClaims{"sub": "a\nb"}), "no user name"},
		{files, sign(t, ed, nil, jwt.MapClaims{"pad": strings.Repeat("x", auth.MaxTokenBytes)}), "the limit is"},
		{files, "a.b.c", "well-formed"},
		{strict, sign(t, hmac, nil, nil), "must be EdDSA"},
		{strict, sign(t, ed, nil, nil), "does not suit"},
		{strict, sign(t, ed, map[string]any{"kid": "ed"}, nil), ""},
	} {
		_, err := open(t, c.provider).Authenticate(t.Context(), auth.Login{Secret: c.token})
		if c.reason == "" && err != nil || c.reason != "" && (!fault.Is(err, fault.AccessRefused) || !strings.Contains(err.Error(), c.reason)) {
			t.Errorf("want %q, got %v", c.reason, err)
		}
	}
}

func TestEachProviderHasItsOwnUsers(t *testing.T) {
	keys, otherKeys := writeFile(t, keySet), writeFile(t, keySet)
	for _, c := range []struct{ firstIssuer, row, issuer, want string }{
		{"us", "", "us", ""},
		{"us", "token-issuer=us/ key-file=" + otherKeys, "us", ""},
		{"us", "token-issuer=https://login.example/tenant/", "https://login.example/tenant", "login.example/tenant"},
		{"us", "token-issuer=any", "us", "second"},
		{AnyIssuer, "", "us", ""},
		{AnyIssuer, "token-issuer=any key-file=" + otherKeys, "us", "second"},
	} {
		s, err := New(Config{
			ResourceServer:  ResourceServer{Audience: "mq", Provider: Provider{TokenIssuer: c.firstIssuer, KeyFiles: []string{keys}}},
			ResourceServers: []string{"audience=second " + c.row},
		})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(s.Close)
		id, err := s.Authenticate(t.Context(), auth.Login{Secret: sign(t, jwt.SigningMethodEdDSA, nil, jwt.MapClaims{"aud": "second", "iss": c.issuer})})
		if err != nil || id.Provider != c.want {
			t.Errorf("%+v: got %+v, %v", c, id, err)
		}
	}
}

func TestWhatAProviderPublishes(t *testing.T) {
	var document string
	provider := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/keys" {
			fmt.Fprint(w, keySet)
		} else {
			fmt.Fprint(w, document)
		}
	}))
	defer provider.Close()
	caFile := writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: provider.Certificate().Raw})))
	good := fmt.Sprintf(`{"issuer": "us", "jwks_uri": "%s/keys"}`, provider.URL)
	for _, c := range []struct {
		document string
		method   jwt.SigningMethod
		reason   string
	}{
		{good, jwt.SigningMethodEdDSA, "<nil>"},
		{good, jwt.SigningMethodHS256, "the token's"}, // with a key that anybody can read
		{strings.Replace(good, "us", "them", 1), jwt.SigningMethodEdDSA, `that of the issuer "them"`},
		{strings.Replace(good, "https", "http", 1), jwt.SigningMethodEdDSA, "must be an https URL"},
		{strings.Repeat(" ", maxDocumentBytes) + good, jwt.SigningMethodEdDSA, "more than"},
	} {
		document = c.document
		s := open(t, Provider{Issuer: provider.URL, TokenIssuer: "us", CAFile: caFile})
		if _, err := s.Authenticate(t.Context(), auth.Login{Secret: sign(t, c.method, nil, nil)}); !strings.Contains(fmt.Sprint(err), c.reason) {
			t.Errorf("want %q, got %v", c.reason, err)
		}
	}
}

func TestSettingsThatAreRefused(t *testing.T) {
	const issuer = "audience=a issuer=https://login.example "
	for text, want := range map[string]string{
		"issuer=https://login.example": "needs an audience",
		"audience=a":                   "needs an issuer, a JWKS URL",
		"audience=a jwks-url=https://login.example/keys":                                         "token issuer",
		"audience=a issuer=http://login.example":                                                 "https://host/path",
		issuer + "algorithm=none":                                                                `"none" is not among`,
		issuer + "\n" + issuer:                                                                   "twice",
		issuer + "key-file=" + writeFile(t, `{"kty": "oct", "k": "c2hvcnQ"}`):                    "needs 32 bytes",
		issuer + "key-file=k=" + writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "X"}))): "must hold a public key",
	} {
		if _, err := New(Config{ResourceServers: strings.Split(text, "\n")}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

// Whatever is done to a token, its header and its claims stay those that were signed, or it is refused.
func FuzzToken(f *testing.F) {
	s := open(f, Provider{TokenIssuer: "us", KeyFiles: []string{writeFile(f, keySet)}})
	good := sign(f, jwt.SigningMethodHS256, nil, jwt.MapClaims{"exp": 1 << 33})
	f.Add(good)
	f.Fuzz(func(t *testing.T, token string) {
		_, err := s.Authenticate(t.Context(), auth.Login{Secret: token})
		if isSigned := strings.HasPrefix(token, good[:strings.LastIndexByte(good, '.')+1]); !fault.Is(err, fault.AccessRefused) && (err != nil || !isSigned) {
			t.Errorf("%q: %v", token, err)
		}
	})
}
