package directreply

import "sync/atomic"

// Replies share a peer's link with Raft, and a link on which 256 MiB wait is reset. So a sender stops
// well before that, and learns from the peer's receipts how much has arrived.
const (
	// windowBytes is how much may be on the way to a peer before further replies are dropped.
	windowBytes = 32 << 20
	// maxInFlightBytes bounds the same with the last reply, however large messages may be.
	maxInFlightBytes = 128 << 20
	// receiptBytes is how much a node receives before it sends a receipt.
	receiptBytes = 1 << 20
	// overheadBytes is what a reply costs on a link beside its own bytes.
	overheadBytes = 128
)

// A window is the flow control of the replies between this node and one peer.
type window struct {
	inFlight    atomic.Int64 // sent, and in no receipt yet
	unreceipted atomic.Int64 // received since the last receipt
}

// reserve counts a reply that is about to be sent, and reports whether it fits.
func (w *window) reserve(bytes int64) bool {
	for {
		before := w.inFlight.Load()
		if before >= windowBytes || before+bytes > maxInFlightBytes {
			return false
		}
		if w.inFlight.CompareAndSwap(before, before+bytes) {
			return true
		}
	}
}

// release stops counting bytes. A receipt may cover some that a reset has forgotten already.
func (w *window) release(bytes int64) {
	for {
		before := w.inFlight.Load()
		if w.inFlight.CompareAndSwap(before, max(0, before-bytes)) {
			return
		}
	}
}

// reset forgets what was in flight, as a broken link may have lost replies or receipts.
func (w *window) reset() { w.inFlight.Store(0) }

// received counts a reply from the peer, and returns the bytes to send a receipt for, or 0.
func (w *window) received(bytes int64) int64 {
	if w.unreceipted.Add(bytes) < receiptBytes {
		return 0
	}
	return w.unreceipted.Swap(0)
}
