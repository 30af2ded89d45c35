package stomp

import (
	"math"
	"strings"

	"github.com/warrenmq/warren/session"
	"github.com/warrenmq/warren/stomp/internal/frame"
)

// A destinationKind is the prefix of a destination.
type destinationKind string

const (
	toTempQueue     destinationKind = "/temp-queue"
	toExchange      destinationKind = "/exchange"
	toTopic         destinationKind = "/topic"
	toQueue         destinationKind = "/queue"
	toExistingQueue destinationKind = "/amq/queue"
	toReplyQueue    destinationKind = "/reply-queue"
)

var destinationKinds = []destinationKind{toTempQueue, toExchange, toTopic, toQueue, toExistingQueue, toReplyQueue}

// maxNameBytes bounds a short string of AMQP 0-9-1, such as a name or a routing key.
const maxNameBytes = math.MaxUint8

// A destination is where a message goes, or a subscription is bound. A queue is the key in the default exchange.
type destination struct {
	kind          destinationKind
	exchange, key string
}

// Only a slash is escaped in a destination's names, since RabbitMQ reads no other escape.
var (
	escapeName   = strings.NewReplacer("/", "%2F").Replace
	unescapeName = strings.NewReplacer("%2F", "/").Replace
)

// destinationOf reads the destination of a SEND or a SUBSCRIBE.
func (c *connection) destinationOf(f *frame.Frame) (destination, error) {
	text, ok := f.Headers.Lookup("destination")
	if !ok {
		return destination{}, refuse("Missing destination", "%q must include a 'destination' header\n", f.Command)
	}
	d, err := parseDestination(text, c.server.config.TopicExchange)
	if err == nil && d.kind == toTempQueue {
		return d, refuse("Invalid destination", "'%s' is not a valid destination for '%s'\n", text, f.Command)
	}
	return d, err
}

func parseDestination(text, topicExchange string) (destination, error) {
	kind, rest, known := cutKind(text)
	if !known {
		return destination{}, refuse("Unknown destination",
			"'%s' is not a valid destination.\nValid destination types are: /temp-queue, /exchange, /topic, /queue, /amq/queue, /reply-queue.\n", text)
	}
	name, valid := strings.CutPrefix(rest, "/")
	d := destination{kind: kind, key: name}
	switch kind {
	case toExchange:
		exchange, key, _ := strings.Cut(name, "/")
		d.exchange, d.key = unescapeName(exchange), unescapeName(key)
		valid = exchange != "" && !strings.Contains(key, "/")
	case toTopic:
		d.exchange, d.key = topicExchange, unescapeName(name)
		valid = valid && !strings.Contains(name, "/")
	case toQueue, toExistingQueue:
		d.key = unescapeName(name)
		valid = isQueueName(name) && !strings.Contains(name, "/")
		if session.IsReplyQueue(d.key) {
			d.kind = toReplyQueue
		}
	case toTempQueue, toReplyQueue:
		valid = name != ""
	}
	switch {
	case !valid:
		return d, refuse("Invalid destination", "'%s' is not a valid %s destination\n", rest, kind[1:])
	case max(len(d.exchange), len(d.key)) > maxNameBytes:
		return d, refuse("Invalid destination", "A name or a routing key in a destination may have at most %d bytes\n", maxNameBytes)
	}
	return d, nil
}

// cutKind splits a destination behind its prefix. A bare name is that of a queue.
func cutKind(text string) (kind destinationKind, rest string, known bool) {
	if !strings.Contains(text, "/") {
		return toQueue, "/" + text, true
	}
	for _, kind := range destinationKinds {
		if rest, ok := strings.CutPrefix(text, string(kind)); ok && (rest == "" || rest[0] == '/') {
			return kind, rest, true
		}
	}
	return "", "", false
}

// isQueueName refuses line breaks, since a client of AMQP 0-9-1 could not name such a queue to delete it.
func isQueueName(name string) bool { return name != "" && !strings.ContainsAny(name, "\r\n") }

// formatDestination says where a message was sent.
func formatDestination(exchange, key, topicExchange string) string {
	switch {
	case exchange == "":
		return string(toQueue) + "/" + escapeName(key)
	case exchange == topicExchange:
		return string(toTopic) + "/" + escapeName(key)
	case key == "":
		return string(toExchange) + "/" + escapeName(exchange)
	}
	return string(toExchange) + "/" + escapeName(exchange) + "/" + escapeName(key)
}
