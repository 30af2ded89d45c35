package migrate

import (
	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/router"
)

// eventQueues tells the queues that are bound to the event exchange and to no other. A migration's own
// connections are events, so the source never stops publishing to these.
func eventQueues(d management.Definitions) map[queueName]bool {
	onlyEvents := map[queueName]bool{}
	for _, b := range d.Lists["bindings"] {
		if b.Text("destination_type") != "queue" {
			continue
		}
		name := queueName{b.Text("vhost"), b.Text("destination")}
		soFar, seen := onlyEvents[name]
		onlyEvents[name] = (soFar || !seen) && b.Text("source") == router.EventExchange
	}
	return onlyEvents
}
