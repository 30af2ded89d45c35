package wire

import "github.com/warrenmq/warren/internal/field"

// ConnectionStart is connection.start.
type ConnectionStart struct {
	Major      uint8
	Minor      uint8
	Properties field.Table
	Mechanisms string
	Locales    string
}

func (*ConnectionStart) id() ID { return ConnectionStartID }
func (m *ConnectionStart) fields(c *coder) {
	c.octet(&m.Major)
	c.octet(&m.Minor)
	c.table(&m.Properties)
	c.long(&m.Mechanisms)
	c.long(&m.Locales)
}

// ConnectionStartOk is connection.start-ok.
type ConnectionStartOk struct {
	Properties field.Table
	Mechanism  string
	Response   string
	Locale     string
}

func (*ConnectionStartOk) id() ID { return ConnectionStartOkID }
func (m *ConnectionStartOk) fields(c *coder) {
	c.table(&m.Properties)
	c.short(&m.Mechanism)
	c.long(&m.Response)
	c.short(&m.Locale)
}

// ConnectionTune is connection.tune.
type ConnectionTune struct {
	ChannelMax uint16
	FrameMax   uint32
	Heartbeat  uint16
}

func (*ConnectionTune) id() ID { return ConnectionTuneID }
func (m *ConnectionTune) fields(c *coder) {
	c.uint16(&m.ChannelMax)
	c.uint32(&m.FrameMax)
	c.uint16(&m.Heartbeat)
}

// ConnectionTuneOk is connection.tune-ok.
type ConnectionTuneOk struct {
	ChannelMax uint16
	FrameMax   uint32
	Heartbeat  uint16
}

func (*ConnectionTuneOk) id() ID { return ConnectionTuneOkID }
func (m *ConnectionTuneOk) fields(c *coder) {
	c.uint16(&m.ChannelMax)
	c.uint32(&m.FrameMax)
	c.uint16(&m.Heartbeat)
}

// ConnectionOpen is connection.open.
type ConnectionOpen struct{ Vhost string }

func (*ConnectionOpen) id() ID { return ConnectionOpenID }
func (m *ConnectionOpen) fields(c *coder) {
	c.short(&m.Vhost)
	c.short(new(string)) // reserved
	c.octet(new(uint8))  // reserved
}

// ConnectionOpenOk is connection.open-ok.
type ConnectionOpenOk struct{}

func (*ConnectionOpenOk) id() ID { return ConnectionOpenOkID }
func (*ConnectionOpenOk) fields(c *coder) {
	c.short(new(string)) // reserved
}

// ConnectionClose is connection.close.
type ConnectionClose struct {
	Code  uint16
	Text  string
	Cause ID
}

func (*ConnectionClose) id() ID { return ConnectionCloseID }
func (m *ConnectionClose) fields(c *coder) {
	c.uint16(&m.Code)
	c.short(&m.Text)
	c.uint32((*uint32)(&m.Cause))
}

// ConnectionCloseOk is connection.close-ok.
type ConnectionCloseOk struct{}

func (*ConnectionCloseOk) id() ID        { return ConnectionCloseOkID }
func (*ConnectionCloseOk) fields(*coder) {}

// ConnectionBlocked is connection.blocked.
type ConnectionBlocked struct{ Reason string }

func (*ConnectionBlocked) id() ID            { return ConnectionBlockedID }
func (m *ConnectionBlocked) fields(c *coder) { c.short(&m.Reason) }

// ConnectionUnblocked is connection.unblocked.
type ConnectionUnblocked struct{}

func (*ConnectionUnblocked) id() ID        { return ConnectionUnblockedID }
func (*ConnectionUnblocked) fields(*coder) {}

// ConnectionUpdateSecret is connection.update-secret.
type ConnectionUpdateSecret struct {
	Secret string
	Reason string
}

func (*ConnectionUpdateSecret) id() ID { return ConnectionUpdateSecretID }
func (m *ConnectionUpdateSecret) fields(c *coder) {
	c.long(&m.Secret)
	c.short(&m.Reason)
}

// ConnectionUpdateSecretOk is connection.update-secret-ok.
type ConnectionUpdateSecretOk struct{}

func (*ConnectionUpdateSecretOk) id() ID        { return ConnectionUpdateSecretOkID }
func (*ConnectionUpdateSecretOk) fields(*coder) {}

// ChannelOpen is channel.open.
type ChannelOpen struct{}

func (*ChannelOpen) id() ID { return ChannelOpenID }
func (*ChannelOpen) fields(c *coder) {
	c.short(new(string)) // reserved
}

// ChannelOpenOk is channel.open-ok.
type ChannelOpenOk struct{}

func (*ChannelOpenOk) id() ID { return ChannelOpenOkID }
func (*ChannelOpenOk) fields(c *coder) {
	c.long(new(string)) // reserved
}

// ChannelFlow is channel.flow.
type ChannelFlow struct{ Active bool }

func (*ChannelFlow) id() ID { return ChannelFlowID }
func (m *ChannelFlow) fields(c *coder) {
	c.bits(&m.Active)
}

// ChannelFlowOk is channel.flow-ok.
type ChannelFlowOk struct{ Active bool }

func (*ChannelFlowOk) id() ID { return ChannelFlowOkID }
func (m *ChannelFlowOk) fields(c *coder) {
	c.bits(&m.Active)
}

// ChannelClose is channel.close.
type ChannelClose struct {
	Code  uint16
	Text  string
	Cause ID
}

func (*ChannelClose) id() ID { return ChannelCloseID }
func (m *ChannelClose) fields(c *coder) {
	c.uint16(&m.Code)
	c.short(&m.Text)
	c.uint32((*uint32)(&m.Cause))
}

// ChannelCloseOk is channel.close-ok.
type ChannelCloseOk struct{}

func (*ChannelCloseOk) id() ID        { return ChannelCloseOkID }
func (*ChannelCloseOk) fields(*coder) {}

// AccessRequest is access.request.
type AccessRequest struct{ Realm string }

func (*AccessRequest) id() ID { return AccessRequestID }
func (m *AccessRequest) fields(c *coder) {
	c.short(&m.Realm)
	c.octet(new(uint8)) // reserved
}

// AccessRequestOk is access.request-ok.
type AccessRequestOk struct{ Ticket uint16 }

func (*AccessRequestOk) id() ID { return AccessRequestOkID }
func (m *AccessRequestOk) fields(c *coder) {
	c.uint16(&m.Ticket)
}
