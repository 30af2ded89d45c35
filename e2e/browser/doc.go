// Package browser tests the web console and stomp.js in Chromium, on a cluster of three nodes. Run it with `make test-browser`.
//
// The scenarios are in the folder of that name. The Go test, behind the build tag browser, gives them their cluster.
package browser
