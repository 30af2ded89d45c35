package certificate

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
)

// UserNamer returns the function that reads a user's name from the given part of a client's
// certificate. The parts are named as in RabbitMQ's ssl_cert_login_from. A part that is absent gives "".
func UserNamer(part string) (func(*x509.Certificate) string, error) {
	switch part {
	case "", "distinguished_name":
		return distinguishedName, nil
	case "common_name":
		return func(c *x509.Certificate) string { return c.Subject.CommonName }, nil
	case "subject_alternative_name":
		return alternativeName, nil
	}
	return nil, fmt.Errorf("a user's name can come from distinguished_name, common_name or subject_alternative_name, not from %q", part)
}

// distinguishedName is in the form of RFC 4514. Subject.String would not keep the certificate's order.
func distinguishedName(c *x509.Certificate) string {
	var name pkix.RDNSequence
	if _, err := asn1.Unmarshal(c.RawSubject, &name); err != nil {
		return ""
	}
	return name.String()
}

func alternativeName(c *x509.Certificate) string {
	switch {
	case len(c.DNSNames) > 0:
		return c.DNSNames[0]
	case len(c.URIs) > 0:
		return c.URIs[0].String()
	case len(c.EmailAddresses) > 0:
		return c.EmailAddresses[0]
	}
	return ""
}
