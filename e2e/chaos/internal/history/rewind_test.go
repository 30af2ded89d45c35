package history

import "testing"

func rewound() *History {
	h := sound()
	h.Rewind = &Rewind{Queue: "q"}
	for _, d := range h.Deliveries {
		h.Rewind.Copies = append(h.Rewind.Copies, Delivery{ID: d.ID, Checksum: d.Checksum, Redelivered: true})
	}
	return h
}

func TestRewind(t *testing.T) {
	checkCases(t, rewound, []testCase{
		{"it copies what was consumed", func(*History) {}, ""},
		{"it misses one", func(h *History) { h.Rewind.Copies = h.Rewind.Copies[1:] }, WrongRewind},
		{"that has given way", func(h *History) { h.Rewind.Copies, h.Rewind.GaveWay = h.Rewind.Copies[1:], true }, ""},
		{"a later one has given way before it", func(h *History) { h.Rewind.Copies, h.Rewind.GaveWay = h.Rewind.Copies[:2], true }, WrongRewind},
		{"it copies one twice", func(h *History) { h.Rewind.Copies = append(h.Rewind.Copies, h.Rewind.Copies[2]) }, WrongRewind},
		{"it copies one that never was visible", func(h *History) { h.answer(Abandoned, 0); h.lose(0) }, WrongRewind},
		{"two change places", func(h *History) { c := h.Rewind.Copies; c[0], c[1] = c[1], c[0] }, WrongRewind},
		{"a body changes", func(h *History) { h.Rewind.Copies[0].Checksum++ }, WrongRewind},
		{"a copy is not flagged", func(h *History) { h.Rewind.Copies[0].Redelivered = false }, WrongRewind},
	})
}
