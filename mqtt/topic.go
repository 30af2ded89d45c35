package mqtt

import (
	"bytes"
	"strings"

	"github.com/warrenmq/warren/mqtt/internal/packet"
)

// A topic's routing key has dots for its slashes, as in RabbitMQ. A dot within a level would then split it, and
// escape a wildcard that stands for that level. So such a topic has a second key, in which the dots have become
// slashes, and that is the form that bindings have.

const (
	// maxTopicBytes is the longest routing key, and bounds a filter too.
	maxTopicBytes = 255
	sharePrefix   = "$share/"
)

func appendRoutingKey(key, topic []byte) []byte {
	for _, b := range topic {
		if b == '/' {
			b = '.'
		}
		key = append(key, b)
	}
	return key
}

// swapSeparators turns a topic into the key whose words are its levels, and back.
func swapSeparators(name []byte) []byte {
	swapped := bytes.Clone(name)
	for i, b := range swapped {
		switch b {
		case '/':
			swapped[i] = '.'
		case '.':
			swapped[i] = '/'
		}
	}
	return swapped
}

// topicOf makes a topic of any routing key. What a topic may not hold becomes an underscore, and so does the empty key.
func topicOf(key []byte) []byte {
	topic := swapSeparators(key[:min(len(key), maxTopicBytes)])
	if packet.ValidTopic(topic) {
		return topic
	}
	if len(topic) == 0 {
		return []byte("_")
	}
	return []byte(notInTopics.Replace(strings.ToValidUTF8(string(topic), "_")))
}

var notInTopics = strings.NewReplacer("+", "_", "#", "_", "\x00", "_")

// bindingKey matches the topics that a filter does. It also matches those that begin with $, and a level that is
// just an asterisk stands for any.
func bindingKey(topicFilter string) string {
	return strings.ReplaceAll(string(swapSeparators([]byte(topicFilter))), "+", "*")
}

// filterOf is the inverse of bindingKey.
func filterOf(key string) string {
	levels := strings.Split(string(swapSeparators([]byte(key))), "/")
	for i, level := range levels {
		if level == "*" {
			levels[i] = "+"
		}
	}
	return strings.Join(levels, "/")
}

// parseFilter checks a filter, and returns it without any $share/NAME/.
func parseFilter(filter string) (topicFilter string, shared bool, err error) {
	invalid := func(why string) error {
		return packet.Errorf(packet.TopicFilterInvalid, "the topic filter '%.255s' is invalid: %s", filter, why)
	}
	topicFilter = filter
	if rest, ok := strings.CutPrefix(filter, sharePrefix); ok {
		var name string
		name, topicFilter, _ = strings.Cut(rest, "/")
		if name == "" || len(name) > maxTopicBytes || strings.ContainsAny(name, "+#") {
			return "", true, invalid("a share's name must have 1 to 255 bytes, and no wildcard")
		}
		shared = true
	}
	if topicFilter == "" || len(topicFilter) > maxTopicBytes {
		return "", shared, invalid("it must have 1 to 255 bytes")
	}
	for rest, more := topicFilter, true; more; {
		var level string
		level, rest, more = strings.Cut(rest, "/")
		if len(level) > 1 && strings.ContainsAny(level, "+#") || level == "#" && more {
			return "", shared, invalid("a wildcard must be a whole level, and # the last")
		}
	}
	return topicFilter, shared, nil
}

// overlap reports whether some topic could match the binding keys of two filters.
func overlap(a, b string) bool {
	for {
		wordA, restA, moreA := strings.Cut(a, ".")
		wordB, restB, moreB := strings.Cut(b, ".")
		switch {
		case wordA == "#" || wordB == "#":
			return true
		case wordA != wordB && wordA != "*" && wordB != "*":
			return false
		case !moreA || !moreB:
			return moreA == moreB || restA == "#" || restB == "#"
		}
		a, b = restA, restB
	}
}
