package codec

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/iotest"
)

// An order is a format that has grown: level 1 added a field to the items, and level 2 one to the order.
// Where both follow the last item, only their tags tell them apart.
type order struct {
	items  []orderItem
	urgent bool
}

type orderItem struct{ number, weight uint64 }

func (o *order) code(c *Coder, level int) {
	List(c, &o.items, func(i *orderItem) {
		Uint(c, &i.number)
		if level >= 1 {
			Optional(c, 1, &i.weight, func() { Uint(c, &i.weight) })
		}
	})
	if level >= 2 {
		Optional(c, 200, &o.urgent, func() { c.Bool(&o.urgent) })
	}
}

func (o *order) encode(level int) []byte {
	c := Encoder(nil)
	o.code(c, level)
	return c.Encoded()
}

func TestFormatGrowsByOptionalFields(t *testing.T) {
	for _, tc := range []struct {
		order
		level   int // the lowest that can read it
		refusal string
	}{
		{order{items: []orderItem{{0, 0}, {128, 0}, {0, 0}}}, 0, ""},
		{order{items: []orderItem{{0, 7}, {128, 0}}}, 1, "unknown field tag 1"},
		{order{items: []orderItem{{0, 0}, {128, 7}}}, 1, "unknown field tag 1"},
		{order{items: []orderItem{{1, 0}}, urgent: true}, 2, "unknown field tag 200"},
	} {
		data := tc.encode(2)
		if !bytes.Equal(data, tc.encode(tc.level)) {
			t.Errorf("%+v pays for a field that it does not have", tc.order)
		}
		for level := range 3 {
			for _, c := range []*Coder{Decoder(data), StreamDecoder(iotest.OneByteReader(bytes.NewReader(data)))} {
				got := order{urgent: level == 2} // an absent field must overwrite what was there
				got.code(c, level)
				err := c.Input().End()
				if level < tc.level {
					if !errors.Is(err, ErrUnknown) || fmt.Sprint(err) != tc.refusal {
						t.Errorf("%+v at level %d: got %v", tc.order, level, err)
					}
				} else if err != nil || !slices.Equal(got.items, tc.items) || got.urgent != tc.urgent {
					t.Errorf("%+v at level %d: got %+v, %v", tc.order, level, got, err)
				}
			}
		}
	}
}

func TestRepeatedFieldIsRefused(t *testing.T) {
	data := (&order{urgent: true}).encode(2)
	c := Decoder(append(data, data[1:]...))
	new(order).code(c, 2)
	if c.Input().End() == nil {
		t.Error("it was read")
	}
}
