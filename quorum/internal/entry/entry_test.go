package entry

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/linkwire"
	"github.com/warrenmq/warren/internal/message"
)

var someLane = Lane{Origin{1, 2}, 3, 4}

// everyCommand has each kind of release 42d9be6, with every field of that release set. Publishes follow one another, since they share memory.
var everyCommand = []Command{
	&Publish{1, Attributes{true, true, true, false, false, 2, 3, 4, 5, Key{6}, CacheKey{}, 0, PreparedID{}, History{7, true, true, 1, 8, Ticket{}, Copy{}, NotParked, false, false, ""}, LinkTicket{}}},
	&Publish{BodyBytes: 2, Attributes: Attributes{Delay: 1}},
	&Publish{BodyBytes: 3},
	&Settle{Release, 1, 2}, &Credit{1, 2}, &Consume{1, Unlimited, 3, -4, true, false, StartAge, 5, Client{}, LinkAttempt{}}, &Prefetch{1, 2},
	&Cancel{1}, &Abandon{1, 2}, &Get{Consumer: 1}, &Inspect{}, &Purge{}, &Delete{true, true},
	&Configure{1, Settings{true, true, true, true, 1, 2, 3, 4, 5, 6, 7, RejectPublish, 8, 9, true, true, true, 10, 11, 12, true, FirstRules, false, false, Retention{}}},
	&EndLane{someLane}, &Address{1, []Route{{[]Target{{2, true}, {3, false}}, true, false}, {}}}, &Forwarded{1, 2, true, true, nil},
	&SealPage{1}, &Seek{someLane, 1, 2}, &Mark{}, &Act{Move, 1, true, true, true, true, []ID{2, 3}, false, Selection{}, 0, Client{}}, &Halt{1}, &Lose{someLane, 1},
	&ForgetSources{},
}

// laterCommands have the kinds and fields that have come since. Each that has an optional field is followed by one that lacks it.
var laterCommands = []Command{
	&Publish{BodyBytes: 1, Attributes: Attributes{KeyIsMessageID: true, Retried: true, Cache: CacheKey{Key{1}, 2, Unlimited}}},
	&AddKeyPage{AllKeys, KeyPage{1, KeyRecord{Message: 2}}}, &DropKeys{1, 2},
	&RecallKey{Key{1}, KeyRecord{2, 3, true, CacheStay{4, 5}, 6}}, &RecallKey{},
	&Publish{BodyBytes: 1, Attributes: Attributes{History: History{Parked: Cycle, Moved: true}}},
	&Publish{BodyBytes: 1, Attributes: Attributes{History: History{Restored: true}}},
	&Act{Verb: Wake, Parked: true}, &Act{Verb: Wake}, &Decline{},
	&Configure{Settings: Settings{Rules: CurrentRules, DeliveryLimitIsDefault: true, DeadLetterAtMostOnce: true}}, &Configure{},
	&Address{Routes: []Route{{Lost: true}, {}}}, &Forwarded{Refused: []Span{{3, 4}}}, &Forwarded{},
	&Reroute{ParkedLetter{1, 2, 3}, Route{Targets: []Target{{4, true}}}},
	&Inspect{Declares: true}, &Inspect{}, &StepClock{1},
	&Publish{BodyBytes: 1, Attributes: Attributes{OrderKey: 1, Prepared: PreparedID{0x80}, History: History{Rewound: true, Story: "story"}}},
	&Publish{BodyBytes: 1, Attributes: Attributes{Delay: 1, History: History{Failures: 1}}},
	&Decide{PreparedID{0x80}, Commit}, &Enlist{PreparedID{1}, ListQueues([]uint64{9, 2}), 3, true}, &Resolve{PreparedID{1}, RollBack},
	&Postpone{PreparedID{1}, 2}, &Delist{PreparedID{0x80}},
	&Prepare{TransactionID{1, 2, 3}, ListQueues([]uint64{4})}, &Vote{TransactionID{1, 2, 3}}, &Conclude{TransactionID{1, 2, 3}, Commit}, &Forget{TransactionID{1, 2, 3}},
	&Identify{Client{"user", "name"}}, &Identify{}, &Consume{Client: Client{User: "user"}}, &Consume{}, &Get{1, Client{Name: "name"}}, &Get{},
	&Purge{Client{"user", "name"}}, &Purge{}, &Configure{Settings: Settings{Retention: Retention{1, Unlimited}}}, &Configure{},
	&Act{Verb: Rewind, Target: 1, Past: Selection{2, 3, "id"}, Expected: 4, Client: Client{"user", "name"}}, &Act{Verb: Discard},
	&SealChunk{1}, &Feed{1, 2, []Settled{{3, 4}}}, &GiveWay{1}, &RestoreVerdict{Key{0x80}}, &Revive{1},
	&Consume{Limited: true}, &Limit{1, 2}, &Probe{1}, &Modify{1, "\x03x-aV"},
	&ReadAhead{1, 2, 3, 4, 5, 6}, &HandOver{1, Client{"user", "name"}}, &HandOver{}, &GiveBack{1},
	&Follow{1, 2, Source{3, 4, 5}}, &Reconcile{1, []Fate{{2, 3, true, Cycle, 1}}, 4, 5, true}, &Promote{1},
	&Publish{BodyBytes: 1, Attributes: Attributes{History: History{Copy: Copy{1, 2, 3}}}},
	&Publish{BodyBytes: 1, Attributes: Attributes{History: History{Failures: 1}}},
	&Consume{Link: LinkAttempt{LinkKey{1, 2}, 3, 4}}, &Consume{}, &Inspect{Link: LinkKey{1, 2}}, &Inspect{},
	&Publish{BodyBytes: 1, Attributes: Attributes{Link: LinkTicket{LinkKey{1, 2}, linkwire.Ticket{Series: 3, Number: 6, Floor: 4}, 5}}},
	&Publish{BodyBytes: 1, Attributes: Attributes{Delay: 1}},
}

var someHeader = Header{someLane, 5, 6, true}

// commandsFor returns those of everyCommand, and of more, that a batch with the header may hold.
func commandsFor(h Header, more ...Command) []Command {
	return slices.DeleteFunc(slices.Concat(everyCommand, more), func(c Command) bool { return c.op().leaderOnly() != (h.Lane == Lane{}) })
}

func seal(h Header, commands ...Command) []byte {
	var b Builder
	for _, command := range commands {
		b.Add(command)
		if HasBody(command) {
			b.AddBody([]byte{'b', 'o', 'd', 'y', '0' + byte(b.Bodies())})
		}
	}
	return b.Seal(h)
}

func laneBatch() []byte   { return seal(someHeader, commandsFor(someHeader)...) }
func leaderBatch() []byte { return seal(Header{}, commandsFor(Header{})...) }

func requireCommands(t *testing.T, b *Batch, want []Command) {
	t.Helper()
	for command, err := range b.Commands() {
		if err != nil || len(want) == 0 || !reflect.DeepEqual(command, want[0]) {
			t.Fatalf("got %+v, %v; want the first of %+v", command, err, want)
		}
		want = want[1:]
	}
	if len(want) > 0 {
		t.Fatalf("%+v are missing", want)
	}
}

func TestEveryCommandComesBack(t *testing.T) {
	for _, h := range []Header{someHeader, {}} {
		want := commandsFor(h, laterCommands...)
		b, err := Check(Sealed{Data: seal(h, want...)})
		if err != nil || b.Header != h || b.Last() != h.First+uint64(len(want))-1 {
			t.Fatalf("got %+v, %v", b, err)
		}
		requireCommands(t, &b, want)
	}
	for o := opPublish; o <= lastOp; o++ {
		if o.command().op() != o || !slices.ContainsFunc(slices.Concat(everyCommand, laterCommands), func(c Command) bool { return c.op() == o }) {
			t.Errorf("command %d has another number, or is not tested", o)
		}
	}
	if len(constructors) != int(lastOp)+1 {
		t.Error("lastOp is not the last")
	}
}

func TestPlainPublishTakesThreeBytes(t *testing.T) {
	var b Builder
	b.Add(&Publish{BodyBytes: 100})
	if got := b.commands.Encoded(); !bytes.Equal(got, []byte{byte(opPublish), 100, 1}) {
		t.Errorf("got %x", got)
	}
}

func TestCheckNamesWhatCannotBeApplied(t *testing.T) {
	build := func(f func(*Builder)) []byte {
		var b Builder
		f(&b)
		return b.Seal(someHeader)
	}
	raw := func(command ...byte) []byte {
		return build(func(b *Builder) { b.count++; b.commands.Fixed(command) })
	}
	for want, data := range map[string][]byte{
		"left over after its end":             append(laneBatch(), 0),
		"1 bytes are left over after a batch": build(func(b *Builder) { b.bodies = []byte{0} }),
		"Publish has no body":                 build(func(b *Builder) { b.Add(&Publish{}) }),
		"1 bodies, and its commands take 0":   build(func(b *Builder) { b.AddBody([]byte("x")) }),
		"has 0 bytes":                         build(func(b *Builder) { b.Add(&Publish{}); b.AddBody(nil) }),
		"must have more than 9":               build(func(b *Builder) { b.Add(&Publish{BodyBytes: 9}); b.AddBody([]byte("x")) }),
		"says that it has 1":                  build(func(b *Builder) { b.count++ }),
		"only the leader may propose it":      seal(someHeader, &Configure{}),
		"unknown command 0":                   raw(0),
		"unknown command 100":                 raw(100),
		"unknown flag value 2":                raw(byte(opDelete), 2, 0),
		"unknown outcome 7":                   seal(someHeader, &Settle{Outcome: Peek + 1}),
		"unknown start 6":                     seal(someHeader, &Consume{Start: StartAge + 1}),
		"unknown verb 0":                      seal(someHeader, &Act{}),
		"unknown verb 6":                      seal(someHeader, &Act{Verb: Rewind + 1}),
		"unknown reason 5":                    seal(someHeader, &Publish{Attributes: Attributes{History: History{Reason: LastReason + 1}}}),
		"65536 bodies": build(func(b *Builder) {
			for range MaxBodies + 1 {
				b.Add(&Publish{})
				b.AddBody([]byte("x"))
			}
		}),
	} {
		if b, err := Check(Sealed{Data: data}); err == nil || !strings.Contains(err.Error(), want) || b.Header != someHeader {
			t.Errorf("got %+v, %v; want the header and %q", b.Header, err, want)
		}
	}
	for want, command := range map[string]Command{
		"unknown overflow 3":  &Configure{Settings: Settings{Overflow: RejectPublishDLX + 1}},
		"Purge is on no lane": &Purge{},
	} {
		if _, err := Check(Sealed{Data: seal(Header{}, command)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestCheckReturnsTheHeaderOfATruncatedBatch(t *testing.T) {
	const laneBytes, headerBytes = 4, 8
	whole := laneBatch()
	for cut := range whole {
		b, err := Check(Sealed{Data: whole[:cut]})
		if err == nil || cut < laneBytes && b.Lane != (Lane{}) || cut >= laneBytes && b.Lane != someLane || cut >= headerBytes && b.Header != someHeader {
			t.Errorf("the first %d bytes: got %+v, %v", cut, b.Header, err)
		}
	}
}

// A later version may add a field to any command, to the header, or to the entry itself.
func TestFieldOfALaterVersionIsRefusedByItsTag(t *testing.T) {
	later := codec.Encoder(nil)
	later.Field(900, true)
	later.Count(1)
	field := later.Encoded()
	require := func(what any, err error) {
		t.Helper()
		if !errors.Is(err, codec.ErrUnknown) || !strings.Contains(err.Error(), "unknown field tag 900") {
			t.Errorf("a field in %+v: got %v", what, err)
		}
	}
	for _, h := range []Header{someHeader, {}} {
		for _, command := range commandsFor(h) {
			var b Builder
			b.Add(command)
			b.commands.Fixed(field)
			if HasBody(command) {
				b.AddBody([]byte("body"))
			}
			_, err := Check(Sealed{Data: b.Seal(h)})
			require(command, err)
		}
	}
	const headerBytes = 8
	batch := slices.Insert(laneBatch(), headerBytes, field...)
	b, err := Check(Sealed{Data: batch})
	require("the header", err)
	if b.Header != someHeader {
		t.Errorf("got the header %+v", b.Header)
	}
	require("an entry's batch", new(Entry).Decode(Encode(1, batch)))
	require("an entry", new(Entry).Decode(Encode(1, field, laneBatch())))
}

func TestReferencedBodiesAreSealedLikeCopiedOnes(t *testing.T) {
	var referring, copying Builder
	for range 2 { // a builder is used again
		for i, size := range []int{1, ByReferenceBytes, ByReferenceBytes + 1, 2, ByReferenceBytes - 1, ByReferenceBytes} {
			m := message.Message{RoutingKey: []byte{byte(i)}, Body: bytes.Repeat([]byte{byte(i)}, size)}
			referring.AddMessage(&m)
			copying.AddBody(m.Append(nil))
		}
		if referring.Size() != copying.Size() || !bytes.Equal(referring.Seal(Header{}), copying.Seal(Header{})) {
			t.Fatal("the batches differ")
		}
	}
}

func TestTrimKeepsBodiesAtTheirPositions(t *testing.T) {
	data := Encode(77, laneBatch(), leaderBatch(), laneBatch(), leaderBatch(), laneBatch(), leaderBatch())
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
	f.Add(laneBatch())
	f.Add(leaderBatch())
	f.Fuzz(func(t *testing.T, data []byte) {
		rebuild := func(data []byte) ([]byte, error) {
			batch, err := Check(Sealed{Data: data})
			if err != nil {
				return nil, err
			}
			var b Builder
			for command := range batch.Commands() {
				b.Add(command)
				if HasBody(command) {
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
	f.Add(Encode(1, laneBatch(), leaderBatch(), laneBatch()), []byte{0b1010_0101})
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
