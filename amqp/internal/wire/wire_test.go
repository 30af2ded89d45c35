package wire

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/netbuf"
	"github.com/warrenmq/warren/internal/reply"
)

func seeded(t *testing.T) *rand.Rand {
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	return rand.New(rand.NewPCG(seed, 0))
}

func noise(r *rand.Rand, n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(r.Uint32())
	}
	return b
}

func randomMethod(r *rand.Rand, id ID) Method {
	m := blanks[id]()
	for _, f := range reflect.ValueOf(m).Elem().Fields() {
		switch f.Interface().(type) {
		case bool:
			f.SetBool(r.IntN(2) == 0)
		case string:
			f.SetString(string(noise(r, r.IntN(256))))
		case []byte:
			f.SetBytes(noise(r, r.IntN(256)))
		case field.Table:
			f.Set(reflect.ValueOf(field.Table{{Name: "n", Value: field.Int(r.Int64())}}))
		default:
			f.SetUint(r.Uint64() >> (64 - f.Type().Bits()))
		}
	}
	return m
}

func payloadOf(t *testing.T, encoded []byte) []byte {
	t.Helper()
	f, size, err := ParseFrame(encoded, len(encoded))
	if err != nil || size != len(encoded) {
		t.Fatalf("% x: size %d, %v", encoded, size, err)
	}
	return f.Payload
}

func TestEveryMethodRoundTripsAndNeedsEveryByte(t *testing.T) {
	r := seeded(t)
	for id := range blanks {
		for range 10 {
			m := randomMethod(r, id)
			payload := payloadOf(t, Append(nil, 1, m))
			if got, err := Decode(payload); err != nil || MethodID(payload) != id || !reflect.DeepEqual(got, m) {
				t.Fatalf("%v: got %+v, %v, want %+v", id, got, err, m)
			}
			for _, bad := range [][]byte{payload[:r.IntN(len(payload))], append(payload, 0)} {
				if _, err := Decode(bad); err == nil {
					t.Fatalf("%v: %d bytes of %d were accepted", id, len(bad), len(payload))
				}
			}
		}
	}
}

func TestKnownBytes(t *testing.T) {
	for want, m := range map[string]Method{
		"\x01\x00\x01\x00\x00\x00\x0d\x00\x3c\x00\x78\x00\x00\x00\x00\x00\x00\x00\x07\x02\xce": &BasicNack{DeliveryTag: 7, Requeue: true},
		"\x01\x00\x01\x00\x00\x00\x0d\x00\x32\x00\x0a\x00\x00\x01q\x0a\x00\x00\x00\x00\xce":    &QueueDeclare{Queue: "q", Durable: true, AutoDelete: true},
		"\x01\x00\x01\x00\x00\x00\x0c\x00\x14\x00\x28\x01\x94\x01t\x00\x3c\x00\x46\xce":        &ChannelClose{404, "t", BasicGetID},
	} {
		if got := Append(nil, 1, m); string(got) != want {
			t.Errorf("%+v: got % x, want % x", m, got, want)
		}
	}
}

func TestLongTextIsCutBetweenCharacters(t *testing.T) {
	for pad := range 4 {
		text := strings.Repeat("a", pad) + strings.Repeat("🐇", 100)
		m, err := Decode(payloadOf(t, Append(nil, 1, &ChannelClose{Text: text})))
		if err != nil {
			t.Fatal(err)
		}
		if got := m.(*ChannelClose).Text; !utf8.ValidString(got) || len(got) < 252 || !strings.HasPrefix(text, got) {
			t.Errorf("got %q", got)
		}
	}
}

func TestHotMethodsAllocateNothing(t *testing.T) {
	publish := payloadOf(t, Append(nil, 1, &BasicPublish{Exchange: []byte("x"), RoutingKey: []byte("k")}))
	buffer := make([]byte, 0, 256)
	allocations := testing.AllocsPerRun(100, func() {
		var p BasicPublish
		ack := BasicAck{DeliveryTag: 1}
		if p.Decode(publish) != nil || ack.Decode(payloadOf(t, ack.Append(buffer, 1))) != nil {
			t.Fatal("cannot decode")
		}
		deliver := BasicDeliver{ConsumerTag: "c", Exchange: p.Exchange}
		deliver.Append(buffer, 1)
	})
	if allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

// ragged returns its bytes in pieces of random size.
type ragged struct {
	io.Reader
	random *rand.Rand
}

func (r ragged) Read(b []byte) (int, error) {
	return r.Reader.Read(b[:min(len(b), 1+r.random.IntN(1<<r.random.IntN(19)))])
}

func TestContentSurvivesAnyFrameSizeAndAnySplit(t *testing.T) {
	r := seeded(t)
	for range 50 {
		frameMax := MinFrameMax << r.IntN(6)
		body := noise(r, r.IntN(1<<r.IntN(20)))
		var stream bytes.Buffer
		batch := netbuf.NewBatch()
		AddContent(batch, 3, []byte{0, 0}, body, frameMax)
		size := batch.Len()
		if err := batch.Send(&stream); err != nil || size != stream.Len() {
			t.Fatalf("wrote %d bytes of %d: %v", stream.Len(), size, err)
		}
		batch.Free()
		if !bytes.Equal(stream.Bytes(), AppendContent(nil, 3, []byte{0, 0}, body, frameMax)) {
			t.Fatal("the two encoders differ")
		}
		if got := readBody(t, ragged{&stream, r}, frameMax); !bytes.Equal(got, body) {
			t.Fatalf("a body of %d bytes changed", len(body))
		}
	}
}

func readBody(t *testing.T, source ragged, frameMax int) (body []byte) {
	var in Reader
	for {
		f, ok, err := in.Next(frameMax - FrameOverhead)
		switch {
		case err != nil:
			t.Fatal(err)
		case !ok && source.random.IntN(4) == 0:
			in.Shrink()
		case !ok && in.Fill(source) != nil:
			return body
		case f.Type == FrameBody:
			body = append(body, f.Payload...)
		}
	}
}

func TestClaimedFrameSizeBorrowsNothing(t *testing.T) {
	var in Reader
	source := bytes.NewReader(appendFrameStart(nil, FrameBody, 1, MaxFrameMax))
	for in.Fill(source) == nil {
		if _, ok, err := in.Next(MaxFrameMax); ok || err != nil {
			t.Fatal(ok, err)
		}
	}
	if in.Shrinkable() {
		t.Error("seven bytes took a large buffer")
	}
}

func checkFault(t *testing.T, err error) {
	if fault, ok := errors.AsType[*reply.Error](err); !ok || !fault.Code.Hard() {
		t.Fatalf("%v is not a connection error", err)
	}
}

func FuzzDecode(f *testing.F) {
	r := rand.New(rand.NewPCG(1, 1))
	for id := range blanks {
		frame := Append(nil, 1, randomMethod(r, id))
		f.Add(frame[frameStartBytes : len(frame)-1])
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		m, err := Decode(payload)
		if err != nil {
			checkFault(t, err)
			return
		}
		if again, err := Decode(payloadOf(t, Append(nil, 1, m))); err != nil || !reflect.DeepEqual(again, m) {
			t.Fatalf("%+v became %+v, %v", m, again, err)
		}
	})
}

func FuzzFrames(f *testing.F) {
	f.Add(AppendHeartbeat(AppendContent(Append(nil, 1, &BasicPublish{}), 1, []byte{0, 0}, []byte("body"), MinFrameMax)))
	f.Fuzz(func(t *testing.T, data []byte) {
		for {
			frame, size, err := ParseFrame(data, MinFrameMax)
			if err == nil && frame.Type == FrameHeader {
				_, _, err = ParseHeader(frame.Payload)
			}
			if err != nil {
				checkFault(t, err)
			}
			if err != nil || size == 0 {
				return
			}
			again := append(appendFrameStart(nil, frame.Type, frame.Channel, len(frame.Payload)), frame.Payload...)
			if !bytes.Equal(append(again, frameEnd), data[:size]) {
				t.Fatalf("% x was read as %+v", data[:size], frame)
			}
			data = data[size:]
		}
	})
}
