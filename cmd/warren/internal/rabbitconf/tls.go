package rabbitconf

import (
	"cmp"
	"strings"

	"github.com/warrenmq/warren/cmd/warren/internal/settings"
)

func (t *translation) hasNodeCertificate() bool {
	return t.first("ssl_options.certfile") != nil || t.owns("tls-cert-file")
}

// securePort sets the address and the TLS options of a port that may use the node's certificate.
func (t *translation) securePort(port *entry, address, keys, flags string) {
	t.set(port, flags+"-addr", address)
	if t.tlsOptions(keys, flags) == nil && !t.hasNodeCertificate() && !t.owns(flags+"-cert-file") {
		t.refuse(port, "it needs %s.certfile and %s.keyfile", keys, keys)
	}
}

// tlsOptions reads the keys with one prefix into the flags with another. It returns the certificate's entry, or nil.
func (t *translation) tlsOptions(keys, flags string) *entry {
	certificate, key := t.pass(keys+".certfile", flags+"-cert-file"), t.pass(keys+".keyfile", flags+"-key-file")
	switch {
	case certificate != nil && key == nil: // Erlang then looks for the key in the certificate's file
		t.imply(certificate, flags+"-key-file", certificate.value)
	case certificate == nil && key != nil && !t.owns(flags+"-cert-file"):
		t.refuse(key, "it needs %s.certfile", keys)
	}
	if password := t.take(keys + ".password"); password != nil {
		if file := cmp.Or(key, certificate); file != nil && isEncrypted(file.value) && !t.owns(flags+"-key-file") {
			t.refuse(password, "Warren reads no encrypted key: write it out with openssl pkey -in KEY -out NEW, and name that in %s.keyfile", keys)
		} else {
			t.ignore(password, "the key is not encrypted")
		}
	}
	authorities := t.take(keys + ".cacertfile")
	if authorities != nil && certificate != nil && !t.owns(flags+"-cert-file") {
		t.imply(authorities, flags+"-issuers-file", t.text(authorities))
	}
	t.clientCertificates(keys, flags, authorities)
	t.tlsVersions(keys+".versions", flags+"-versions")
	return certificate
}

func isEncrypted(keyFile string) bool {
	text, _ := settings.ReadText(keyFile) // the node reports a file that it cannot read
	return strings.Contains(text, "BEGIN ENCRYPTED") || strings.Contains(text, "Proc-Type: 4,ENCRYPTED")
}

// clientCertificates follows Erlang 26 and later, where verify_peer requires a certificate unless it is told not to.
func (t *translation) clientCertificates(keys, flags string, authorities *entry) {
	verify, required := t.take(keys+".verify"), t.take(keys+".fail_if_no_peer_cert")
	depth := t.take(keys + ".depth")
	if t.oneOf(verify, "verify_peer", "verify_none") != "verify_peer" {
		if depth != nil {
			t.ignore(depth, "it needs %s.verify = verify_peer", keys)
		}
		if t.isTrue(required) {
			t.refuse(required, "no client is asked for a certificate without %s.verify = verify_peer: add that, or remove this", keys)
		}
		return
	}
	if authorities != nil {
		t.set(authorities, flags+"-client-ca-file", t.text(authorities))
	} else if !t.owns(flags + "-client-ca-file") {
		t.refuse(verify, "it needs %s.cacertfile", keys)
	}
	if depth != nil { // it leaves out the client's own certificate and the root
		t.set(depth, flags+"-max-client-chain", format(t.integer(depth, 0, 255)+2))
	}
	if required == nil {
		t.imply(verify, flags+"-require-client-cert", "true")
	} else {
		t.set(required, flags+"-require-client-cert", t.oneOf(required, "true", "false"))
	}
}

func (t *translation) tlsVersions(prefix, flag string) {
	list := t.takeList(prefix)
	var versions []string
	for _, e := range list {
		switch version := t.oneOf(e, "tlsv1.3", "tlsv1.2", "tlsv1.1", "tlsv1"); version {
		case "tlsv1.3", "tlsv1.2":
			versions = appendNew(versions, strings.TrimPrefix(version, "tlsv"))
		case "tlsv1.1", "tlsv1":
			t.ignore(e, "Warren speaks no TLS older than 1.2")
		}
	}
	if len(versions) > 0 {
		t.set(list[0], flag, listValue(versions))
	} else if len(list) > 0 {
		t.refuse(list[0], "the list needs tlsv1.2 or tlsv1.3")
	}
}

func certificateLogins(t *translation) {
	from := t.take("ssl_cert_login_from")
	kind, index := t.take("ssl_cert_login_san_type"), t.take("ssl_cert_login_san_index")
	part := t.oneOf(from, "distinguished_name", "common_name", "subject_alternative_name", "subject_alt_name")
	if strings.HasPrefix(part, "subject_alt") {
		part = "san_" + cmp.Or(t.oneOf(kind, "dns", "uri", "email"), "dns")
		if index != nil && index.value != "0" {
			t.refuse(index, "Warren takes the first alternative name of the type, so it can only be 0")
		}
	}
	if part != "" {
		t.set(from, "tls-login-from", part)
	}
}
