package machine

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/quorum/internal/entry"
)

// A goldenLine is an entry, or the snapshot that was taken after the entry of that index.
type goldenLine struct {
	kind  string
	index uint64
	data  []byte
}

func readGolden(t *testing.T, path string) (lines []goldenLine) {
	compressed, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	source, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		t.Fatal(err)
	}
	text, err := io.ReadAll(source)
	if err != nil {
		t.Fatal(err)
	}
	for row := range strings.Lines(string(text)) {
		var l goldenLine
		if _, err := fmt.Sscanf(row, "%s %d %x", &l.kind, &l.index, &l.data); err != nil {
			t.Fatal(err)
		}
		lines = append(lines, l)
	}
	return lines
}

// testdata/version1 holds random logs, with the snapshots that the code of release 42d9be6 took of them.
// Never write these anew.
func TestVersion1LeadsToTheSameState(t *testing.T) {
	paths, _ := filepath.Glob("testdata/version1/*.gz")
	if len(paths) == 0 {
		t.Fatal("there are no logs")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			// One replica applies the whole log, one has lost every body, and one starts from each snapshot.
			whole, erased, restarted := New(), New(), New()
			for _, l := range readGolden(t, path) {
				if l.kind == "entry" {
					applyEntry(t, whole, l.index, l.data)
					applyEntry(t, erased, l.index, entry.UnmarkErased(entry.EraseBodies(l.data)))
					applyEntry(t, restarted, l.index, l.data)
					continue
				}
				for i, q := range []*Queue{whole, erased, restarted} {
					if !bytes.Equal(q.Snapshot(), l.data) {
						t.Fatalf("replica %d has another state after entry %d", i, l.index)
					}
				}
				var err error
				restarted, err = readBytes(l.data)
				if err != nil {
					t.Fatal(err)
				}
			}
		})
	}
}

func requireUnknown(t *testing.T, err error, want string) {
	t.Helper()
	if !errors.Is(err, codec.ErrUnknown) || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestApplyStopsForGoodAtWhatItDoesNotKnow(t *testing.T) {
	lane := entry.Lane{Origin: entry.Origin{Node: 1}}
	for name, h := range map[string]entry.Header{
		"the next batch":        {Lane: lane, First: 1},
		"a batch after a gap":   {Lane: lane, First: 5},
		"a refused transaction": {Lane: lane, First: 1, Atomic: true},
	} {
		t.Run(name, func(t *testing.T) {
			q, settings := New(), plainSettings()
			settings.MaxLength, settings.Overflow = 0, entry.RejectPublish
			applyEntry(t, q, 1, entry.Encode(epoch, seal(entry.Header{}, &entry.Configure{Revision: 1, Settings: settings}).data))
			var e entry.Entry
			if err := e.Decode(entry.Encode(epoch, seal(h, &entry.Publish{}, &entry.Settle{Outcome: discard}).data)); err != nil {
				t.Fatal(err)
			}
			_, err := q.Apply(2, &e)
			requireUnknown(t, err, "unknown outcome 255")
			_, err = q.Apply(3, &entry.Entry{Time: epoch})
			requireUnknown(t, err, "stopped at entry 2")
			requireUnknown(t, q.Capture()(io.Discard), "stopped at entry 2")
		})
	}
}

func laterField() []byte {
	c := codec.Encoder(nil)
	c.Field(900, true)
	c.Count(1)
	return c.Encoded()
}

func TestReadNamesWhatItDoesNotKnow(t *testing.T) {
	for want, change := range map[string]func(*Queue){
		"unknown overflow 9":      func(q *Queue) { q.settings.Overflow = 9 },
		"unknown closure 3":       func(q *Queue) { q.closed = Abandoned + 1 },
		"unknown verb 9":          func(q *Queue) { q.action.Verb = 9 },
		"unknown message state 7": func(q *Queue) { q.action.state = States },
		"unknown verb 8":          func(q *Queue) { q.outbox.post(1, Outgoing{Verb: 8}) },
		"unknown reason 5":        func(q *Queue) { q.outbox.post(1, Outgoing{Reason: reasons}) },
		"unknown result 9":        func(q *Queue) { q.lanes = []*lane{{replies: []Reply{{Result: NotPrepared + 1}}}} },
	} {
		q := New()
		change(q)
		_, err := readBytes(q.Snapshot())
		requireUnknown(t, err, want)
	}
	// Each value of this snapshot takes one byte, so a field may stand in front of any of them.
	q := New()
	q.action.cursor.expires = never
	snapshot := q.Snapshot()
	for at := 1; at <= len(snapshot); at++ {
		_, err := readBytes(slices.Concat(snapshot[:at], laterField(), snapshot[at:]))
		requireUnknown(t, err, "unknown field tag 900")
	}
}

func TestAnswerOfAnUnknownLaneStateIsRefused(t *testing.T) {
	out := codec.Encoder(nil)
	(&Answer{State: Closed + 1}).Code(out)
	in := codec.Decoder(out.Encoded())
	new(Answer).Code(in)
	requireUnknown(t, in.Input().Err(), "unknown lane state 5")
}

func TestDecodePageRefusesWhatFollowsThePage(t *testing.T) {
	body := []byte{1, 2, 3, 4, 5, 6, 14}
	if p, err := DecodePage(body); err != nil || !slices.Equal(p, Page{{Offset: 2, Count: 3, Bytes: 4, index: 5, ID: 6, Time: 7}}) {
		t.Errorf("got %+v, %v", p, err)
	}
	if _, err := DecodePage(append(body, 0)); err == nil || !strings.Contains(err.Error(), "left over") {
		t.Errorf("got %v", err)
	}
	_, err := DecodePage(append(body, laterField()...))
	requireUnknown(t, err, "unknown field tag 900")
}

// FuzzApply demands that whatever decodes as an entry is applied or refused, without a panic. It is
// applied to a queue that has been configured, as any queue is that has lanes.
func FuzzApply(f *testing.F) {
	lane := entry.Header{Lane: entry.Lane{Origin: entry.Origin{Node: 1}}, First: 1}
	f.Add(entry.Encode(epoch,
		seal(lane, &entry.Publish{}, &entry.Consume{Prefetch: 1, Credit: 1}, &entry.Get{}, &entry.Settle{Outcome: entry.Reject, First: 1, Count: 1}).data,
		seal(entry.Header{}, &entry.EndLane{Lane: lane.Lane}).data))
	for _, seed := range fuzzSeeds(lane) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var e entry.Entry
		if e.Decode(data) != nil {
			return
		}
		q := backlog(t, 0, 0, plain)
		if _, err := q.Apply(2, &e); err == nil {
			restored(t, q)
		}
	})
}

// fuzzSeeds returns entries with the commands for keys, verdicts and the past.
func fuzzSeeds(lane entry.Header) (seeds [][]byte) {
	settings := plainSettings()
	settings.Rules, settings.DeduplicationWindow, settings.Retention = entry.CurrentRules, 100, entry.Retention{Age: 100, Bytes: entry.Unlimited}
	configure := seal(entry.Header{}, &entry.Configure{Revision: 2, Settings: settings}).data
	id, tx := entry.PreparedID{1}, transactionID(1, 1)
	ordered, prepared := &entry.Publish{Attributes: entry.Attributes{OrderKey: 1}}, &entry.Publish{Attributes: entry.Attributes{Prepared: id}}
	ack := &entry.Settle{Outcome: entry.Ack, First: 1, Count: 1}
	other := entry.Header{Lane: entry.Lane{Origin: entry.Origin{Node: 2}}, First: 1}
	part := entry.Header{Lane: lane.Lane, First: 3, Atomic: true}
	for _, batches := range [][]*batch{
		{seal(lane, ordered, ordered, &entry.Get{}, ack, prepared, &entry.Decide{ID: id, Verdict: entry.Commit}, prepared, &entry.Purge{})},
		{
			seal(lane, ordered, &entry.Get{}), seal(part, &entry.Prepare{ID: tx}, ack, ordered),
			seal(other, &entry.Vote{ID: tx}, &entry.Conclude{ID: tx, Verdict: entry.Commit}, &entry.Forget{ID: tx}),
		},
		{seal(lane, &entry.Publish{}, &entry.Publish{}, &entry.ReadAhead{Buffer: 1, Count: 2, MaxBytes: 99}, &entry.HandOver{Delivery: 1}, &entry.GiveBack{Buffer: 1})},
		{seal(lane, &entry.Enlist{ID: id}, &entry.Postpone{ID: id, Due: epoch}, &entry.Resolve{ID: id, Verdict: entry.Commit}, &entry.Delist{ID: id}, &entry.RestoreVerdict{})},
		{
			seal(lane, &entry.Identify{Client: entry.Client{User: "user"}}, ordered, &entry.Get{}, ack, &entry.Act{Verb: entry.Rewind, Target: 1}),
			seal(entry.Header{}, &entry.SealChunk{Chunk: 1}, &entry.Feed{Action: 1, Messages: []entry.Settled{{Message: entry.MakeID(2, 0)}}}),
			seal(other, &entry.GiveWay{Through: 1}),
		},
	} {
		encoded := [][]byte{configure}
		for _, b := range batches {
			encoded = append(encoded, b.data)
		}
		seeds = append(seeds, entry.Encode(epoch, encoded...))
	}
	return seeds
}
