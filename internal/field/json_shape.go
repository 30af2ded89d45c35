package field

import "iter"

// A JSONShape says what a JSON text will cost to decode, which its length does not.
type JSONShape struct {
	// Containers counts objects and arrays, and Values all that is in them, containers too.
	Containers, Values int
	// Depth is how deep containers nest.
	Depth int
}

// MeasureJSON takes no memory, and does not check the syntax. It counts an empty container as holding one value.
func MeasureJSON(text []byte) (shape JSONShape) {
	depth := 0
	for _, mark := range JSONPunctuation(text) {
		switch mark {
		case '{', '[':
			depth++
			shape.Containers++
			shape.Values++
			shape.Depth = max(shape.Depth, depth)
		case '}', ']':
			depth--
		case ',':
			shape.Values++
		}
	}
	return shape
}

// JSONPunctuation yields the braces, brackets, commas and colons that are outside strings, with their offsets.
func JSONPunctuation(text []byte) iter.Seq2[int, byte] {
	return func(yield func(int, byte) bool) {
		inString := false
		for i := 0; i < len(text); i++ {
			switch mark := text[i]; mark {
			case '"':
				inString = !inString
			case '\\':
				i++
			case '{', '}', '[', ']', ',', ':':
				if !inString && !yield(i, mark) {
					return
				}
			}
		}
	}
}
