package linkwire

import "testing"

func TestOnlyAWholeAndValidTicketIsParsed(t *testing.T) {
	valid := Ticket{Series: 1 << 63, Number: Window + 1, Floor: 2}
	data := valid.Append(nil)
	if got, err := ParseTicket(data); got != valid || err != nil {
		t.Fatalf("got %+v, %v", got, err)
	}
	bad := [][]byte{append(valid.Append(nil), 0)}
	for size := range len(data) {
		bad = append(bad, data[:size])
	}
	for _, ticket := range []Ticket{{0, 1, 1}, {1, 1, 0}, {1, 1, 2}, {1, Window + 1, 1}, {1, 1 << 63, 1 << 63}} {
		bad = append(bad, ticket.Append(nil))
	}
	for _, data := range bad {
		if got, err := ParseTicket(data); err == nil {
			t.Errorf("%x is taken for %+v", data, got)
		}
	}
}

func FuzzParseTicket(f *testing.F) {
	f.Add(Ticket{Series: 1, Number: 300, Floor: 2}.Append(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		ticket, err := ParseTicket(data)
		if err != nil {
			return
		}
		encoded := ticket.Append(nil)
		if again, err := ParseTicket(encoded); again != ticket || err != nil || len(encoded) > MaxTicketBytes {
			t.Fatalf("%+v comes back as %+v, %v", ticket, again, err)
		}
	})
}
