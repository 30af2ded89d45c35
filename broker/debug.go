package broker

import (
	"encoding/json"
	"net/http"
)

// DebugHandler lists this node's replicas, each with a digest of its state, so that they can be compared
// across nodes. It asks for no login.
func (b *Broker) DebugHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(b.queues.Reports.Digests()) // it fails only if the caller has gone
	})
}
