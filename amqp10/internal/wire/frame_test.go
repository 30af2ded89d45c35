package wire

import (
	"bytes"
	"math"
	"reflect"
	"strings"
	"testing"
)

type decodable interface {
	Performative
	Decode(Fields) error
}

func decodeBody(body []byte) (p decodable, payload []byte, err error) {
	d, fields, payload, err := ParseBody(body)
	if err != nil {
		return nil, nil, err
	}
	p = map[Descriptor]decodable{
		OpenCode: new(Open), BeginCode: new(Begin), AttachCode: new(Attach), FlowCode: new(Flow), TransferCode: new(Transfer),
		DispositionCode: new(Disposition), DetachCode: new(Detach), EndCode: new(End), CloseCode: new(Close),
		SASLMechanismsCode: new(SASLMechanisms), SASLInitCode: new(SASLInit), SASLChallengeCode: new(SASLChallenge),
		SASLResponseCode: new(SASLResponse), SASLOutcomeCode: new(SASLOutcome),
	}[d]
	return p, payload, p.Decode(fields)
}

// examples has each performative with all its fields, and some with none.
func examples() []decodable {
	encoded, _, _ := Cut(Map{Named("a", Long(1)), Named("b", String(strings.Repeat("b", 300)))}.append(nil))
	var properties Map
	for key, v := range encoded.Entries() {
		properties = append(properties, Entry{key, v})
	}
	failure := &Error{NotFound, "no queue", properties}
	terminus := Terminus{"/queues/q", 2, "never", 60, true, properties, []string{"temporary-queue"}}
	modified := DeliveryState{Kind: Modified, DeliveryFailed: true, UndeliverableHere: true, Annotations: properties}
	one, two := []string{"one"}, []string{"one", "two"}
	return []decodable{
		&Open{}, &Open{"id", "vhost:a", 512, 63, 30000, one, two, properties},
		&Begin{}, &Begin{Some[uint16](0), 1, 400, math.MaxUint32, 255, one, two, properties},
		&Attach{}, &Attach{Coordinator: true}, &Attach{Source: &Source{}, Target: &Target{}},
		&Attach{
			"link", 3, Receiver, Settled, Second, &Source{terminus, "copy", properties, modified, two}, &Target{terminus},
			false, false, Some[uint32](0), 16 << 20, one, two, properties,
		},
		&Flow{}, &Flow{Some[uint32](1), 2, 3, 4, Some[uint32](0), Some[uint32](256), Some[uint32](7), Some[uint32](8), true, true, properties},
		&Transfer{}, &Transfer{DeliveryTag: []byte{}, More: true},
		&Transfer{1, Some[uint32](2), []byte("tag"), Some[uint32](0), true, true, Some(Second), DeliveryState{Kind: Accepted}, true, true, true},
		&Disposition{First: 5, Last: 5}, &Disposition{Receiver, math.MaxUint32, 0, true, modified, true},
		&Disposition{State: DeliveryState{Kind: Rejected}}, &Disposition{State: DeliveryState{Kind: Rejected, Error: failure}},
		&Disposition{State: DeliveryState{Kind: Released}}, &Disposition{State: DeliveryState{Kind: Transactional}},
		&Disposition{State: DeliveryState{Kind: Received, SectionNumber: 1, SectionOffset: 2}},
		&Detach{}, &Detach{1, true, failure}, &End{}, &End{failure}, &Close{}, &Close{failure},
		&SASLMechanisms{two}, &SASLInit{Mechanism: "ANONYMOUS"}, &SASLInit{"PLAIN", []byte("\x00a\x00b"), "host"},
		&SASLChallenge{[]byte{}}, &SASLResponse{[]byte("r")}, &SASLOutcome{}, &SASLOutcome{SASLSysTemp, []byte("why")},
	}
}

func TestPerformativesComeBackAsTheyWereSentAndOwnTheirBytes(t *testing.T) {
	for _, sent := range examples() {
		frame := AppendFrame([]byte("before"), 258, sent)[6:]
		h, err := ParseFrameHeader(frame, len(frame))
		if err != nil || h != (FrameHeader{len(frame), HeaderBytes, AMQPFrame, 258}) {
			t.Fatalf("%T: header %+v, error %v", sent, h, err)
		}
		got, _, err := decodeBody(frame[h.BodyOffset:])
		if _, aliases := sent.(*Transfer); !aliases {
			clear(frame)
		}
		if err != nil || !reflect.DeepEqual(got, sent) {
			t.Errorf("sent %+v, and got %+v with error %v", sent, got, err)
		}
	}
}

func TestAbsentFieldsHaveTheSpecificationsDefaults(t *testing.T) {
	for body, want := range map[string]decodable{
		"\x00\x53\x10\xc0\x04\x01\xa1\x01c":                       &Open{ContainerID: "c", MaxFrameSize: math.MaxUint32, ChannelMax: math.MaxUint16},
		"\x00\xa3\x0famqp:begin:list\xc0\x05\x04\x40\x43\x43\x43": &Begin{HandleMax: math.MaxUint32},
		"\x00\x53\x12\xc0\x06\x03\xa1\x01l\x43\x41":               &Attach{Name: "l", Role: Receiver, SenderSettleMode: Mixed},
		"\x00\x53\x15\xc0\x04\x02\x41\x52\x09":                    &Disposition{Role: Receiver, First: 9, Last: 9},
		"\x00\x53\x40\xc0\x08\x01\xa3\x05PLAIN":                   &SASLMechanisms{[]string{"PLAIN"}},
	} {
		if got, _, err := decodeBody([]byte(body)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("want %+v, and got %+v with error %v", want, got, err)
		}
	}
}

func TestMalformedFramesAreRefusedWithTheirCause(t *testing.T) {
	for header, cause := range map[string]string{
		"\xff\xff\xff\xff\x02\x00\x00\x00": "exceeds the maximum of 512",
		"\x00\x00\x00\x07\x02\x00\x00\x00": "cannot begin at byte 8",
		"\x00\x00\x00\x10\x01\x00\x00\x00": "cannot begin at byte 4",
		"\x00\x00\x00\x10\x02\x07\x00\x00": "unknown type 7",
	} {
		if _, err := ParseFrameHeader([]byte(header), 512); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("want %q, and got %v", cause, err)
		}
	}
	with := func(d Descriptor, fields ...Value) string {
		return string(List(fields...).Append(AppendDescriptor(nil, d)))
	}
	var null Value
	for body, cause := range map[string]string{
		"\x40":                            "holds null, which is no performative",
		with(HeaderCode):                  "amqp:header:list, which is no performative",
		"\x00\x53\x10\x41":                "must be a list",
		with(CloseCode) + "x":             "1 bytes follow",
		with(TransferCode):                "field 1 of amqp:transfer:list is mandatory",
		with(DetachCode, String("1")):     "field 1 of amqp:detach:list must be an unsigned integer",
		with(DetachCode, Ulong(1<<32)):    "within its range",
		with(EndCode, List()):             "must be amqp:error:list",
		with(SASLMechanismsCode, Long(1)): "must be symbols",
		with(TransferCode, Uint(0), null, Binary(make([]byte, 33))):            "delivery tag of 33 bytes",
		with(DispositionCode, Bool(true), Uint(0), null, null, List()):         "must be a delivery state",
		with(AttachCode, String("l"), Uint(0), Bool(true), Ubyte(3)):           "field 4 of amqp:attach:list",
		with(SASLMechanismsCode, Symbols(make([]string, MaxCount+1)...)):       "may have at most 1024",
		string((&Flow{Properties: make(Map, MaxCount+1)}).Append(nil)):         "may have at most 1024",
		with(CloseCode, Described(Ulong(uint64(ErrorCode)), List(null, null))): "field 1 of amqp:error:list is mandatory",
	} {
		if _, _, err := decodeBody([]byte(body)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("want %q, and got %v", cause, err)
		}
	}
}

func TestMaxTransferBytesIsEnough(t *testing.T) {
	most := Some[uint32](math.MaxUint32)
	largest := &Transfer{math.MaxUint32, most, make([]byte, MaxTagBytes), most, true, true, Some(Second), DeliveryState{}, true, true, true}
	if size := len(AppendFrame(nil, 0, largest)); size != MaxTransferBytes {
		t.Errorf("the largest takes %d bytes, not %d", size, MaxTransferBytes)
	}
}

// exchangeFrames encodes and decodes the frames that carry one message.
func exchangeFrames(b []byte) (ok bool) {
	tag := [4]byte{1, 2, 3, 4}
	transfer := Transfer{Handle: 1, DeliveryID: Some[uint32](70000), DeliveryTag: tag[:], MessageFormat: Some[uint32](0)}
	_, fields, payload, _ := ParseBody(append(transfer.Append(b), "payload"...))
	var received Transfer
	ok = received.Decode(fields) == nil && string(payload) == "payload"

	disposition := Disposition{Role: Receiver, First: 1, Last: 70000, Settled: true, State: DeliveryState{Kind: Accepted}}
	_, fields, _, _ = ParseBody(disposition.Append(b))
	ok = disposition.Decode(fields) == nil && ok

	flow := Flow{IncomingWindow: 400, Handle: Some[uint32](1), LinkCredit: Some[uint32](170)}
	_, fields, _, _ = ParseBody(flow.Append(b))
	return flow.Decode(fields) == nil && ok
}

func TestFramesOfAMessageTakeNoAllocation(t *testing.T) {
	b := make([]byte, 0, 256)
	if allocations := testing.AllocsPerRun(10, func() { exchangeFrames(b) }); allocations > 0 || !exchangeFrames(b) {
		t.Errorf("%v allocations", allocations)
	}
}

func BenchmarkFramesOfAMessage(b *testing.B) {
	buffer := make([]byte, 0, 256)
	for b.Loop() {
		exchangeFrames(buffer)
	}
}

// walk uses every accessor on all that a value holds, down to a depth.
func walk(v Value, depth int) {
	v.Bool()
	v.Int()
	v.Uint()
	v.Float()
	v.Timestamp()
	v.Get(v.Type())
	count := 0
	for item := range v.Items() {
		if count++; depth == 0 || count > 16 {
			return
		}
		walk(item, depth-1)
	}
}

// Whatever is accepted can be encoded, and is then accepted again and encoded alike.
func FuzzFrame(f *testing.F) {
	for _, p := range examples() {
		f.Add(AppendFrame(nil, 0, p))
	}
	for _, c := range malformedValues {
		f.Add([]byte(EmptyFrame + c.data))
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		if len(frame) < HeaderBytes {
			return
		}
		if h, err := ParseFrameHeader(frame, len(frame)); err == nil && (h.BodyOffset > h.Size || h.Size > len(frame)) {
			t.Fatalf("the header %+v does not fit %d bytes", h, len(frame))
		}
		body := frame[HeaderBytes:]
		if v, _, err := CutUnchecked(body); err == nil {
			walk(v, 4)
			if encoded := v.Append(nil); v.Check() == nil && !bytes.Equal(cutAll(t, encoded).Append(nil), encoded) {
				t.Fatalf("% x changes each time that it is encoded", body)
			}
		}
		p, _, err := decodeBody(body)
		if err != nil {
			return
		}
		encoded := p.Append(nil)
		if again, _, err := decodeBody(encoded); err != nil || !bytes.Equal(again.Append(nil), encoded) {
			t.Fatalf("%+v comes back as %+v, with error %v", p, again, err)
		}
	})
}
