package listing

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// byStateLabel is the order of Labeled items by their labels.
const byStateLabel = "state_label"

// A sortKey is what an item is ordered by, the weightiest first.
type sortKey struct {
	field gjson.Result
	// A folded text comes before the exact one, which keeps apart those that differ only in case.
	foldedVhost, vhost, foldedName, name string
	at                                   int
}

func (a *sortKey) compare(b *sortKey) int {
	switch {
	case a.field.Less(b.field, true):
		return -1
	case b.field.Less(a.field, true):
		return 1
	}
	return cmp.Or(
		strings.Compare(a.foldedVhost, b.foldedVhost), strings.Compare(a.vhost, b.vhost),
		strings.Compare(a.foldedName, b.foldedName), strings.Compare(a.name, b.name), a.at-b.at,
	)
}

func (l *List[T]) sortKeyOf(at int) (*sortKey, error) {
	item, key := Item(l.Items[at]), &sortKey{at: at}
	key.vhost, key.name = item.Key()
	if labeled, ok := item.(Labeled); ok && l.sort == byStateLabel {
		key.field = gjson.Result{Type: gjson.String, Str: labeled.StateLabel()}
	} else if l.sort != "" {
		encoded, err := json.Marshal(item)
		if err != nil {
			return nil, err
		}
		key.field = gjson.GetBytes(encoded, l.sort)
	}
	if l.ignoreCase {
		key.field.Str, key.foldedVhost, key.foldedName = strings.ToLower(key.field.Str), strings.ToLower(key.vhost), strings.ToLower(key.name)
	}
	return key, nil
}

func (l *List[T]) order() (err error) {
	keys := make([]*sortKey, len(l.Items))
	for i := range keys {
		if keys[i], err = l.sortKeyOf(i); err != nil {
			return err
		}
	}
	slices.SortFunc(keys, (*sortKey).compare)
	if l.reverse {
		slices.Reverse(keys)
	}
	unsorted := slices.Clone(l.Items)
	for i, key := range keys {
		l.Items[i] = unsorted[key.at]
	}
	return nil
}
