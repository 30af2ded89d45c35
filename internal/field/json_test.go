package field_test

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/field"
)

func TestJSONComesBackAsItWent(t *testing.T) {
	const all = `{"z":9007199254740993,"f":1.0,"s":"订\"单","b":true,"v":null,"a":[1,[],{}]}`
	for in, want := range map[string]string{all: all, `[]`: `{}`, `null`: `{}`, `{"a":1,"a":2}`: `{"a":2}`} {
		var table field.Table
		err := json.Unmarshal([]byte(in), &table)
		if out, _ := json.Marshal(table); err != nil || string(out) != want {
			t.Errorf("%s gave %s, %v", in, out, err)
		}
	}
}

func TestJSONOfTypesThatItLacks(t *testing.T) {
	out, err := json.Marshal(field.Array(field.Time(time.Unix(7, 0)), field.Float(math.NaN())))
	if err != nil || string(out) != `[7,"NaN"]` {
		t.Errorf("%s, %v", out, err)
	}
}

func TestJSONThatNoTableCanHold(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat(`{"a":`, depth) + "1" + strings.Repeat("}", depth) }
	var table field.Table
	if err := json.Unmarshal([]byte(nested(field.MaxDepth)), &table); err != nil || field.Check(table.Append(nil)) != nil {
		t.Errorf("the deepest table: %v", err)
	}
	for _, in := range []string{`[1]`, `"a"`, `{"a":1e999}`, `{"a":9223372036854775808}`, `{"` + strings.Repeat("n", 256) + `":1}`, nested(field.MaxDepth + 1)} {
		if json.Unmarshal([]byte(in), &table) == nil {
			t.Errorf("%.40s was accepted", in)
		}
	}
}
