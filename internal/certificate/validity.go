package certificate

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"time"
)

// A Use says what a node does with a certificate.
type Use string

// The uses.
const (
	Server          Use = "server"    // the node's own
	Chain           Use = "chain"     // an authority that the node sends with its own
	ClientAuthority Use = "client_ca" // one that it verifies clients by
)

// maxAuthorities bounds those that are reported of one file, which may be a system's whole bundle.
const maxAuthorities = 20

// A Validity is the period in which a certificate that a node has loaded is good.
type Validity struct {
	Use                   Use
	File, Subject, Serial string
	NotBefore, NotAfter   time.Time
}

// EndsSoon is the condition of the alert WarrenCertificateExpiring. A certificate of a few days is always
// within two weeks of its end, so it must also be in the last quarter of its life.
func (v Validity) EndsSoon(now time.Time) bool {
	return v.NotAfter.Sub(now) < min(14*24*time.Hour, v.NotAfter.Sub(v.NotBefore)/4)
}

// Validities lists the certificates that the sources have in force, each once, the first to expire first.
// Like a handshake, it makes them look for renewed files.
func Validities(sources []*Source) (all []Validity) {
	for _, s := range sources {
		all = append(all, s.latest().validities...)
	}
	slices.SortStableFunc(all, byEnd)
	seen := map[[3]string]bool{}
	return slices.DeleteFunc(all, func(v Validity) bool {
		identity := [3]string{string(v.Use), v.Subject, v.Serial}
		repeated := seen[identity]
		seen[identity] = true
		return repeated
	})
}

func byEnd(a, b Validity) int { return a.NotAfter.Compare(b.NotAfter) }

func validityOf(c *x509.Certificate, use Use, file string) Validity {
	return Validity{Use: use, File: file, Subject: c.Subject.String(), Serial: c.SerialNumber.Text(16), NotBefore: c.NotBefore, NotAfter: c.NotAfter}
}

// chainValidities is for a pair whose first so many certificates are from the chain's file, and the rest from the issuers'.
func (f Files) chainValidities(pair *tls.Certificate, inChainFile int) []Validity {
	found := []Validity{validityOf(pair.Leaf, Server, f.Chain)}
	for i := 1; i < len(pair.Certificate); i++ {
		file := f.Chain
		if i >= inChainFile {
			file = f.Issuers
		}
		if c, err := x509.ParseCertificate(pair.Certificate[i]); err == nil {
			found = append(found, validityOf(c, Chain, file))
		}
	}
	return found
}

// authorityValidities passes over what is no certificate, as the pool of authorities does.
func (f Files) authorityValidities(bundle []byte) (found []Validity) {
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if c, err := x509.ParseCertificate(block.Bytes); err == nil && block.Type == "CERTIFICATE" {
			found = append(found, validityOf(c, ClientAuthority, f.ClientAuthorities))
		}
	}
	slices.SortStableFunc(found, byEnd)
	return found[:min(len(found), maxAuthorities)]
}
