package admin

import (
	"fmt"
	"math"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/warrenmq/warren/admin/internal/diagnosis"
	"github.com/warrenmq/warren/internal/timetext"
	"github.com/warrenmq/warren/router"
)

// A settingsChange is what a policy would do to one queue.
type settingsChange struct {
	old, next router.Settings
	stats     *leaderStats   // nil if the queue has no leader
	deadEnd   router.DeadEnd // by the next settings
}

// tightened reports whether a limit is new or lower.
func tightened[T int64 | time.Duration](old, next T) bool {
	return next != router.Unlimited && (old == router.Unlimited || next < old)
}

// losses counts the messages that length limits would drop at once, and has a sentence for each way to lose some.
func (c settingsChange) losses(kind router.QueueType) (dropped uint64, warnings []string) {
	var length string
	if kind == router.Stream {
		length = c.streamSize()
	} else {
		dropped, length = c.length()
	}
	for _, warning := range []string{length, c.streamAge(), c.expiry(), c.ttl(), c.retention(), c.deadLettering()} {
		if warning != "" {
			warnings = append(warnings, warning)
		}
	}
	return dropped, warnings
}

func (c settingsChange) length() (dropped uint64, warning string) {
	limit, byteLimit := c.next.MaxLength, c.next.MaxLengthBytes
	changed := tightened(c.old.MaxLength, limit) || tightened(c.old.MaxLengthBytes, byteLimit) || c.old.Overflow != c.next.Overflow
	if !changed || limit == router.Unlimited && byteLimit == router.Unlimited {
		return 0, ""
	} else if c.stats == nil {
		return 0, "It has no leader, so how many messages are over the length limit is unknown."
	}
	held, about := c.stats.Ready+c.stats.Parked, ""
	if limit != router.Unlimited {
		dropped = held - min(held, uint64(limit))
	}
	if bytes := c.stats.ReadyBytes; byteLimit != router.Unlimited && bytes > uint64(byteLimit) {
		// Only the sum of the bodies is known here, so they count as equal in size. The parked ones go first.
		fitting := uint64(math.Floor(float64(c.stats.Ready) * float64(byteLimit) / float64(bytes)))
		if held-fitting > dropped {
			dropped, about = held-fitting, "about "
		}
	}
	switch {
	case dropped == 0:
		return 0, ""
	case c.next.Overflow != router.DropHead:
		return 0, fmt.Sprintf("It is over the length limit by %s%s, and would refuse new ones.", about, counted(dropped, "message"))
	}
	return dropped, fmt.Sprintf("It would drop %s%s of its %s at once. %s", about, humanize.Comma(int64(dropped)), counted(held, "message"), c.fate())
}

func (c settingsChange) fate() string {
	switch {
	case !c.next.DeadLetter:
		return "They are not dead-lettered."
	case c.deadEnd != router.NoDeadEnd:
		return diagnosis.OfDeadEnd(&c.next, c.deadEnd)
	case c.next.DeadLetterExchange == "":
		return "They are dead-lettered to the default exchange."
	}
	return fmt.Sprintf("They are dead-lettered to '%s'.", c.next.DeadLetterExchange)
}

func (c settingsChange) streamSize() string {
	limit := c.next.MaxLengthBytes
	if !tightened(c.old.MaxLengthBytes, limit) || c.stats != nil && c.stats.Bytes <= uint64(limit) {
		return ""
	}
	return fmt.Sprintf("It would drop the oldest of its %s, down to about %s.", c.messages(), humanize.IBytes(uint64(limit)))
}

func (c settingsChange) streamAge() string {
	if !tightened(c.old.MaxAge, c.next.MaxAge) {
		return ""
	}
	return fmt.Sprintf("Of its %s, it would drop those older than %s.", c.messages(), timetext.Duration(c.next.MaxAge))
}

func (c settingsChange) expiry() string {
	switch {
	case !tightened(c.old.Expires, c.next.Expires):
		return ""
	case c.stats != nil && c.stats.Consumers > 0:
		return fmt.Sprintf("It would be deleted with its messages once it has had no consumer for %s.", timetext.Duration(c.next.Expires))
	}
	return fmt.Sprintf("It would be deleted with its %s unless it is used within %s.", c.messages(), timetext.Duration(c.next.Expires))
}

// ttl counts nothing, since a message gets its time to live when it arrives.
func (c settingsChange) ttl() string {
	if !tightened(c.old.MessageTTL, c.next.MessageTTL) {
		return ""
	}
	return fmt.Sprintf("Messages that arrive from now on would expire after %s, but not those that it has. %s", timetext.Duration(c.next.MessageTTL), c.fate())
}

func (c settingsChange) retention() string {
	if c.old.Retain == 0 || c.stats != nil && c.stats.Retained == 0 {
		return ""
	}
	retained := "retained messages"
	if c.stats != nil {
		retained = counted(c.stats.Retained, "retained message")
	}
	switch limit := c.next.RetainBytes; {
	case c.next.Retain == 0:
		return fmt.Sprintf("It would drop its %s.", retained)
	case c.next.Retain < c.old.Retain:
		return fmt.Sprintf("Of its %s, it would drop those that left more than %s ago.", retained, timetext.Duration(c.next.Retain))
	case tightened(c.old.RetainBytes, limit) && (c.stats == nil || c.stats.RetainedBytes > uint64(limit)):
		return fmt.Sprintf("It would drop the oldest of its %s, down to %s.", retained, humanize.IBytes(uint64(limit)))
	}
	return ""
}

func (c settingsChange) deadLettering() string {
	if !c.old.DeadLetter || c.next.DeadLetter {
		return ""
	}
	return "It would no longer dead-letter what is rejected, expires or is over a length limit."
}

func (c settingsChange) messages() string {
	if c.stats == nil {
		return "messages"
	}
	return counted(c.stats.Messages+c.stats.Delayed, "message")
}

func counted(n uint64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}
