package field

import (
	"errors"
	"math"
	"strings"
	"testing"
	"time"
)

// wireValues has a value of every type, with its name and how it is shown.
var wireValues = map[string]string{
	"t\x02":                             "bool true",
	"b\xff":                             "byte -1",
	"B\xff":                             "unsignedbyte 255",
	"s\xff\xfe":                         "short -2",
	"u\xff\xfe":                         "unsignedshort 65534",
	"I\xff\xff\xff\xfd":                 "signedint -3",
	"i\xff\xff\xff\xfd":                 "unsignedint 4294967293",
	"l\x80\x00\x00\x00\x00\x00\x00\x00": "long -9223372036854775808",
	"L\x00\x00\x00\x00\x00\x00\x00\x04": "long 4",
	"f\x3f\xc0\x00\x00":                 "float 1.5",
	"d\x3f\xf8\x00\x00\x00\x00\x00\x00": "double 1.5",
	"D\x02\x00\x00\x00\x96":             "decimal 1.5",
	"T\x00\x00\x00\x00\x00\x00\x00\x3c": "timestamp 1970-01-01T00:01:00Z",
	"V":                                 "void void",
	"S\x00\x00\x00\x02hi":               "longstr hi",
	"x\x00\x00\x00\x02hi":               "binary hi",
	"A\x00\x00\x00\x03b\x01V":           "array [1 void]",
	"F\x00\x00\x00\x04\x01kb\x01":       "table {k: 1}",
}

func wireValue(t *testing.T, wire string) Value {
	t.Helper()
	table, err := Parse([]byte("\x01k" + wire))
	if err != nil {
		t.Fatalf("%q: %v", wire, err)
	}
	return table[0].Value
}

func TestEveryTypeIsReadOnlyIfWholeAndWrittenBackAsItCame(t *testing.T) {
	for wire, want := range wireValues {
		v := wireValue(t, wire)
		if got := v.Type() + " " + v.String(); got != want || string(v.append(nil)) != wire {
			t.Errorf("%q is %s, and is written as %q", wire, got, v.append(nil))
		}
		for cut := 1; cut < 2+len(wire); cut++ {
			if data := ("\x01k" + wire)[:cut]; !errors.Is(Check([]byte(data)), errTruncated) {
				t.Errorf("%q passed", data)
			}
		}
	}
	if err := Check([]byte("\x01kA\x00\x00\x00\x01?")); err == nil || !strings.Contains(err.Error(), "unknown type '?'") {
		t.Errorf("got %v", err)
	}
}

func TestValuesAreEqualByMeaning(t *testing.T) {
	ab, ba := Table{{"a", Int(1)}, {"b", Value{}}}, Table{{"b", wireValue(t, "V")}, {"a", wireValue(t, "B\x01")}, {"a", Int(2)}}
	classes := [][]Value{
		{Int(4), wireValue(t, "b\x04"), wireValue(t, "u\x00\x04"), wireValue(t, "L\x00\x00\x00\x00\x00\x00\x00\x04")},
		{Int(-1), wireValue(t, "b\xff")},
		{Int(255), wireValue(t, "B\xff")},
		{Float(1.5), wireValue(t, "f\x3f\xc0\x00\x00"), wireValue(t, "D\x01\x00\x00\x00\x0f")},
		{String("4"), wireValue(t, "x\x00\x00\x00\x014")},
		{Bool(true), wireValue(t, "t\x02")},
		{Time(time.Unix(4, 0))},
		{Array(Nested(ab), Int(1)), Array(Nested(ba), wireValue(t, "b\x01"))},
		{Array(Int(1), Nested(ab))},
	}
	for i, class := range classes {
		for j, other := range classes {
			for _, v := range class {
				if v.Equal(other[0]) != (i == j) {
					t.Errorf("the %s %s equals the %s %s: %v", v.Type(), v, other[0].Type(), other[0], i != j)
				}
			}
		}
	}
}

func TestChangingATableLeavesTheOldOne(t *testing.T) {
	old := append(make(Table, 0, 4), Entry{"a", Int(1)}, Entry{"b", Int(2)}, Entry{"a", Int(3)})
	changed, longer, shorter := old.With("a", Int(4)), old.With("c", Int(5)), old.Without("a")
	old.With("d", Int(6))
	if got := strings.Join([]string{old.String(), changed.String(), longer.String(), shorter.String()}, " "); got !=
		"{a: 1, b: 2, a: 3} {a: 4, b: 2, a: 3} {a: 1, b: 2, a: 3, c: 5} {b: 2}" {
		t.Errorf("got %s", got)
	}
}

func TestNestingIsBounded(t *testing.T) {
	for _, wrap := range []func(Value) Value{func(v Value) Value { return Array(v) }, func(v Value) Value { return Nested(Table{{"k", v}}) }} {
		var v Value
		for depth := 1; depth <= 2000; depth, v = depth+1, wrap(v) {
			if depth > MaxDepth+1 && depth < 2000 {
				continue
			}
			if err := Check(Table{{"k", v}}.Append(nil)); errors.Is(err, errTooDeep) != (depth > MaxDepth) {
				t.Fatalf("at depth %d: got %v", depth, err)
			}
		}
	}
}

func TestAge(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"30s": 30 * time.Second, "5m": 5 * time.Minute, "2h": 2 * time.Hour, "7D": 7 * day, "1M": 30 * day, "1Y": 365 * day, "999999Y": math.MaxInt64,
		"": 0, "s": 0, "0s": 0, "-1s": 0, "7d": 0, "7": 0, "1.5h": 0,
	} {
		if got, ok := String(text).Age(); got != want || ok != (want != 0) {
			t.Errorf("%q: got %v, %v", text, got, ok)
		}
	}
}

func FuzzParse(f *testing.F) {
	for wire := range wireValues {
		f.Add([]byte("\x01k" + wire + "\x00V"))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		table, err := Parse(data)
		if err != nil {
			return
		}
		if got := table.Append(nil); string(got) != string(data) {
			t.Fatalf("%q became %q", data, got)
		}
		for _, e := range table[:min(len(table), 10)] {
			want, _ := table.Get(e.Name)
			if got, ok := Lookup(data, e.Name); !ok || got != want {
				t.Fatalf("%q is %v in the table, and %v on the wire", e.Name, want, got)
			}
		}
		if canonical, err := Parse(table.Canonical().Append(nil)); err != nil || !canonical.Equal(table) {
			t.Fatalf("%s became %s, %v", table, canonical, err)
		}
	})
}
