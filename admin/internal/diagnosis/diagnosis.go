// Package diagnosis says in plain sentences why a queue's messages are not moving.
//
// It is pure: facts go in and findings come out. Where a silent node leaves a fact unknown, it draws no conclusion from it.
package diagnosis

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/warrenmq/warren/cluster/alarm"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
)

// Facts are what the cluster knows of a queue at one moment.
type Facts struct {
	Queue    *router.Queue
	Up, Down []string       // the nodes that keep it
	Report   *quorum.Report // nil without a leader
	Outage   *quorum.Outage // nil unless it is stopped
	Role     Role
	// Flowing says that it has delivered something in the last few seconds.
	Flowing   bool
	Consumers []Consumer
	Alarms    []alarm.Alarm
	DeadEnd   router.DeadEnd
	Now       time.Time
	Details
}

// Details are the facts that name messages. They may be missing, or be only those that the caller may see.
type Details struct {
	HeldKeys     []HeldKey // the first of HeldKeyCount, which have most messages behind them
	HeldKeyCount uint64

	Undecided      []quorum.Undecided // the oldest of UndecidedCount
	UndecidedCount uint64
	CheckQueues    map[string]CheckQueue // those that Undecided name
}

// A Consumer is one of the queue's.
type Consumer struct {
	ID                 quorum.ConsumerID
	Tag, ClientName    string
	NoPrefetch         bool // neither it nor its channel has one
	AtPrefetch         bool // its own, or its channel's
	Blocked            bool // its connection, by an alarm
	Unacked, Unwritten int
	Quiet              time.Duration // for at least so long it has held messages and settled none
}

// A Finding is one reason. It is not Stuck if it only slows the queue, or is meant to be.
type Finding struct {
	Cause string `json:"cause"`
	Stuck bool   `json:"stuck"`
	Text  string `json:"text"`
}

type checker struct {
	Facts
	findings []Finding
}

func (e *checker) find(cause string, stuck bool, text string) {
	e.findings = append(e.findings, Finding{cause, stuck, text})
}

// Diagnose returns the findings, worst first, and one sentence that stands for them.
func Diagnose(f Facts) (findings []Finding, summary string) {
	e := checker{Facts: f, findings: []Finding{}}
	if f.Report == nil {
		e.leadership()
	} else {
		e.delivery()
		e.acks()
		e.limits()
	}
	e.alarms()
	if f.Report != nil {
		e.heldBack()
	}
	rank := map[bool]int{true: 0, false: 1}
	slices.SortStableFunc(e.findings, func(a, b Finding) int { return rank[a.Stuck] - rank[b.Stuck] })
	summary = e.summary()
	if f.Report != nil {
		e.gaveWay() // it holds nothing up, so it is no summary
	}
	return e.findings, summary
}

func (e *checker) summary() string {
	switch {
	case len(e.findings) > 0:
		return e.findings[0].Text
	case e.Queue.Coordinates():
		return "The queue keeps this vhost's decisions on prepared messages, and has no messages of its own. No ID waits for a decision."
	case e.Queue.Type == router.Stream:
		return "Nothing holds the stream up."
	case e.Report.Ready > 0:
		return "Nothing holds the queue up: its consumers have room for the messages that are ready."
	case e.Report.Unacked > 0:
		return "Nothing is waiting, and " + are(e.Report.Unacked) + " with consumers."
	}
	return "The queue is empty."
}

func (e *checker) leadership() {
	switch nodes := len(e.Up) + len(e.Down); {
	case e.Outage != nil:
		e.findings = append(e.findings, OfOutage(e.Outage))
	case 2*len(e.Up) > nodes:
		e.findings = append(e.findings, electing)
	default:
		e.find("no_majority", true, majorityDown(nodes, e.Down))
	}
	if e.Queue.Coordinates() {
		e.findings[0].Text += " Until then no message can be prepared or decided in this vhost."
	}
}

func (e *checker) alarms() {
	if len(e.Alarms) == 0 {
		return
	}
	text := fmt.Sprintf("Publishers are blocked, because node '%s' is low on %s.", e.Alarms[0].Node, e.Alarms[0].Resource)
	if slices.ContainsFunc(e.Consumers, func(k Consumer) bool { return k.Blocked }) {
		text += " A consumer shares its connection with a publisher, so its acks are held up too."
	}
	e.find("alarm", true, text)
}

// delivery looks at why ready messages have not gone to a consumer.
func (e *checker) delivery() {
	r, s, stream := e.Report, &e.Queue.Settings, e.Queue.Type == router.Stream
	served := e.Consumers
	if s.SingleActiveConsumer {
		served = slices.DeleteFunc(slices.Clone(served), func(k Consumer) bool { return k.ID != r.Active })
	}
	var full, unread, held int
	for _, k := range served {
		held += k.Unacked
		if k.AtPrefetch {
			full++
		} else if k.Unwritten > 0 {
			unread++
		}
	}
	who, ready := "every consumer", are(r.Ready)+" ready"
	if len(served) == 1 {
		who = fmt.Sprintf("consumer '%s'", served[0].Tag)
	}
	// With a node silent, some consumers are not described, and nothing can be said of all.
	allKnown := len(served) > 0 && (s.SingleActiveConsumer || uint64(len(served)) >= r.Consumers)
	switch {
	case unread > 0 && full+unread == len(served) && !e.Flowing:
		e.find("unread", true, "Deliveries wait for "+english.Plural(unread, "consumer", "")+" whose client is not reading from its connection.")
	case r.Ready == r.BehindKey || stream: // no consumer may take what is behind its key, and a stream keeps what has been read
		return
	case r.Consumers == 0 && e.Flowing:
		e.find("backlog", false, ready+". The queue has no consumer now, but messages have just been taken from it.")
	case e.Role == DeadLetterQueue:
		e.find("dead_letters", false, ready+". This is a dead-letter queue, so they stay until somebody replays, moves or discards them.")
	case e.Role == DelayQueue:
		e.find("waiting", false, ready+" and the queue has no consumer. "+e.expiry())
	case r.Consumers == 0:
		e.find("no_consumer", true, ready+", and the queue has no consumer.")
	case allKnown && full == len(served) && e.Flowing:
		e.find("prefetch", false, ready+", and "+who+" is at its prefetch: the queue moves only as fast as messages are acked.")
	case allKnown && full == len(served):
		e.find("prefetch", true, fmt.Sprintf("%s, but %s is at its prefetch, with %s unacked and no ack lately.", ready, who, humanize.Comma(int64(held))))
	}
	if s.SingleActiveConsumer && r.Consumers > 1 && len(served) == 1 {
		e.find("single_active_consumer", false, fmt.Sprintf("The queue has a single active consumer, '%s', so it gives nothing to its %s.",
			served[0].Tag, english.Plural(int(r.Consumers-1), "other consumer", "")))
	}
}

func (e *checker) limits() {
	r, s := e.Report, &e.Queue.Settings
	count := r.Ready + r.Parked
	if s.Overflow != router.DropHead {
		count += r.Prepared // their room is reserved
	}
	var limit string
	switch {
	case e.Queue.Type == router.Stream:
		return
	case s.MaxLength != router.Unlimited && count >= uint64(s.MaxLength):
		limit = english.Plural(int(s.MaxLength), "message", "")
	case s.MaxLengthBytes != router.Unlimited && r.Ready > 0 && r.ReadyBytes+r.ReadyBytes/r.Ready > uint64(s.MaxLengthBytes): // one more of the mean size would not fit
		limit = humanize.IBytes(uint64(s.MaxLengthBytes))
	default:
		return
	}
	effect := "it refuses new ones"
	if s.Overflow == router.DropHead {
		effect = "each new one pushes out the oldest"
	}
	e.find("full", s.Overflow != router.DropHead, "The queue is at its limit of "+limit+", so "+effect+".")
}

// heldBack looks at the messages that are not for consumers now.
func (e *checker) heldBack() {
	r := e.Report
	e.keys()
	e.parked()
	e.prepared()
	e.deadEnd()
	if r.Forwarding > 0 {
		e.find("forwarding", false, are(r.Forwarding)+" on the way to another queue. One that is full or has no majority makes them wait here.")
	}
	var waits []string
	if n := r.Delayed - r.Retrying; n > 0 {
		waits = append(waits, are(n)+" delayed")
	}
	if r.Retrying > 0 {
		waits = append(waits, are(r.Retrying)+" waiting to be retried")
	}
	if len(waits) > 0 {
		e.find("waiting", false, strings.Join(waits, ", and ")+".")
	}
}

// parked gives a finding for each reason. Parked messages stay until somebody acts.
func (e *checker) parked() {
	s := &e.Queue.Settings
	noRoute := fmt.Sprintf("for want of a route from the dead-letter exchange '%s'. Dead letters go on by themselves once they have one.", s.DeadLetterExchange)
	if !s.DeadLetter {
		noRoute = "for want of a dead-letter exchange. Dead letters go on by themselves once the queue has one again."
	}
	explanations := map[string]string{
		quorum.ParkedForLimit:   "for coming back more often than the default delivery limit allows. Release, move or discard what is parked.",
		quorum.ParkedForNoRoute: noRoute,
		quorum.ParkedForCycle:   "to end a cycle of dead-lettering. Dead letters go on by themselves once they have another route.",
	}
	for _, reason := range quorum.ParkReasons {
		if n := e.Report.ParkedFor[reason]; n > 0 {
			e.find("parked", true, are(n)+" parked "+explanations[reason])
		}
	}
}

// gaveWay is silent once the past is as long as it should be again: what was dropped would have expired by then.
func (e *checker) gaveWay() {
	r := e.Report
	whole := !r.OldestRetained.IsZero() && e.Now.Sub(r.OldestRetained) >= e.Queue.Settings.Retain
	if r.GaveWay == 0 || e.Queue.Settings.Retain == 0 || whole {
		return
	}
	text := countOf(r.GaveWay, "retained message has", "retained messages have") + " been dropped early, because a disk was nearly full."
	if !r.OldestRetained.IsZero() {
		text += " Traces and rewinds reach back " + e.since(r.OldestRetained) + "."
	}
	e.find("gave_way", false, text)
}
