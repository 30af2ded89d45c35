package mqttstate

import "strings"

// Matches reports whether a topic matches a filter. A filter that begins with a wildcard matches no $ topic.
func Matches(filter, topic string) bool {
	if strings.HasPrefix(topic, "$") && (strings.HasPrefix(filter, "+") || strings.HasPrefix(filter, "#")) {
		return false
	}
	for filter != "#" {
		wanted, filterRest, filterGoesOn := strings.Cut(filter, "/")
		level, topicRest, topicGoesOn := strings.Cut(topic, "/")
		switch {
		case wanted != "+" && wanted != level:
			return false
		case !topicGoesOn:
			return !filterGoesOn || filterRest == "#" // "a/#" matches "a" too
		case !filterGoesOn:
			return false
		}
		filter, topic = filterRest, topicRest
	}
	return true
}

// literalPrefix returns what every topic that matches a filter begins with.
func literalPrefix(filter string) (prefix string, hasWildcard bool) {
	at := strings.IndexAny(filter, "+#")
	switch {
	case at < 0:
		return filter, false
	case filter[at] == '#':
		return strings.TrimSuffix(filter[:at], "/"), true
	}
	return filter[:at], true
}
