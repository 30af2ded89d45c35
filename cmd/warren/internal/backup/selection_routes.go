package backup

import (
	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/router"
)

// takeRoutes moves the exchanges and bindings out of a file, to be imported after the messages. Otherwise live
// publishers would overtake those, and at a length limit be pushed out by them. The exchanges wait with their
// bindings, since one without any would confirm a message and drop it.
//
// A dead letter is parked until its route comes, unless its queue dead-letters at most once. So such a queue's routes stay.
func takeRoutes(file management.Definitions, after *router.View, filled []queueName) management.Definitions {
	needed := map[router.Object]bool{}
	for _, name := range filled {
		if q := queueIn(after, name.Vhost, name.Name); q != nil && q.Settings.DeadLetter && q.Settings.DeadLetterAtMostOnce {
			markWaysOut(after, q.Vhost, q.Settings.DeadLetterExchange, needed)
		}
	}
	routes := map[string][]management.Object{}
	file.Drop(func(list string, o management.Object) bool {
		waits := (list == "exchanges" || list == "bindings") && !needed[management.Identify(list, o)]
		if waits {
			routes[list] = append(routes[list], o)
		}
		return waits
	})
	return file.With(routes)
}

// markWaysOut marks an exchange, and the exchanges and bindings that a message may pass from there.
func markWaysOut(view *router.View, vhost, exchange string, marked map[router.Object]bool) {
	x, object := exchangeIn(view, vhost, exchange), router.Object{Kind: "exchange", Vhost: vhost, Name: exchange}
	if x == nil || marked[object] {
		return
	}
	marked[object] = true
	if alternate, has := x.Alternate(); has {
		markWaysOut(view, vhost, alternate, marked)
	}
	for b := range x.Bindings() {
		marked[b.Object()] = true
		if b.ToExchange {
			markWaysOut(view, vhost, b.Destination, marked)
		}
	}
}
