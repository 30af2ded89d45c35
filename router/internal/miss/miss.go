// Package miss measures how near a binding came to matching a message, and says why it did not.
// It is given only bindings that routing has passed over.
package miss

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/warrenmq/warren/internal/field"
)

// A Miss compares one binding with the message. Its sentence is made only for the few that are shown.
type Miss struct {
	Distance int
	Why      func() string
}

// What each kind of fault adds to a distance. The likelier it is a slip, the less.
const (
	slip      = 1 // of case, white space or type
	typo      = 2
	gap       = 4 // a word too many or too few
	unrelated = 7 // less than two gaps, so that another word is not taken for them
)

// A Message is what routing reads. It is not safe for concurrent use.
type Message struct {
	keys    []key
	headers field.Table
	costs   []int // scratch work of align
}

type key struct {
	text  string
	words []string
	name  string // as sentences call it
	role  string // the same where its text follows
}

// Of takes the routing key followed by those of CC and BCC, and the headers.
func Of(keys [][]byte, headers field.Table) *Message {
	m := &Message{headers: headers}
	for i, text := range keys {
		k := key{string(text), words(string(text)), "the key", "the key"}
		if i > 0 {
			k.name, k.role = "the CC or BCC key "+show(k.text), "a CC or BCC key"
		}
		m.keys = append(m.keys, k)
	}
	return m
}

// nearestKey scores a binding's key against each of the message's keys. A tie goes to the longer common prefix.
func (m *Message) nearestKey(bound string, score func(*key) Miss) Miss {
	best := Miss{Distance: math.MaxInt}
	for i := range m.keys {
		k, common := &m.keys[i], 0
		for common < min(len(bound), len(k.text)) && bound[common] == k.text[common] {
			common++
		}
		next := score(k)
		next.Distance = next.Distance<<8 - common
		if next.Distance < best.Distance {
			best = next
		}
	}
	return best
}

// Direct scores a binding of a direct exchange.
func (m *Message) Direct(bound string) Miss {
	return m.nearestKey(bound, func(k *key) Miss {
		if strings.ContainsAny(bound, "*#") && m.align(words(bound), k.words) == 0 {
			return Miss{slip, func() string { return show(bound) + " is taken literally: only a topic exchange has wildcards" }}
		}
		distance, how := compare(bound, k.text)
		return Miss{distance, func() string {
			return fmt.Sprintf("it takes exactly %s; %s is %s%s", show(bound), k.role, show(k.text), how)
		}}
	})
}

// compare returns the distance between two texts, and a clause to follow the second.
func compare(want, have string) (distance int, how string) {
	if want == have {
		return 0, ""
	}
	bareWant, bareHave := strings.TrimFunc(want, invisible), strings.TrimFunc(have, invisible)
	edits := min(2, max(len(want), len(have))/3) // two turn "eu" into "us"
	switch {
	case bareWant == bareHave:
		return slip, ", which differs in white space"
	case strings.EqualFold(want, have):
		return slip, ", which differs in case"
	case strings.EqualFold(bareWant, bareHave):
		return 2 * slip, ", which differs in case and white space"
	case max(len(want)-len(have), len(have)-len(want)) <= edits && near(want, have, edits):
		return typo, ", which looks like a typo"
	}
	return unrelated, ""
}

// near counts two letters that have changed places as one edit.
func near(a, b string, edits int) bool {
	if edits == 0 || len(a) > math.MaxUint8 { // a header's value may be long
		return false
	}
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	swapped := len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0] && a[2:] == b[2:]
	return swapped || levenshtein.ComputeDistance(a, b) <= edits
}

// invisible covers white space, and the marks of no width that come along when text is pasted.
func invisible(r rune) bool { return r == ' ' || !strconv.IsPrint(r) }

// show quotes a text, with escapes for what cannot be seen.
func show(text string) string {
	if text == "" {
		return "empty"
	}
	quoted := fmt.Sprintf("%.80q", text)
	return "`" + strings.NewReplacer(`\"`, `"`, `\\`, `\`).Replace(quoted[1:len(quoted)-1]) + "`"
}
