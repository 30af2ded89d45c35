package wire

import "github.com/warrenmq/warren/internal/field"

// BasicQos is basic.qos.
type BasicQos struct {
	PrefetchSize  uint32
	PrefetchCount uint16
	Global        bool
}

func (*BasicQos) id() ID { return BasicQosID }
func (m *BasicQos) fields(c *coder) {
	c.uint32(&m.PrefetchSize)
	c.uint16(&m.PrefetchCount)
	c.bits(&m.Global)
}

// BasicQosOk is basic.qos-ok.
type BasicQosOk struct{}

func (*BasicQosOk) id() ID        { return BasicQosOkID }
func (*BasicQosOk) fields(*coder) {}

// BasicConsume is basic.consume.
type BasicConsume struct {
	Queue                             string
	Tag                               string
	NoLocal, NoAck, Exclusive, NoWait bool
	Arguments                         field.Table
}

func (*BasicConsume) id() ID { return BasicConsumeID }
func (m *BasicConsume) fields(c *coder) {
	c.uint16(new(uint16)) // reserved
	c.short(&m.Queue)
	c.short(&m.Tag)
	c.bits(&m.NoLocal, &m.NoAck, &m.Exclusive, &m.NoWait)
	c.table(&m.Arguments)
}

// BasicConsumeOk is basic.consume-ok.
type BasicConsumeOk struct{ Tag string }

func (*BasicConsumeOk) id() ID { return BasicConsumeOkID }
func (m *BasicConsumeOk) fields(c *coder) {
	c.short(&m.Tag)
}

// BasicCancel is basic.cancel.
type BasicCancel struct {
	Tag    string
	NoWait bool
}

func (*BasicCancel) id() ID { return BasicCancelID }
func (m *BasicCancel) fields(c *coder) {
	c.short(&m.Tag)
	c.bits(&m.NoWait)
}

// BasicCancelOk is basic.cancel-ok.
type BasicCancelOk struct{ Tag string }

func (*BasicCancelOk) id() ID { return BasicCancelOkID }
func (m *BasicCancelOk) fields(c *coder) {
	c.short(&m.Tag)
}

// BasicPublish is basic.publish.
type BasicPublish struct {
	Exchange             []byte
	RoutingKey           []byte
	Mandatory, Immediate bool
}

func (*BasicPublish) id() ID { return BasicPublishID }
func (m *BasicPublish) fields(c *coder) {
	c.uint16(new(uint16)) // reserved
	c.alias(&m.Exchange)
	c.alias(&m.RoutingKey)
	c.bits(&m.Mandatory, &m.Immediate)
}

// BasicReturn is basic.return.
type BasicReturn struct {
	Code       uint16
	Text       string
	Exchange   []byte
	RoutingKey []byte
}

func (*BasicReturn) id() ID { return BasicReturnID }
func (m *BasicReturn) fields(c *coder) {
	c.uint16(&m.Code)
	c.short(&m.Text)
	c.alias(&m.Exchange)
	c.alias(&m.RoutingKey)
}

// BasicDeliver is basic.deliver.
type BasicDeliver struct {
	ConsumerTag string
	DeliveryTag uint64
	Redelivered bool
	Exchange    []byte
	RoutingKey  []byte
}

func (*BasicDeliver) id() ID { return BasicDeliverID }
func (m *BasicDeliver) fields(c *coder) {
	c.short(&m.ConsumerTag)
	c.uint64(&m.DeliveryTag)
	c.bits(&m.Redelivered)
	c.alias(&m.Exchange)
	c.alias(&m.RoutingKey)
}

// BasicGet is basic.get.
type BasicGet struct {
	Queue string
	NoAck bool
}

func (*BasicGet) id() ID { return BasicGetID }
func (m *BasicGet) fields(c *coder) {
	c.uint16(new(uint16)) // reserved
	c.short(&m.Queue)
	c.bits(&m.NoAck)
}

// BasicGetOk is basic.get-ok.
type BasicGetOk struct {
	DeliveryTag uint64
	Redelivered bool
	Exchange    []byte
	RoutingKey  []byte
	Messages    uint32
}

func (*BasicGetOk) id() ID { return BasicGetOkID }
func (m *BasicGetOk) fields(c *coder) {
	c.uint64(&m.DeliveryTag)
	c.bits(&m.Redelivered)
	c.alias(&m.Exchange)
	c.alias(&m.RoutingKey)
	c.uint32(&m.Messages)
}

// BasicGetEmpty is basic.get-empty.
type BasicGetEmpty struct{}

func (*BasicGetEmpty) id() ID { return BasicGetEmptyID }
func (*BasicGetEmpty) fields(c *coder) {
	c.short(new(string)) // reserved
}

// BasicAck is basic.ack.
type BasicAck struct {
	DeliveryTag uint64
	Multiple    bool
}

func (*BasicAck) id() ID { return BasicAckID }
func (m *BasicAck) fields(c *coder) {
	c.uint64(&m.DeliveryTag)
	c.bits(&m.Multiple)
}

// BasicReject is basic.reject.
type BasicReject struct {
	DeliveryTag uint64
	Requeue     bool
}

func (*BasicReject) id() ID { return BasicRejectID }
func (m *BasicReject) fields(c *coder) {
	c.uint64(&m.DeliveryTag)
	c.bits(&m.Requeue)
}

// BasicRecoverAsync is basic.recover-async.
type BasicRecoverAsync struct{ Requeue bool }

func (*BasicRecoverAsync) id() ID { return BasicRecoverAsyncID }
func (m *BasicRecoverAsync) fields(c *coder) {
	c.bits(&m.Requeue)
}

// BasicRecover is basic.recover.
type BasicRecover struct{ Requeue bool }

func (*BasicRecover) id() ID { return BasicRecoverID }
func (m *BasicRecover) fields(c *coder) {
	c.bits(&m.Requeue)
}

// BasicRecoverOk is basic.recover-ok.
type BasicRecoverOk struct{}

func (*BasicRecoverOk) id() ID        { return BasicRecoverOkID }
func (*BasicRecoverOk) fields(*coder) {}

// BasicNack is basic.nack.
type BasicNack struct {
	DeliveryTag       uint64
	Multiple, Requeue bool
}

func (*BasicNack) id() ID { return BasicNackID }
func (m *BasicNack) fields(c *coder) {
	c.uint64(&m.DeliveryTag)
	c.bits(&m.Multiple, &m.Requeue)
}

// ConfirmSelect is confirm.select.
type ConfirmSelect struct{ NoWait bool }

func (*ConfirmSelect) id() ID { return ConfirmSelectID }
func (m *ConfirmSelect) fields(c *coder) {
	c.bits(&m.NoWait)
}

// ConfirmSelectOk is confirm.select-ok.
type ConfirmSelectOk struct{}

func (*ConfirmSelectOk) id() ID        { return ConfirmSelectOkID }
func (*ConfirmSelectOk) fields(*coder) {}

// TxSelect is tx.select.
type TxSelect struct{}

func (*TxSelect) id() ID        { return TxSelectID }
func (*TxSelect) fields(*coder) {}

// TxSelectOk is tx.select-ok.
type TxSelectOk struct{}

func (*TxSelectOk) id() ID        { return TxSelectOkID }
func (*TxSelectOk) fields(*coder) {}

// TxCommit is tx.commit.
type TxCommit struct{}

func (*TxCommit) id() ID        { return TxCommitID }
func (*TxCommit) fields(*coder) {}

// TxCommitOk is tx.commit-ok.
type TxCommitOk struct{}

func (*TxCommitOk) id() ID        { return TxCommitOkID }
func (*TxCommitOk) fields(*coder) {}

// TxRollback is tx.rollback.
type TxRollback struct{}

func (*TxRollback) id() ID        { return TxRollbackID }
func (*TxRollback) fields(*coder) {}

// TxRollbackOk is tx.rollback-ok.
type TxRollbackOk struct{}

func (*TxRollbackOk) id() ID        { return TxRollbackOkID }
func (*TxRollbackOk) fields(*coder) {}
