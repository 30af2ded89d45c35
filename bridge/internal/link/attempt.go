package link

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

// A State is what a link is doing, as the API names it.
type State string

// The states. An attempt is in one of the first three, and the bridge knows the others.
const (
	Starting State = "starting"
	Running  State = "running"
	// Waiting is connected, and held up by something that a person may have to put right.
	Waiting State = "waiting"
	// Down has failed.
	Down     State = "down"
	Paused   State = "paused"
	Finished State = "finished"
	// Unknown is on a node that does not answer.
	Unknown State = "unknown"
)

// A Lag is how far a link is behind its source.
type Lag struct {
	// Messages are at the source and not yet confirmed by the destination, those on their way included.
	Messages uint64
	// Time is how long the oldest of them has waited, as far as the link can tell, or 0.
	Time time.Duration
}

// A Report is what an attempt has said of itself.
type Report struct {
	State   State
	Reason  string // why it is Waiting
	Carried uint64
	Lag     *Lag // nil if it is not known
}

// An Attempt is one run of a link, from connecting to failing. Its methods are safe for concurrent use, and do
// not block. A test may make one with no more than an ID and a Number.
type Attempt struct {
	// ID names the link. It is the same for every attempt on any node, and unlike that of any link of any cluster.
	// It has 32 hex digits.
	ID string
	// Number is higher than that of every earlier attempt of the link, on any node, so that the far side can refuse
	// an old one. It is above 0 and fits an int64.
	Number uint64
	// Logger names the link in each line. It does not take passwords out.
	Logger *slog.Logger
	// Changed, if set, is called after the state or its reason has changed.
	Changed func()

	carried atomic.Uint64
	mu      sync.Mutex
	report  Report
}

// Running reports that both ends are connected and nothing holds messages up. An idle link is running.
func (a *Attempt) Running() { a.enter(Running, "") }

// Waiting reports what holds messages up, in plain words such as "no queue is bound to exchange 'x' for key 'k'".
// It lasts until Running.
func (a *Attempt) Waiting(reason string) { a.enter(Waiting, reason) }

func (a *Attempt) enter(state State, reason string) {
	a.mu.Lock()
	changed := a.report.State != state || a.report.Reason != reason
	a.report.State, a.report.Reason = state, reason
	a.mu.Unlock()
	if changed && a.Changed != nil {
		a.Changed()
	}
}

// Carried counts messages that the destination has taken.
func (a *Attempt) Carried(messages int) { a.carried.Add(uint64(messages)) }

// SetLag reports the lag, which is shown until the next call. About once a second is enough.
func (a *Attempt) SetLag(lag Lag) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.report.Lag = &lag
}

// Report returns what has been reported.
func (a *Attempt) Report() Report {
	a.mu.Lock()
	defer a.mu.Unlock()
	report := a.report
	if report.State == "" {
		report.State = Starting
	}
	report.Carried = a.carried.Load()
	return report
}
