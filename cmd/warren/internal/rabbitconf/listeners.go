package rabbitconf

import (
	"cmp"
	"strings"
)

func amqpListeners(t *translation) {
	plain, addresses := t.listeners("listeners.tcp")
	ip, port := t.variable("NODE_IP_ADDRESS"), t.variable("NODE_PORT")
	for _, variable := range []*entry{ip, port} {
		if variable != nil && plain != nil {
			t.ignore(variable, "%s wins", plain.Source)
		}
	}
	if plain == nil {
		plain, addresses = cmp.Or(port, ip), t.addressOf(ip, port, 5672)
	}
	if plain != nil {
		t.set(plain, "amqp-addr", addresses)
	}

	t.oneOf(t.take("ssl_options"), none)
	certificate := t.tlsOptions("ssl_options", "tls")
	switch secure, addresses := t.listeners("listeners.ssl"); {
	case secure != nil:
		t.set(secure, "amqps-addr", addresses)
		if addresses != none && !t.hasNodeCertificate() {
			t.refuse(secure, "it needs ssl_options.certfile and ssl_options.keyfile")
		}
	case certificate != nil && !t.owns("tls-cert-file"): // in RabbitMQ a certificate alone opens no port
		t.imply(certificate, "amqps-addr", none)
	}
}

// listeners returns the first entry of a list, or nil, and its addresses for a flag.
func (t *translation) listeners(prefix string) (*entry, string) {
	off, list := t.take(prefix), t.takeList(prefix)
	if off != nil {
		if !strings.EqualFold(off.value, none) {
			t.refuse(off, "it can only be none: write a port as %s.default", prefix)
		}
		for _, e := range list {
			t.ignore(e, "%s = none wins", prefix)
		}
		return off, none
	}
	var addresses []string
	for _, e := range list {
		addresses = appendNew(addresses, t.address(e))
	}
	return cmp.Or(list...), listValue(withoutCovered(addresses))
}

// port reads the keys ip and port below a prefix. The entry is nil if no key at all has that prefix.
func (t *translation) port(prefix string, defaultPort int64) (*entry, string) {
	ip, port := t.take(prefix+".ip"), t.take(prefix+".port")
	return cmp.Or(port, ip, t.first(prefix+".*")), t.addressOf(ip, port, defaultPort)
}

// portOrListener is port where the key listener, an address or none, wins over the other two.
func (t *translation) portOrListener(prefix string, defaultPort int64) (*entry, string) {
	e, address := t.port(prefix, defaultPort)
	switch listener := t.take(prefix + ".listener"); {
	case listener == nil:
		return e, address
	case listener.value == none:
		return listener, none
	default:
		return listener, t.address(listener)
	}
}

// managementListeners follows RabbitMQ: with keys for TLS and none for plain HTTP, there is no plain HTTP.
func managementListeners(t *translation) {
	t.pass("management.path_prefix", "http-path-prefix")
	plain, plainAddress := t.port("management.tcp", 15672)
	secure, secureAddress := t.port("management.ssl", 15671)
	options := "management.ssl"

	older, olderAddress := t.port("management.listener", 15672)
	switch olderIsSecure := t.isTrue(t.take("management.listener.ssl")); {
	case older == nil:
	case olderIsSecure && secure == nil:
		secure, secureAddress, options = older, olderAddress, "management.listener.ssl_opts"
	case olderIsSecure:
		t.refuse(older, "management.ssl.* is set too: keep one of the two")
	case plain == nil:
		plain, plainAddress = older, olderAddress
	default:
		t.ignore(older, "management.tcp.* wins")
	}

	if plain != nil {
		t.set(plain, "http-addr", plainAddress)
	} else if secure != nil {
		t.imply(secure, "http-addr", none)
	}
	if secure != nil {
		t.securePort(secure, secureAddress, options, "https")
	} else if certificate := t.first("ssl_options.certfile"); certificate != nil && !t.owns("tls-cert-file", "https-cert-file") {
		t.imply(certificate, "https-addr", none)
	}
}

// metricsListeners opens the plain port if a key is about it, or if the plugin is enabled and no key says how.
func metricsListeners(t *translation) {
	path := t.pass("prometheus.path", "metrics-path")
	perObject := t.passSwitch("prometheus.return_per_object_metrics", "metrics-per-object")
	secure, secureAddress := t.port("prometheus.ssl", 15691)
	if secure != nil {
		t.securePort(secure, secureAddress, "prometheus.ssl", "metrics-tls")
	}

	plain, address := t.portOrListener("prometheus.tcp", 15692)
	plugin := t.plugin("rabbitmq_prometheus")
	switch other := cmp.Or(path, perObject); {
	case plain != nil:
		t.set(plain, "metrics-addr", address)
	case secure != nil:
	case other != nil:
		t.imply(other, "metrics-addr", address)
	case plugin != nil:
		t.imply(plugin, "metrics-addr", address)
	}
}

// passSwitch is pass for true or false.
func (t *translation) passSwitch(key, flag string) *entry {
	e := t.take(key)
	if value := t.oneOf(e, "true", "false"); value != "" {
		t.set(e, flag, value)
	}
	return e
}
