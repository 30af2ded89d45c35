package entry

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/warrenmq/warren/internal/message"
)

// The builders are used again, as a lane's are, and what they have sealed is compared only at the end.
func TestSharingChangesNoByteOfABatch(t *testing.T) {
	var (
		random           = rand.New(rand.NewPCG(1, 2))
		sharing, copying Builder
		got              []Sealed
		want             [][]byte
	)
	h := Header{Lane: Lane{Origin: Origin{Node: 1}}}
	for h.First = range 200 {
		bodies, shared := random.IntN(4), 0
		for range bodies {
			m := message.Message{Body: bytes.Repeat([]byte{byte(1 + random.IntN(255))}, 1<<random.IntN(19))}
			copying.Add(&Publish{})
			copying.AddMessage(&message.Message{Body: bytes.Clone(m.Body)})
			sharing.Add(&Publish{})
			if random.IntN(2) == 0 {
				sharing.AddShared(m.Append(nil))
				shared++
			} else {
				sharing.AddMessage(&m)
			}
		}
		s := sharing.SealShared(h)
		if (s.Shared != nil) != (bodies == 1 && shared == 1) {
			t.Fatalf("a batch with %d bodies, %d of them shared, shares %d bytes", bodies, shared, len(s.Shared))
		}
		got, want = append(got, s), append(want, copying.Seal(h))
	}
	for i, s := range got {
		if _, err := Check(s); err != nil || s.Len() != len(want[i]) || !bytes.Equal(s.Bytes(), want[i]) {
			t.Fatalf("batch %d differs, or is refused: %v", i, err)
		}
		data := Encode(1, want[i])
		if short := ElideBodies(data, 1); short != nil && !bytes.Equal(RestoreBodies(short, func(Header) Sealed { return s }), data) {
			t.Fatalf("batch %d does not restore its entry", i)
		}
	}
}
