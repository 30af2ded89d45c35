package entry

import "github.com/warrenmq/warren/internal/codec"

// A Command is one request to a queue.
type Command interface {
	op() op
	code(*codec.Coder)
}

type op uint8

// These numbers are stored: only ever add to the end.
const (
	opPublish op = iota + 1
	opSettle
	opCredit
	opConsume
	opPrefetch
	opCancel
	opAbandon
	opGet
	opInspect
	opPurge
	opDelete
	opConfigure
	opEndLane
	opAddress
	opForwarded
	opSealPage
	opSeek
	opMark
	opAct
	opHalt
	opLose
	opForgetSources
	opReroute
	opDecline
	opAddKeyPage
	opDropKeys
	opRecallKey
	opStepClock
	opDecide
	opPrepare
	opVote
	opConclude
	opForget
	opEnlist
	opResolve
	opPostpone
	opDelist
	opIdentify
	opSealChunk
	opFeed
	opGiveWay
	opRestoreVerdict
	opReadAhead
	opHandOver
	opGiveBack
	opRevive
	opLimit
	opProbe
	opModify
	opFollow
	opReconcile
	opPromote

	lastOp = opPromote
)

func (o op) hasBody() bool {
	return o == opPublish || o == opSealPage || o == opAddKeyPage || o == opEnlist || o == opSealChunk
}

// leaderOnly reports whether the command is one of the leader's own, which travel in no lane.
func (o op) leaderOnly() bool {
	switch o {
	case opConfigure, opForgetSources, opEndLane, opAddress, opForwarded, opSealPage, opSeek, opLose, opReroute,
		opAddKeyPage, opDropKeys, opRecallKey, opStepClock, opSealChunk, opFeed, opRevive, opPromote:
		return true
	}
	return false
}

func (o op) command() Command { return constructors[o]() }

var constructors = [...]func() Command{
	opPublish:        construct[Publish],
	opSettle:         construct[Settle],
	opCredit:         construct[Credit],
	opConsume:        construct[Consume],
	opPrefetch:       construct[Prefetch],
	opCancel:         construct[Cancel],
	opAbandon:        construct[Abandon],
	opGet:            construct[Get],
	opInspect:        construct[Inspect],
	opPurge:          construct[Purge],
	opDelete:         construct[Delete],
	opConfigure:      construct[Configure],
	opEndLane:        construct[EndLane],
	opAddress:        construct[Address],
	opForwarded:      construct[Forwarded],
	opSealPage:       construct[SealPage],
	opSeek:           construct[Seek],
	opMark:           construct[Mark],
	opAct:            construct[Act],
	opHalt:           construct[Halt],
	opLose:           construct[Lose],
	opForgetSources:  construct[ForgetSources],
	opReroute:        construct[Reroute],
	opDecline:        construct[Decline],
	opAddKeyPage:     construct[AddKeyPage],
	opDropKeys:       construct[DropKeys],
	opRecallKey:      construct[RecallKey],
	opStepClock:      construct[StepClock],
	opDecide:         construct[Decide],
	opPrepare:        construct[Prepare],
	opVote:           construct[Vote],
	opConclude:       construct[Conclude],
	opForget:         construct[Forget],
	opEnlist:         construct[Enlist],
	opResolve:        construct[Resolve],
	opPostpone:       construct[Postpone],
	opDelist:         construct[Delist],
	opIdentify:       construct[Identify],
	opSealChunk:      construct[SealChunk],
	opFeed:           construct[Feed],
	opGiveWay:        construct[GiveWay],
	opRestoreVerdict: construct[RestoreVerdict],
	opReadAhead:      construct[ReadAhead],
	opHandOver:       construct[HandOver],
	opGiveBack:       construct[GiveBack],
	opRevive:         construct[Revive],
	opLimit:          construct[Limit],
	opProbe:          construct[Probe],
	opModify:         construct[Modify],
	opFollow:         construct[Follow],
	opReconcile:      construct[Reconcile],
	opPromote:        construct[Promote],
}

func construct[T any, P interface {
	*T
	Command
}]() Command {
	return P(new(T))
}

// HasBody reports whether the command takes the next body of its batch.
func HasBody(c Command) bool { return c.op().hasBody() }

// Publish adds a message. It carries all that the queue needs to know of it. Times and durations,
// here and in the other commands, are microseconds.
type Publish struct {
	BodyBytes uint32
	Attributes
}

// Attributes are the properties of a message that its queue acts on. A plain message has none.
type Attributes struct {
	HasPriority, HasTTL, HasKey bool
	KeyIsMessageID              bool // so it counts only within the window
	Retried                     bool // its publisher holds a delivery with the same key, so it is no duplicate
	Priority                    uint8
	TTL                         int64
	Delay, DeliverAt            int64 // it is due when both have passed
	Key                         Key
	Cache                       CacheKey
	OrderKey                    uint64     // the hash of what its queue orders by, or 0
	Prepared                    PreparedID // if not zero, it is hidden until a Decide
	History                     History
	Link                        LinkTicket
}

// History is the state that a message had in another queue, or in a backup.
type History struct {
	Failures uint32 // deliveries that came back
	Restored bool   // the queue has had it before, so neither de-duplication nor the length limits apply
	Dead     bool   // it had been dead-lettered, for Reason, and was waiting to be forwarded
	Reason   uint8
	Expires  int64 // or 0
	Ticket   Ticket
	Copy     Copy
	Parked   ParkReason
	Moved    bool // an operator sends it, so it is refused rather than push another message out of a full queue
	Rewound  bool // it is a copy from some queue's past
	// Story is what had happened to it, as package history encodes that. If the story has an end, the
	// message goes straight to the queue's past.
	Story string
}

// LastReason is the highest Reason. The state machine names them.
const LastReason = 4

func (p *History) code(c *codec.Coder) {
	none := *p == History{}
	c.Bool(&none)
	if none {
		*p = History{}
		return
	}
	codec.Uint(c, &p.Failures)
	c.Bool(&p.Restored, &p.Dead)
	codec.Enum(c, "reason", &p.Reason, LastReason)
	codec.Int(c, &p.Expires)
	p.Ticket.code(c)
	p.Copy.code(c)
	codec.Optional(c, tagHistoryParked, &p.Parked, func() { p.Parked.Code(c) })
	OptionalFlag(c, tagHistoryMoved, &p.Moved)
	OptionalFlag(c, tagRewound, &p.Rewound)
	codec.Optional(c, tagStory, &p.Story, func() { codec.Text(c, &p.Story) })
}

func (*Publish) op() op { return opPublish }

func (p *Publish) code(c *codec.Coder) { p.Code(c) }

// Code encodes or decodes the command.
func (p *Publish) Code(c *codec.Coder) {
	codec.Uint(c, &p.BodyBytes)
	plain := p.Attributes == Attributes{}
	c.Bool(&plain)
	if plain {
		p.Attributes = Attributes{}
		return
	}
	c.Bool(&p.HasPriority, &p.HasTTL, &p.HasKey)
	p.codeDeduplication(c)
	codec.Optional(c, tagOrderKey, &p.OrderKey, func() { codec.Uint(c, &p.OrderKey) })
	codec.Optional(c, tagPrepared, &p.Prepared, func() { p.Prepared.Code(c) })
	p.Link.code(c)
	codec.Uint(c, &p.Priority)
	codec.Int(c, &p.TTL, &p.Delay, &p.DeliverAt)
	if p.HasKey {
		c.Fixed(p.Key[:])
	} else {
		p.Key = Key{}
	}
	p.History.code(c)
}

// An Outcome is how a delivery ended.
type Outcome uint8

// The outcomes. All but Ack and Reject put the message back in its place.
const (
	Ack     Outcome = iota
	Reject          // dead-lettered or dropped
	Return          // by basic.nack or basic.recover
	Fail            // by basic.reject
	Lost            // its channel or its node went away
	Release         // no client has seen it
	Peek            // somebody has only looked at it
)

// Code encodes or decodes the outcome.
func (o *Outcome) Code(c *codec.Coder) { codec.Enum(c, "outcome", o, Peek) }

// Settle ends the lane's deliveries numbered First to First+Count-1, those that are still held.
type Settle struct {
	Outcome      Outcome
	First, Count uint64
}

func (*Settle) op() op { return opSettle }

func (s *Settle) code(c *codec.Coder) {
	s.Outcome.Code(c)
	codec.Uint(c, &s.First, &s.Count)
}

// Credit gives a consumer back the cost of deliveries that have left the edge.
type Credit struct {
	Consumer uint64
	Bytes    int64
}

func (*Credit) op() op { return opCredit }

func (r *Credit) code(c *codec.Coder) {
	codec.Uint(c, &r.Consumer)
	codec.Int(c, &r.Bytes)
}

// A Start says where a stream's reader begins.
type Start uint8

// The starts. The last three take a value.
const (
	StartNext Start = iota
	StartFirst
	StartLast
	StartOffset
	StartTime
	StartAge
)

// Consume adds a consumer, under a number that its lane chose.
type Consume struct {
	Consumer   uint64
	Prefetch   int64 // or Unlimited
	Credit     int64 // bytes that may be on their way to it
	Priority   int64
	Exclusive  bool
	Limited    bool // it gets only the deliveries that a Limit allows
	Start      Start
	StartValue int64
	Client     Client
	Link       LinkAttempt
}

func (*Consume) op() op { return opConsume }

func (s *Consume) code(c *codec.Coder) {
	codec.Uint(c, &s.Consumer)
	codec.Int(c, &s.Prefetch, &s.Credit, &s.Priority, &s.StartValue)
	codec.Enum(c, "start", &s.Start, StartAge)
	OptionalFlag(c, TagLimited, &s.Limited)
	s.Link.code(c)
	c.Bool(&s.Exclusive)
	s.Client.CodeOptional(c)
}

// Prefetch changes how many deliveries a consumer may hold.
type Prefetch struct {
	Consumer uint64
	Count    int64
}

func (*Prefetch) op() op { return opPrefetch }

func (p *Prefetch) code(c *codec.Coder) {
	codec.Uint(c, &p.Consumer)
	codec.Int(c, &p.Count)
}

// Cancel removes a consumer. Its deliveries stay held.
type Cancel struct{ Consumer uint64 }

func (*Cancel) op() op { return opCancel }

func (s *Cancel) code(c *codec.Coder) { codec.Uint(c, &s.Consumer) }

// Abandon removes a consumer and requeues its deliveries in the same step, so that its successor
// gets them before any later message. Those numbered above Sent never reached a client.
type Abandon struct{ Consumer, Sent uint64 }

func (*Abandon) op() op { return opAbandon }

func (a *Abandon) code(c *codec.Coder) { codec.Uint(c, &a.Consumer, &a.Sent) }

// Get delivers the next message, if there is one, under a consumer number that is used only once.
type Get struct {
	Consumer uint64
	Client   Client
}

func (*Get) op() op { return opGet }

func (g *Get) code(c *codec.Coder) {
	codec.Uint(c, &g.Consumer)
	g.Client.CodeOptional(c)
}

// Inspect asks for the counts. Like any declaration, it renews x-expires.
type Inspect struct {
	Declares bool    // it is not passive, so it calls off an auto-delete that has had to wait
	Link     LinkKey // if set, what this link has not acked counts as ready
}

func (*Inspect) op() op { return opInspect }

func (i *Inspect) code(c *codec.Coder) {
	OptionalFlag(c, tagDeclares, &i.Declares)
	codec.Optional(c, tagInspectedLink, &i.Link, func() { i.Link.Code(c) })
}

// Purge drops all that waits for a delivery, and all that is parked.
type Purge struct{ Client Client }

func (*Purge) op() op { return opPurge }

func (p *Purge) code(c *codec.Coder) { p.Client.CodeOptional(c) }

// Delete closes the queue for good.
type Delete struct{ IfUnused, IfEmpty bool }

func (*Delete) op() op { return opDelete }

func (d *Delete) code(c *codec.Coder) { c.Bool(&d.IfUnused, &d.IfEmpty) }
