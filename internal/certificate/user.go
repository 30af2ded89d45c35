package certificate

import (
	"cmp"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
)

// UserNamer returns the function that reads a user's name from the given part of a client's
// certificate. The first three parts are named as in RabbitMQ's ssl_cert_login_from.
// The others are the first alternative name of one type. A part that is absent gives "".
func UserNamer(part string) (func(*x509.Certificate) string, error) {
	switch part {
	case "", "distinguished_name":
		return distinguishedName, nil
	case "common_name":
		return func(c *x509.Certificate) string { return c.Subject.CommonName }, nil
	case "subject_alternative_name":
		return func(c *x509.Certificate) string { return cmp.Or(dnsName(c), uri(c), email(c)) }, nil
	case "san_dns":
		return dnsName, nil
	case "san_uri":
		return uri, nil
	case "san_email":
		return email, nil
	}
	return nil, fmt.Errorf("a user's name can come from distinguished_name, common_name, subject_alternative_name, san_dns, san_uri or san_email, not from %q", part)
}

// distinguishedName is in the form of RFC 4514. Subject.String would not keep the certificate's order.
func distinguishedName(c *x509.Certificate) string {
	var name pkix.RDNSequence
	if _, err := asn1.Unmarshal(c.RawSubject, &name); err != nil {
		return ""
	}
	return name.String()
}

func dnsName(c *x509.Certificate) string { return cmp.Or(c.DNSNames...) }

func email(c *x509.Certificate) string { return cmp.Or(c.EmailAddresses...) }

func uri(c *x509.Certificate) string {
	if len(c.URIs) == 0 {
		return ""
	}
	return c.URIs[0].String()
}
