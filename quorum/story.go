package quorum

import (
	"fmt"
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/history"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/router"
)

// An Event is one thing that happened to a message in a queue. Its name and reason are for users, and are in backups.
type Event struct {
	Name, Reason string
	Time         time.Time
	User, Client string // who did it, as far as that is known
	OtherQueue   string // that the message came from or was moved to, if it still exists
}

// eventNames has the name of each history.Kind.
var eventNames = []string{
	history.Published: "published", history.Rewound: "rewound", history.Prepared: "prepared", history.Delivered: "delivered",
	history.Requeued: "requeued", history.Parked: "parked", history.Released: "released", history.DeadLettered: "dead_lettered",
	history.Acked: "acked", history.Dropped: "dropped", history.Forwarded: "forwarded", history.Unroutable: "unroutable",
	history.Moved: "moved", history.Discarded: "discarded", history.Purged: "purged", history.RolledBack: "rolled_back",
	history.Duplicate: "duplicate", history.Refused: "refused",
}

var (
	requeueReasons = []string{entry.Return: "nack", entry.Fail: "reject", entry.Lost: "consumer_lost", entry.Release: "unsent", entry.Peek: "peeked"}
	deathReasons   = namesOf[machine.Reason](entry.LastReason + 1)
	parkReasons    = namesOf[entry.ParkReason](int(entry.ParkReasons))
)

func namesOf[R reason](count int) (names []string) {
	for i := range count {
		names = append(names, R(i).String())
	}
	return names
}

// reasonsOf has the name of each detail that a kind of event may have.
func reasonsOf(kind history.Kind) []string {
	switch kind {
	case history.Requeued:
		return requeueReasons
	case history.Parked:
		return parkReasons
	case history.DeadLettered, history.Dropped:
		return deathReasons
	}
	return []string{""}
}

func eventsOf(story history.Story, view *router.View) (events []Event) {
	for _, step := range story {
		e := Event{Name: eventNames[step.Kind], Time: message.Time(step.Time), User: step.Client.User, Client: step.Client.Name}
		if reasons := reasonsOf(step.Kind); int(step.Detail) < len(reasons) {
			e.Reason = reasons[step.Detail]
		}
		if other := view.QueueByID(router.QueueID(step.Queue)); other != nil {
			e.OtherQueue = other.DeclaredName()
		}
		events = append(events, e)
	}
	return events
}

// storyOf is the inverse of eventsOf.
func storyOf(events []Event, view *router.View, vhost string) (story history.Story, err error) {
	for _, e := range events {
		kind := slices.Index(eventNames, e.Name)
		detail := slices.Index(reasonsOf(history.Kind(kind)), e.Reason)
		if kind < 0 || detail < 0 || max(len(e.User), len(e.Client)) > maxClientNameBytes {
			return nil, fmt.Errorf("its story has the unknown event %.40q, for the reason %.40q, or names that are too long", e.Name, e.Reason)
		}
		step := history.Step{Kind: history.Kind(kind), Detail: uint8(detail), Time: message.Microseconds(e.Time), Client: entry.Client{User: e.User, Name: e.Client}}
		if other, err := view.Queue(vhost, e.OtherQueue, router.Owner{}); e.OtherQueue != "" && err == nil {
			step.Queue = uint64(other.ID)
		}
		story = append(story, step)
	}
	return story, story.Check()
}

// Settled reports whether an exported message is one that its queue only retains.
func (m *Stored) Settled() bool {
	if len(m.Story) == 0 {
		return false
	}
	kind := slices.Index(eventNames, m.Story[len(m.Story)-1].Name)
	return kind >= 0 && history.Kind(kind).Ends()
}
