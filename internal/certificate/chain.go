package certificate

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"slices"
)

// completeChain adds the intermediate authorities that a bundle has for a lone certificate. RabbitMQ
// does that with its cacertfile, so many certificate files lack them, and clients that trust only the root need them.
func completeChain(pair *tls.Certificate, bundle []byte) {
	if len(pair.Certificate) > 1 {
		return
	}
	var unused []*x509.Certificate
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if c, err := x509.ParseCertificate(block.Bytes); err == nil && !bytes.Equal(c.RawSubject, c.RawIssuer) {
			unused = append(unused, c)
		}
	}
	for last := pair.Leaf; ; {
		i := slices.IndexFunc(unused, func(c *x509.Certificate) bool {
			return bytes.Equal(c.RawSubject, last.RawIssuer) && last.CheckSignatureFrom(c) == nil
		})
		if i < 0 {
			return
		}
		last = unused[i]
		pair.Certificate, unused = append(pair.Certificate, last.Raw), slices.Delete(unused, i, i+1)
	}
}
