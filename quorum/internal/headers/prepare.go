package headers

import (
	"math"
	"strconv"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/entry"
)

// These are in milliseconds.
const (
	defaultCheckAfter = 60_000
	maxCheckAfter     = 315_360_000_000 // ten years
)

// Preparation returns what a user's message asks with x-prepare, or nil if it has no such header.
func Preparation(user string, p *message.Properties) (*message.Preparation, error) {
	v, ok := p.Header(message.PrepareHeader)
	if !ok {
		return nil, nil
	}
	prepared := &message.Preparation{User: user, CheckAfter: defaultCheckAfter}
	prepared.ID, _ = v.Text()
	if n, isInteger := v.Int(); isInteger {
		prepared.ID = strconv.FormatInt(n, 10)
	}
	if !isName(prepared.ID) { // it must fit a routing key
		return nil, invalid(message.PrepareHeader, v, "an integer, or a string of 1 to 255 bytes")
	}
	if v, ok := p.Header(message.CheckAfterHeader); ok {
		if prepared.CheckAfter, ok = message.Milliseconds(v); !ok || prepared.CheckAfter < 1 || prepared.CheckAfter > maxCheckAfter {
			return nil, invalid(message.CheckAfterHeader, v, "a number of milliseconds, from 1 to ten years")
		}
	}
	if v, ok := p.Header(message.CheckQueueHeader); ok {
		if prepared.CheckQueue, _ = v.Text(); !isName(prepared.CheckQueue) {
			return nil, invalid(message.CheckQueueHeader, v, "the name of a queue")
		}
	}
	return prepared, nil
}

func isName(text string) bool { return text != "" && len(text) <= math.MaxUint8 }

// CheckPreparation refuses what Preparation could not have returned.
func CheckPreparation(p *message.Preparation) error {
	if !isName(p.ID) || p.CheckAfter < 1 || p.CheckAfter > maxCheckAfter || len(p.CheckQueue) > math.MaxUint8 {
		return fault.Errorf(fault.PreconditionFailed, "%.40q is not prepared with a valid ID, time for a check and queue for that", p.ID)
	}
	return nil
}

// PreparedID names a user's ID. Stored messages have theirs, so the function must never change.
func PreparedID(user, id string) entry.PreparedID {
	return entry.PreparedID(hash(append(codec.AppendBytes(nil, user), id...)))
}

// Check returns the message that asks for a decision on a prepared one: its properties and no body.
func Check(prepared *message.Message) (message.Message, error) {
	var p message.Properties
	if err := p.Parse(prepared.Properties); err != nil {
		return message.Message{}, err
	}
	asked, table := prepared.Annotations.Prepared, p.Headers().Without("BCC")
	if _, ok := table.Get(message.PrepareHeader); !ok { // a backup has the properties as a consumer gets them
		table = table.With(message.PrepareHeader, field.String(asked.ID))
	}
	p.SetHeaders(table)
	return message.Message{RoutingKey: []byte(asked.CheckQueue), Properties: p.Append(nil)}, nil
}
