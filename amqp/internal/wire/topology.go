package wire

import "github.com/warrenmq/warren/internal/field"

// ExchangeDeclare is exchange.declare.
type ExchangeDeclare struct {
	Exchange                                       string
	Type                                           string
	Passive, Durable, AutoDelete, Internal, NoWait bool
	Arguments                                      field.Table
}

func (*ExchangeDeclare) id() ID { return ExchangeDeclareID }
func (m *ExchangeDeclare) fields(c *coder) {
	c.uint16(new(uint16)) // reserved
	c.short(&m.Exchange)
	c.short(&m.Type)
	c.bits(&m.Passive, &m.Durable, &m.AutoDelete, &m.Internal, &m.NoWait)
	c.table(&m.Arguments)
}

// ExchangeDeclareOk is exchange.declare-ok.
type ExchangeDeclareOk struct{}

func (*ExchangeDeclareOk) id() ID        { return ExchangeDeclareOkID }
func (*ExchangeDeclareOk) fields(*coder) {}

// ExchangeDelete is exchange.delete.
type ExchangeDelete struct {
	Exchange         string
	IfUnused, NoWait bool
}

func (*ExchangeDelete) id() ID { return ExchangeDeleteID }
func (m *ExchangeDelete) fields(c *coder) {
	c.uint16(new(uint16)) // reserved
	c.short(&m.Exchange)
	c.bits(&m.IfUnused, &m.NoWait)
}

// ExchangeDeleteOk is exchange.delete-ok.
type ExchangeDeleteOk struct{}

func (*ExchangeDeleteOk) id() ID        { return ExchangeDeleteOkID }
func (*ExchangeDeleteOk) fields(*coder) {}

// ExchangeBind is exchange.bind.
type ExchangeBind struct {
	Destination string
	Source      string
	Key         string
	NoWait      bool
	Arguments   field.Table
}

func (*ExchangeBind) id() ID { return ExchangeBindID }
func (m *ExchangeBind) fields(c *coder) {
	c.uint16(new(uint16)) // reserved
	c.short(&m.Destination)
	c.short(&m.Source)
	c.short(&m.Key)
	c.bits(&m.NoWait)
	c.table(&m.Arguments)
}

// ExchangeBindOk is exchange.bind-ok.
type ExchangeBindOk struct{}

func (*ExchangeBindOk) id() ID        { return ExchangeBindOkID }
func (*ExchangeBindOk) fields(*coder) {}

// ExchangeUnbind is exchange.unbind.
type ExchangeUnbind struct {
	Destination string
	Source      string
	Key         string
	NoWait      bool
	Arguments   field.Table
}

func (*ExchangeUnbind) id() ID { return ExchangeUnbindID }
func (m *ExchangeUnbind) fields(c *coder) {
	c.uint16(new(uint16)) // reserved
	c.short(&m.Destination)
	c.short(&m.Source)
	c.short(&m.Key)
	c.bits(&m.NoWait)
	c.table(&m.Arguments)
}

// ExchangeUnbindOk is exchange.unbind-ok.
type ExchangeUnbindOk struct{}

func (*ExchangeUnbindOk) id() ID        { return ExchangeUnbindOkID }
func (*ExchangeUnbindOk) fields(*coder) {}

// QueueDeclare is queue.declare.
type QueueDeclare struct {
	Queue                                           string
	Passive, Durable, Exclusive, AutoDelete, NoWait bool
	Arguments                                       field.Table
}

func (*QueueDeclare) id() ID { return QueueDeclareID }
func (m *QueueDeclare) fields(c *coder) {
	c.uint16(new(uint16)) // reserved
	c.short(&m.Queue)
	c.bits(&m.Passive, &m.Durable, &m.Exclusive, &m.AutoDelete, &m.NoWait)
	c.table(&m.Arguments)
}

// QueueDeclareOk is queue.declare-ok.
type QueueDeclareOk struct {
	Queue     string
	Messages  uint32
	Consumers uint32
}

func (*QueueDeclareOk) id() ID { return QueueDeclareOkID }
func (m *QueueDeclareOk) fields(c *coder) {
	c.short(&m.Queue)
	c.uint32(&m.Messages)
	c.uint32(&m.Consumers)
}

// QueueBind is queue.bind.
type QueueBind struct {
	Queue     string
	Exchange  string
	Key       string
	NoWait    bool
	Arguments field.Table
}

func (*QueueBind) id() ID { return QueueBindID }
func (m *QueueBind) fields(c *coder) {
	c.uint16(new(uint16)) // reserved
	c.short(&m.Queue)
	c.short(&m.Exchange)
	c.short(&m.Key)
	c.bits(&m.NoWait)
	c.table(&m.Arguments)
}

// QueueBindOk is queue.bind-ok.
type QueueBindOk struct{}

func (*QueueBindOk) id() ID        { return QueueBindOkID }
func (*QueueBindOk) fields(*coder) {}

// QueuePurge is queue.purge.
type QueuePurge struct {
	Queue  string
	NoWait bool
}

func (*QueuePurge) id() ID { return QueuePurgeID }
func (m *QueuePurge) fields(c *coder) {
	c.uint16(new(uint16)) // reserved
	c.short(&m.Queue)
	c.bits(&m.NoWait)
}

// QueuePurgeOk is queue.purge-ok.
type QueuePurgeOk struct{ Messages uint32 }

func (*QueuePurgeOk) id() ID { return QueuePurgeOkID }
func (m *QueuePurgeOk) fields(c *coder) {
	c.uint32(&m.Messages)
}

// QueueDelete is queue.delete.
type QueueDelete struct {
	Queue                     string
	IfUnused, IfEmpty, NoWait bool
}

func (*QueueDelete) id() ID { return QueueDeleteID }
func (m *QueueDelete) fields(c *coder) {
	c.uint16(new(uint16)) // reserved
	c.short(&m.Queue)
	c.bits(&m.IfUnused, &m.IfEmpty, &m.NoWait)
}

// QueueDeleteOk is queue.delete-ok.
type QueueDeleteOk struct{ Messages uint32 }

func (*QueueDeleteOk) id() ID { return QueueDeleteOkID }
func (m *QueueDeleteOk) fields(c *coder) {
	c.uint32(&m.Messages)
}

// QueueUnbind is queue.unbind.
type QueueUnbind struct {
	Queue     string
	Exchange  string
	Key       string
	Arguments field.Table
}

func (*QueueUnbind) id() ID { return QueueUnbindID }
func (m *QueueUnbind) fields(c *coder) {
	c.uint16(new(uint16)) // reserved
	c.short(&m.Queue)
	c.short(&m.Exchange)
	c.short(&m.Key)
	c.table(&m.Arguments)
}

// QueueUnbindOk is queue.unbind-ok.
type QueueUnbindOk struct{}

func (*QueueUnbindOk) id() ID        { return QueueUnbindOkID }
func (*QueueUnbindOk) fields(*coder) {}
