// Package wal is the one log of a node, shared by all its queue groups. It holds
// their Raft entries, terms, votes and snapshots, and is where message bodies
// stay until they are consumed. One sync covers whatever every group wrote
// while the sync before it was running.
//
// The log is a series of numbered segment files. Records are appended to the
// newest, the head; a full one is sealed with an index. Any sealed segment can
// be freed, in any order, once what is live in it has been written again.
//
// These invariants make that safe:
//
//   - A crash keeps a prefix of the records, and at least the synced ones.
//   - All records that start-up accepts are durable when it ends, even after a failed sync (rewrite.go).
//   - Among the records of one replica, class and index, the latest is the true one.
//   - A replica's latest state record holds all else about it: stable keys,
//     bounds, snapshot, or that it was dropped. Truncated entries that outlive
//     their replacements lie outside those bounds, so they are never served.
//   - The latest catalog record lists the segments that exist. A segment is free
//     once a catalog without it is synced, and one that is listed and absent is damage.
//   - A later snapshot needs no more of the entries below an earlier one than
//     that one did: messages do not come back to life.
//
// A body that is in the entries of many replicas is stored once in a segment (share.go).
//
// Damage is undone by a record's parity if it is slight, and otherwise by a peer's
// copy (repair.go). Either way the file is emptied and deleted. Where records have
// vanished and nothing tells whose they were, every replica is suspect (integrity.go).
//
// Data that passes its checksum and cannot be decoded is not damage. It is refused, and left as it is.
//
// Log.mu guards all that is in memory, and is never held across disk I/O.
package wal
