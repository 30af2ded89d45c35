package wire

import (
	"bytes"
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"
)

// cutAll decodes data that must be one value.
func cutAll(t *testing.T, data []byte) Value {
	t.Helper()
	v, rest, err := Cut(data)
	if err != nil || len(rest) > 0 {
		t.Fatalf("% x: error %v, and %d bytes left", data, err, len(rest))
	}
	return v
}

// plain gives a value in a form that does not depend on its encoding.
func plain(v Value) []any {
	described := []any{v.Kind().String()}
	if n, ok := v.Uint(); ok {
		return append(described, n)
	} else if n, ok := v.Int(); ok {
		return append(described, n)
	} else if b, ok := v.Bool(); ok {
		return append(described, b)
	} else if v.Kind() < ListKind {
		return append(described, string(v.Bytes()))
	}
	for item := range v.Items() {
		described = append(described, plain(item))
	}
	return described
}

func TestValuesAgreeWithAnotherCodec(t *testing.T) {
	long := strings.Repeat("é", 200)
	for _, c := range []struct {
		ours   Value
		theirs any
	}{
		{Bool(true), true}, {Bool(false), false},
		{Ubyte(200), uint8(200)}, {Ushort(60000), uint16(60000)},
		{Uint(0), uint32(0)}, {Uint(255), uint32(255)}, {Uint(math.MaxUint32), uint32(math.MaxUint32)},
		{Ulong(0), uint64(0)}, {Ulong(7), uint64(7)}, {Ulong(math.MaxUint64), uint64(math.MaxUint64)},
		{Byte(-128), int8(-128)}, {Short(-300), int16(-300)},
		{Int(-1), int32(-1)}, {Int(math.MinInt32), int32(math.MinInt32)},
		{Long(-1), int64(-1)}, {Long(math.MinInt64), int64(math.MinInt64)},
		{Float(1.5), float32(1.5)}, {Double(-2.25), -2.25},
		{Timestamp(1234567), time.UnixMilli(1234567)}, {UUID([16]byte{1, 15: 2}), amqp.UUID{1, 15: 2}},
		{Binary([]byte{0, 255}), []byte{0, 255}}, {Binary([]byte(long)), []byte(long)},
		{String("a"), "a"}, {String(long), long},
		{List(), []any(nil)}, {List(Long(1), Value{}, List(String(long))), []any{int64(1), nil, []any{long}}},
		{Strings("a", long), []string{"a", long}},
		{Map{{String("k"), Bool(true)}}.Value(), map[string]any{"k": true}},
		{Map{{String("k"), String(long)}}.Value(), map[string]any{"k": long}},
	} {
		var m amqp.Message
		if err := m.UnmarshalBinary(c.ours.Append(AppendDescriptor(nil, ValueCode))); err != nil {
			t.Fatalf("%v: %v", c.theirs, err)
		}
		if !reflect.DeepEqual(m.Value, c.theirs) {
			t.Errorf("it reads %#v as %#v", c.theirs, m.Value)
		}
		data, err := (&amqp.Message{Value: c.theirs}).MarshalBinary()
		if err != nil {
			t.Fatal(err)
		}
		if v := cutAll(t, data); v.Descriptor() != ValueCode || !reflect.DeepEqual(plain(v), plain(c.ours)) {
			t.Errorf("its %#v is read as %v", c.theirs, plain(v))
		}
	}
}

func TestCompoundsOfEverySizeAroundTheWideningKeepTheirContents(t *testing.T) {
	for size := 245; size < 265; size++ {
		b := BeginCompound([]byte("before"))
		for range size {
			b = AppendNull(b)
		}
		if v := cutAll(t, EndList(b, 6, size)[6:]); v.Len() != size {
			t.Errorf("a list of %d has %d", size, v.Len())
		}
	}
}

func TestDescriptorIsFoundByNumberOrName(t *testing.T) {
	for _, descriptor := range []Value{Ulong(0x24), Symbol("amqp:accepted:list")} {
		if v := cutAll(t, Described(descriptor, List()).Append(nil)); v.Descriptor() != AcceptedCode {
			t.Errorf("%v gives %s", plain(descriptor), v.Descriptor())
		}
	}
	if v := Described(Symbol("other"), Value{}); v.Descriptor() != NoDescriptor || v.IsNull() || !v.DescribedBy().Is("other") {
		t.Errorf("an unknown name gives %s", v.Type())
	}
}

func TestItemsOfAnArrayShareItsConstructor(t *testing.T) {
	v := cutAll(t, []byte("\xe0\x07\x02\x00\x53\x77\x54\x05\xfb"))
	var got []int64
	for item := range v.Items() {
		n, _ := cutAll(t, item.Append(nil)).Int()
		if got = append(got, n); item.Descriptor() != ValueCode {
			t.Errorf("an item is %s", item.Type())
		}
	}
	if !slices.Equal(got, []int64{5, -5}) {
		t.Errorf("got %v", got)
	}
	maps := cutAll(t, Maps(Map{Named("a", Long(1))}, Map{Named("a", Long(2))}).Append(nil))
	if n, _ := slices.Collect(maps.Items())[1].Get("a").Int(); n != 2 {
		t.Errorf("an array of maps is %v", plain(maps))
	}
}

func nested(depth int) []byte {
	v := List(Value{})
	for range depth - 1 {
		v = List(v)
	}
	return v.Append(nil)
}

var malformedValues = map[string]struct{ data, cause string }{
	"nothing":                     {"", "ends in the middle"},
	"an unknown code":             {"\x57\x00", "format code 0x57"},
	"a short integer":             {"\x71\x00", "ends in the middle"},
	"4 GiB of string":             {"\xb1\xff\xff\xff\xffa", "ends in the middle"},
	"a list without its count":    {"\xd0\x00\x00\x00\x01\x00", "ends in the middle"},
	"4 billion items":             {"\xd0\x00\x00\x00\x05\xff\xff\xff\xff\x40", "ends in the middle"},
	"4 billion items of no width": {"\xf0\x00\x00\x00\x05\xff\xff\xff\xff\x40", "no width"},
	"more items than counted":     {"\xc0\x03\x01\x40\x40", "follow the last item"},
	"half an entry":               {"\xc1\x02\x01\x40", "key without a value"},
	"only a descriptor":           {"\x00\x53\x10", "ends in the middle"},
	"a described descriptor":      {"\x00\x00\x44\x44\x40", "descriptor"},
	"endless descriptors":         {strings.Repeat("\x00\x44", 1000) + "\x40", "nested"},
	"deep lists":                  {string(nested(MaxDepth + 1)), "nested"},
}

func TestMalformedValuesAreRefusedWithTheirCause(t *testing.T) {
	for name, c := range malformedValues {
		_, _, err := Cut([]byte(c.data))
		if e, ok := errors.AsType[*Error](err); !ok || e.Condition != DecodeError || !strings.Contains(e.Description, c.cause) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	cutAll(t, nested(MaxDepth))
	if v := cutAll(t, []byte("\xe0\x02\xff\x41")); len(slices.Collect(v.Items())) != 255 {
		t.Error("a modest array of items of no width is not read")
	}
}

func TestStringIsAlwaysUTF8(t *testing.T) {
	if got := String("a\xffb").Bytes(); !bytes.Equal(got, []byte("a\uFFFDb")) {
		t.Errorf("got %q", got)
	}
}
