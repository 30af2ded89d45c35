package codec

import (
	"bytes"
	"errors"
	"math"
	"reflect"
	"slices"
	"testing"
	"testing/iotest"
)

type sample struct {
	small      uint8
	wide       uint64
	signed     int64
	flag       bool
	text, bulk []byte
	fixed      [3]byte
	list       [][]byte
	optional   int64
}

func (s *sample) code(c *Coder) {
	Uint(c, &s.small)
	Uint(c, &s.wide)
	Int(c, &s.signed)
	c.Bool(&s.flag)
	c.Bytes(&s.text)
	c.Bulk(&s.bulk)
	c.Fixed(s.fixed[:])
	List(c, &s.list, c.Bulk)
	Optional(c, 1, &s.optional, func() { Int(c, &s.optional) })
}

func (s *sample) encode() []byte {
	c := Encoder(nil)
	s.code(c)
	return bytes.Join(c.Parts(), nil)
}

func decode(data []byte) (s sample, err error) {
	c := Decoder(data)
	s.code(c)
	return s, c.Input().End()
}

func decodeStream(data []byte) (s sample, err error) {
	c := StreamDecoder(iotest.HalfReader(bytes.NewReader(data)))
	s.code(c)
	return s, c.Input().End()
}

func extreme() sample {
	large := bytes.Repeat([]byte("large"), 60)
	return sample{math.MaxUint8, math.MaxUint64, math.MinInt64, true, []byte("text"), large, [3]byte{1, 2, 3}, [][]byte{large, {}, large, {4}, large}, 0}
}

func TestValuesComeBackOnlyIfWhole(t *testing.T) {
	want := extreme()
	data := want.encode()
	if got, err := decode(data); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	for cut := range data {
		if _, err := decode(data[:cut]); !errors.Is(err, ErrMalformed) {
			t.Fatalf("the first %d bytes: got %v", cut, err)
		}
	}
}

func TestImpossibleValuesAreMalformed(t *testing.T) {
	for name, c := range map[string]struct {
		data []byte
		read func(*Coder)
	}{
		"a number too wide for its type": {AppendUint(nil, 256), func(c *Coder) { Uint(c, new(uint8)) }},
		"a number past 64 bits":          {append(bytes.Repeat([]byte{0xff}, 10), 1), func(c *Coder) { Uint(c, new(uint64)) }},
		"a list longer than its input":   {AppendUint(nil, math.MaxUint64), func(c *Coder) { List(c, new([]int), func(*int) {}) }},
		"a negative length":              {[]byte{1}, func(c *Coder) { c.Input().Take(-1) }},
	} {
		d := Decoder(append(c.data, 7))
		c.read(d)
		if d.Input().Byte() != 0 || d.Input().Err() == nil {
			t.Errorf("%s was read, or the input went on after it", name)
		}
	}
}

func TestAppendingToADecodedSliceLeavesTheInputAlone(t *testing.T) {
	r := NewReader(AppendBytes(AppendBytes(nil, "one"), "two"))
	if first := append(r.Bytes(), "!!!!"...); string(first) != "one!!!!" || r.Text() != "two" {
		t.Error("the input was overwritten")
	}
}

func TestLongValuesComeBackFromAStream(t *testing.T) {
	want := extreme()
	want.text, want.optional = bytes.Repeat([]byte("text"), readBytes), -1
	want.list = slices.Repeat([][]byte{{1}, {2, 3}, {4}}, 30_000)
	got, err := decodeStream(want.encode())
	if err != nil || !reflect.DeepEqual(got, want) || cap(got.list) != len(got.list) {
		t.Errorf("it has changed, or a list of %d has a capacity of %d (error: %v)", len(got.list), cap(got.list), err)
	}
}

func TestLengthInAStreamIsNotTrusted(t *testing.T) {
	data := append(AppendUint(nil, 1<<50), make([]byte, 3*readBytes)...)
	for name, read := range map[string]func(*Coder){
		"a list":   func(c *Coder) { List(c, new([]uint64), func(v *uint64) { Uint(c, v) }) },
		"a string": func(c *Coder) { c.Bytes(new([]byte)) },
	} {
		c := StreamDecoder(bytes.NewReader(data))
		read(c)
		if err := c.Input().Err(); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func FuzzCoder(f *testing.F) {
	seed := extreme()
	f.Add(seed.encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		want, err := decode(data)
		if got, streamErr := decodeStream(data); (err == nil) != (streamErr == nil) || err == nil && !reflect.DeepEqual(got, want) {
			t.Fatalf("from memory: %+v, %v; from a stream: %+v, %v", want, err, got, streamErr)
		}
		if err != nil {
			return
		}
		if got, err := decode(want.encode()); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%+v became %+v, %v", want, got, err)
		}
	})
}
