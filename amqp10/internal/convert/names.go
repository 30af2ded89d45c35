package convert

import (
	"bytes"
	"encoding/hex"
	"net/url"
	"strings"
)

// The delivery modes of the view.
const (
	transient  = 1
	persistent = 2
)

// maxShortString is the longest that a header's name, or a text among the view's properties, may be.
const maxShortString = 255

// The headers of the view that are something else in AMQP 1.0, and the annotations of which the reverse holds.
const (
	ccHeader            = "CC"
	bccHeader           = "BCC"
	messageIDHeader     = "x-message-id"
	correlationIDHeader = "x-correlation-id"

	ccAnnotation           = "x-cc"
	typeAnnotation         = "x-basic-type"
	deliveryTimeAnnotation = "x-opt-delivery-time"
)

// The annotations that the broker writes.
const (
	exchangeAnnotation     = "x-exchange"
	routingKeyAnnotation   = "x-routing-key"
	streamOffsetAnnotation = "x-stream-offset"
	deathsAnnotation       = "x-opt-deaths"
)

var deathSummaries = [...]string{
	"x-first-death-queue", "x-first-death-reason", "x-first-death-exchange",
	"x-last-death-queue", "x-last-death-reason", "x-last-death-exchange",
}

type text interface{ string | []byte }

// isAnnotation reports whether a header of the view belongs among the message annotations.
func isAnnotation[T text](name T) bool { return len(name) >= 2 && name[0] == 'x' && name[1] == '-' }

// isBrokers reports whether the broker writes an annotation or a header of the name. A client's is dropped.
func isBrokers[T text](name T) bool {
	if !isAnnotation(name) {
		return false
	}
	switch string(name) {
	case exchangeAnnotation, routingKeyAnnotation, streamOffsetAnnotation, deathsAnnotation, "x-death", "x-delivery-count":
		return true
	}
	for _, summary := range deathSummaries {
		if string(name) == summary {
			return true
		}
	}
	return false
}

const queuePrefix = "/queues/"

// QueueAddress is the address of a queue.
func QueueAddress(name string) string { return queuePrefix + Escape(name) }

// Escape percent-encodes all but the unreserved characters, for a part of an address.
func Escape(part string) string { return strings.ReplaceAll(url.QueryEscape(part), "+", "%20") }

const urnPrefix = "urn:uuid:"

func appendURN(b, uuid []byte) []byte {
	b = hex.AppendEncode(append(b, urnPrefix...), uuid[:4])
	for _, group := range [...][]byte{uuid[4:6], uuid[6:8], uuid[8:10], uuid[10:]} {
		b = hex.AppendEncode(append(b, '-'), group)
	}
	return b
}

// parseURN takes only what appendURN writes, so that an id which goes there and back is still equal to itself.
func parseURN(urn []byte) (uuid [16]byte, ok bool) {
	digits, isURN := bytes.CutPrefix(urn, []byte(urnPrefix))
	if !isURN {
		return uuid, false
	}
	decoded, _ := hex.AppendDecode(nil, bytes.ReplaceAll(digits, []byte("-"), nil))
	copy(uuid[:], decoded)
	return uuid, bytes.Equal(appendURN(nil, uuid[:]), urn)
}
