package listing

import (
	"slices"
	"strings"
)

// maxSearchBytes bounds the work of a search, which reads each item's text once for each word.
const maxSearchBytes = 1024

// A Searchable item shows more text than its key and its aliases.
type Searchable interface{ Texts() []string }

// A Labeled item has a few words for how it is doing. A search finds them, and the order "state_label" groups by them.
type Labeled interface{ StateLabel() string }

// Search keeps the items whose text has every word of the parameter "search", in any case. The vhost counts
// only in a list that spans vhosts, as it would match all of any other.
func (l *List[T]) Search(spansVhosts bool) {
	if len(l.words) == 0 {
		return
	}
	l.Items = slices.DeleteFunc(l.Items, func(item T) bool {
		text := textOf(item, spansVhosts)
		return slices.ContainsFunc(l.words, func(word string) bool { return !strings.Contains(text, word) })
	})
}

func textOf(item Item, withVhost bool) string {
	vhost, name := item.Key()
	texts := []string{name}
	if withVhost {
		texts = append(texts, vhost)
	}
	if aliased, ok := item.(Aliased); ok {
		texts = append(texts, aliased.Aliases()...)
	}
	if searchable, ok := item.(Searchable); ok {
		texts = append(texts, searchable.Texts()...)
	}
	if labeled, ok := item.(Labeled); ok {
		texts = append(texts, labeled.StateLabel())
	}
	// The console puts the same mark between an item's traits, so a search for all of them finds it.
	return strings.ToLower(strings.Join(texts, " · "))
}
