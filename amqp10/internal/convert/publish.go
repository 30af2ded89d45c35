package convert

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"math"
	"net/url"
	"strconv"

	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/internal/message"
)

// encodedBodyType is the type, in the view, of a message whose Body is AMQP 1.0 sections.
const encodedBodyType = "amqp-1.0"

// maxKeptBytes is the largest buffer that a Decoder keeps for its next message.
const maxKeptBytes = 4 << 10

// Published is a message as a publisher has sent it.
type Published struct {
	// Message lacks its exchange and routing key.
	Message message.Message
	// To and Subject may address it. They are nil if absent.
	To, Subject []byte
}

// A Decoder converts the messages of publishers. The zero value is ready, and is for one goroutine.
type Decoder struct {
	view    message.Properties
	values  []byte // those of the view that the payload does not have as they are
	headers []byte
	encoded []byte // the view, and then the original
}

// Decode converts a transfer's whole payload. The result aliases the payload, and the Decoder until its next call.
// An error is a *wire.Error.
func (d *Decoder) Decode(payload []byte) (p Published, err error) {
	defer d.release()
	var o original
	if p.Message.Body, err = o.parse(payload); err != nil {
		return Published{}, err
	}
	if p.To, p.Subject, err = d.makeView(&o.Head); err != nil {
		return Published{}, err
	}
	if len(o.dataStart) == 0 && len(p.Message.Body) > 0 {
		d.view.Set(message.Type, d.keep(append(d.values, encodedBodyType...)))
	}
	d.encoded = d.view.Append(d.encoded[:0])
	viewBytes := len(d.encoded)
	if viewBytes > maxHeadBytes {
		return Published{}, errLargeHead
	}
	d.encoded = o.append(d.encoded)
	p.Message.Format, p.Message.Properties, p.Message.Original = message.AMQP10, d.encoded[:viewBytes:viewBytes], d.encoded[viewBytes:]
	return p, nil
}

// release lets go of the payload, and of what one large message has made the buffers grow to.
func (d *Decoder) release() {
	d.view = message.Properties{}
	if cap(d.encoded) > maxKeptBytes || cap(d.headers) > maxKeptBytes {
		*d = Decoder{}
	}
}

// keep takes d.values with something appended, and returns that.
func (d *Decoder) keep(values []byte) []byte {
	start := len(d.values)
	d.values = values
	return values[start:]
}

func (d *Decoder) makeView(h *Head) (to, subject []byte, err error) {
	d.values, d.headers = d.values[:0], d.headers[:0]
	if err := d.addHeader(h.Header); err != nil {
		return nil, nil, err
	}
	if h.Properties.Len() > 0 {
		to, subject = d.addProperties(h.Properties)
	}
	if h.Annotations.Len() > 0 {
		d.addAnnotations(h.Annotations)
	}
	if h.ApplicationProperties.Len() > 0 {
		d.addApplicationProperties(h.ApplicationProperties)
	}
	if len(d.headers) > 0 {
		d.view.Set(message.Headers, d.headers)
	}
	return to, subject, nil
}

func invalid(name string, v wire.Value, wanted string) error {
	return wire.Errorf(wire.InvalidField, "a message's %s must be %s, and the %s given is not", name, wanted, v.Type())
}

func (d *Decoder) addHeader(header wire.Value) error {
	var durable, priority, ttl wire.Value
	if header.Len() > 0 {
		fields := header.Fields()
		durable, priority, ttl = fields.Next(), fields.Next(), fields.Next()
	}
	mode := byte(transient)
	if is, ok := durable.Bool(); is {
		mode = persistent
	} else if !ok && !durable.IsNull() {
		return invalid("durable", durable, "a boolean")
	}
	d.view.Set(message.DeliveryMode, d.keep(append(d.values, mode)))
	if n, ok := priority.Uint(); ok && n <= math.MaxUint8 {
		d.view.Set(message.Priority, d.keep(append(d.values, byte(n))))
	} else if !priority.IsNull() {
		return invalid("priority", priority, "a ubyte")
	}
	if ms, ok := ttl.Uint(); ok && ms <= math.MaxUint32 {
		d.view.Set(message.Expiration, d.keep(strconv.AppendUint(d.values, ms, 10)))
	} else if !ttl.IsNull() {
		return invalid("ttl", ttl, "a uint")
	}
	return nil
}

// addProperties leaves out those that do not fit the view.
func (d *Decoder) addProperties(properties wire.Value) (to, subject []byte) {
	fields := properties.Fields()
	for p := range min(Property(properties.Len()), GroupID+1) {
		v := fields.Next()
		if v.IsNull() {
			continue
		}
		text, _ := v.Text()
		switch p {
		case MessageID:
			d.addID(message.MessageID, messageIDHeader, v)
		case CorrelationID:
			d.addID(message.CorrelationID, correlationIDHeader, v)
		case UserID:
			if len(v.Bytes()) > 0 { // some clients send an empty one for none
				d.view.Set(message.UserID, v.Bytes())
			}
		case To:
			to = text
		case Subject:
			subject = text
		case ReplyTo:
			d.setShort(message.ReplyTo, d.queueOf(text))
		case ContentType:
			d.setShort(message.ContentType, text)
		case ContentEncoding:
			d.setShort(message.ContentEncoding, text)
		case CreationTime:
			if ms, _ := v.Timestamp(); ms > 0 { // some clients send 0 for none
				d.view.Set(message.Timestamp, d.keep(be.AppendUint64(d.values, uint64(ms/1000))))
			}
		case GroupID:
			if len(text) > maxShortString { // it must still tell groups apart, for x-ordered-by
				digest := sha256.Sum256(text)
				text = d.keep(hex.AppendEncode(d.values, digest[:]))
			}
			d.setShort(message.AppID, text)
		}
	}
	return to, subject
}

func (d *Decoder) setShort(p message.Property, text []byte) {
	if text != nil && len(text) <= maxShortString {
		d.view.Set(p, text)
	}
}

// queueOf returns the name in a queue's address. Any other address is returned as it is.
func (d *Decoder) queueOf(address []byte) []byte {
	escaped, isQueue := bytes.CutPrefix(address, []byte(queuePrefix))
	if !isQueue {
		return address
	}
	if len(escaped) > 3*maxShortString {
		return nil
	}
	name, err := url.PathUnescape(string(escaped))
	if err != nil {
		return address
	}
	return d.keep(append(d.values, name...))
}

func (d *Decoder) addID(p message.Property, header string, id wire.Value) {
	if n, ok := id.Uint(); ok {
		d.view.Set(p, d.keep(strconv.AppendUint(d.values, n, 10)))
	} else if text, ok := id.Text(); ok && len(text) <= maxShortString {
		d.view.Set(p, text)
	} else if id.Kind() == wire.UUIDKind {
		d.view.Set(p, d.keep(appendURN(d.values, id.Bytes())))
	} else if ok || id.Kind() == wire.BinaryKind {
		d.headers = appendEntry(d.headers, []byte(header), id)
	}
}

func (d *Decoder) addAnnotations(annotations wire.Value) {
	ids := d.headers
	for key, v := range annotations.Entries() {
		name, _ := key.Text()
		switch {
		case !isAnnotation(name) || isBrokers(name) || len(d.headers) > maxHeadBytes:
		case string(name) == typeAnnotation:
			text, _ := v.Text()
			d.setShort(message.Type, text)
		case string(name) == ccAnnotation:
			d.headers = appendEntry(d.headers, []byte(ccHeader), v)
		case len(ids) == 0 || !hasEntry(ids, name):
			d.headers = appendAnnotation(d.headers, name, v)
		}
	}
}

func (d *Decoder) addApplicationProperties(properties wire.Value) {
	annotations := d.headers
	var taken map[string]bool // made only if a name could be an annotation's
	for key, v := range properties.Entries() {
		name, isText := key.Text()
		// Routing keys come from x-cc alone: under these names an application may keep anything.
		if !isText || v.Kind() >= wire.ListKind || string(name) == ccHeader || string(name) == bccHeader || isBrokers(name) {
			continue
		}
		if taken == nil && isAnnotation(name) && len(annotations) > 0 {
			taken = namesIn(annotations)
		}
		if !taken[string(name)] {
			d.headers = appendEntry(d.headers, name, v)
		}
	}
}
