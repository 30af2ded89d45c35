package packet

import "github.com/warrenmq/warren/internal/fault"

// A Reason is a reason code of version 5.
type Reason uint8

// The reasons. In a SUBACK, those below 3 grant a QoS.
const (
	Success               Reason = 0x00
	NoMatchingSubscribers Reason = 0x10
	NoSubscriptionExisted Reason = 0x11
	Reauthenticate        Reason = 0x19

	Unspecified             Reason = 0x80
	Malformed               Reason = 0x81
	ProtocolError           Reason = 0x82
	ImplementationSpecific  Reason = 0x83
	UnsupportedVersion      Reason = 0x84
	ClientIDInvalid         Reason = 0x85
	BadCredentials          Reason = 0x86
	NotAuthorized           Reason = 0x87
	ServerUnavailable       Reason = 0x88
	ServerShuttingDown      Reason = 0x8B
	BadAuthenticationMethod Reason = 0x8C
	KeepAliveTimeout        Reason = 0x8D
	SessionTakenOver        Reason = 0x8E
	TopicFilterInvalid      Reason = 0x8F
	TopicNameInvalid        Reason = 0x90
	PacketIDNotFound        Reason = 0x92
	ReceiveMaximumExceeded  Reason = 0x93
	TopicAliasInvalid       Reason = 0x94
	PacketTooLarge          Reason = 0x95
	QuotaExceeded           Reason = 0x97
	AdministrativeAction    Reason = 0x98
	MaximumConnectTime      Reason = 0xA0
)

// Failed reports whether the reason is an error.
func (r Reason) Failed() bool { return r >= Unspecified }

// returnCode is the nearest code of a CONNACK before version 5.
func (r Reason) returnCode() byte {
	switch r {
	case Success:
		return 0
	case UnsupportedVersion:
		return 1
	case ClientIDInvalid:
		return 2
	case BadCredentials:
		return 4
	case NotAuthorized:
		return 5
	}
	return 3 // the server is unavailable
}

// An Error is a refusal with the code that the client is to get.
type Error struct {
	Reason Reason
	Cause  error
}

func (e *Error) Error() string { return e.Cause.Error() }
func (e *Error) Unwrap() error { return e.Cause }

// Errorf returns an *Error for a mistake of the client. Its cause is a fault, and so can be recorded for operators.
func Errorf(reason Reason, format string, args ...any) error {
	return &Error{reason, fault.Errorf(fault.PreconditionFailed, format, args...)}
}
