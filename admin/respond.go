package admin

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/warrenmq/warren/admin/internal/listing"
)

func sendJSON(w http.ResponseWriter, status int, encoded []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(encoded)))
	w.WriteHeader(status)
	_, _ = w.Write(encoded) // a client that has gone needs no answer
}

func sendFailure(w http.ResponseWriter, r *http.Request, err error) {
	f := asFailure(err)
	if f.status == http.StatusNotFound {
		f = f.inFixedWords(r.Method)
	}
	encoded, _ := json.Marshal(f) // only strings
	sendJSON(w, f.status, encoded)
}

// send answers 200 with one value.
func send[T any](c *call, value T) error { return sendAs(c, http.StatusOK, value) }

func sendAs[T any](c *call, status int, value T) error {
	encoded, err := json.Marshal(value)
	if err == nil {
		sendJSON(c.w, status, c.columns().Append(nil, encoded))
	}
	return err
}

func (c *call) columns() listing.Columns { return listing.ParseColumns(c.query.Get("columns")) }

// wants reports whether the answer is to have any of some fields, which take work to find.
func (c *call) wants(fields ...string) bool {
	columns := c.columns()
	return columns == nil || slices.ContainsFunc(fields, func(name string) bool {
		_, named := columns[name]
		return named
	})
}

// selectPage selects, orders and pages items as the query asks. It has describe fill in what
// other nodes know: for one page alone, unless that decides what is on it.
func selectPage[T listing.Item](c *call, items []T, describe func([]T)) (*listing.List[T], error) {
	list, err := listing.Filter(c.query, items)
	if err != nil {
		return nil, badRequest("%v", err)
	}
	if list.NeedsDetails() {
		describe(list.Items)
	}
	list.Search(c.param("vhost") == nil)
	err = list.Arrange()
	if err == nil && !list.NeedsDetails() {
		describe(list.Items)
	}
	return list, err
}

// sendList answers with items, shaped as the query asks.
func sendList[T listing.Item](c *call, items []T) error {
	list, err := selectPage(c, items, func([]T) {})
	if err != nil {
		return err
	}
	return sendPage(c, list)
}

func sendPage[T listing.Item](c *call, list *listing.List[T]) error {
	encoded, err := list.Encode(c.columns())
	if err == nil {
		sendJSON(c.w, http.StatusOK, encoded)
	}
	return err
}

// done answers 204, unless there is an error.
func (c *call) done(err error) error { return c.put(false, err) }

// put answers 201 if something was created and else 204, unless there is an error.
func (c *call) put(created bool, err error) error {
	switch {
	case err != nil:
	case created:
		c.w.WriteHeader(http.StatusCreated)
	default:
		c.w.WriteHeader(http.StatusNoContent)
	}
	return err
}

// each converts a list. The result is never nil, which JSON would show as null.
func each[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// orNull makes JSON's null of a name that is not set.
func orNull(name string) *string {
	if name == "" {
		return nil
	}
	return &name
}

// milliseconds is 0 for the zero time, which omitempty then leaves out.
func milliseconds(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}
