package migrate

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/codec"
)

// A model is a source, a queue of Warren's with its tickets, and the saved journal between them.
type model struct {
	source []amqp.Delivery
	target []string
	batch  int64
	taken  map[int]bool
	saved  []byte
}

func (w *model) save(j *journal) {
	w.saved = nil
	if j.outstanding() > 0 {
		c := codec.Encoder(nil)
		j.code(c)
		w.saved = c.Encoded()
	}
}

func (w *model) publish(batch int64, m *message) {
	if batch != w.batch {
		w.batch, w.taken = batch, map[int]bool{}
	}
	if !w.taken[m.position] {
		w.taken[m.position], w.target = true, append(w.target, string(m.Body))
	}
}

// run takes the steps of a transfer, in batches of any size of which any part is accepted, until it is killed.
func (w *model) run(random *rand.Rand) {
	killed := func() bool { return random.IntN(12) == 0 }
	var j journal
	if w.saved != nil {
		j.code(codec.Decoder(w.saved))
	}
	j.resume(int64(len(w.source)))
	w.save(&j)
	for len(w.source) > 0 {
		var batch []*message
		for i := range min(1+random.IntN(6), len(w.source)) {
			batch = append(batch, newMessage(w.source[i], nil))
			w.source[i].Redelivered = true
		}
		if killed() {
			return
		}
		j.enter(batch)
		accepted := batch[:len(batch)-random.IntN(2)]
		j.hold(accepted, int64(len(w.source)-len(accepted)))
		w.save(&j)
		for _, m := range accepted {
			if killed() {
				return
			}
			w.publish(j.batch, m)
		}
		if killed() {
			return
		}
		w.source = w.source[len(accepted):]
		if killed() {
			return
		}
		j.acknowledged()
		w.save(&j)
	}
}

func TestAJournalCarriesEachMessageOnceThroughAnyKills(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		var w model
		var want []string
		kinds, redelivered := 1+random.IntN(4), random.IntN(40)
		for i := range 40 {
			want = append(want, strconv.Itoa(random.IntN(kinds)))
			w.source = append(w.source, amqp.Delivery{Body: []byte(want[i]), Redelivered: i < redelivered})
		}
		for len(w.source) > 0 {
			w.run(random)
		}
		if !slices.Equal(w.target, want) {
			t.Fatalf("seed %d: Warren has %v, want %v", seed, w.target, want)
		}
	}
}

func TestANewMessageIsNotTakenForItsTwinInTheJournal(t *testing.T) {
	var j journal
	first, twin := newMessage(amqp.Delivery{}, nil), newMessage(amqp.Delivery{}, nil)
	j.enter([]*message{first})
	j.hold([]*message{first}, 0)
	j.resume(1) // the first was acknowledged, and its twin has been published since
	j.enter([]*message{twin})
	if twin.position == first.position || j.outstanding() != 1 {
		t.Fatalf("the twin has position %d, and the journal is %+v", twin.position, j)
	}
}
