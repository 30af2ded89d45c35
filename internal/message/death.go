package message

import (
	"slices"
	"time"
)

// A Death counts the times that a message was dead-lettered from one queue for one reason. Its other fields
// are of the first of those times.
type Death struct {
	Queue       string   `cbor:"1,keyasint"`
	Reason      string   `cbor:"2,keyasint"`
	Count       int64    `cbor:"3,keyasint"`
	Time        int64    `cbor:"4,keyasint"` // Unix seconds
	Exchange    string   `cbor:"5,keyasint"`
	RoutingKeys []string `cbor:"6,keyasint"`          // its own, and then those in CC
	Expiration  string   `cbor:"7,keyasint,omitzero"` // the time to live that it had
}

// A DeathSummary says where and why a message was dead-lettered once.
type DeathSummary struct {
	Exchange string `cbor:"1,keyasint"`
	Queue    string `cbor:"2,keyasint"`
	Reason   string `cbor:"3,keyasint"`
}

// A Destination is where a queue sends its dead letters.
type Destination struct {
	Exchange      string
	RoutingKey    string
	HasRoutingKey bool // else a message keeps its own
}

// DeadLetter returns the message as it goes on from a queue where it died. The same arguments give the same
// bytes on every node.
func (m *Message) DeadLetter(queue, reason string, at time.Time, to Destination) (Message, error) {
	var p Properties
	if err := p.Parse(m.ForAMQP091().Properties); err != nil {
		return Message{}, err
	}
	death := Death{
		Queue: queue, Reason: reason, Time: at.Unix(), Exchange: string(m.Exchange),
		RoutingKeys: append([]string{string(m.RoutingKey)}, keysIn(&p, ccHeader)...), Expiration: string(p.Get(Expiration)),
	}
	deaths := slices.Clone(m.Deaths())
	first := len(deaths) == 0
	if i := slices.IndexFunc(deaths, func(d Death) bool { return d.Queue == queue && d.Reason == reason }); i >= 0 {
		death = deaths[i]
		deaths = slices.Delete(deaths, i, i+1)
	}
	death.Count++

	letter := *m
	letter.Exchange = []byte(to.Exchange)
	if to.HasRoutingKey {
		letter.RoutingKey = []byte(to.RoutingKey)
	}
	letter.Annotate(func(a *Annotations) {
		a.Deaths, a.LastDeath = slices.Insert(deaths, 0, death), DeathSummary{string(m.Exchange), queue, reason}
		if first {
			a.FirstDeath = a.LastDeath
		}
		if to.HasRoutingKey {
			a.KeysReplaced, a.BCC = true, nil
		}
	})
	return letter, nil
}

// Deaths returns the deaths that a broker has recorded, latest first.
func (m *Message) Deaths() []Death {
	switch a := m.Annotations; {
	case a == nil:
		return nil
	case len(a.Deaths) == 0 && a.Restored:
		return deathsInHeaders(m.Properties)
	default:
		return a.Deaths
	}
}

// LatestDeath is not ok for a message that no broker has dead-lettered, whatever its publisher's headers say.
func (m *Message) LatestDeath() (death Death, ok bool) {
	if deaths := m.Deaths(); len(deaths) > 0 {
		return deaths[0], true
	}
	return death, false
}

// BeforeDeath returns a dead letter with the exchange and routing key that it had where it last died. Its
// deaths stay.
func (m *Message) BeforeDeath() Message {
	before := *m
	if death, ok := m.LatestDeath(); ok {
		before.Exchange = []byte(death.Exchange)
		if len(death.RoutingKeys) > 0 {
			before.RoutingKey = []byte(death.RoutingKeys[0])
		}
	}
	return before
}

// Cycles reports whether the message has died in the named queue with no consumer rejecting it since.
// Sent there again, it would go round for ever with nobody's say.
func (m *Message) Cycles(queue string) bool {
	for _, death := range m.Deaths() {
		if death.Reason == "rejected" {
			return false
		}
		if death.Queue == queue {
			return true
		}
	}
	return false
}
