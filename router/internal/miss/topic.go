package miss

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

func words(key string) []string {
	if key == "" {
		return nil
	}
	return strings.Split(key, ".")
}

// dotted puts dots in the place of what people take for separators.
var dotted = strings.NewReplacer("/", ".", ":", ".", "_", ".", "-", ".").Replace

// Topic scores a pattern.
func (m *Message) Topic(pattern string) Miss {
	parts := words(pattern)
	return m.nearestKey(pattern, func(k *key) Miss {
		if pattern == "" {
			return Miss{unrelated + gap, func() string { return "an empty pattern takes only the empty key" }}
		}
		if other := dotted(k.text); other != k.text && m.align(parts, words(other)) == 0 {
			return Miss{slip, func() string {
				return fmt.Sprintf("%s would match %s: only dots divide %s into words", show(pattern), show(other), k.name)
			}}
		}
		return Miss{m.align(parts, k.words), func() string { return show(pattern) + " " + m.fault(parts, k) }}
	})
}

// align is the edit distance from words to a pattern, which is 0 if they match. It leaves in
// m.costs the distance between all their tails, a row for each of the pattern's.
func (m *Message) align(pattern, words []string) int {
	width := len(words) + 1
	size := (len(pattern) + 1) * width
	m.costs = slices.Grow(m.costs[:0], size)[:size]
	for i := len(pattern); i >= 0; i-- {
		for j := len(words); j >= 0; j-- {
			switch at := i*width + j; {
			case i == len(pattern):
				m.costs[at] = gap * (len(words) - j)
			case pattern[i] == "#" && j == len(words):
				m.costs[at] = m.costs[at+width]
			case pattern[i] == "#":
				m.costs[at] = min(m.costs[at+width], m.costs[at+1])
			case j == len(words):
				m.costs[at] = gap + m.costs[at+width]
			default:
				distance, _ := compareWord(pattern[i], words[j])
				m.costs[at] = min(distance+m.costs[at+width+1], gap+m.costs[at+width], gap+m.costs[at+1])
			}
		}
	}
	return m.costs[0]
}

func compareWord(part, word string) (distance int, how string) {
	if part == "*" {
		return 0, ""
	}
	if stem := strings.Trim(part, "*#"); stem != part && part != word && strings.Contains(word, stem) {
		return slip, ", and `*` and `#` are wildcards only as whole words"
	}
	return compare(part, word)
}

// fault follows the best alignment to its first fault, and words that.
func (m *Message) fault(pattern []string, k *key) string {
	m.align(pattern, k.words)
	cost := func(i, j int) int { return m.costs[i*(len(k.words)+1)+j] }
	i, j := 0, 0
	for i < len(pattern) {
		if pattern[i] == "#" {
			if cost(i, j) == cost(i+1, j) {
				i++
			} else {
				j++
			}
			continue
		}
		if j == len(k.words) {
			break
		}
		distance, how := compareWord(pattern[i], k.words[j])
		if cost(i, j) != distance+cost(i+1, j+1) {
			break
		}
		if distance > 0 {
			return fmt.Sprintf("needs %s where %s has %s%s", showWord(pattern[i]), k.name, showWord(k.words[j]), how)
		}
		i, j = i+1, j+1
	}
	if sentence := countFault(pattern, k); sentence != "" {
		return sentence
	}
	if j < len(k.words) && cost(i, j) == gap+cost(i, j+1) {
		return fmt.Sprintf("has no place for %s, word %d of %s", showWord(k.words[j]), j+1, k.name)
	}
	return fmt.Sprintf("needs %s as its word %d, which %s lacks there", showWord(pattern[i]), i+1, k.name)
}

// countFault is "" if the key has a number of words that the pattern could match.
func countFault(pattern []string, k *key) string {
	needed := len(slices.DeleteFunc(slices.Clone(pattern), func(part string) bool { return part == "#" }))
	open := needed < len(pattern)
	if len(k.words) == needed || open && len(k.words) > needed {
		return ""
	}
	// Where only wildcards follow a start that the key has too, the count is of the words behind that.
	start, after := slices.IndexFunc(pattern, wild), ""
	if start > 0 && start <= len(k.words) && slices.Equal(pattern[:start], k.words[:start]) &&
		!slices.ContainsFunc(pattern[start:], func(part string) bool { return !wild(part) }) {
		after = " after " + show(strings.Join(pattern[:start], "."))
	} else {
		start = 0
	}
	amount := number(needed-start) + " words"
	if needed-start == 1 {
		amount = "one word"
	}
	if open {
		amount = "at least " + amount
	}
	sentence := fmt.Sprintf("takes %s%s; %s has %s", amount, after, k.name, number(len(k.words)-start))
	if slices.Contains(k.words, "") {
		sentence += ", counting the empty one beside a dot"
	}
	return sentence
}

func wild(part string) bool { return part == "*" || part == "#" }

func showWord(word string) string {
	if word == "" {
		return "an empty word"
	}
	return show(word)
}

func number(n int) string {
	if names := []string{"none", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"}; n < len(names) {
		return names[n]
	}
	return strconv.Itoa(n)
}
