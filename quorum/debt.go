package quorum

import "sync/atomic"

// A debt is the bytes of messages that their queues have not answered.
type debt struct{ bytes, latest atomic.Int64 }

func (d *debt) add(message int64) {
	d.latest.Store(message)
	d.bytes.Add(message)
}

func (d *debt) pay(bytes int64) { d.bytes.Add(-bytes) }

// within leaves the latest message out, so that however large it is, the next is read while it is stored.
// All who wait go by the same figure, so large messages cannot starve small ones.
func (d *debt) within(limit int64) bool { return d.bytes.Load()-d.latest.Load() <= limit }
