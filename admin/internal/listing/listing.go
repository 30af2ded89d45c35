// Package listing shapes a list as RabbitMQ's query parameters ask: it sorts,
// filters by name, cuts pages and picks columns. For the console it also searches
// all of an item's text, and sorts without regard to case.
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
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/warrenmq/warren/internal/pattern"
	"github.com/warrenmq/warren/internal/timetext"
)

// Limits of a query.
const (
	defaultPageSize = 100
	maxPageSize     = 500
	maxFilterTime   = 2 * time.Second
)

// ErrPageOutOfRange is the error for a page past the last.
var ErrPageOutOfRange = errors.New("page out of range")

// An Item is a JSON object in a list.
type Item interface {
	// Key gives the default order, and the name that a filter sees.
	Key() (vhost, name string)
}

// An Aliased item can be found by more than its name.
type Aliased interface{ Aliases() []string }

// A List is on its way from all items to those that are sent: Filter, Search, Arrange, Encode.
type List[T Item] struct {
	Items []T

	counts     counts // Page is 0 for a plain list
	sort       string // a gjson path; empty for the default order
	reverse    bool
	ignoreCase bool
	words      []string // of the search, in lower case
}

type counts struct {
	Page          int `json:"page"`
	PageSize      int `json:"page_size"`
	PageCount     int `json:"page_count"`
	ItemCount     int `json:"item_count"`
	FilteredCount int `json:"filtered_count"`
	TotalCount    int `json:"total_count"`
}

// Filter reads a query, and keeps the items whose names it selects. It takes over their slice.
// As in RabbitMQ, the name filters only together with a page.
func Filter[T Item](query url.Values, items []T) (l *List[T], err error) {
	l = &List[T]{Items: items, counts: counts{TotalCount: len(items)}, reverse: query.Get("sort_reverse") == "true"}
	steps := strings.Split(query.Get("sort"), ".")
	for i, step := range steps {
		steps[i] = gjson.Escape(step)
	}
	l.sort, l.ignoreCase = strings.Join(steps, "."), query.Get("sort_ignore_case") == "true"
	search := query.Get("search")
	if len(search) > maxSearchBytes {
		return nil, fmt.Errorf("search has %d bytes, and the limit is %d", len(search), maxSearchBytes)
	}
	l.words = strings.Fields(strings.ToLower(search))
	if !query.Has("page") {
		return l, nil
	}
	c := &l.counts
	c.Page, err = strconv.Atoi(query.Get("page"))
	if err != nil || c.Page < 1 {
		return nil, fmt.Errorf("page must be a number from 1 up, not %.40q", query.Get("page"))
	}
	size := cmp.Or(query.Get("page_size"), strconv.Itoa(defaultPageSize))
	c.PageSize, err = strconv.Atoi(size)
	if err != nil || c.PageSize < 1 || c.PageSize > maxPageSize {
		return nil, fmt.Errorf("page_size must be a number from 1 to %d, not %.40q", maxPageSize, size)
	}
	if name := query.Get("name"); name != "" {
		if query.Get("use_regex") != "true" {
			name = regexp.QuoteMeta(name)
		}
		l.Items, err = Matching(pattern.New("(?im)"+name), items, func(item T) string {
			_, name := item.Key()
			if aliased, ok := Item(item).(Aliased); ok {
				return strings.Join(append(aliased.Aliases(), name), "\n")
			}
			return name
		})
	}
	return l, err
}

// Matching keeps the items whose names match a pattern from a request. It takes over their slice.
func Matching[T any](p *pattern.Pattern, items []T, name func(T) string) ([]T, error) {
	if err := p.Check(); err != nil {
		return nil, err
	}
	kept, start := items[:0], time.Now()
	for _, item := range items {
		if matches, err := p.Match(name(item)); err != nil {
			return nil, err
		} else if matches {
			kept = append(kept, item)
		}
		if time.Since(start) > maxFilterTime {
			return nil, fmt.Errorf("the pattern backtracks too much: matching all names may take %s at most", timetext.Duration(maxFilterTime))
		}
	}
	return kept, nil
}

// NeedsDetails reports whether the search or the order depends on more than the items' keys.
func (l *List[T]) NeedsDetails() bool {
	return len(l.words) > 0 || l.sort != "" && l.sort != "name" && l.sort != "vhost"
}

// Arrange puts the items in order, and cuts out the page.
func (l *List[T]) Arrange() error {
	c, count := &l.counts, len(l.Items)
	if err := l.order(); err != nil || c.Page == 0 {
		return err
	}
	c.FilteredCount, c.PageCount = count, (count+c.PageSize-1)/c.PageSize
	if c.Page > max(1, c.PageCount) {
		return fmt.Errorf("%w: page %d of %d", ErrPageOutOfRange, c.Page, c.PageCount)
	}
	l.Items = l.Items[(c.Page-1)*c.PageSize : min(c.Page*c.PageSize, count)]
	c.ItemCount = len(l.Items)
	return nil
}

// Encode returns the items as JSON: a plain array, or with a page number an object that holds one.
func (l *List[T]) Encode(columns Columns) ([]byte, error) {
	var out []byte
	if l.counts.Page > 0 {
		head, err := json.Marshal(l.counts)
		if err != nil {
			return nil, err
		}
		out = append(head[:len(head)-1], `,"items":`...)
	}
	out = append(out, '[')
	for i, item := range l.Items {
		encoded, err := json.Marshal(item)
		if err != nil {
			return nil, err
		}
		if i > 0 {
			out = append(out, ',')
		}
		out = columns.Append(out, encoded)
	}
	out = append(out, ']')
	if l.counts.Page > 0 {
		out = append(out, '}')
	}
	return out, nil
}
