package wire

import "math"

// Open begins a connection.
type Open struct {
	ContainerID, Hostname                    string
	MaxFrameSize                             uint32
	ChannelMax                               uint16
	IdleTimeout                              uint32 // in milliseconds; 0: none
	OfferedCapabilities, DesiredCapabilities []string
	Properties                               Map
}

// Decode reads the fields, and gives absent ones their defaults.
func (p *Open) Decode(f Fields) error {
	p.ContainerID, p.Hostname = f.required().text(), f.text()
	p.MaxFrameSize, p.ChannelMax, p.IdleTimeout = f.uint().Or(math.MaxUint32), f.ushort().Or(math.MaxUint16), f.uint().Value
	f.skip(2) // the locales
	p.OfferedCapabilities, p.DesiredCapabilities, p.Properties = f.symbols(), f.symbols(), f.entries()
	return f.err
}

// Append implements Performative.
func (p *Open) Append(b []byte) []byte {
	l := beginList(b, OpenCode)
	l = l.added(AppendString(l.b, p.ContainerID)).string(p.Hostname).uint(p.MaxFrameSize).ushort(Some(p.ChannelMax))
	l = l.optional(unlessZero(p.IdleTimeout)).null().null()
	return l.symbols(p.OfferedCapabilities).symbols(p.DesiredCapabilities).entries(p.Properties).end()
}

// Close ends a connection.
type Close struct{ Error *Error }

// Decode reads the fields.
func (p *Close) Decode(f Fields) error {
	p.Error = f.error()
	return f.err
}

// Append implements Performative.
func (p *Close) Append(b []byte) []byte { return beginList(b, CloseCode).error(p.Error).end() }

// Begin starts a session.
type Begin struct {
	RemoteChannel                                  Optional[uint16]
	NextOutgoingID, IncomingWindow, OutgoingWindow uint32
	HandleMax                                      uint32
	OfferedCapabilities, DesiredCapabilities       []string
	Properties                                     Map
}

// Decode reads the fields, and gives absent ones their defaults.
func (p *Begin) Decode(f Fields) error {
	p.RemoteChannel = f.ushort()
	p.NextOutgoingID, p.IncomingWindow, p.OutgoingWindow = f.required().uint().Value, f.required().uint().Value, f.required().uint().Value
	p.HandleMax = f.uint().Or(math.MaxUint32)
	p.OfferedCapabilities, p.DesiredCapabilities, p.Properties = f.symbols(), f.symbols(), f.entries()
	return f.err
}

// Append implements Performative.
func (p *Begin) Append(b []byte) []byte {
	l := beginList(b, BeginCode).ushort(p.RemoteChannel).uint(p.NextOutgoingID).uint(p.IncomingWindow).uint(p.OutgoingWindow)
	return l.uint(p.HandleMax).symbols(p.OfferedCapabilities).symbols(p.DesiredCapabilities).entries(p.Properties).end()
}

// End ends a session.
type End struct{ Error *Error }

// Decode reads the fields.
func (p *End) Decode(f Fields) error {
	p.Error = f.error()
	return f.err
}

// Append implements Performative.
func (p *End) Append(b []byte) []byte { return beginList(b, EndCode).error(p.Error).end() }
