package amqp10

import (
	"net/url"
	"strings"

	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/router"
)

// maxNameBytes bounds the names of queues and exchanges, and routing keys, as AMQP 0-9-1 does.
const maxNameBytes = 255

// An address is what a terminus or a message's to names: a queue, or an exchange with a key.
type address struct {
	exchange string // "" for a queue
	key      string // or the queue's name
	v1       bool   // it is in one of the forms that RabbitMQ has deprecated
	declares bool   // the queue is made if it is missing
	keyless  bool   // each message's subject is its key
}

func (a *address) isQueue() bool { return a.exchange == "" && !a.keyless }

// parseAddress reads an address of either version.
func parseAddress(text string) (address, error) {
	a, ok := splitAddress(text)
	switch {
	case !ok || a.isQueue() && a.key == "":
		return address{}, wire.Errorf(wire.InvalidField,
			"the address %.300q is none of /queues/QUEUE, /exchanges/EXCHANGE and /exchanges/EXCHANGE/KEY, with each part percent-encoded", text)
	case len(a.exchange) > maxNameBytes || len(a.key) > maxNameBytes:
		return address{}, wire.Errorf(wire.InvalidField, "the address %.300q has a name or a key of more than %d bytes", text, maxNameBytes)
	}
	return a, nil
}

func splitAddress(text string) (a address, ok bool) {
	path, absolute := strings.CutPrefix(text, "/")
	if !absolute {
		return address{key: unescapeV1(text), v1: true, declares: true}, true
	}
	kind, rest, hasRest := strings.Cut(path, "/")
	first, second, hasSecond := strings.Cut(rest, "/")
	switch kind {
	case "queues":
		a.key, ok = unescape(rest)
		return a, ok
	case "exchanges":
		exchange, isName := unescape(first)
		key, isKey := unescape(second)
		return address{exchange: exchange, key: key}, isName && isKey && exchange != "" && exchange != "amq.default"
	case "queue":
		return address{key: unescapeV1(rest), v1: true, declares: hasRest, keyless: !hasRest}, true
	case "amq":
		return address{key: unescapeV1(second), v1: true}, first == "queue"
	case "topic":
		return address{exchange: "amq.topic", key: unescapeV1(rest), v1: true}, hasRest
	case "exchange":
		return address{exchange: unescapeV1(first), key: unescapeV1(second), v1: true, keyless: !hasSecond}, hasRest
	}
	return a, false
}

// unescape decodes one segment of a path.
func unescape(segment string) (text string, ok bool) {
	text, err := url.PathUnescape(segment)
	return text, err == nil && !strings.Contains(segment, "/")
}

// unescapeV1 decodes the only escape that the older addresses have.
func unescapeV1(name string) string { return strings.ReplaceAll(name, "%2F", "/") }

// ensureQueue declares the queue of an address that asks for it, unless one of that name exists. The queue is
// durable whatever the terminus says: most libraries ask for none by default, and still send durable messages.
func (c *connection) ensureQueue(a *address) error {
	if !a.declares {
		return nil
	}
	if _, err := c.Session().Describe(c.Context(), a.key); !fault.Is(err, fault.NotFound) {
		return nil // what else is wrong shows when it is used
	}
	_, err := c.Session().Declare(c.Context(), router.QueueDeclaration{Name: a.key, Durable: true})
	return err
}
