package row

import (
	"slices"
	"strings"
	"testing"
)

var columns = Columns{Single: []string{"a", "b"}, Repeated: []string{"many"}}

func TestParse(t *testing.T) {
	got, err := columns.Parse(` many=cn=x\,y,dc=z	a="say ""hi"" " many=2"`)
	if want := (Row{{"many", `cn=x\,y,dc=z`}, {"a", `say "hi" `}, {"many", `2"`}}); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	for text, want := range map[string]string{
		"a=MQ Admins b=1": "needs double quotes", "c=1": `unknown column "c"`, "a=1 a=2": "twice",
		`a="open`: "closing quote", `a="x"y`: "closing quote", "a= b=1": "no value", `a=""`: "no value",
	} {
		if _, err := columns.Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

// A row that is read means the same when it is written again, and no value can reach into another cell.
func FuzzRow(f *testing.F) {
	f.Add(`a="x ""y""" many=1 many=\`, `" b=1`)
	f.Fuzz(func(t *testing.T, text, value string) {
		r, _ := columns.Parse(text)
		r.Add("many", value)
		if again, err := columns.Parse(r.String()); err != nil || !slices.Equal(again, r) {
			t.Errorf("%q became %q, %v", r, again, err)
		}
	})
}
