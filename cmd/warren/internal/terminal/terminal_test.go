package terminal

import (
	"errors"
	"strings"
	"testing"
)

func TestEscape(t *testing.T) {
	for text, want := range map[string]string{
		`{"plain": "a\b"} 你好 �`: `{"plain": "a\b"} 你好 �`,
		"\x1b[2J\a\r\n\t\x7f":   `\x1b[2J\a\r\n\t\x7f`,
		"\u009b\u202e\xff\x9b":  `\u009b\u202e\xff\x9b`,
	} {
		if got := Escape(text); got != want {
			t.Errorf("Escape(%q) = %q, want %q", text, got, want)
		}
	}
	if got := OneLine(errors.Join(errors.New("a"), errors.New("b\x1b"))); got != `a; b\x1b` {
		t.Errorf("OneLine gave %q", got)
	}
}

func TestOddNamesKeepToTheirCells(t *testing.T) {
	long := strings.Repeat("x", maxColumnWidth+1)
	rows := [][]string{{"name", "n"}, {"订单", "1"}, {"a\tb\n", "2"}, {"", "3"}, {long, "4"}, {"last", ""}}
	var table, tabs strings.Builder
	if err := errors.Join(Table(&table, rows), Tabs(&tabs, rows)); err != nil {
		t.Fatal(err)
	}
	if want := "name    n\n订单    1\na\\tb\\n  2\n        3\n" + long + "  4\nlast\n"; table.String() != want {
		t.Errorf("got\n%swant\n%s", &table, want)
	}
	if want := "name\tn\n订单\t1\na\\tb\\n\t2\n\t3\n" + long + "\t4\nlast\t\n"; tabs.String() != want {
		t.Errorf("got %q, want %q", &tabs, want)
	}
}
