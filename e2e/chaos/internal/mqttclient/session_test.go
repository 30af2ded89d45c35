package mqttclient

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

// Two Sessions are the two ends of QoS 2. Their connection is cut at random, with all that is on its way.
func TestExactlyOnceAcrossCuts(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		sender, receiver := &Session{ReuseIDs: seed%2 == 0, lastID: math.MaxUint16 - 20}, &Session{}
		var forth, back []Packet
		var sent, arrived []string
		answered := 0
		pass := func(wire, replies *[]Packet, to *Session) {
			p := (*wire)[0]
			*wire = (*wire)[1:]
			event, err := to.Handle(p)
			if err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
			if event.Arrived {
				arrived = append(arrived, string(p.Payload))
			}
			if event.Answered {
				answered++
			}
			if event.Reply.Type != 0 {
				*replies = append(*replies, event.Reply)
			}
		}
		for len(sent) < 100 || sender.Unfinished() > 0 {
			switch step := random.IntN(30); {
			case step == 0:
				forth, back = sender.Resume(), nil
			case step < 8 && len(sent) < 100 && sender.Unfinished() < 5:
				sent = append(sent, fmt.Sprint(len(sent)))
				forth = append(forth, sender.Publish("t", 2, []byte(sent[len(sent)-1])))
			case step < 19 && len(forth) > 0:
				pass(&forth, &back, receiver)
			case len(back) > 0:
				pass(&back, &forth, sender)
			}
		}
		if !slices.Equal(arrived, sent) || answered != len(sent) || len(receiver.Unreleased()) > 0 {
			t.Fatalf("seed %d: %d answered, %v unreleased, and these arrived: %v", seed, answered, receiver.Unreleased(), arrived)
		}
	}
}

func TestResumeRepeatsWhatIsUnfinished(t *testing.T) {
	var s Session
	for _, qos := range []byte{2, 1, 2, 2} {
		s.Publish("t", qos, nil)
	}
	for _, answer := range []Packet{{Type: Pubrec, ID: 1}, {Type: Puback, ID: 2}, {Type: Pubrec, ID: 3, Reason: firstError}} {
		if event, err := s.Handle(answer); err != nil || !event.Answered {
			t.Fatalf("%+v gave %+v, %v", answer, event, err)
		}
	}
	want := []Packet{{Type: Pubrel, ID: 1}, {Type: Publish, ID: 4, Topic: "t", QoS: 2, Duplicate: true}}
	if got := s.Resume(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

// The client must not hide a broker's repeat, or the check would pass whatever the broker did.
func TestRepeatsOfTheBrokerArrive(t *testing.T) {
	message := func(id uint16) Packet { return Packet{Type: Publish, ID: id, QoS: 2, Duplicate: true} }
	for name, packets := range map[string][]Packet{
		"under another ID":  {message(1), message(2)},
		"after its release": {message(1), {Type: Pubrel, ID: 1}, message(1)},
	} {
		var s Session
		arrivals := 0
		for _, p := range packets {
			if event, _ := s.Handle(p); event.Arrived {
				arrivals++
			}
		}
		if arrivals != 2 {
			t.Errorf("%s: %d arrivals, want 2", name, arrivals)
		}
	}
}

func TestBreachesOfTheProtocol(t *testing.T) {
	for name, p := range map[string]Packet{
		"another message with an unreleased ID": {Type: Publish, ID: 7, QoS: 2, Payload: []byte("b")},
		"a PUBACK at QoS 2":                     {Type: Puback, ID: 1},
		"a PUBCOMP before the PUBREL":           {Type: Pubcomp, ID: 1},
		"a PUBREC for nothing":                  {Type: Pubrec, ID: 2},
	} {
		s := Session{incoming: map[uint16][]byte{7: []byte("a")}}
		s.Publish("t", 2, nil)
		if _, err := s.Handle(p); err == nil {
			t.Errorf("%s was taken", name)
		}
	}
}
