package wire

// A Role says which end of a link a peer is.
type Role bool

// The roles.
const (
	Sender   Role = false
	Receiver Role = true
)

// A SenderSettleMode says whether deliveries are settled when they are sent.
type SenderSettleMode uint8

// The sender's settle modes.
const (
	Unsettled SenderSettleMode = iota
	Settled
	Mixed
)

// A ReceiverSettleMode says whether the receiver settles before the sender or after.
type ReceiverSettleMode uint8

// The receiver's settle modes.
const (
	First ReceiverSettleMode = iota
	Second
)

// Attach opens a link.
type Attach struct {
	Name               string
	Handle             uint32
	Role               Role
	SenderSettleMode   SenderSettleMode
	ReceiverSettleMode ReceiverSettleMode
	Source             *Source
	Target             *Target
	// Coordinator says that the target is a coordinator of transactions. Target is then nil.
	Coordinator bool
	// Resuming says that the peer has listed unsettled deliveries. It is not encoded.
	Resuming                                 bool
	InitialDeliveryCount                     Optional[uint32]
	MaxMessageSize                           uint64 // 0: no limit
	OfferedCapabilities, DesiredCapabilities []string
	Properties                               Map
}

// Decode reads the fields, and gives absent ones their defaults.
func (p *Attach) Decode(f Fields) error {
	p.Name, p.Handle, p.Role = f.required().text(), f.required().uint().Value, Role(f.required().bool())
	p.SenderSettleMode = SenderSettleMode(f.choice(uint8(Mixed)).Or(uint8(Mixed)))
	p.ReceiverSettleMode = ReceiverSettleMode(f.choice(uint8(Second)).Value)
	p.Source = f.source()
	p.Target, p.Coordinator = f.target()
	p.Resuming = f.Next().Len() > 0
	f.skip(1) // incomplete-unsettled
	p.InitialDeliveryCount, p.MaxMessageSize = f.uint(), f.ulong()
	p.OfferedCapabilities, p.DesiredCapabilities, p.Properties = f.symbols(), f.symbols(), f.entries()
	return f.err
}

// Append implements Performative.
func (p *Attach) Append(b []byte) []byte {
	l := beginList(b, AttachCode)
	l = l.added(AppendString(l.b, p.Name)).uint(p.Handle).bool(bool(p.Role))
	l = l.ubyte(Some(uint8(p.SenderSettleMode))).ubyte(Some(uint8(p.ReceiverSettleMode))).source(p.Source)
	if p.Coordinator {
		l = l.added(beginList(l.b, CoordinatorCode).end())
	} else {
		l = l.target(p.Target)
	}
	l = l.null().null().optional(p.InitialDeliveryCount).ulong(unlessZero(p.MaxMessageSize))
	return l.symbols(p.OfferedCapabilities).symbols(p.DesiredCapabilities).entries(p.Properties).end()
}

// Detach ends a link.
type Detach struct {
	Handle uint32
	Closed bool
	Error  *Error
}

// Decode reads the fields.
func (p *Detach) Decode(f Fields) error {
	p.Handle, p.Closed, p.Error = f.required().uint().Value, f.bool(), f.error()
	return f.err
}

// Append implements Performative.
func (p *Detach) Append(b []byte) []byte {
	return beginList(b, DetachCode).uint(p.Handle).flag(p.Closed).error(p.Error).end()
}

// A Terminus is what a source and a target have in common.
type Terminus struct {
	Address               string // "" for null
	Durable               uint32
	ExpiryPolicy          string // "" for the default, session-end
	Timeout               uint32 // in seconds
	Dynamic               bool
	DynamicNodeProperties Map
	Capabilities          []string
}

// A Source is the end of a link that messages come from.
type Source struct {
	Terminus
	DistributionMode string
	Filter           Map
	DefaultOutcome   DeliveryState
	Outcomes         []string
}

// A Target is the end of a link that messages go to.
type Target struct{ Terminus }

// terminus reads all but the capabilities, which come last in both kinds.
func (f *Fields) terminus() Terminus {
	return Terminus{
		Address: f.text(), Durable: f.uint().Value, ExpiryPolicy: f.text(), Timeout: f.uint().Value,
		Dynamic: f.bool(), DynamicNodeProperties: f.entries(),
	}
}

func (l list) terminus(t *Terminus) list {
	l = l.string(t.Address).optional(unlessZero(t.Durable)).symbol(t.ExpiryPolicy).optional(unlessZero(t.Timeout))
	return l.flag(t.Dynamic).entries(t.DynamicNodeProperties)
}

func (f *Fields) source() *Source {
	inner, given := f.composite(SourceCode)
	if !given {
		return nil
	}
	s := &Source{Terminus: inner.terminus(), DistributionMode: inner.text(), Filter: inner.entries()}
	inner.state(&s.DefaultOutcome)
	s.Outcomes, s.Capabilities = inner.symbols(), inner.symbols()
	f.fail(inner.err)
	return s
}

func (l list) source(s *Source) list {
	if s == nil {
		return l.null()
	}
	inner := beginList(l.b, SourceCode).terminus(&s.Terminus).symbol(s.DistributionMode).entries(s.Filter)
	return l.added(inner.state(&s.DefaultOutcome).symbols(s.Outcomes).symbols(s.Capabilities).end())
}

func (f *Fields) target() (t *Target, coordinator bool) {
	if ahead := *f; ahead.Next().Descriptor() == CoordinatorCode {
		f.skip(1)
		return nil, true
	}
	inner, given := f.composite(TargetCode)
	if !given {
		return nil, false
	}
	t = &Target{inner.terminus()}
	t.Capabilities = inner.symbols()
	f.fail(inner.err)
	return t, false
}

func (l list) target(t *Target) list {
	if t == nil {
		return l.null()
	}
	return l.added(beginList(l.b, TargetCode).terminus(&t.Terminus).symbols(t.Capabilities).end())
}
