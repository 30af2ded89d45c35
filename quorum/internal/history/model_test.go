package history

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/entry"
)

var (
	seedFlag = flag.Uint64("seed", 0, "run the property test with this seed alone")
	runsFlag = flag.Int("runs", 60, "how many seeds the property test tries")
)

const ownQueue = 7

// A memoryLog is a Source.
type memoryLog map[entry.ID][]byte

func (memoryLog) Queue() uint64 { return ownQueue }

func (l memoryLog) Read(id entry.ID) ([]byte, error) {
	if body, ok := l[id]; ok {
		return body, nil
	}
	return nil, ErrGone
}

// A modelMessage is all that is known of one message, kept plainly.
type modelMessage struct {
	id        entry.ID
	values    [properties]string
	echo      bool
	published int64
	steps     []modelStep
	live      bool
}

type modelStep struct {
	Step
	chunk uint64
}

const messageBytes = 100

// A world is a random past, both as chunks and as plain messages.
type world struct {
	t        *testing.T
	random   *rand.Rand
	log      memoryLog
	chunks   []Chunk // the last is open
	messages []*modelMessage
	now      int64
	index    uint64
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), log: memoryLog{}, chunks: []Chunk{{Number: 1}}, now: 1 << 50}
	for range 20 + w.random.IntN(400) {
		w.now += w.random.Int64N(2000) - 200 // a clock may be set back
		switch n := w.random.IntN(100); {
		case n < 25 || len(w.messages) == 0:
			w.publish()
		case n < 55:
			w.advance(Delivered+Kind(w.random.IntN(int(Acked-Delivered))), 1)
		case n < 56:
			w.advance(Requeued, MaxSteps+5)
		case n < 88:
			w.advance(Acked+Kind(w.random.IntN(int(kinds-Acked))), 1)
		case n < 95:
			w.closeChunk()
		case n < 99:
			w.recode()
		case len(w.chunks) > 1:
			w.chunks = w.chunks[1:]
		}
	}
	return w
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) open() *Chunk { return &w.chunks[len(w.chunks)-1] }

func (w *world) value() string { return []string{"", "a", "b", "c", "\xff"}[w.random.IntN(5)] }

func (w *world) step(kind Kind) Step {
	s := Step{Kind: kind, Time: w.now, Client: entry.Client{User: w.value(), Name: w.value()}}
	if w.random.IntN(3) == 0 {
		s.Detail, s.Queue = uint8(w.random.IntN(256)), w.random.Uint64N(3)<<40
	}
	return s
}

func (w *world) publish() {
	w.index++
	step := w.step(Kind(w.random.IntN(int(Delivered))))
	for position := range 1 + w.random.IntN(6) {
		m := &modelMessage{id: entry.MakeID(w.index, position), published: w.now, live: true}
		var p message.Properties
		for property, id := range propertyIDs {
			if m.values[property] = w.value(); m.values[property] != "" {
				p.Set(id, []byte(m.values[property]))
			}
		}
		stored := message.Message{Properties: p.Append(nil)}
		if into := w.random.Uint64N(2 * ownQueue); into >= ownQueue {
			m.echo, stored.Annotations = into == ownQueue, &message.Annotations{RewoundInto: into}
		}
		w.log[m.id], w.messages = stored.Append(nil), append(w.messages, m)
		w.record(m, step)
	}
}

// advance gives some neighbours the same step, so that their events are joined.
func (w *world) advance(kind Kind, times int) {
	from := w.random.IntN(len(w.messages))
	for range times {
		step := w.step(kind)
		for _, m := range w.messages[from:min(from+1+w.random.IntN(5), len(w.messages))] {
			if m.live {
				w.record(m, step)
			}
		}
	}
}

func (w *world) record(m *modelMessage, step Step) {
	e := Event{Step: step, Message: m.id, Count: 1}
	if step.Kind.Ends() {
		e.PublishedAt, e.Bytes, m.live = m.published, messageBytes, false
	}
	w.open().Add(&e)
	m.steps = append(m.steps, modelStep{step, w.open().Number})
}

func (w *world) closeChunk() {
	c := w.open()
	c.Journal.Close()
	if w.random.IntN(3) > 0 {
		body, err := MakePage(c, w.log)
		w.must(err)
		w.index++
		c.Page, c.PageBytes, c.Journal = entry.MakeID(w.index, 0), uint32(len(body)), Journal{}
		w.log[c.Page] = body
	}
	w.chunks = append(w.chunks, Chunk{Number: c.Number + 1})
}

// recode is what a snapshot does to the chunks.
func (w *world) recode() {
	for i := range w.chunks {
		out := codec.Encoder(nil)
		w.chunks[i].Code(out)
		in, size := codec.Decoder(out.Encoded()), w.chunks[i].Journal.Size()
		w.chunks[i] = Chunk{}
		w.chunks[i].Code(in)
		w.must(in.Input().End())
		clear(out.Encoded())
		if got := w.chunks[i].Journal.Size(); got != size {
			w.t.Fatalf("a journal of %d bytes has %d after a snapshot, so replicas would close it at different events", size, got)
		}
	}
}

// end returns the step that ended a message, if the past still has that.
func (w *world) end(m *modelMessage) (modelStep, bool) {
	last := m.steps[len(m.steps)-1]
	return last, !m.live && last.chunk >= w.chunks[0].Number
}

func (w *world) settled(wanted func(*modelMessage, modelStep) bool) (list []entry.Settled) {
	for _, m := range w.messages {
		if end, ok := w.end(m); ok && wanted(m, end) {
			list = append(list, entry.Settled{Message: m.id, Bytes: messageBytes})
		}
	}
	return list
}

func (w *world) past() Past { return Past{w.chunks, w.log} }

func (w *world) checkFind() {
	term, limit := Term{Property(w.random.IntN(int(properties))), w.value()}, 1+w.random.IntN(60)
	if term.Value == "" {
		term.Value = "absent"
	}
	var want []entry.ID
	for _, c := range slices.Backward(w.chunks) {
		matches := w.settled(func(m *modelMessage, end modelStep) bool {
			return end.chunk == c.Number && m.values[term.Property] == term.Value
		})
		for _, m := range slices.Backward(matches) {
			want = append(want, m.Message)
		}
	}
	got, err := w.past().Find(w.t.Context(), term, limit)
	w.must(err)
	if want = want[:min(limit, len(want))]; !slices.Equal(got, want) {
		w.t.Fatalf("Find(%v, %d) = %v, want %v", term, limit, got, want)
	}
}

func (w *world) storyOf(m *modelMessage) (story Story) {
	for _, s := range m.steps {
		if s.chunk < w.chunks[0].Number {
			continue
		}
		if n := len(story); n > 0 && story[n-1].Kind == Delivered && s.Kind != Delivered {
			s.Client = story[n-1].Client
		}
		story = append(story, s.Step)
	}
	if len(story) > MaxSteps {
		story = slices.Concat(story[:MaxSteps/2], story[len(story)-MaxSteps/2:])
	}
	return story
}

func (w *world) checkStories() {
	var ids []entry.ID
	var want []Story
	oneIn := 1 + w.random.IntN(40)
	for _, m := range w.messages {
		if w.random.IntN(oneIn) == 0 {
			ids, want = append(ids, m.id), append(want, w.storyOf(m))
		}
	}
	got, err := w.past().Stories(w.t.Context(), ids)
	w.must(err)
	for i, id := range ids {
		decoded, err := DecodeStory(got[i].Encode())
		w.must(err)
		if !slices.Equal(got[i], want[i]) || !slices.Equal(decoded, want[i]) {
			w.t.Fatalf("the story of %d is\n%v, decoded\n%v, want\n%v", id, got[i], decoded, want[i])
		}
	}
}

// checkPaging reads a list in pieces, of which all but the last must be full.
func (w *world) checkPaging(what string, want []entry.Settled, next func(after entry.ID, limit int) ([]entry.Settled, error)) {
	for after := entry.ID(0); ; {
		limit := 1 + w.random.IntN(40)
		got, err := next(after, limit)
		w.must(err)
		if piece := want[:min(limit, len(want))]; !slices.Equal(got, piece) {
			w.t.Fatalf("%s after %d, up to %d: got %v, want %v", what, after, limit, got, piece)
		}
		if len(got) == 0 {
			return
		}
		after, want = got[len(got)-1].Message, want[len(got):]
	}
}

func (w *world) checkRewind() {
	someTime := func() int64 { return w.messages[w.random.IntN(len(w.messages))].published + w.random.Int64N(3) - 1 }
	s := entry.Selection{Since: someTime(), Until: someTime()}
	switch w.random.IntN(3) {
	case 0:
		s.Since, s.Until = 0, math.MaxInt64
	case 1:
		s.MessageID = w.value()
	}
	want := w.settled(func(m *modelMessage, end modelStep) bool {
		visible := end.Kind != RolledBack && end.Kind != Duplicate && end.Kind != Refused
		return visible && !m.echo && s.Since <= m.published && m.published <= s.Until && (s.MessageID == "" || s.MessageID == m.values[MessageID])
	})
	count, bytes, err := w.past().Count(w.t.Context(), s)
	w.must(err)
	if count != uint64(len(want)) || bytes != count*messageBytes {
		w.t.Fatalf("Count(%+v) = %d, %d bytes, want %d", s, count, bytes, len(want))
	}
	w.checkPaging(fmt.Sprintf("Select(%+v)", s), want, func(after entry.ID, limit int) ([]entry.Settled, error) {
		return w.past().Select(w.t.Context(), s, after, limit)
	})
}

func TestSearchesAgreeWithAPlainList(t *testing.T) {
	for range *runsFlag {
		seed := *seedFlag
		if seed == 0 {
			seed = rand.Uint64()
		}
		passed := t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			w := newWorld(t, seed)
			for range 4 {
				w.checkFind()
				w.checkStories()
				w.checkRewind()
			}
			w.checkPaging("Next", w.settled(func(*modelMessage, modelStep) bool { return true }), func(after entry.ID, limit int) ([]entry.Settled, error) {
				return w.past().Next(t.Context(), after, limit)
			})
		})
		if !passed || *seedFlag != 0 {
			return
		}
	}
}

// sealed returns a world whose first chunk has a page, in which messages with the given IDs have been acked.
func sealed(t *testing.T, messageIDs ...string) *world {
	w := &world{t: t, log: memoryLog{}, chunks: []Chunk{{Number: 1}}}
	w.must(sealInto(w.open(), w.log, messageIDs))
	return w
}

func sealInto(c *Chunk, log memoryLog, messageIDs []string) (err error) {
	for i, value := range messageIDs {
		var p message.Properties
		p.Set(message.MessageID, []byte(value))
		id := entry.MakeID(1, i)
		log[id] = (&message.Message{Properties: p.Append(nil)}).Append(nil)
		c.Add(&Event{Step: Step{Kind: Acked, Time: 2, Client: entry.Client{User: value}}, Message: id, Count: 1, PublishedAt: 1})
	}
	page := entry.MakeID(2, 0)
	log[page], err = MakePage(c, log)
	c.Page, c.Journal = page, Journal{}
	return err
}

func TestMessagesWithTheSameHashAreToldApart(t *testing.T) {
	seen := map[uint32]string{}
	var first, second string
	for i := 0; first == ""; i++ {
		second = fmt.Sprint("order-", i)
		hash := hashOf([]byte(second))
		first, seen[hash] = seen[hash], second
	}
	got, err := sealed(t, first, second).past().Find(t.Context(), Term{MessageID, first}, 10)
	if err != nil || !slices.Equal(got, []entry.ID{entry.MakeID(1, 0)}) {
		t.Errorf("%s, beside %s: got %v, %v", first, second, got, err)
	}
}

func TestWhatIsGoneIsPassedOver(t *testing.T) {
	w := sealed(t, "x", "x")
	for _, step := range []struct {
		gone entry.ID
		left int
	}{{entry.MakeID(1, 0), 1}, {w.chunks[0].Page, 0}} {
		delete(w.log, step.gone)
		if got, err := w.past().Find(t.Context(), Term{MessageID, "x"}, 10); err != nil || len(got) != step.left {
			t.Errorf("without %d: got %v, %v", step.gone, got, err)
		}
	}
}

func TestASearchEndsWithItsContext(t *testing.T) {
	cause := errors.New("enough")
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(cause)
	if _, _, err := sealed(t, "x").past().Count(ctx, entry.Selection{Until: 5}); !errors.Is(err, cause) {
		t.Errorf("got %v", err)
	}
}
