// Package identity runs the outside sources that tests log in by: Debian's slapd, npm's oidc-provider, and an
// HTTP service. Each listens on loopback, with a certificate that is made for it, and ends with its test.
//
// Flags gives the settings by which a node trusts one. The chain, --auth-backends, is the test's to choose.
package identity
