package field

import (
	"bytes"
	"math"
	"testing"
)

var strictest = Dialect{NoShort: true, UnsignedLong: true, NoNonFinite: true, MaxTimestamp: 59, MaxNesting: 2, MaxItems: 3}

func TestDialects(t *testing.T) {
	var void Value
	for _, c := range []struct {
		dialect     Dialect
		given, want Value
	}{
		{Dialect{}, Array(wide('L', 7), String("L")), Array(Int(7), String("L"))},
		{Dialect{}, Value{'s', "\xff\xfe"}, Value{'s', "\xff\xfe"}},
		{strictest, Array(Value{'s', "\xff\xfe"}), Array(Value{'I', "\xff\xff\xff\xfe"})},
		{strictest, Array(Int(-1), wide('L', 7)), Array(wide('L', math.MaxUint64), Int(7))},
		{strictest, Array(wide('T', 59), wide('T', 60)), Array(wide('T', 59), Int(60))},
		{strictest, Array(Float(1.5), Float(math.NaN()), Value{'f', "\x7f\x80\x00\x00"}), Array(Float(1.5), String("NaN"), String("+Inf"))},
		{strictest, Array(void, void, Int(1)), Array(void, void, Int(1))},
		{Dialect{MaxItems: 3}, Array(void, void, void, void), Value{'x', "VVVV"}},
		{Dialect{MaxNesting: 2}, Array(Array(void)), Array(Array(void))},
		{Dialect{MaxNesting: 2}, Array(Array(Array(void))), Array(Array(Value{'x', "V"}))},
	} {
		given, want := Table{{"k", c.given}}.Append(nil), Table{{"k", c.want}}.Append(nil)
		if got := c.dialect.Translate(given); !bytes.Equal(got, want) || c.dialect.Reads(given) != (c.given == c.want) {
			t.Errorf("%+v: %q became %q, want %q; Reads says %v", c.dialect, given, got, want, c.dialect.Reads(given))
		}
	}
}

func FuzzTranslate(f *testing.F) {
	for wire := range wireValues {
		f.Add([]byte("\x01k" + wire))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		given, err := Parse(data)
		if err != nil {
			return
		}
		for _, d := range []Dialect{{}, {MaxNesting: 1}, {MaxItems: 2}, strictest} {
			translated := d.Translate(data)
			got, err := Parse(translated)
			if err != nil || !d.Reads(translated) || d.Reads(data) != bytes.Equal(data, translated) || d == (Dialect{}) && !got.Equal(given) {
				t.Fatalf("%+v: %q became %q: %v", d, data, translated, err)
			}
		}
	})
}
