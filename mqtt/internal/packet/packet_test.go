package packet

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"reflect"
	"testing"
)

var samples = []string{
	"\x10\x19\x00\x04MQTT\x04\xce\x00\x3c\x00\x01c\x00\x01w\x00\x01m\x00\x01u\x00\x01p",
	"\x10\x23\x00\x04MQTT\x05\x2e\x00\x3c\x05\x11\x00\x00\x00\x09\x00\x01c\x09\x18\x00\x00\x00\x02\x03\x00\x01x\x00\x01w\x00\x01m",
	"\x3b\x17\x00\x01t\x00\x07\x0f\x02\x00\x00\x00\x3c\x23\x00\x01\x26\x00\x01k\x00\x01vhi",
	"\x40\x02\x00\x07", "\x62\x04\x00\x07\x92\x00",
	"\x82\x0d\x00\x01\x02\x0b\x05\x00\x01a\x2d\x00\x01#\x00",
	"\xa2\x06\x00\x01\x00\x00\x01a",
	"\xc0\x00", "\xe0\x07\x04\x05\x11\x00\x00\x00\x05",
}

func frameOf(t *testing.T, data string) Frame {
	t.Helper()
	f, size, err := parseFrame([]byte(data), MaxBytes)
	if err != nil || size != len(data) {
		t.Fatalf("%q is a frame of %d bytes: %v", data, size, err)
	}
	return f
}

func decode(f Frame, version Version) (any, error) {
	switch f.Type {
	case TypeConnect:
		return DecodeConnect(f)
	case TypePublish:
		return DecodePublish(f, version)
	case TypeSubscribe:
		return DecodeSubscribe(f, version)
	case TypeUnsubscribe:
		return DecodeUnsubscribe(f, version)
	case TypePingreq:
		return nil, CheckPingreq(f, version)
	case TypeDisconnect:
		return DecodeDisconnect(f, version)
	case TypeAuth:
		return DecodeAuth(f)
	default:
		return DecodeAck(f, version)
	}
}

func TestDecoding(t *testing.T) {
	will := Message{Topic: []byte("w"), QoS: 1, Payload: []byte("m")}
	will5 := Message{Topic: []byte("w"), QoS: 1, Retain: true, Properties: Properties("\x03\x00\x01x"), Payload: []byte("m")}
	for i, want := range []any{
		Connect{
			Version: V311, ClientID: "c", CleanStart: true, KeepAlive: 60, User: "u", Password: "p",
			Will: &Will{Message: will}, ReceiveMaximum: 65535, MaximumPacketSize: MaxBytes,
		},
		Connect{
			Version: V5, ClientID: "c", CleanStart: true, KeepAlive: 60, SessionExpiry: 9,
			Will: &Will{will5, 2}, ReceiveMaximum: 65535, MaximumPacketSize: MaxBytes,
		},
		Publish{
			Message: Message{
				Topic: []byte("t"), QoS: 1, Retain: true, Expires: true, Expiry: 60, Properties: Properties("\x26\x00\x01k\x00\x01v"), Payload: []byte("hi"),
			},
			PacketID: 7, Dup: true, TopicAlias: 1,
		},
		Ack{TypePuback, Success, 7},
		Ack{TypePubrel, PacketIDNotFound, 7},
		Subscribe{1, 5, []Subscription{{"a", 1, SendNoRetained, true, true}, {Filter: "#"}}},
		Unsubscribe{1, []string{"a"}},
		nil,
		Disconnect{4, new(uint32(5))},
	} {
		if got, err := decode(frameOf(t, samples[i]), V5); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q is\n%+v, want\n%+v: %v", samples[i], got, want, err)
		}
	}
}

// pieces gives a stream in reads of random sizes.
type pieces struct {
	random *rand.Rand
	rest   []byte
}

func (p *pieces) Read(into []byte) (int, error) {
	if len(p.rest) == 0 {
		return 0, io.EOF
	}
	n := copy(into, p.rest[:min(len(p.rest), 1+p.random.IntN(1<<p.random.IntN(19)))])
	p.rest = p.rest[n:]
	return n, nil
}

func TestReaderCutsAnyPiecesIntoTheSameFrames(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		source := &pieces{random: random}
		var want [][]byte
		for i := range 40 {
			p := Publish{Message: Message{Topic: []byte("t"), Payload: bytes.Repeat([]byte{byte(i)}, random.IntN(1<<random.IntN(21)))}}
			source.rest = append(append(p.AppendHead(source.rest, V311), p.Payload...), "\xc0\x00"...)
			want = append(want, p.Payload)
		}
		var r Reader
		pings := 0
		countPing := func(f Frame) bool {
			if f.Type == TypePingreq {
				pings++
			}
			return f.Type == TypePingreq
		}
		for len(want) > 0 || pings < 40 {
			f, ok, err := r.Next(MaxBytes)
			if !ok && err == nil {
				err = r.Fill(source)
			}
			if err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
			if ok && !countPing(f) {
				if !bytes.Equal(f.Body[3:], want[0]) {
					t.Fatalf("seed %d: a payload differs", seed)
				}
				want = want[1:]
			}
			if random.IntN(4) == 0 {
				r.Shrink()
				r.Extract(MaxBytes, countPing)
			}
		}
	}
}

func TestReaderTakesMemoryOnlyForWhatHasArrived(t *testing.T) {
	var r Reader
	source := bytes.NewReader(append([]byte("\x30\xff\xff\xff\x7f"), make([]byte, largeBufferBytes)...))
	for r.Fill(source) == nil {
		if _, ok, err := r.Next(MaxBytes); ok || err != nil {
			t.Fatal(ok, err)
		}
	}
	if size := len(r.buffer()); size > 4*largeBufferBytes {
		t.Errorf("the buffer has %d bytes", size)
	}
}

// A packet is decoded or refused with a code. A PUBLISH that is taken is sent on with the same meaning.
func FuzzDecode(f *testing.F) {
	for _, sample := range samples {
		f.Add([]byte(sample))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		frame, size, _ := parseFrame(data, MaxBytes)
		if size == 0 || size > len(data) {
			return
		}
		for _, version := range []Version{V31, V311, V5} {
			decoded, err := decode(frame, version)
			if coded, ok := errors.AsType[*Error](err); err != nil && (!ok || !coded.Reason.Failed()) {
				t.Fatalf("refused without a code: %v", err)
			}
			p, isPublish := decoded.(Publish)
			if err != nil || !isPublish {
				continue
			}
			if _, err := p.Properties.Metadata(); err != nil || p.Properties.Check() != nil {
				t.Fatalf("the properties %q were taken: %v", p.Properties, err)
			}
			encoded := append(p.AppendHead(nil, version), p.Payload...)
			again, err := DecodePublish(frameOf(t, string(encoded)), version)
			if err != nil || len(encoded) != p.Size(version) || !reflect.DeepEqual(again, p) {
				t.Fatalf("%+v is sent on as %+v: %v", p, again, err)
			}
		}
	})
}
