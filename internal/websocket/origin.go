package websocket

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// An origin is where a web page came from, or a pattern of those.
type origin struct{ scheme, host, port string }

var defaultPorts = map[string]string{"http": "80", "https": "443"}

func parseOrigin(text string) (o origin, ok bool) {
	scheme, authority, ok := strings.Cut(strings.ToLower(text), "://")
	o.scheme = scheme
	o.host, o.port = splitAuthority(authority)
	if o.port == "" {
		o.port = defaultPorts[scheme]
	}
	return o, ok && scheme != "" && !strings.ContainsAny(authority, "/?#@, ")
}

func splitAuthority(authority string) (host, port string) {
	host, port, err := net.SplitHostPort(authority)
	if err != nil {
		return strings.Trim(authority, "[]"), ""
	}
	return host, port
}

func checkOriginPattern(pattern string) error {
	if pattern == "*" || pattern == "null" {
		return nil
	}
	o, ok := parseOrigin(pattern)
	_, err := strconv.ParseUint(o.port, 10, 16)
	if !ok || strings.Contains(o.scheme+strings.TrimPrefix(o.host, "*."), "*") || err != nil && o.port != "" && o.port != "*" {
		return fmt.Errorf("the WebSocket origin %q must be a scheme and a host with no path, "+
			"such as https://shop.example, https://*.shop.example or http://localhost:*, or else * for all", pattern)
	}
	return nil
}

func matchesOrigin(pattern, text string) bool {
	if pattern == "*" || pattern == text {
		return true
	}
	p, isOrigin := parseOrigin(pattern)
	o, ok := parseOrigin(text)
	domain, anySubdomain := strings.CutPrefix(p.host, "*")
	return isOrigin && ok && p.scheme == o.scheme && (p.port == o.port || p.port == "*") &&
		(p.host == o.host || anySubdomain && strings.HasSuffix(o.host, domain))
}

// checkOrigin keeps a foreign page from using its visitor's address or client certificate. host is the request's Host.
func checkOrigin(text, host string, fromLoopback bool, patterns []string) error {
	if text == "" || slices.ContainsFunc(patterns, func(pattern string) bool { return matchesOrigin(pattern, text) }) {
		return nil // a browser always sends an origin
	}
	page, ok := parseOrigin(text)
	host, _ = splitAuthority(strings.ToLower(host))
	_, err := netip.ParseAddr(host)
	isName := err != nil
	switch {
	case ok && namesLoopback(page.host) && namesLoopback(host):
		return nil
	case !ok || page.host != host || host == "":
		return fmt.Errorf("a page from the origin %.200q may not connect to %.200q; to allow it, add that origin to --websocket-origins", text, host)
	case fromLoopback && isName:
		// Any site can make its own name resolve to 127.0.0.1, and its page could then log in as guest.
		return fmt.Errorf("a page from the origin %.200q came over loopback under a name other than localhost, as in DNS rebinding; "+
			"to allow it, as behind a proxy on this host, add that origin to --websocket-origins", text)
	}
	return nil
}

func namesLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || strings.HasSuffix(host, ".localhost") || err == nil && address.IsLoopback()
}

func isLoopback(peer net.Addr) bool {
	address, _ := netip.ParseAddrPort(peer.String()) // the zero address that an error leaves is not loopback
	return address.Addr().Unmap().IsLoopback()
}
