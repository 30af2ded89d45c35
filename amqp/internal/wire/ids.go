package wire

import "fmt"

// An ID names a method: its class in the upper half, its number within the class in the lower.
type ID uint32

func (id ID) String() string { return fmt.Sprintf("%d.%d", id>>16, id&0xFFFF) }

// The methods of AMQP 0-9-1 and of RabbitMQ's extensions to it.
const (
	ConnectionStartID          ID = 10<<16 | 10
	ConnectionStartOkID        ID = 10<<16 | 11
	ConnectionTuneID           ID = 10<<16 | 30
	ConnectionTuneOkID         ID = 10<<16 | 31
	ConnectionOpenID           ID = 10<<16 | 40
	ConnectionOpenOkID         ID = 10<<16 | 41
	ConnectionCloseID          ID = 10<<16 | 50
	ConnectionCloseOkID        ID = 10<<16 | 51
	ConnectionBlockedID        ID = 10<<16 | 60
	ConnectionUnblockedID      ID = 10<<16 | 61
	ConnectionUpdateSecretID   ID = 10<<16 | 70
	ConnectionUpdateSecretOkID ID = 10<<16 | 71
	ChannelOpenID              ID = 20<<16 | 10
	ChannelOpenOkID            ID = 20<<16 | 11
	ChannelFlowID              ID = 20<<16 | 20
	ChannelFlowOkID            ID = 20<<16 | 21
	ChannelCloseID             ID = 20<<16 | 40
	ChannelCloseOkID           ID = 20<<16 | 41
	AccessRequestID            ID = 30<<16 | 10
	AccessRequestOkID          ID = 30<<16 | 11
	ExchangeDeclareID          ID = 40<<16 | 10
	ExchangeDeclareOkID        ID = 40<<16 | 11
	ExchangeDeleteID           ID = 40<<16 | 20
	ExchangeDeleteOkID         ID = 40<<16 | 21
	ExchangeBindID             ID = 40<<16 | 30
	ExchangeBindOkID           ID = 40<<16 | 31
	ExchangeUnbindID           ID = 40<<16 | 40
	ExchangeUnbindOkID         ID = 40<<16 | 51
	QueueDeclareID             ID = 50<<16 | 10
	QueueDeclareOkID           ID = 50<<16 | 11
	QueueBindID                ID = 50<<16 | 20
	QueueBindOkID              ID = 50<<16 | 21
	QueuePurgeID               ID = 50<<16 | 30
	QueuePurgeOkID             ID = 50<<16 | 31
	QueueDeleteID              ID = 50<<16 | 40
	QueueDeleteOkID            ID = 50<<16 | 41
	QueueUnbindID              ID = 50<<16 | 50
	QueueUnbindOkID            ID = 50<<16 | 51
	BasicQosID                 ID = 60<<16 | 10
	BasicQosOkID               ID = 60<<16 | 11
	BasicConsumeID             ID = 60<<16 | 20
	BasicConsumeOkID           ID = 60<<16 | 21
	BasicCancelID              ID = 60<<16 | 30
	BasicCancelOkID            ID = 60<<16 | 31
	BasicPublishID             ID = 60<<16 | 40
	BasicReturnID              ID = 60<<16 | 50
	BasicDeliverID             ID = 60<<16 | 60
	BasicGetID                 ID = 60<<16 | 70
	BasicGetOkID               ID = 60<<16 | 71
	BasicGetEmptyID            ID = 60<<16 | 72
	BasicAckID                 ID = 60<<16 | 80
	BasicRejectID              ID = 60<<16 | 90
	BasicRecoverAsyncID        ID = 60<<16 | 100
	BasicRecoverID             ID = 60<<16 | 110
	BasicRecoverOkID           ID = 60<<16 | 111
	BasicNackID                ID = 60<<16 | 120
	ConfirmSelectID            ID = 85<<16 | 10
	ConfirmSelectOkID          ID = 85<<16 | 11
	TxSelectID                 ID = 90<<16 | 10
	TxSelectOkID               ID = 90<<16 | 11
	TxCommitID                 ID = 90<<16 | 20
	TxCommitOkID               ID = 90<<16 | 21
	TxRollbackID               ID = 90<<16 | 30
	TxRollbackOkID             ID = 90<<16 | 31
)

var blanks = map[ID]func() Method{
	ConnectionStartID:          blank[ConnectionStart],
	ConnectionStartOkID:        blank[ConnectionStartOk],
	ConnectionTuneID:           blank[ConnectionTune],
	ConnectionTuneOkID:         blank[ConnectionTuneOk],
	ConnectionOpenID:           blank[ConnectionOpen],
	ConnectionOpenOkID:         blank[ConnectionOpenOk],
	ConnectionCloseID:          blank[ConnectionClose],
	ConnectionCloseOkID:        blank[ConnectionCloseOk],
	ConnectionBlockedID:        blank[ConnectionBlocked],
	ConnectionUnblockedID:      blank[ConnectionUnblocked],
	ConnectionUpdateSecretID:   blank[ConnectionUpdateSecret],
	ConnectionUpdateSecretOkID: blank[ConnectionUpdateSecretOk],
	ChannelOpenID:              blank[ChannelOpen],
	ChannelOpenOkID:            blank[ChannelOpenOk],
	ChannelFlowID:              blank[ChannelFlow],
	ChannelFlowOkID:            blank[ChannelFlowOk],
	ChannelCloseID:             blank[ChannelClose],
	ChannelCloseOkID:           blank[ChannelCloseOk],
	AccessRequestID:            blank[AccessRequest],
	AccessRequestOkID:          blank[AccessRequestOk],
	ExchangeDeclareID:          blank[ExchangeDeclare],
	ExchangeDeclareOkID:        blank[ExchangeDeclareOk],
	ExchangeDeleteID:           blank[ExchangeDelete],
	ExchangeDeleteOkID:         blank[ExchangeDeleteOk],
	ExchangeBindID:             blank[ExchangeBind],
	ExchangeBindOkID:           blank[ExchangeBindOk],
	ExchangeUnbindID:           blank[ExchangeUnbind],
	ExchangeUnbindOkID:         blank[ExchangeUnbindOk],
	QueueDeclareID:             blank[QueueDeclare],
	QueueDeclareOkID:           blank[QueueDeclareOk],
	QueueBindID:                blank[QueueBind],
	QueueBindOkID:              blank[QueueBindOk],
	QueuePurgeID:               blank[QueuePurge],
	QueuePurgeOkID:             blank[QueuePurgeOk],
	QueueDeleteID:              blank[QueueDelete],
	QueueDeleteOkID:            blank[QueueDeleteOk],
	QueueUnbindID:              blank[QueueUnbind],
	QueueUnbindOkID:            blank[QueueUnbindOk],
	BasicQosID:                 blank[BasicQos],
	BasicQosOkID:               blank[BasicQosOk],
	BasicConsumeID:             blank[BasicConsume],
	BasicConsumeOkID:           blank[BasicConsumeOk],
	BasicCancelID:              blank[BasicCancel],
	BasicCancelOkID:            blank[BasicCancelOk],
	BasicPublishID:             blank[BasicPublish],
	BasicReturnID:              blank[BasicReturn],
	BasicDeliverID:             blank[BasicDeliver],
	BasicGetID:                 blank[BasicGet],
	BasicGetOkID:               blank[BasicGetOk],
	BasicGetEmptyID:            blank[BasicGetEmpty],
	BasicAckID:                 blank[BasicAck],
	BasicRejectID:              blank[BasicReject],
	BasicRecoverAsyncID:        blank[BasicRecoverAsync],
	BasicRecoverID:             blank[BasicRecover],
	BasicRecoverOkID:           blank[BasicRecoverOk],
	BasicNackID:                blank[BasicNack],
	ConfirmSelectID:            blank[ConfirmSelect],
	ConfirmSelectOkID:          blank[ConfirmSelectOk],
	TxSelectID:                 blank[TxSelect],
	TxSelectOkID:               blank[TxSelectOk],
	TxCommitID:                 blank[TxCommit],
	TxCommitOkID:               blank[TxCommitOk],
	TxRollbackID:               blank[TxRollback],
	TxRollbackOkID:             blank[TxRollbackOk],
}

func blank[M any, P interface {
	*M
	Method
}]() Method {
	return P(new(M))
}
