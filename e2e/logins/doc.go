// Package logins tests logins by outside sources, against the real servers of package identity. It needs more than
// Go, so its tests are behind the build tag "logins": run make test-logins.
package logins
