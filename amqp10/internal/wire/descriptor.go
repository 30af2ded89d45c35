package wire

import "fmt"

// A Descriptor is the numeric code of a described type.
type Descriptor uint64

// The descriptors of the specification and its extensions. NoDescriptor stands for none, and for an unknown name.
const (
	NoDescriptor Descriptor = 1<<64 - 1

	OpenCode        Descriptor = 0x10
	BeginCode       Descriptor = 0x11
	AttachCode      Descriptor = 0x12
	FlowCode        Descriptor = 0x13
	TransferCode    Descriptor = 0x14
	DispositionCode Descriptor = 0x15
	DetachCode      Descriptor = 0x16
	EndCode         Descriptor = 0x17
	CloseCode       Descriptor = 0x18
	ErrorCode       Descriptor = 0x1d

	ReceivedCode           Descriptor = 0x23
	AcceptedCode           Descriptor = 0x24
	RejectedCode           Descriptor = 0x25
	ReleasedCode           Descriptor = 0x26
	ModifiedCode           Descriptor = 0x27
	SourceCode             Descriptor = 0x28
	TargetCode             Descriptor = 0x29
	DeleteOnCloseCode      Descriptor = 0x2b
	CoordinatorCode        Descriptor = 0x30
	DeclaredCode           Descriptor = 0x33
	TransactionalStateCode Descriptor = 0x34

	SASLMechanismsCode Descriptor = 0x40
	SASLInitCode       Descriptor = 0x41
	SASLChallengeCode  Descriptor = 0x42
	SASLResponseCode   Descriptor = 0x43
	SASLOutcomeCode    Descriptor = 0x44

	HeaderCode                Descriptor = 0x70
	DeliveryAnnotationsCode   Descriptor = 0x71
	MessageAnnotationsCode    Descriptor = 0x72
	PropertiesCode            Descriptor = 0x73
	ApplicationPropertiesCode Descriptor = 0x74
	DataCode                  Descriptor = 0x75
	SequenceCode              Descriptor = 0x76
	ValueCode                 Descriptor = 0x77
	FooterCode                Descriptor = 0x78

	SQLFilterCode                   Descriptor = 0x120
	PropertiesFilterCode            Descriptor = 0x173
	ApplicationPropertiesFilterCode Descriptor = 0x174
)

// A peer may give any descriptor by its name.
var descriptorNames = map[Descriptor]string{
	OpenCode: "amqp:open:list", BeginCode: "amqp:begin:list", AttachCode: "amqp:attach:list", FlowCode: "amqp:flow:list",
	TransferCode: "amqp:transfer:list", DispositionCode: "amqp:disposition:list", DetachCode: "amqp:detach:list",
	EndCode: "amqp:end:list", CloseCode: "amqp:close:list", ErrorCode: "amqp:error:list",

	ReceivedCode: "amqp:received:list", AcceptedCode: "amqp:accepted:list", RejectedCode: "amqp:rejected:list",
	ReleasedCode: "amqp:released:list", ModifiedCode: "amqp:modified:list", SourceCode: "amqp:source:list",
	TargetCode: "amqp:target:list", DeleteOnCloseCode: "amqp:delete-on-close:list", CoordinatorCode: "amqp:coordinator:list",
	DeclaredCode: "amqp:declared:list", TransactionalStateCode: "amqp:transactional-state:list",

	SASLMechanismsCode: "amqp:sasl-mechanisms:list", SASLInitCode: "amqp:sasl-init:list", SASLChallengeCode: "amqp:sasl-challenge:list",
	SASLResponseCode: "amqp:sasl-response:list", SASLOutcomeCode: "amqp:sasl-outcome:list",

	HeaderCode: "amqp:header:list", DeliveryAnnotationsCode: "amqp:delivery-annotations:map",
	MessageAnnotationsCode: "amqp:message-annotations:map", PropertiesCode: "amqp:properties:list",
	ApplicationPropertiesCode: "amqp:application-properties:map", DataCode: "amqp:data:binary",
	SequenceCode: "amqp:amqp-sequence:list", ValueCode: "amqp:amqp-value:*", FooterCode: "amqp:footer:map",

	SQLFilterCode: "amqp:sql-filter", PropertiesFilterCode: "amqp:properties-filter",
	ApplicationPropertiesFilterCode: "amqp:application-properties-filter",
}

var descriptorsByName = func() map[string]Descriptor {
	byName := make(map[string]Descriptor, len(descriptorNames))
	for d, name := range descriptorNames {
		byName[name] = d
	}
	return byName
}()

// String is the descriptor's name, such as amqp:open:list.
func (d Descriptor) String() string {
	if name, known := descriptorNames[d]; known {
		return name
	}
	return fmt.Sprintf("descriptor %#x", uint64(d))
}
