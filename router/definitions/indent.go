package definitions

import (
	"bytes"

	"github.com/warrenmq/warren/internal/field"
)

// maxIndentDepth reaches the keys of an operator policy's definition. What lies deeper stays on one line.
// Indented, a value nested 64 deep would grow to 64 times its size, and the file past MaxBytes.
const maxIndentDepth = 5

// indent lays out compact JSON, with two spaces for each level.
func indent(compact []byte) []byte {
	var out bytes.Buffer
	depth, copied := 0, 0
	breakLineAt := func(offset int) {
		out.Write(compact[copied:offset])
		copied = offset
		out.WriteByte('\n')
		for range depth {
			out.WriteString("  ")
		}
	}
	for i, mark := range field.JSONPunctuation(compact) {
		switch mark {
		case '{', '[':
			depth++
			if empty := compact[i+1] == '}' || compact[i+1] == ']'; depth <= maxIndentDepth && !empty {
				breakLineAt(i + 1)
			}
		case '}', ']':
			depth--
			if empty := compact[i-1] == '{' || compact[i-1] == '['; depth < maxIndentDepth && !empty {
				breakLineAt(i)
			}
		case ',':
			if depth <= maxIndentDepth {
				breakLineAt(i + 1)
			}
		case ':':
			out.Write(compact[copied : i+1])
			copied = i + 1
			out.WriteByte(' ')
		}
	}
	out.Write(compact[copied:])
	out.WriteByte('\n')
	return out.Bytes()
}
