// Package auth decides who may log in, and what they may then do. It owns users,
// passwords, permissions and the sessions of the console.
//
// The core is an immutable [State], which each [Command] turns into the next. A
// [Store] replicates the commands. The router is that store: it keeps them in one
// log with its own, so that deleting a vhost or importing definitions changes
// both packages' state in one step.
//
// Callers use the [Service]: to log in, to get the [Guard] that checks one user's
// operations in one vhost, to change users and permissions, and to watch for
// revocations.
//
// A login goes down a [Chain] of sources: the State's users, and each [Source] that
// the node is set up with. It yields a [Principal], whose [Delegate] can be stored.
// The sources themselves are in the packages below this one.
//
// Errors meant for clients are *fault.Error, with RabbitMQ's texts.
//
// Only package broker is a promise to Go programs. This API may change in any release.
package auth
