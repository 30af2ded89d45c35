// Package links tests what joins one broker to another: shovels, federation, a standby site, and a switch with no stop.
//
// The other broker is a second cluster of Warren or a real RabbitMQ, so the tests are behind the build tag links.
package links
