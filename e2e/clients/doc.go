// Package clients tests Warren with the stock clients of other languages. It needs more than Go, so
// its tests are behind the build tag "clients": run make test-clients.
//
// Most programs are relays: each sends the lines of its input through a queue, with confirms and acks, and
// prints what comes out. None knows of Warren or handles a failure, so its output must equal its input.
//
// The first examples of the pages on AMQP 1.0, MQTT and STOMP are run as the docs have them.
//
// python/orders.py keeps its orders in PostgreSQL, and publishes them as prepared messages.
package clients
