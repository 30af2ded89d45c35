package standbyformat

import (
	"bytes"
	"encoding/hex"
	"reflect"
	"testing"

	"github.com/warrenmq/warren/internal/backupformat"
)

var someChanges = Changes{
	Queue: 1, Next: Cursor{9, 8, 7, 6}, Reached: 5, Remaining: 4, FirstOffset: 3, Targets: []uint64{2}, Forwarded: true, Escaped: true,
	Messages: []Copy{{Number: 9, Published: 10, Message: &backupformat.Message{Properties: []byte{0, 0}, Body: []byte("m")}}},
	Fates:    []Fate{{First: 1, Last: 2, Gone: true}, {First: 3, Last: 3, Parked: "cycle", Died: "expired"}},
}

// The other site may run another release.
const someChangesEncoded = "aa010103a40109020803070406048183090aa20342000004416d0582a30101020203f5a40103020304656379636c650567657870697265640605070408030981020af50bf5"

func TestChangesKeepTheirEncoding(t *testing.T) {
	var b bytes.Buffer
	if err := Write(&b, &someChanges); err != nil || hex.EncodeToString(b.Bytes()) != someChangesEncoded {
		t.Fatalf("%x, %v", b.Bytes(), err)
	}
	got, err := ReadOne[Changes](&b)
	if err != nil || !reflect.DeepEqual(*got, someChanges) || got.Check(Cursor{Through: 8}) != nil {
		t.Fatalf("%+v, %v", got, err)
	}
	if got.Check(Cursor{Through: 9}) == nil {
		t.Error("it takes a message that the standby has been offered before")
	}
}

func FuzzRead(f *testing.F) {
	seed, _ := hex.DecodeString(someChangesEncoded)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		for range Read[Query](bytes.NewReader(data)) {
		}
		for changes, err := range Read[Changes](bytes.NewReader(data)) {
			if err != nil || changes.Check(Cursor{}) != nil {
				continue
			}
			for _, each := range changes.Messages {
				if each.Number > changes.Next.Through || !each.Message.Envelope().Format.Known() {
					t.Fatalf("it takes %+v", each)
				}
			}
		}
	})
}
