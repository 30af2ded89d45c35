package diagnosis

import (
	"fmt"

	"github.com/warrenmq/warren/internal/timetext"
	"github.com/warrenmq/warren/router"
)

// expiry says what becomes of the messages of a delay queue.
func (e *checker) expiry() string {
	when := "when its own TTL ends"
	if ttl := e.Queue.Settings.MessageTTL; ttl != router.Unlimited {
		when = "after " + timetext.Duration(ttl)
	}
	if e.DeadEnd != router.NoDeadEnd {
		return "Each expires " + when + ", and then has nowhere to go."
	}
	return "Each is dead-lettered " + when + "."
}

// deadEnd warns of a dead-letter exchange that leads nowhere, before any message has died.
func (e *checker) deadEnd() {
	if e.DeadEnd != router.NoDeadEnd {
		e.find("dead_letter_exchange", false, OfDeadEnd(&e.Queue.Settings, e.DeadEnd))
	}
}

// OfDeadEnd says why the dead letters of a queue with these settings go nowhere, and what becomes of them.
func OfDeadEnd(s *router.Settings, end router.DeadEnd) string {
	exchange := "Its dead-letter exchange " + quote(s.DeadLetterExchange)
	var cause string
	switch {
	case end == router.MissingExchange:
		cause = exchange + " does not exist"
	case end == router.UnboundExchange:
		cause = exchange + " leads to no queue"
	case s.DeadLetterExchange == "":
		cause = "Its dead-letter queue " + quote(s.DeadLetterKey) + " does not exist"
	default:
		cause = exchange + " leads to no queue with the key " + quote(s.DeadLetterKey)
	}
	fate := "parked"
	if s.DeadLetterAtMostOnce {
		fate = "dropped"
	}
	return fmt.Sprintf("%s, so dead letters have nowhere to go and are %s.", cause, fate)
}
