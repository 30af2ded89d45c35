package router

import (
	"iter"

	"github.com/warrenmq/warren/internal/tree"
)

// VhostsWithOtherLinks yields the vhosts, deleted ones too, whose links may not be those that they had in an older view.
func (v *View) VhostsWithOtherLinks(old *View) iter.Seq[string] {
	return func(yield func(string) bool) {
		for d := range tree.Diff(old.vhosts, v.vhosts) {
			if !yield(d.Key) {
				return
			}
		}
	}
}
