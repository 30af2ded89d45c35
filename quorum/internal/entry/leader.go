package entry

import "github.com/warrenmq/warren/internal/codec"

// The commands in this file are the leader's own. They travel in no lane and may be repeated or come
// late after a leader change, so each says which state it is meant for.

// Unlimited is the value of a limit or duration that is not set.
const Unlimited = -1

// An Overflow is what a full queue does with a new message.
type Overflow uint8

// The values of x-overflow.
const (
	DropHead Overflow = iota
	RejectPublish
	RejectPublishDLX
)

// Rules number the ways in which the state machine has behaved.
type Rules uint8

// The rules.
const (
	// FirstRules drop a message that has nowhere to go.
	FirstRules Rules = iota
	// ParkingRules park it. They also deliver alone a message that lost consumers keep returning, call a
	// stopped move back, and keep time through steps of the clock.
	ParkingRules

	CurrentRules = ParkingRules
)

// Settings are a queue's effective arguments, as far as its state machine needs them.
type Settings struct {
	Stream, AutoDelete, SingleActiveConsumer, DeadLetter bool

	MessageTTL, Expires, MaxAge  int64
	MaxLength, MaxLengthBytes    int64
	DeliveryLimit, PageBytes     int64
	Overflow                     Overflow
	MaxPriority, DefaultPriority uint8

	RetryReturned, RetryFailed, RetryExponential bool
	RetryMin, RetryMax                           int64

	DeduplicationWindow    int64 // 0 is off
	DeduplicateWhileQueued bool

	Rules                  Rules
	DeliveryLimitIsDefault bool // nobody has set it, so it destroys nothing
	DeadLetterAtMostOnce   bool // a dead letter that has nowhere to go is dropped

	Retention Retention
}

// Code encodes or decodes the settings.
func (s *Settings) Code(c *codec.Coder) {
	c.Bool(&s.Stream, &s.AutoDelete, &s.SingleActiveConsumer, &s.DeadLetter,
		&s.RetryReturned, &s.RetryFailed, &s.RetryExponential, &s.DeduplicateWhileQueued)
	codec.Int(c, &s.MessageTTL, &s.Expires, &s.MaxAge, &s.MaxLength, &s.MaxLengthBytes,
		&s.DeliveryLimit, &s.PageBytes, &s.RetryMin, &s.RetryMax, &s.DeduplicationWindow)
	codec.Enum(c, "overflow", &s.Overflow, RejectPublishDLX)
	codec.Uint(c, &s.MaxPriority, &s.DefaultPriority)
	codec.Optional(c, tagRules, &s.Rules, func() { codec.Enum(c, "rules", &s.Rules, CurrentRules) })
	OptionalFlag(c, tagDefaultLimit, &s.DeliveryLimitIsDefault)
	OptionalFlag(c, tagAtMostOnce, &s.DeadLetterAtMostOnce)
	codec.Optional(c, tagRetention, &s.Retention, func() { codec.Int(c, &s.Retention.Age, &s.Retention.Bytes) })
}

// Configure sets the settings, if they are of a later metadata index than the queue's, or of the same under later Rules.
type Configure struct {
	Revision uint64
	Settings Settings
}

func (*Configure) op() op { return opConfigure }

func (f *Configure) code(c *codec.Coder) {
	codec.Uint(c, &f.Revision)
	f.Settings.Code(c)
}

// StepClock says that the clock has been set, and shows To where it would have shown its entry's stamp.
type StepClock struct{ To int64 }

func (*StepClock) op() op { return opStepClock }

func (s *StepClock) code(c *codec.Coder) { codec.Int(c, &s.To) }

// ForgetSources drops the lanes that other queues own. Each starts again from what its owner says was committed.
type ForgetSources struct{}

func (*ForgetSources) op() op { return opForgetSources }

func (*ForgetSources) code(*codec.Coder) {}

// EndLane ends the named lane and requeues what its consumers held. A node's lane ends even if the queue
// has not seen it yet. Another queue's lane is forgotten instead, so end it only once that queue is removed.
type EndLane struct{ Lane Lane }

func (*EndLane) op() op { return opEndLane }

func (e *EndLane) code(c *codec.Coder) { e.Lane.Code(c) }

// A Target is a queue that a dead letter goes to.
type Target struct {
	Queue   uint64
	Delayed bool // reached through a delayed exchange
}

// A Route is where one dead letter goes. With no target it is parked.
type Route struct {
	Targets []Target
	Cycle   bool // a target was left out because the message was dead-lettered from there before
	Lost    bool // no replica has a good copy of the message, so there is nothing to park
}

func (r *Route) code(c *codec.Coder) {
	c.Bool(&r.Cycle)
	codec.List(c, &r.Targets, func(t *Target) {
		codec.Uint(c, &t.Queue)
		c.Bool(&t.Delayed)
	})
	OptionalFlag(c, tagRouteLost, &r.Lost)
}

// Address gives the oldest dead letters their routes, if exactly After earlier ones have had theirs.
type Address struct {
	After  uint64
	Routes []Route
}

func (*Address) op() op { return opAddress }

func (a *Address) code(c *codec.Coder) {
	codec.Uint(c, &a.After)
	codec.List(c, &a.Routes, func(r *Route) { r.code(c) })
}

// A ParkedLetter names a parked dead letter, by all that its queue sorts it by.
type ParkedLetter struct {
	Time     int64 // of its death
	Priority uint8
	Message  ID
}

// Reroute sends a dead letter on, if it is still parked.
type Reroute struct {
	Letter ParkedLetter
	Route  Route
}

func (*Reroute) op() op { return opReroute }

func (r *Reroute) code(c *codec.Coder) {
	codec.Int(c, &r.Letter.Time)
	codec.Uint(c, &r.Letter.Priority)
	codec.Uint(c, &r.Letter.Message)
	r.Route.code(c)
}

// Forwarded says that a target has committed the messages numbered up to Through, but for those that it has
// Refused. One that has Closed will never take the others.
// It still answers with the number that it had reached, so the lane to it is forgotten only once it is Removed too.
type Forwarded struct {
	Target, Through uint64
	Closed, Removed bool
	Refused         []Span
}

// A Span is the numbers from First to Last.
type Span struct{ First, Last uint64 }

func (*Forwarded) op() op { return opForwarded }

func (f *Forwarded) code(c *codec.Coder) {
	codec.Uint(c, &f.Target, &f.Through)
	c.Bool(&f.Closed, &f.Removed)
	if c.Field(tagRefused, len(f.Refused) > 0) {
		codec.List(c, &f.Refused, func(s *Span) { codec.Uint(c, &s.First, &s.Last) })
	} else {
		f.Refused = nil
	}
}

// SealPage moves a stream's index below the offset End out of memory. Its body is that index.
type SealPage struct{ End uint64 }

func (*SealPage) op() op { return opSealPage }

func (s *SealPage) code(c *codec.Coder) { codec.Uint(c, &s.End) }

// Seek places a stream's reader that asked for a time within a sealed page.
type Seek struct {
	Lane             Lane
	Consumer, Offset uint64
}

func (*Seek) op() op { return opSeek }

func (s *Seek) code(c *codec.Coder) {
	s.Lane.Code(c)
	codec.Uint(c, &s.Consumer, &s.Offset)
}

// Lose drops the message of a lane's delivery, because no replica has a good copy of it.
type Lose struct {
	Lane     Lane
	Delivery uint64
}

func (*Lose) op() op { return opLose }

func (l *Lose) code(c *codec.Coder) {
	l.Lane.Code(c)
	codec.Uint(c, &l.Delivery)
}
