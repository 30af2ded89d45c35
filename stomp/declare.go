package stomp

import (
	"crypto/md5"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
	"github.com/warrenmq/warren/stomp/internal/frame"
)

const (
	queueTypeHeader       = "x-queue-type"
	consumerTimeoutHeader = "x-consumer-timeout"
	subscriptionPrefix    = "stomp-subscription-"
)

// argumentTypes has the headers that are arguments of a queue, each with the type that router gives it.
var argumentTypes = func() map[string]string {
	types := map[string]string{queueTypeHeader: "string", "x-stream-filter-size-bytes": "integer"}
	for _, option := range router.QueueOptions() {
		types[option.Name] = option.Type
	}
	delete(types, consumerTimeoutHeader) // in a frame it is about one consumer
	return types
}()

// flag reads a header that is true or false.
func flag(headers frame.Headers, name string, otherwise bool) bool {
	if value, ok := parseBool(headers.Get(name)); ok {
		return value
	}
	return otherwise
}

// durable reads the header of that name, or its older name.
func durable(headers frame.Headers, otherwise bool) bool {
	return flag(headers, "durable", flag(headers, "persistent", otherwise))
}

func describesQueue(h frame.Header) bool {
	return argumentTypes[h.Name] != "" || h.Name == "durable" || h.Name == "persistent" || h.Name == "auto-delete" || h.Name == "exclusive"
}

// declaration lets headers override a queue's defaults. It keeps no part of their frame.
func declaration(d router.QueueDeclaration, headers frame.Headers) (router.QueueDeclaration, error) {
	d.Name = strings.Clone(d.Name)
	d.Durable = durable(headers, d.Durable)
	d.Exclusive, d.AutoDelete = flag(headers, "exclusive", d.Exclusive), flag(headers, "auto-delete", d.AutoDelete)
	if kind := router.QueueType(strings.TrimSpace(headers.Get(queueTypeHeader))); kind == router.Quorum || kind == router.Stream {
		d.Durable, d.Exclusive = true, false
	}
	for _, h := range headers {
		if _, repeated := d.Arguments.Get(h.Name); repeated || argumentTypes[h.Name] == "" {
			continue
		}
		value, err := typedValue(h, argumentTypes[h.Name])
		if err != nil {
			return d, err
		}
		d.Arguments = append(d.Arguments, field.Entry{Name: strings.Clone(h.Name), Value: value})
	}
	return d, nil
}

func typedValue(h frame.Header, kind string) (field.Value, error) {
	text := strings.TrimSpace(h.Value)
	switch kind {
	case "integer":
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return field.Int(n), nil
		}
		return field.Value{}, refuse("Invalid header", "'%s' must be an integer, not %q\n", h.Name, text)
	case "boolean":
		if b, ok := parseBool(text); ok {
			return field.Bool(b), nil
		}
		return field.Value{}, refuse("Invalid header", "'%s' must be true or false, not %q\n", h.Name, text)
	}
	return field.String(strings.Clone(text)), nil
}

// ensureQueue makes sure of a /queue destination. A frame that says nothing about the queue takes any that exists.
func (c *connection) ensureQueue(name string, headers frame.Headers) error {
	if !slices.ContainsFunc(headers, describesQueue) {
		if _, err := c.Session().Describe(c.Context(), name); !fault.Is(err, fault.NotFound) {
			return err
		}
	}
	temporary := !durable(headers, true)
	_, err := c.declare(router.QueueDeclaration{Name: name, Durable: true, Exclusive: temporary, AutoDelete: temporary}, headers)
	return err
}

// declare makes a queue or checks it. Headers that name no type accept that of an existing queue, which an
// import may have chosen.
func (c *connection) declare(defaults router.QueueDeclaration, headers frame.Headers) (session.QueueStatus, error) {
	d, err := declaration(defaults, headers)
	if err != nil {
		return session.QueueStatus{}, err
	}
	if headers.Index(queueTypeHeader) < 0 && d.Durable && !d.Exclusive {
		if existing, err := c.Session().Describe(c.Context(), d.Name); err == nil {
			d.Arguments = d.Arguments.With(queueTypeHeader, field.String(string(existing.Queue.Type)))
		}
	}
	return c.Session().Declare(c.Context(), d)
}

// subscriptionQueue gives the defaults for the queue of a subscription to a topic or an exchange.
func subscriptionQueue(from destination, key subscriptionKey, headers frame.Headers) (router.QueueDeclaration, error) {
	d := router.QueueDeclaration{Exclusive: from.kind == toExchange, AutoDelete: true}
	switch name, named := headers.Lookup("x-queue-name"); {
	case named && !isQueueName(name):
		return d, refuse("Invalid header", "'x-queue-name' must not be empty, or have a line break\n")
	case named:
		d.Name = name
	case durable(headers, false):
		d.Name = durableQueueName(from.key, key.name)
	default: // nobody could come back to it
		d.Name, d.Exclusive = subscriptionPrefix+rand.Text()[:22], true
	}
	return d, nil
}

// durableQueueName is the name that RabbitMQ gives, so that a subscriber finds a queue that was moved from there.
// That is the MD5 of the pair of the routing key and the ID, in Erlang's external term format.
func durableQueueName(routingKey, id string) string {
	const version, smallTuple, emptyList, byteList = 131, 104, 106, 107
	term := []byte{version, smallTuple, 2}
	for _, text := range []string{routingKey, id} {
		if text == "" {
			term = append(term, emptyList)
		} else {
			term = append(binary.BigEndian.AppendUint16(append(term, byteList), uint16(len(text))), text...)
		}
	}
	sum := md5.Sum(term)
	return subscriptionPrefix + base64.RawURLEncoding.EncodeToString(sum[:])
}
