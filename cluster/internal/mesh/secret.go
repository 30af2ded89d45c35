package mesh

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"

	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	// stretchRounds makes each guess at a secret cost tens of milliseconds.
	stretchRounds = 100_000
	keyBytes      = 32
	// fingerprintBytes is enough for a person to tell two secrets apart.
	fingerprintBytes = 4
)

// Keys are all that is derived from the cluster secret. Nothing that is stored depends on them.
type Keys struct {
	// Gossip is the AES-256 key for gossip.
	Gossip []byte
	// AcceptedGossip are the keys that only decrypt gossip.
	AcceptedGossip [][]byte
	Fingerprints   Fingerprints
	tls            *tls.Config
}

// Fingerprints name a node's secrets without giving them away. A guess costs as much to try against one
// as against the key that the node shows to whoever dials it.
type Fingerprints struct {
	// Used is the secret that the node shows to its peers. It is "" if the node has none.
	Used string
	// Accepted is a second one that its peers may show, or "".
	Accepted string
}

// Accepting returns keys that show k's secret, and admit a peer that shows either that or other's.
// Two nodes can talk if each accepts what the other shows, so the secret can change node by node.
func (k Keys) Accepting(other Keys) Keys {
	verifyOwn := k.tls.VerifyConnection
	k.tls = k.tls.Clone()
	k.tls.VerifyConnection = func(state tls.ConnectionState) error {
		if verifyOwn(state) == nil {
			return nil
		}
		return other.tls.VerifyConnection(state)
	}
	k.AcceptedGossip, k.Fingerprints.Accepted = [][]byte{other.Gossip}, other.Fingerprints.Used
	return k
}

func (k Keys) forLinks() *tls.Config {
	config := k.tls.Clone()
	config.NextProtos = []string{linkProtocol}
	return config
}

// derived lets the nodes of one process stretch their secret once between them.
var derived, _ = lru.New[string, Keys](32) // fails only for a size below 1

// DeriveKeys stretches the cluster secret into keys. An empty secret yields
// random ones, which no other node can have.
func DeriveKeys(secret string) (Keys, error) {
	if secret == "" {
		keys, err := deriveKeys(rand.Text(), 1)
		keys.Fingerprints = Fingerprints{}
		return keys, err
	}
	if keys, ok := derived.Get(secret); ok {
		return keys, nil
	}
	keys, err := deriveKeys(secret, stretchRounds)
	if err == nil {
		derived.Add(secret, keys)
	}
	return keys, err
}

func deriveKeys(secret string, rounds int) (Keys, error) {
	root, err := pbkdf2.Key(sha256.New, secret, []byte("warren cluster secret v1"), rounds, sha256.Size)
	if err != nil {
		return Keys{}, fmt.Errorf("stretch the cluster secret: %w", err)
	}
	material, err := hkdf.Expand(sha256.New, root, "tls, gossip", 2*keyBytes+fingerprintBytes)
	if err != nil {
		return Keys{}, fmt.Errorf("expand the cluster secret: %w", err)
	}
	tlsSeed, gossipKey, fingerprint := material[:keyBytes], material[keyBytes:2*keyBytes], material[2*keyBytes:]
	config, err := mutualTLS(tlsSeed)
	if err != nil {
		return Keys{}, fmt.Errorf("make the peer certificate: %w", err)
	}
	return Keys{Gossip: gossipKey, Fingerprints: Fingerprints{Used: hex.EncodeToString(fingerprint)}, tls: config}, nil
}

// mutualTLS has every node prove that it holds the one key. A certificate only
// carries that key, so no name or date can cut a node off.
func mutualTLS(seed []byte) (*tls.Config, error) {
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), seed)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.CreateCertificate(rand.Reader, new(x509.Certificate), new(x509.Certificate), key.Public(), key)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:         tls.VersionTLS13,
		CurvePreferences:   []tls.CurveID{tls.CurveP256},
		Certificates:       []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		ClientAuth:         tls.RequireAnyClientCert,
		InsecureSkipVerify: true, // of names and chains: both ends run VerifyConnection instead
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !key.PublicKey.Equal(state.PeerCertificates[0].PublicKey) {
				return errors.New("the peer has another cluster secret")
			}
			return nil
		},
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}, nil
}
