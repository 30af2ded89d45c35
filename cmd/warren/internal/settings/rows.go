package settings

import (
	"strings"

	"github.com/spf13/pflag"
)

// Rows makes a flag's value of a table. Each use of the flag adds rows, one for each line that is
// neither empty nor a comment, so that one variable can hold them all. Commas mean nothing.
func Rows(list *[]string) pflag.Value { return (*rows)(list) }

type rows []string

func (r *rows) Type() string       { return "rows" }
func (r *rows) String() string     { return strings.Join(*r, "; ") }
func (r *rows) GetSlice() []string { return *r }

func (r *rows) Set(text string) error {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line != "" && line[0] != '#' {
			*r = append(*r, line)
		}
	}
	return nil
}

// Append and Replace make it a pflag.SliceValue, for which the configuration file may have a list.
func (r *rows) Append(text string) error { return r.Set(text) }

func (r *rows) Replace(list []string) error {
	*r = nil
	return r.Set(strings.Join(list, "\n"))
}
