// Package protocols tests what holds for all of Warren's protocols alike, and what passes from one to another.
//
// Each protocol has a stock Go client behind one interface, but for STOMP, whose frames the tests write themselves.
// What is particular to one protocol is tested in that protocol's package.
package protocols
