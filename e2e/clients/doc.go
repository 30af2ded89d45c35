// Package clients tests Warren with the stock clients of other languages. It needs more than Go, so
// its tests are behind the build tag "clients": run make test-clients.
//
// Each program is a relay: it sends the lines of its input through a queue, with confirms and acks, and
// prints what comes out. None knows of Warren or handles a failure, so its output must equal its input.
package clients
