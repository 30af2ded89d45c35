// Package listing shapes a list as RabbitMQ's query parameters ask: it sorts,
// filters by name, cuts pages and picks columns.
//
// Items are typed values. One is encoded only if it is sent, or if the order
// depends on a field other than its name.
package listing

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// Limits of a query.
const (
	defaultPageSize = 100
	maxPageSize     = 500
	maxFilterBytes  = 1024
)

// ErrPageOutOfRange is the error for a page past the last.
var ErrPageOutOfRange = errors.New("page out of range")

// An Item is a JSON object in a list.
type Item interface {
	// Key gives the default order, and the name that a filter sees.
	Key() (vhost, name string)
}

// A Query is what a request asks of a list.
type Query struct {
	sort     string // a gjson path; empty for the default order
	reverse  bool
	page     int // 0 for a plain list
	pageSize int
	filter   *regexp.Regexp
}

// Parse reads a query. As in RabbitMQ, the name filters only together with a page.
func Parse(values url.Values) (q Query, err error) {
	q.reverse = values.Get("sort_reverse") == "true"
	if by := values.Get("sort"); by != "" {
		steps := strings.Split(by, ".")
		for i, step := range steps {
			steps[i] = gjson.Escape(step)
		}
		q.sort = strings.Join(steps, ".")
	}
	if !values.Has("page") {
		return q, nil
	}
	if q.page, err = strconv.Atoi(values.Get("page")); err != nil || q.page < 1 {
		return q, fmt.Errorf("page must be a number from 1 up, not %.40q", values.Get("page"))
	}
	size := cmp.Or(values.Get("page_size"), strconv.Itoa(defaultPageSize))
	if q.pageSize, err = strconv.Atoi(size); err != nil || q.pageSize < 1 || q.pageSize > maxPageSize {
		return q, fmt.Errorf("page_size must be a number from 1 to %d, not %.40q", maxPageSize, size)
	}
	q.filter, err = parseFilter(values.Get("name"), values.Get("use_regex") == "true")
	return q, err
}

func parseFilter(name string, isPattern bool) (*regexp.Regexp, error) {
	switch {
	case name == "":
		return nil, nil
	case len(name) > maxFilterBytes:
		return nil, fmt.Errorf("name is longer than the limit of %d bytes", maxFilterBytes)
	case !isPattern:
		name = regexp.QuoteMeta(name)
	}
	filter, err := regexp.Compile("(?i)" + name)
	if err != nil {
		return nil, fmt.Errorf("name cannot be used as a filter: %w", err)
	}
	return filter, nil
}

// Matches reports whether a name passes the filter.
func (q Query) Matches(name string) bool { return q.filter == nil || q.filter.MatchString(name) }

// A Page is the part of a list that a query selects. Without a page number, that is all of it.
type Page[T Item] struct {
	Items []T
	counts
}

type counts struct {
	Page          int `json:"page"`
	PageSize      int `json:"page_size"`
	PageCount     int `json:"page_count"`
	ItemCount     int `json:"item_count"`
	FilteredCount int `json:"filtered_count"`
	TotalCount    int `json:"total_count"`
}

// Select applies a query to items, whose slice it takes over.
func Select[T Item](q Query, items []T) (Page[T], error) {
	p := Page[T]{counts: counts{Page: q.page, PageSize: q.pageSize, TotalCount: len(items)}}
	items = slices.DeleteFunc(items, func(item T) bool {
		_, name := item.Key()
		return !q.Matches(name)
	})
	if err := order(q, items); err != nil {
		return p, err
	}
	if q.page > 0 {
		p.FilteredCount, p.PageCount = len(items), (len(items)+q.pageSize-1)/q.pageSize
		if q.page > max(1, p.PageCount) {
			return p, fmt.Errorf("%w: page %d of %d", ErrPageOutOfRange, q.page, p.PageCount)
		}
		items = items[(q.page-1)*q.pageSize : min(q.page*q.pageSize, len(items))]
	}
	p.Items, p.ItemCount = items, len(items)
	return p, nil
}

func order[T Item](q Query, items []T) error {
	type entry struct {
		field       gjson.Result
		vhost, name string
		at          int
	}
	entries := make([]*entry, len(items))
	for i, item := range items {
		e := &entry{at: i}
		e.vhost, e.name = item.Key()
		if q.sort != "" {
			encoded, err := json.Marshal(item)
			if err != nil {
				return err
			}
			e.field = gjson.GetBytes(encoded, q.sort)
		}
		entries[i] = e
	}
	slices.SortFunc(entries, func(a, b *entry) int {
		switch {
		case a.field.Less(b.field, true):
			return -1
		case b.field.Less(a.field, true):
			return 1
		}
		return cmp.Or(strings.Compare(a.vhost, b.vhost), strings.Compare(a.name, b.name), a.at-b.at)
	})
	if q.reverse {
		slices.Reverse(entries)
	}
	unsorted := slices.Clone(items)
	for i, e := range entries {
		items[i] = unsorted[e.at]
	}
	return nil
}

// Encode returns the page as JSON: a plain array, or with a page number an object that holds it.
func (p Page[T]) Encode(columns Columns) ([]byte, error) {
	var out []byte
	if p.Page > 0 {
		head, err := json.Marshal(p.counts)
		if err != nil {
			return nil, err
		}
		out = append(head[:len(head)-1], `,"items":`...)
	}
	out = append(out, '[')
	for i, item := range p.Items {
		encoded, err := json.Marshal(item)
		if err != nil {
			return nil, err
		}
		if i > 0 {
			out = append(out, ',')
		}
		out = columns.Append(out, encoded)
	}
	if out = append(out, ']'); p.Page > 0 {
		out = append(out, '}')
	}
	return out, nil
}
