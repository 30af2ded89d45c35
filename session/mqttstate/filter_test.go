package mqttstate

import (
	"regexp"
	"strings"
	"testing"
)

// matchesByPattern is Matches, written another way.
func matchesByPattern(filter, topic string) bool {
	if strings.HasPrefix(topic, "$") && !strings.HasPrefix(filter, "$") {
		return false
	}
	pattern := strings.NewReplacer("/#", "(/.*)?", "#", ".*", "+", "[^/]*", "$", `\$`).Replace(filter)
	return regexp.MustCompile("^" + pattern + "$").MatchString(topic)
}

// paths returns all of one to three levels.
func paths(levels ...string) (all []string) {
	for _, a := range levels {
		all = append(all, a)
		for _, b := range levels {
			all = append(all, a+"/"+b)
			for _, c := range levels {
				all = append(all, a+"/"+b+"/"+c)
			}
		}
	}
	return all
}

func TestEveryShortFilterAgainstEveryShortTopic(t *testing.T) {
	for _, filter := range paths("a", "", "$s", "+", "#") {
		if strings.Contains(filter, "#/") {
			continue
		}
		prefix, _ := literalPrefix(filter)
		for _, topic := range paths("a", "ab", "", "$s") {
			got := Matches(filter, topic)
			if got != matchesByPattern(filter, topic) || got && !strings.HasPrefix(topic, prefix) {
				t.Errorf("filter %q with prefix %q, topic %q: %v", filter, prefix, topic, got)
			}
		}
	}
}
