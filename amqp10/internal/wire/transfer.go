package wire

// Flow gives the state of a session's windows and, with a handle, of a link's credit.
type Flow struct {
	NextIncomingID                                 Optional[uint32]
	IncomingWindow, NextOutgoingID, OutgoingWindow uint32
	Handle, DeliveryCount, LinkCredit, Available   Optional[uint32]
	Drain, Echo                                    bool
	Properties                                     Map
}

// Decode reads the fields.
func (p *Flow) Decode(f Fields) error {
	p.NextIncomingID = f.uint()
	p.IncomingWindow, p.NextOutgoingID, p.OutgoingWindow = f.required().uint().Value, f.required().uint().Value, f.required().uint().Value
	p.Handle, p.DeliveryCount, p.LinkCredit, p.Available = f.uint(), f.uint(), f.uint(), f.uint()
	p.Drain, p.Echo, p.Properties = f.bool(), f.bool(), f.entries()
	return f.err
}

// Append implements Performative.
func (p *Flow) Append(b []byte) []byte {
	l := beginList(b, FlowCode).optional(p.NextIncomingID).uint(p.IncomingWindow).uint(p.NextOutgoingID).uint(p.OutgoingWindow)
	l = l.optional(p.Handle).optional(p.DeliveryCount).optional(p.LinkCredit).optional(p.Available)
	return l.flag(p.Drain).flag(p.Echo).entries(p.Properties).end()
}

// MaxTagBytes is the longest that a delivery tag may be.
const MaxTagBytes = 32

// MaxTransferBytes is the most that a frame takes beside its payload, if its transfer has no State.
const MaxTransferBytes = HeaderBytes + 6 + 3*5 + 2 + MaxTagBytes + 8

// Transfer carries a message, or a part of one.
type Transfer struct {
	Handle                     uint32
	DeliveryID                 Optional[uint32]
	DeliveryTag                []byte // nil if absent. It aliases the frame.
	MessageFormat              Optional[uint32]
	Settled, More              bool
	ReceiverSettleMode         Optional[ReceiverSettleMode]
	State                      DeliveryState
	Resume, Aborted, Batchable bool
}

// Decode reads the fields.
func (p *Transfer) Decode(f Fields) error {
	p.Handle, p.DeliveryID, p.DeliveryTag, p.MessageFormat = f.required().uint().Value, f.uint(), f.binary(), f.uint()
	p.Settled, p.More = f.bool(), f.bool()
	mode := f.choice(uint8(Second))
	p.ReceiverSettleMode = Optional[ReceiverSettleMode]{ReceiverSettleMode(mode.Value), mode.Set}
	f.state(&p.State)
	p.Resume, p.Aborted, p.Batchable = f.bool(), f.bool(), f.bool()
	if len(p.DeliveryTag) > MaxTagBytes {
		f.fail(Errorf(DecodeError, "a delivery tag of %d bytes exceeds the maximum of %d", len(p.DeliveryTag), MaxTagBytes))
	}
	return f.err
}

// Append implements Performative.
func (p *Transfer) Append(b []byte) []byte {
	l := beginList(b, TransferCode).uint(p.Handle).optional(p.DeliveryID).binary(p.DeliveryTag).optional(p.MessageFormat)
	l = l.flag(p.Settled).flag(p.More)
	if p.ReceiverSettleMode.Set || p.State.Kind != NoState || p.Resume || p.Aborted || p.Batchable { // seldom
		l = l.ubyte(Optional[uint8]{uint8(p.ReceiverSettleMode.Value), p.ReceiverSettleMode.Set})
		l = l.state(&p.State).flag(p.Resume).flag(p.Aborted).flag(p.Batchable)
	}
	return l.end()
}

// Disposition gives the state of the deliveries from First to Last.
type Disposition struct {
	Role        Role
	First, Last uint32 // equal for one delivery
	Settled     bool
	State       DeliveryState
	Batchable   bool
}

// Decode reads the fields.
func (p *Disposition) Decode(f Fields) error {
	p.Role, p.First = Role(f.required().bool()), f.required().uint().Value
	p.Last, p.Settled = f.uint().Or(p.First), f.bool()
	f.state(&p.State)
	p.Batchable = f.bool()
	return f.err
}

// Append implements Performative.
func (p *Disposition) Append(b []byte) []byte {
	l := beginList(b, DispositionCode).bool(bool(p.Role)).uint(p.First).optional(Optional[uint32]{p.Last, p.Last != p.First})
	return l.flag(p.Settled).state(&p.State).flag(p.Batchable).end()
}

// A StateKind tells delivery states apart.
type StateKind uint8

// The kinds of delivery state.
const (
	NoState StateKind = iota
	Received
	Accepted
	Rejected
	Released
	Modified
	Transactional // one of the states of transactions, whose fields are not kept
)

// A DeliveryState is how far a delivery has come, or its outcome. The zero value is null.
type DeliveryState struct {
	Kind StateKind

	DeliveryFailed, UndeliverableHere bool // of Modified
	Annotations                       Map  // of Modified

	Error *Error // of Rejected; may be nil

	SectionNumber uint32 // of Received
	SectionOffset uint64 // of Received
}

func (f *Fields) state(s *DeliveryState) {
	*s = DeliveryState{}
	if f.skipNull() {
		return
	}
	v := f.Next()
	inner := v.Fields()
	switch inner.of {
	case ReceivedCode:
		s.Kind, s.SectionNumber, s.SectionOffset = Received, inner.uint().Value, inner.ulong()
	case AcceptedCode:
		s.Kind = Accepted
	case RejectedCode:
		s.Kind, s.Error = Rejected, inner.error()
	case ReleasedCode:
		s.Kind = Released
	case ModifiedCode:
		s.Kind, s.DeliveryFailed, s.UndeliverableHere, s.Annotations = Modified, inner.bool(), inner.bool(), inner.entries()
	case DeclaredCode, TransactionalStateCode:
		s.Kind = Transactional
	default:
		f.mismatch(v, "a delivery state")
	}
	f.fail(inner.err)
}

func (l list) state(s *DeliveryState) list {
	switch s.Kind {
	case Received:
		return l.added(beginList(l.b, ReceivedCode).uint(s.SectionNumber).ulong(Some(s.SectionOffset)).end())
	case Accepted:
		return l.added(append(AppendDescriptor(l.b, AcceptedCode), codeList0))
	case Rejected:
		return l.added(beginList(l.b, RejectedCode).error(s.Error).end())
	case Released:
		return l.added(append(AppendDescriptor(l.b, ReleasedCode), codeList0))
	case Modified:
		return l.added(beginList(l.b, ModifiedCode).flag(s.DeliveryFailed).flag(s.UndeliverableHere).entries(s.Annotations).end())
	case Transactional:
		return l.added(beginList(l.b, TransactionalStateCode).value(Binary(nil)).end())
	}
	return l.null()
}
