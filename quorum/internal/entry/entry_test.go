package entry

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/message"
)

var someLane = Lane{Origin{1, 2}, 3, 4}

// everyCommand has each kind with every field set. Publishes follow one another, since they share memory.
var everyCommand = []Command{
	&Publish{1, Traits{true, true, true, 2, 3, 4, 5, Key{6}, Past{7, true, true, 1, 8}}},
	&Publish{BodyBytes: 2, Traits: Traits{Delay: 1}},
	&Publish{BodyBytes: 3},
	&Settle{Release, 1, 2}, &Credit{1, 2}, &Consume{1, Unlimited, 3, -4, true, StartAge, 5}, &Prefetch{1, 2},
	&Cancel{1}, &Abandon{1, 2}, &Get{1}, &Inspect{}, &Purge{}, &Delete{true, true},
	&Configure{1, Settings{true, true, true, true, 1, 2, 3, 4, 5, 6, 7, RejectPublish, 8, 9, true, true, true, 10, 11, 12, true}},
	&EndLane{someLane}, &Address{1, []Route{{[]Target{{2, true}, {3, false}}, true}, {}}}, &Forwarded{1, 2, true, true},
	&SealPage{1}, &Seek{someLane, 1, 2}, &Mark{}, &Act{Move, 1, true, true, true, true, []ID{2, 3}}, &Halt{1}, &Lose{someLane, 1},
	&ForgetSources{},
}

func fullBatch() []byte {
	var b Builder
	for _, command := range everyCommand {
		if b.Add(command); HasBody(command) {
			b.AddBody([]byte{'b', 'o', 'd', 'y', '0' + byte(b.Bodies())})
		}
	}
	return b.Seal(Header{someLane, 5, 6, true})
}

func TestEveryCommandComesBack(t *testing.T) {
	b, err := Check(fullBatch())
	if err != nil || b.Header != (Header{someLane, 5, 6, true}) || b.Last() != uint64(4+len(everyCommand)) {
		t.Fatalf("got %+v, %v", b, err)
	}
	want := everyCommand
	for command, err := range b.Commands() {
		if err != nil || !reflect.DeepEqual(command, want[0]) {
			t.Errorf("got %+v, %v; want %+v", command, err, want[0])
		}
		want = want[1:]
	}
	for o := opPublish; o.command() != nil; o++ {
		if o.command().op() != o || !slices.ContainsFunc(everyCommand, func(c Command) bool { return c.op() == o }) {
			t.Errorf("command %d has another number, or is not tested", o)
		}
	}
}

func TestCheckRefusesWhatCannotBeApplied(t *testing.T) {
	build := func(f func(*Builder)) []byte {
		var b Builder
		f(&b)
		return b.Seal(Header{})
	}
	whole := fullBatch()
	bad := map[string][]byte{
		"a byte too many":     append(slices.Clone(whole), 0),
		"a missing body":      build(func(b *Builder) { b.Add(&Publish{}) }),
		"a body too many":     build(func(b *Builder) { b.AddBody([]byte("x")) }),
		"an empty body":       build(func(b *Builder) { b.Add(&SealPage{}); b.AddBody(nil) }),
		"an overstated size":  build(func(b *Builder) { b.Add(&Publish{BodyBytes: 9}); b.AddBody([]byte("x")) }),
		"an overstated count": build(func(b *Builder) { b.count++ }),
		"an unknown command":  build(func(b *Builder) { b.Add(&Purge{}); b.commands.Encoded()[0] = 100 }),
		"more bodies than fit an ID": build(func(b *Builder) {
			for range MaxBodies + 1 {
				b.Add(&Publish{})
				b.AddBody([]byte("x"))
			}
		}),
	}
	for name, data := range bad {
		if _, err := Check(data); err == nil {
			t.Errorf("%s passed", name)
		}
	}
	for cut := range whole {
		if _, err := Check(whole[:cut]); err == nil {
			t.Errorf("the first %d bytes passed", cut)
		}
	}
}

func TestBorrowedBodiesAreSealedLikeCopiedOnes(t *testing.T) {
	var borrowing, copying Builder
	for range 2 { // a builder is used again
		for i, size := range []int{1, BorrowBytes, BorrowBytes + 1, 2, BorrowBytes - 1, BorrowBytes} {
			m := message.Message{RoutingKey: []byte{byte(i)}, Body: bytes.Repeat([]byte{byte(i)}, size)}
			borrowing.AddMessage(&m)
			copying.AddBody(m.Append(nil))
		}
		if borrowing.Size() != copying.Size() || !bytes.Equal(borrowing.Seal(Header{}), copying.Seal(Header{})) {
			t.Fatal("the batches differ")
		}
	}
}

func TestTrimKeepsBodiesAtTheirPositions(t *testing.T) {
	data := Encode(77, fullBatch(), fullBatch(), fullBatch())
	var e Entry
	if err := e.Decode(Trim(data, []byte{0b0010_0010, 0b1})); err != nil || e.Time != 77 {
		t.Fatalf("got %+v, %v", e, err)
	}
	for position := range 13 {
		body, err := e.Body(position)
		if want := map[int]string{1: "body1", 5: "body1", 8: "body0"}[position]; string(body) != want || errors.Is(err, ErrNoBody) != (want == "") {
			t.Errorf("at %d: got %q, %v", position, body, err)
		}
	}
	if other := []byte("no entry"); !bytes.Equal(Trim(other, nil), other) {
		t.Error("something else was trimmed")
	}
}

func TestUnknownVersionIsNamed(t *testing.T) {
	if err := new(Entry).Decode([]byte{99, 0}); err == nil || !strings.Contains(err.Error(), "format version 99") {
		t.Errorf("got %v", err)
	}
}

func TestIDsFollowTheLog(t *testing.T) {
	if id := MakeID(1<<40, MaxBodies-1); id.Index() != 1<<40 || id.Position() != MaxBodies-1 || id+1 >= MakeID(1<<40+1, 0) {
		t.Errorf("got %x", id)
	}
}

func TestLaterLaneReplacesEarlier(t *testing.T) {
	lanes := []Lane{{Incarnation: 1, Epoch: 1}, {Incarnation: 1, Epoch: 9}, {Incarnation: 2, Epoch: 1}}
	for i, a := range lanes {
		for j, b := range lanes {
			if a.Before(b) != (i < j) {
				t.Errorf("%v before %v: %v", a, b, i >= j)
			}
		}
	}
}

// FuzzCheck demands that a batch which passes can be taken apart and built again.
func FuzzCheck(f *testing.F) {
	f.Add(fullBatch())
	f.Fuzz(func(t *testing.T, data []byte) {
		rebuild := func(data []byte) ([]byte, error) {
			batch, err := Check(data)
			if err != nil {
				return nil, err
			}
			var b Builder
			for command := range batch.Commands() {
				if b.Add(command); HasBody(command) {
					b.AddBody(batch.Body(b.Bodies()))
				}
			}
			return b.Seal(batch.Header), nil
		}
		if once, err := rebuild(data); err == nil {
			if twice, err := rebuild(once); err != nil || !bytes.Equal(once, twice) {
				t.Fatalf("%x became %x, %v", once, twice, err)
			}
		}
	})
}

// FuzzTrim demands that every body which the mask names is there afterwards, and no other.
func FuzzTrim(f *testing.F) {
	f.Add(Encode(1, fullBatch(), fullBatch()), []byte{0b1010_0101})
	f.Fuzz(func(t *testing.T, data, mask []byte) {
		var whole, trimmed Entry
		if whole.Decode(data) != nil {
			return
		}
		if err := trimmed.Decode(Trim(data, mask)); err != nil {
			t.Fatal(err)
		}
		for position := range whole.Bodies() {
			var want []byte
			if position < 8*len(mask) && mask[position/8]>>(position%8)&1 != 0 {
				want, _ = whole.Body(position)
			}
			if got, _ := trimmed.Body(position); !bytes.Equal(got, want) {
				t.Fatalf("at %d: got %q, want %q", position, got, want)
			}
		}
	})
}
