package entry

import (
	"bytes"
	"slices"
	"testing"

	"github.com/warrenmq/warren/internal/backref"
)

func batchOfBodies(bodies ...[]byte) []byte {
	var b Builder
	for _, body := range bodies {
		b.Add(&Publish{})
		b.AddBody(body)
	}
	return b.Seal(Header{Lane: Lane{Origin: Origin{Node: 1}}, First: 1})
}

func TestLargeBodiesAndStretchesOfSmallOnesAreFound(t *testing.T) {
	small := make([]byte, backref.MinBodyBytes-1)
	a, b := bytes.Repeat([]byte("a"), backref.MinBodyBytes), bytes.Repeat([]byte("b"), 9000)
	check := func(find backref.Finder, data []byte, want ...[]byte) {
		t.Helper()
		var got [][]byte
		find(data, func(start, end int) { got = append(got, data[start:end]) })
		if !slices.EqualFunc(got, want, bytes.Equal) {
			t.Errorf("found %d bodies, want %d others", len(got), len(want))
		}
	}
	data := Encode(1, batchOfBodies(small, a, small), batchOfBodies(), batchOfBodies(b, a))
	check(FindBodies, data, a, b, a)
	check(FindBodies, Trim(data, []byte{0b1001}), b)
	check(FindBatchBodies, batchOfBodies(b, small, a), b, a)
	two := slices.Concat(small, small)
	check(FindBatchBodies, batchOfBodies(small, small, a, small, small), two, a, two)
}

func FuzzFindBodies(f *testing.F) {
	batch := batchOfBodies([]byte("small"), make([]byte, backref.MinBodyBytes), make([]byte, backref.MinBodyBytes))
	f.Add(batch)
	f.Add(Encode(1, batch, batch))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, find := range []backref.Finder{FindBodies, FindBatchBodies} {
			done := 0
			find(data, func(start, end int) {
				if start < done || end-start < backref.MinBodyBytes || end > len(data) {
					t.Fatalf("a body from %d to %d, after %d of %d bytes", start, end, done, len(data))
				}
				done = end
			})
		}
	})
}
