package mqtt

import (
	"errors"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/mqtt/internal/packet"
	"github.com/warrenmq/warren/session"
	"github.com/warrenmq/warren/session/mqttstate"
)

// reasonOf returns the code that a DISCONNECT gives for an error, unless that is none to tell a client of.
func reasonOf(err error) (reason packet.Reason, isRefusal bool) {
	if coded, ok := errors.AsType[*packet.Error](err); ok {
		return coded.Reason, true
	}
	refusal, ok := errors.AsType[*fault.Error](err)
	switch {
	case !ok:
		return packet.Unspecified, false
	case session.IsExpiry(err):
		return packet.MaximumConnectTime, true
	case errors.Is(err, mqttstate.ErrTakenOver):
		return packet.SessionTakenOver, true
	case errors.Is(err, mqttstate.ErrDeleted):
		return packet.AdministrativeAction, true
	}
	switch refusal.Kind {
	case fault.AccessRefused, fault.NotAllowed:
		return packet.NotAuthorized, true
	case fault.Overloaded:
		return packet.QuotaExceeded, true
	case fault.Unavailable:
		return packet.ServerShuttingDown, true
	case fault.Internal:
		return packet.Unspecified, true
	default:
		return packet.ImplementationSpecific, true
	}
}

// forConnack replaces the reasons that only a DISCONNECT may give.
func forConnack(reason packet.Reason) packet.Reason {
	switch reason {
	case packet.ServerShuttingDown, packet.SessionTakenOver, packet.AdministrativeAction:
		return packet.ServerUnavailable
	case packet.MaximumConnectTime:
		return packet.NotAuthorized
	default:
		return reason
	}
}

// reasonToGoOn returns the code for an error that concerns one message or one filter, and need not end the connection.
func reasonToGoOn(err error) (reason packet.Reason, ok bool) {
	switch reason, _ := reasonOf(err); reason {
	case packet.NotAuthorized, packet.QuotaExceeded, packet.ImplementationSpecific, packet.TopicNameInvalid, packet.TopicFilterInvalid:
		return reason, true
	default:
		return reason, false
	}
}
