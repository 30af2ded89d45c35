package field

import (
	"slices"
	"strings"
)

// An Entry is a named value.
type Entry struct {
	Name  string
	Value Value
}

// A Table keeps its entries in the order given. Where a name repeats, the first counts.
type Table []Entry

// Get returns the value of the given name.
func (t Table) Get(name string) (Value, bool) {
	if i := t.index(name); i >= 0 {
		return t[i].Value, true
	}
	return Value{}, false
}

func (t Table) index(name string) int {
	return slices.IndexFunc(t, func(e Entry) bool { return e.Name == name })
}

// With returns a copy of the table in which name has the given value.
func (t Table) With(name string, v Value) Table {
	t = slices.Clone(t)
	if i := t.index(name); i >= 0 {
		t[i].Value = v
		return t
	}
	return append(t, Entry{name, v})
}

// Merge returns the table with each entry of other added, or put in the place of that of its name. Neither is changed.
func (t Table) Merge(other Table) Table {
	for _, e := range other {
		t = t.With(e.Name, e.Value)
	}
	return t
}

// Without returns a copy of the table that lacks name.
func (t Table) Without(name string) Table {
	return slices.DeleteFunc(slices.Clone(t), func(e Entry) bool { return e.Name == name })
}

// Canonical returns the one form that all equal tables share. Its encoding can serve as a map key.
func (t Table) Canonical() Table {
	t = slices.Clone(t)
	slices.SortStableFunc(t, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	t = slices.CompactFunc(t, func(a, b Entry) bool { return a.Name == b.Name })
	for i := range t {
		t[i].Value = t[i].Value.canonical()
	}
	return t
}

// Equal reports whether the tables have equal values under the same names.
func (t Table) Equal(other Table) bool { return slices.Equal(t.Canonical(), other.Canonical()) }

// String shows the table to a person.
func (t Table) String() string {
	entries := make([]string, len(t))
	for i, e := range t {
		entries[i] = e.Name + ": " + e.Value.String()
	}
	return "{" + strings.Join(entries, ", ") + "}"
}
