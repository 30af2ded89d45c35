package field

import (
	"encoding/json"
	"strings"
	"testing"
)

func FuzzMeasureJSON(f *testing.F) {
	for _, seed := range []string{`1`, `[]`, `{"a":[1,2,{"b":"[,\"]\\"}],"c":[[[]]]}`, `"\`, `]]`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		got := MeasureJSON(text)
		if !json.Valid(text) {
			return
		}
		var containers, tokens, depth, deepest int
		decoder := json.NewDecoder(strings.NewReader(string(text)))
		decoder.UseNumber()
		for token, err := decoder.Token(); err == nil; token, err = decoder.Token() {
			switch token {
			case json.Delim('{'), json.Delim('['):
				containers, depth, deepest = containers+1, depth+1, max(deepest, depth+1)
			case json.Delim('}'), json.Delim(']'):
				depth--
			default:
				tokens++
			}
		}
		if got.Containers != containers || got.Depth != deepest || 2*got.Values+1 < tokens {
			t.Errorf("got %+v for %d containers, %d deep, with %d names and scalars", got, containers, deepest, tokens)
		}
	})
}
