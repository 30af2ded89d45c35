package listing

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/pattern"
)

type depth struct {
	Count int     `json:"count"`
	Rate  float64 `json:"rate"`
}

type item struct {
	Vhost string  `json:"vhost"`
	Name  string  `json:"name"`
	Depth *depth  `json:"depth,omitempty"`
	Parts []depth `json:"parts,omitempty"`
}

func (i item) Key() (string, string) { return i.Vhost, i.Name }
func (i item) Texts() []string       { return []string{fmt.Sprint(len(i.Parts), " Parts")} }

func (i item) StateLabel() string {
	if i.Depth == nil {
		return "down"
	}
	return "running"
}

func answer(query string) (string, error) {
	values, _ := url.ParseQuery(query)
	list, err := Filter(values, []item{
		{"y", "a", &depth{10, 0.5}, nil},
		{"x", "C.c", &depth{9, 2}, []depth{{1, 1}, {2, 2}}},
		{"x", `b"`, nil, nil},
	})
	if err == nil {
		list.Search(!values.Has("vhost"))
		err = list.Arrange()
	}
	if err != nil {
		return "", err
	}
	encoded, err := list.Encode(ParseColumns(values.Get("columns")))
	return string(encoded), err
}

func TestQueries(t *testing.T) {
	for query, want := range map[string]string{
		"columns=name":                                    `[{"name":"C.c"},{"name":"b\""},{"name":"a"}]`,
		"columns=name&name=a":                             `[{"name":"C.c"},{"name":"b\""},{"name":"a"}]`,
		"columns=name&sort=name&sort_reverse=true":        `[{"name":"b\""},{"name":"a"},{"name":"C.c"}]`,
		"columns=name&sort=depth.count":                   `[{"name":"b\""},{"name":"C.c"},{"name":"a"}]`,
		"columns=name&sort=d*.count":                      `[{"name":"C.c"},{"name":"b\""},{"name":"a"}]`,
		"columns=depth.rate,parts.count,absent,name.part": `[{"name":"C.c","depth":{"rate":2},"parts":[{"count":1},{"count":2}]},{"name":"b\""},{"name":"a","depth":{"rate":0.5}}]`,
		"columns=depth,depth.rate":                        `[{"depth":{"count":9,"rate":2}},{},{"depth":{"count":10,"rate":0.5}}]`,
		"columns=name&page=2&page_size=2":                 `{"page":2,"page_size":2,"page_count":2,"item_count":1,"filtered_count":3,"total_count":3,"items":[{"name":"a"}]}`,
		"columns=name&page=1&name=c.":                     `{"page":1,"page_size":100,"page_count":1,"item_count":1,"filtered_count":1,"total_count":3,"items":[{"name":"C.c"}]}`,
		"page=1&name=^(?![abc])&use_regex=true":           `{"page":1,"page_size":100,"page_count":0,"item_count":0,"filtered_count":0,"total_count":3,"items":[]}`,
	} {
		if got, err := answer(query); got != want || err != nil {
			t.Errorf("%s:\n got %s, %v\nwant %s", query, got, err, want)
		}
	}
}

func TestSearchAndOrderGoByWhatIsShown(t *testing.T) {
	for query, want := range map[string]string{
		"search=+c.C+":                    `[{"name":"C.c"}]`,
		"search=+":                        `[{"name":"C.c"},{"name":"b\""},{"name":"a"}]`,
		"search=DOWN":                     `[{"name":"b\""}]`,
		"search=running+0+parts":          `[{"name":"a"}]`,
		"search=y":                        `[{"name":"a"}]`,
		"search=y&vhost=y":                `[]`,
		"sort_ignore_case=true":           `[{"name":"b\""},{"name":"C.c"},{"name":"a"}]`,
		"sort_ignore_case=true&sort=name": `[{"name":"a"},{"name":"b\""},{"name":"C.c"}]`,
		"sort=state_label":                `[{"name":"b\""},{"name":"C.c"},{"name":"a"}]`,
		"page=1&name=down":                `{"page":1,"page_size":100,"page_count":0,"item_count":0,"filtered_count":0,"total_count":3,"items":[]}`,
	} {
		if got, err := answer("columns=name&" + query); got != want || err != nil {
			t.Errorf("%s:\n got %s, %v\nwant %s", query, got, err, want)
		}
	}
}

func TestBadQueriesNameTheCause(t *testing.T) {
	for query, want := range map[string]string{
		"page=0": "page must be",
		"search=" + strings.Repeat("a", maxSearchBytes+1): "the limit is 1024",
		"page=one":                     "page must be",
		"page=1&page_size=501":         "from 1 to 500",
		"page=9223372036854775807":     "out of range",
		"page=1&name=(&use_regex=true": "not a valid",
		"page=1&name=" + strings.Repeat("a", pattern.MaxBytes): "limit",
	} {
		if _, err := answer(query); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50s: got %v, want %q in it", query, err, want)
		}
	}
}

func FuzzQuery(f *testing.F) {
	f.Add("columns=name,parts.count&sort=depth.rate&page=1&page_size=2&name=.&use_regex=true")
	f.Add("search=running+x&sort=state_label&sort_ignore_case=true")
	f.Fuzz(func(t *testing.T, query string) {
		if got, err := answer(query); err == nil && !json.Valid([]byte(got)) {
			t.Fatalf("not JSON: %s", got)
		}
	})
}
