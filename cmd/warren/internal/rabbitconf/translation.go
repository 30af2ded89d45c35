package rabbitconf

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// An entry is a key with its value, or a variable.
type entry struct {
	Source
	value string
	order int  // in which it was read
	taken bool // by a section
}

// A translation is a Setup in the making.
type translation struct {
	Options
	Setup

	entries       map[string]*entry // by key. A later one has replaced an earlier one
	count         int               // of all that were added
	asked         []string          // the keys that sections have looked for, one of which a misspelt key may mean
	fileVariables map[string]string // from rabbitmq-env.conf
	variablesPath string
	cookie        *entry            // from the arguments for Erlang
	plugins       map[string]Source // those that are enabled
}

func (t *translation) add(source Source, value string) {
	t.count++
	t.entries[source.Key] = &entry{Source: source, value: value, order: t.count}
}

// matching returns the entries whose keys match a pattern, in which * stands for any text, in the order of reading.
func (t *translation) matching(pattern string) []*entry {
	found := slices.DeleteFunc(slices.Collect(maps.Values(t.entries)), func(e *entry) bool { return !matches(pattern, e.Key) })
	slices.SortFunc(found, func(a, b *entry) int { return cmp.Compare(a.order, b.order) })
	return found
}

func matches(pattern, key string) bool {
	matched, _ := path.Match(pattern, key) // the patterns are constants
	return matched
}

// first returns the first entry that matches, or nil, and does not take it.
func (t *translation) first(pattern string) *entry { return cmp.Or(t.matching(pattern)...) }

// take returns the entry of a key, or nil. The caller now answers for it.
func (t *translation) take(key string) *entry {
	t.asked = append(t.asked, key)
	e := t.entries[key]
	if e != nil {
		e.taken = true
	}
	return e
}

// takeList takes the keys that have one more word after prefix, such as listeners.tcp.1 and listeners.tcp.local.
func (t *translation) takeList(prefix string) (list []*entry) {
	t.asked = append(t.asked, prefix+".1", prefix+".default")
	for _, e := range t.matching(prefix + ".*") {
		if rest := strings.ReplaceAll(e.Key[len(prefix)+1:], `\.`, ""); !strings.Contains(rest, ".") {
			e.taken = true
			list = append(list, e)
		}
	}
	return list
}

// itemName is the last word of a key in a list.
func itemName(prefix string, e *entry) string {
	return strings.ReplaceAll(e.Key[len(prefix)+1:], `\.`, ".")
}

func (t *translation) owns(flags ...string) bool {
	return slices.ContainsFunc(flags, func(flag string) bool { return slices.Contains(t.Own, flag) })
}

// setting returns what a section has set a flag to, or nil.
func (t *translation) setting(flag string) *Setting {
	if i := slices.IndexFunc(t.Settings, func(s Setting) bool { return s.Flag == flag }); i >= 0 {
		return &t.Settings[i]
	}
	return nil
}

// isSet reports whether any of the flags is set, by Warren's own settings or by a section, and not to false by the latter.
func (t *translation) isSet(flags ...string) bool {
	return t.owns(flags...) || slices.ContainsFunc(flags, func(flag string) bool {
		s := t.setting(flag)
		return s != nil && s.Value != "false"
	})
}

// set gives a flag its value, unless Warren's own settings have that flag, or one of the rivals that settle the same thing.
func (t *translation) set(e *entry, flag, value string, rivals ...string) {
	for _, own := range append([]string{flag}, rivals...) {
		if t.owns(own) {
			t.ignore(e, "Warren's own setting %s wins", own)
			return
		}
	}
	t.Settings = append(t.Settings, Setting{e.Source, flag, value})
}

// imply is set for what follows from an entry without being written in it.
func (t *translation) imply(e *entry, flag, value string) {
	if !t.owns(flag) {
		t.set(e, flag, value)
	}
}

// pass gives a flag the value of a key as it stands. It returns the entry, or nil if there is none.
func (t *translation) pass(key, flag string) *entry {
	e := t.take(key)
	if e != nil {
		t.set(e, flag, t.text(e))
	}
	return e
}

func (t *translation) ignore(e *entry, reason string, args ...any) {
	note(&t.Ignored, e.Source, reason, args...)
}

func (t *translation) warn(e *entry, reason string, args ...any) {
	note(&t.Warnings, e.Source, reason, args...)
}

func (t *translation) refuse(e *entry, reason string, args ...any) {
	note(&t.Faults, e.Source, reason, args...)
}

// maxNotes bounds each list of notes. A file that is no configuration at all has a fault in every line.
const maxNotes = 200

// note adds to a list what is not in it yet.
func note(list *[]Note, source Source, reason string, args ...any) {
	if n := (Note{source, fmt.Sprintf(reason, args...)}); len(*list) < maxNotes && !slices.Contains(*list, n) {
		*list = append(*list, n)
	}
}
