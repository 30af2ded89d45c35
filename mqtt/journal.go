package mqtt

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/mqtt/internal/packet"
	"github.com/warrenmq/warren/session"
)

const (
	// handOverTimeout bounds the wait for what an earlier connection holds. A queue takes that back at once, or
	// after 10 s if the connection's node is silent.
	handOverTimeout  = 20 * time.Second
	handOverInterval = 250 * time.Millisecond
)

// A journal keeps a durable session's QoS 2 exchanges in session.Records, so that any node can go on with them.
// It is a part of the reader. The records are, in this order:
//
//   - a header, which is never removed, and so tells a new journal from one whose other records a transaction hides;
//   - each message that may have been sent, with its packet ID, until its PUBREC;
//   - the packet IDs of all other exchanges, in one record that every transaction replaces.
//
// So a connection that has read the last record has seen the outcome of all its predecessor's transactions, and
// the predecessor can commit no more.
type journal struct {
	conn    *connection
	records *session.Records // nil until the session needs them

	packetIDs session.Record
	messages  map[uint16]session.Record
	released  []uint16 // deliveries that wait for PUBCOMP, in the order of their PUBRECs

	obsolete []session.Record // for the next commit to remove
	changed  bool
}

// journalName names a client's records.
func journalName(clientID string) string { return "mqtt." + clientID }

// resume reads the journal of a session that is present, if it has one, and queues what is to be sent again.
func (j *journal) resume() error {
	c := j.conn
	if err := j.open(false); err != nil && (j.records != nil || !fault.Is(err, fault.NotFound)) {
		return err
	}
	c.Outbox.Send(func(frames []byte) []byte {
		for _, id := range j.released {
			frames = packet.Ack{Type: packet.TypePubrel, PacketID: id}.Append(frames, c.version)
		}
		return frames
	})
	return nil
}

func (j *journal) open(create bool) (err error) {
	c := j.conn
	ctx, cancel := context.WithTimeout(c.Context(), handOverTimeout)
	defer cancel()
	timedOut := work.Poll(ctx, handOverInterval, func() bool {
		j.records, err = c.channel.OpenRecords(journalName(c.clientID), create)
		return !fault.Is(err, fault.AccessRefused)
	})
	if timedOut != nil {
		return fault.Errorf(fault.Overloaded, "an earlier connection still holds the session's QoS 2 state: %v", err)
	}
	if err != nil {
		return err
	}
	if j.records.Found() == 0 {
		err := c.channel.Atomically(func() error {
			if err := j.records.Add(ownMessage([]byte{byte(headerKind)}, nil)); err != nil {
				return err
			}
			return j.records.Add(ownMessage(packetIDs{}.encode(), nil))
		})
		if err != nil {
			return err
		}
	}
	return j.read(j.restoreDelivery, j.restorePacketIDs)
}

// read takes hold of the records up to the last, and passes on what they say.
func (j *journal) read(onDelivery func(*delivery), onPacketIDs func(packetIDs)) error {
	if j.messages == nil {
		j.messages = map[uint16]session.Record{}
	}
	for {
		record, m, err := j.records.Next(handOverTimeout)
		if err != nil {
			return err
		}
		switch kindOf(&m) {
		case headerKind:
		case packetIDsKind:
			ids, err := decodePacketIDs(m.Original)
			if err != nil {
				return damaged(&m, err)
			}
			j.packetIDs = record
			onPacketIDs(ids)
			return nil
		case deliveryKind:
			d, err := decodeDelivery(&m)
			if err != nil {
				return damaged(&m, err)
			}
			j.messages[d.PacketID] = record
			onDelivery(d)
		default: // a client has published it to the queue
			j.obsolete = append(j.obsolete, record)
		}
	}
}

func damaged(m *message.Message, err error) error {
	return fault.Errorf(fault.Internal, "the session's QoS 2 state has a record of kind %d that cannot be read (%v); connect with a clean start", kindOf(m), err)
}

func (j *journal) restoreDelivery(d *delivery) {
	c := j.conn
	if d.Size(c.version) <= c.maxPacketBytes {
		c.outbound.resumeSending(d)
		return
	}
	// It is too large for the client now. That may have it from before, so its packet ID must still be released.
	j.advance(d.PacketID, released)
	c.outbound.resumeReleased(d.PacketID)
}

func (j *journal) restorePacketIDs(ids packetIDs) {
	for _, id := range ids.received {
		j.conn.inbound.receive(id)
	}
	for _, id := range ids.released {
		j.conn.outbound.resumeReleased(id)
	}
	j.released = append(ids.released, j.released...)
}

// advance notes, for the next commit, that a recorded delivery has been released or completed.
func (j *journal) advance(id uint16, to effect) {
	j.changed = true
	if record, ok := j.messages[id]; ok {
		delete(j.messages, id)
		j.obsolete = append(j.obsolete, record)
	}
	if to == released {
		j.released = append(j.released, id)
	} else if i := slices.Index(j.released, id); i == 0 {
		j.released = j.released[1:]
	} else if i > 0 {
		j.released = slices.Delete(j.released, i, i+1)
	}
}

// commit makes one transaction of the journal's changes, the deliveries that are to leave their queues, and what
// publish does. received says that the client's own packet IDs have changed. After an error the connection must end.
func (j *journal) commit(received bool, publish func() error) error {
	c := j.conn
	moving := c.outbound.takeToMove()
	if !received && !j.changed && len(moving) == 0 {
		return nil
	}
	if err := c.Context().Err(); err != nil {
		return err
	}
	if c.durable && j.records == nil {
		if err := j.open(true); err != nil {
			return err
		}
	}
	err := c.channel.Atomically(func() error {
		if err := publish(); err != nil {
			return err
		}
		for _, d := range moving {
			if err := c.channel.Unacked.Settle(session.Ack, session.Tags{Tag: d.tag}, nil); err != nil {
				return err
			}
		}
		if !c.durable {
			return nil
		}
		return j.write(moving)
	})
	if err != nil {
		return fmt.Errorf("cannot commit a step of QoS 2: %w", err)
	}
	j.obsolete, j.changed = nil, false
	if c.durable {
		// Before the client can answer, so that each message has its record by then.
		if err := j.read(func(*delivery) {}, func(packetIDs) {}); err != nil {
			return err
		}
	}
	if len(moving) > 0 {
		c.outbound.moved(moving)
		c.Outbox.Wake()
	}
	return nil
}

// write adds the records' part to the transaction.
func (j *journal) write(sending []*delivery) error {
	for _, record := range append(j.obsolete, j.packetIDs) {
		j.records.Remove(record)
	}
	for _, d := range sending {
		if err := j.records.Add(encodeDelivery(d)); err != nil {
			return err
		}
	}
	return j.records.Add(ownMessage(packetIDs{j.conn.inbound.receivedIDs(), j.released}.encode(), nil))
}

func (j *journal) close() {
	if j.records != nil {
		j.records.Close()
	}
}
