package oauth

import (
	"cmp"
	"context"
	"crypto"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/MicahParks/jwkset"
	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/warrenmq/warren/auth/internal/outbound"
)

const (
	maxDocumentBytes = 1 << 20
	// maxKeys also bounds the work for a token that names no key.
	maxKeys        = 100
	minRSABits     = 2048
	minSecretBytes = 32
)

// fetchKeys gets the provider's public keys. It repeats the discovery, since the keys may have moved.
func (p Provider) fetchKeys(ctx context.Context, client *http.Client) (keys []jwkset.JWK, err error) {
	address := p.JWKSURL
	if address == "" {
		address, err = p.discover(ctx, client)
		if err != nil {
			return nil, err
		}
	}
	document, err := get(ctx, client, address)
	if err != nil {
		return nil, err
	}
	// What is published is no secret, so a symmetric key there would let anybody sign.
	keys, err = parseKeySet(document, jwkset.JWKMarshalOptions{Private: false})
	if err != nil {
		return nil, fmt.Errorf("the provider's JWKS: %w", err)
	}
	return keys, nil
}

func (p Provider) discover(ctx context.Context, client *http.Client) (jwksURL string, err error) {
	document, err := get(ctx, client, cmp.Or(p.DiscoveryURL, strings.TrimSuffix(p.Issuer, "/")+"/.well-known/openid-configuration"))
	if err != nil {
		return "", err
	}
	var found oidc.ProviderConfig
	switch {
	case json.Unmarshal(document, &found) != nil:
		return "", errors.New("the discovery document is not a provider's metadata in JSON")
	case !p.issues(found.IssuerURL) && !sameIssuer(found.IssuerURL, p.Issuer):
		return "", fmt.Errorf("the discovery document is that of the issuer %.200q, and not of %q", found.IssuerURL, p.tokenIssuer())
	case !isHTTPS(found.JWKSURL):
		return "", fmt.Errorf("the discovery document's jwks_uri is %.200q, and must be an https URL", found.JWKSURL)
	}
	return found.JWKSURL, nil
}

func get(ctx context.Context, client *http.Client, address string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	return outbound.Fetch(client, request, maxDocumentBytes)
}

// parseKeySet reads a JWKS or one JWK. It passes over a key that cannot verify tokens, unless all are such.
func parseKeySet(document []byte, options jwkset.JWKMarshalOptions) (keys []jwkset.JWK, err error) {
	var set struct {
		Keys []json.RawMessage `json:"keys"`
	}
	switch {
	case json.Unmarshal(document, &set) != nil:
		return nil, errors.New("it is no key or set of keys in JSON")
	case len(set.Keys) > maxKeys:
		return nil, fmt.Errorf("it has %d keys, and the limit is %d", len(set.Keys), maxKeys)
	case set.Keys == nil:
		set.Keys = []json.RawMessage{document}
	}
	err = errors.New("the set is empty")
	for _, text := range set.Keys {
		key, fault := jwkset.NewJWKFromRawJSON(text, options, jwkset.JWKValidateOptions{SkipAll: true})
		if fault == nil {
			fault = checkKey(key)
		}
		if fault != nil {
			err = fault
			continue
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("no key in it can verify tokens: %w", err)
	}
	return keys, nil
}

func checkKey(key jwkset.JWK) error {
	if use := key.Marshal().USE; use != "" && use != jwkset.UseSig {
		return errors.New("the key is not for signatures")
	}
	switch material := key.Key().(type) {
	case *rsa.PublicKey:
		if material.N.BitLen() < minRSABits {
			return fmt.Errorf("an RSA key needs %d bits", minRSABits)
		}
	case []byte:
		if len(material) < minSecretBytes {
			return fmt.Errorf("a symmetric key needs %d bytes", minSecretBytes)
		}
	}
	return nil
}

func splitKeyFile(entry string) (id, path string) {
	if id, path, named := strings.Cut(entry, "="); named {
		return id, path
	}
	return "", entry
}

func (p Provider) readKeyFiles(context.Context) (keys []jwkset.JWK, err error) {
	for _, entry := range p.KeyFiles {
		id, path := splitKeyFile(entry)
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		some, err := parseKeyFile(id, text)
		if err != nil {
			return nil, fmt.Errorf("the key file %s: %w", path, err)
		}
		keys = append(keys, some...)
	}
	return keys, nil
}

func parseKeyFile(id string, text []byte) ([]jwkset.JWK, error) {
	block, _ := pem.Decode(text)
	switch {
	case block == nil && id == "":
		return parseKeySet(text, jwkset.JWKMarshalOptions{Private: true})
	case block == nil:
		return nil, errors.New("it is not in PEM: a JWK has its own ID, so name its file alone")
	case id == "":
		return nil, errors.New("a key in PEM needs the ID by which tokens name it: write ID=FILE")
	}
	public, err := parsePEM(block)
	if err != nil {
		return nil, err
	}
	key, err := jwkset.NewJWKFromKey(public, jwkset.JWKOptions{Metadata: jwkset.JWKMetadataOptions{KID: id}})
	if err != nil {
		return nil, err
	}
	return []jwkset.JWK{key}, checkKey(key)
}

func parsePEM(block *pem.Block) (crypto.PublicKey, error) {
	switch block.Type {
	case "PUBLIC KEY":
		return x509.ParsePKIXPublicKey(block.Bytes)
	case "RSA PUBLIC KEY":
		return x509.ParsePKCS1PublicKey(block.Bytes)
	case "CERTIFICATE":
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		return certificate.PublicKey, nil
	}
	return nil, fmt.Errorf("it holds a %.40s, and must hold a public key or a certificate", block.Type)
}
