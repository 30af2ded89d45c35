package diagnosis

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/warrenmq/warren/quorum"
)

// OfOutage says why a queue is stopped, and what can be done.
func OfOutage(o *quorum.Outage) Finding {
	switch o.Cause {
	case quorum.HasLeader:
		return Finding{"no_leader", true, "The queue has a leader, but this node does not reach it."}
	case quorum.MajorityDown:
		text := majorityDown(o.Voters, o.Down)
		if o.Left < o.Voters {
			text = fmt.Sprintf("The queue has no majority: some of its copies are gone, and %s.%s", areDown(o.Down), startThem(o.Down))
		}
		if len(o.Unreadable) > 0 {
			text += " " + cannotRead(o.Unreadable)
		}
		return Finding{"no_majority", true, text}
	case quorum.CopyUnreadable:
		return Finding{"unreadable_copy", true, "The queue has no majority. " + cannotRead(o.Unreadable) +
			" It stays stopped until that is mended, or an administrator revives it without " + english.PluralWord(len(o.Unreadable), "that copy.", "those copies.")}
	case quorum.MajorityLost:
		return Finding{"majority_lost", true, fmt.Sprintf(
			"The queue has lost its majority for good: it needs %d of its %d copies, and too many were wiped, forgotten or damaged. "+
				"It stays stopped until an administrator revives it from the copy on %s.", o.Voters/2+1, o.Voters, o.Survivor.Node)}
	case quorum.NoCopy:
		return Finding{"no_copy", true, "The queue has lost every copy, with all its messages. " +
			"It stays stopped until an administrator revives it empty, which keeps its bindings, or deletes it."}
	}
	return electing
}

var electing = Finding{"no_leader", true, "The queue has no leader yet. Enough of its nodes are up, so it should have one soon."}

func areDown(nodes []string) string {
	return english.WordSeries(nodes, "and") + " " + english.PluralWord(len(nodes), "is", "are") + " down"
}

func cannotRead(nodes []string) string {
	return "It cannot be read on " + english.WordSeries(nodes, "and") + ", whose " + english.PluralWord(len(nodes), "log says", "logs say") + " why."
}

func startThem(nodes []string) string {
	return " Start " + english.PluralWord(len(nodes), "it", "them") + ": that loses nothing."
}

func majorityDown(nodes int, down []string) string {
	if nodes == 1 {
		return "The queue is kept on one node, and " + areDown(down) + "." + startThem(down)
	}
	return fmt.Sprintf("The queue has no majority: it needs %d of its %d nodes, and %s.%s", nodes/2+1, nodes, areDown(down), startThem(down))
}

// Forecast says what reviving a queue would keep, and what may be missing.
func Forecast(o *quorum.Outage) (text string) {
	if s := o.Survivor; s == nil {
		text = "It starts empty, with its arguments and bindings. All its messages are lost."
	} else {
		held := s.Holds.Ready + s.Holds.Unacked + s.Holds.Delayed + s.Holds.Parked + s.Holds.Prepared
		text = fmt.Sprintf("It goes on from the copy on %s, which holds %s and was last changed at %s. Whatever the queue took after that is missing.",
			s.Node, countOf(held, "message", "messages"), s.LastChange.UTC().Format(time.RFC3339))
		if s.Suspect {
			text += " That node's disk has lost data, so earlier messages may be missing too."
		}
	}
	if o.Queue.Coordinates() {
		text += " It keeps the vhost's decisions on prepared messages: one that is missing must be made again, the same way."
	}
	if o.Queue.AutoDelete && o.Survivor != nil {
		text += " It is auto-delete, so if it had consumers it is deleted, with its messages."
	}
	if len(o.Down) > 0 {
		text += " What " + english.WordSeries(o.Down, "and") + " may hold of it is deleted when " + english.PluralWord(len(o.Down), "it returns.", "they return.")
	}
	if len(o.Unreadable) > 0 {
		text += " What cannot be read on " + english.WordSeries(o.Unreadable, "and") + " is deleted."
	}
	return text
}

// RevivalRisks holds for every queue that is revived.
const RevivalRisks = "Reviving cannot be undone. Messages that had not reached the surviving copy are lost, even confirmed ones, " +
	"and so are such parts of committed transactions. Acknowledged messages may be delivered again, flagged as redelivered, and dead letters may arrive twice. " +
	"Connections that consume from the queue, or wait for it, are closed."

// OfObstacle says why a queue is not revived. It is empty if there is no obstacle.
func OfObstacle(o *quorum.Outage, obstacle quorum.Obstacle) string {
	switch {
	case obstacle == quorum.HasMajority && o.Cause == quorum.HasLeader:
		return "It has a majority and a leader, so there is nothing to revive."
	case obstacle == quorum.HasMajority:
		return "It may still have a majority: its nodes are starting or electing, or it lost its leader less than 5 s ago."
	case obstacle == quorum.NodesAreDown && len(o.Down) == 0:
		return cannotRead(o.Unreadable) + " There may be more of it there."
	case obstacle == quorum.NodesAreDown:
		return areDown(o.Down) + ", and may have more of it." + startThem(o.Down)
	case obstacle == quorum.WouldBeEmpty:
		return "No node that is up has a copy, so it would start empty."
	}
	return ""
}
