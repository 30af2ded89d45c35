package frame

import (
	"bytes"
	"reflect"
	"strings"
	"testing"

	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/machine"
)

var (
	lane  = entry.Lane{Origin: entry.Origin{Node: 1, Queue: 2}, Incarnation: 3, Epoch: 4}
	large = bytes.Repeat([]byte("large"), 100)

	everyFrame = []Frame{
		&Leading{1}, &Resigned{2},
		&CopyDepth{machine.Depth{Ready: 1}},
		&Depth{machine.Depth{Ready: 1, Unacked: 2, Delayed: 3, Prepared: 4, ParkedFor: [...]uint64{0, 5, 6, 7}, ReadyBytes: 8, StoredBytes: 9}},
		&Attach{lane, 5, true},
		&Commands{Batch: entry.Sealed{Data: large}, OnlyAcks: true},
		&Answer{Lane: lane, Window: 9, Answer: machine.Answer{State: machine.Stalled, Applied: 5, Replies: []machine.Reply{
			{First: 1, Last: 2, Result: machine.Refused, Messages: 3, Consumers: 4, Delivered: 5},
		}}},
		&Poll{lane, 1}, &Polled{lane, 2, true, true, 3, 4},
		&Deliveries{lane, 5, 9, []Delivery{
			{machine.Delivery{Number: 5, Consumer: 1, Message: 2, Offset: 3, Failures: 4, Cost: 6}, large},
			{machine.Delivery{Number: 6}, []byte("small")},
			{machine.Delivery{Number: 7}, large},
			{machine.Delivery{Number: 8}, []byte{}},
		}},
	}
)

func joined(f Frame) []byte { return bytes.Join(Encode(f), nil) }

func TestEveryFrameComesBackOnlyIfWhole(t *testing.T) {
	for _, want := range everyFrame {
		data := joined(want)
		if got, err := Decode(data); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
		for cut := range data {
			if _, err := Decode(data[:cut]); err == nil {
				t.Fatalf("the first %d bytes of a %T were read", cut, want)
			}
		}
		if _, err := Decode(append(data, 0)); err == nil {
			t.Errorf("a %T was read with a byte too many", want)
		}
	}
}

func TestLargeBodyIsNotCopied(t *testing.T) {
	if parts := Encode(&Commands{Batch: entry.Sealed{Data: large}}); &parts[1][0] != &large[0] {
		t.Error("it was copied")
	}
}

func TestFrameInTwoPartsIsTheSameWhereverItIsCut(t *testing.T) {
	var b entry.Builder
	b.Add(&entry.Publish{})
	b.AddShared(large)
	data := joined(&Commands{Batch: b.SealShared(entry.Header{Lane: lane}), OnlyAcks: true})
	for cut := range data {
		f, err := DecodeParts([][]byte{data[:cut], data[cut:]})
		if err != nil || !bytes.Equal(joined(f), data) {
			t.Fatalf("cut at %d, it became %+v, %v", cut, f, err)
		}
		if shares := f.(*Commands).Batch.Shared != nil; shares != (cut == len(data)-len(large)) {
			t.Errorf("cut at %d of %d, it shares its bodies: %t", cut, len(data), shares)
		}
		if _, err := DecodeParts([][]byte{data[:cut], data[cut : len(data)-1]}); err == nil {
			t.Errorf("cut at %d, it was read without its last byte", cut)
		}
	}
}

func TestUnknownFrameIsNamed(t *testing.T) {
	for want, data := range map[string][]byte{"format version 99": {99}, "unknown kind 99": {Version, 99}} {
		if _, err := Decode(data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q in it", err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, frame := range everyFrame {
		f.Add(joined(frame))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		want, err := Decode(data)
		for cut := range min(len(data), 64) {
			got, partsErr := DecodeParts([][]byte{data[:cut], data[cut:]})
			if (partsErr == nil) != (err == nil) || err == nil && !bytes.Equal(joined(got), joined(want)) {
				t.Fatalf("cut at %d it is %+v, %v, and whole %+v, %v", cut, got, partsErr, want, err)
			}
		}
		if err != nil {
			return
		}
		if got, err := Decode(joined(want)); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%+v became %+v, %v", want, got, err)
		}
	})
}
