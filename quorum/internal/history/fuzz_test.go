package history

import (
	"math"
	"slices"
	"testing"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/quorum/internal/entry"
)

// maxFuzzedMessages keeps a few bytes that stand for millions of messages from using up the fuzzer's time.
const maxFuzzedMessages = 1 << 18

// searchAll runs every search. Each may fail, but none may crash, and what one lists another must count.
func searchAll(t *testing.T, p Past) {
	page, err := p.open(t.Context(), &p.Chunks[0], false)
	if err != nil {
		return
	}
	var messages uint64
	if page.journal.Scan(func(e *Event) { messages += e.Count }) != nil || messages > maxFuzzedMessages {
		return
	}
	found, _ := p.Find(t.Context(), Term{MessageID, "x"}, 10)
	slices.Sort(found)
	if stories, err := p.Stories(t.Context(), found); err != nil || len(stories) != len(found) {
		t.Errorf("%d messages have %d stories: %v", len(found), len(stories), err)
	}
	all := entry.Selection{Since: math.MinInt64, Until: math.MaxInt64}
	count, _, countErr := p.Count(t.Context(), all)
	if list, err := p.Select(t.Context(), all, 0, 100); err == nil && countErr == nil && uint64(len(list)) > count {
		t.Errorf("a rewind counts %d messages, and lists %d", count, len(list))
	}
}

func FuzzPage(f *testing.F) {
	chunks, log := []Chunk{{}}, memoryLog{}
	if err := sealInto(&chunks[0], log, []string{"x", "y", "x"}); err != nil {
		f.Fatal(err)
	}
	f.Add(log[chunks[0].Page])
	f.Fuzz(func(t *testing.T, page []byte) {
		log[chunks[0].Page] = page
		searchAll(t, Past{chunks, log})
	})
}

func FuzzChunk(f *testing.F) {
	var seed Chunk
	for kind := range kinds {
		seed.Add(&Event{Step: Step{kind, 1, 2, entry.Client{User: "u"}, 3}, Message: entry.MakeID(1, int(kind)), Count: 2, PublishedAt: 1})
	}
	out := codec.Encoder(nil)
	seed.Code(out)
	f.Add(out.Encoded())
	f.Fuzz(func(t *testing.T, data []byte) {
		var c Chunk
		in := codec.Decoder(data)
		c.Code(in)
		if in.Input().End() == nil {
			searchAll(t, Past{[]Chunk{c}, memoryLog{}})
		}
	})
}

func FuzzStory(f *testing.F) {
	f.Add(Story{{Kind: Published, Time: 1, Client: entry.Client{User: "u", Name: "n"}}, {Kind: Moved, Detail: 1, Queue: 2}}.Encode())
	f.Fuzz(func(t *testing.T, encoded string) {
		story, err := DecodeStory(encoded)
		if err != nil {
			return
		}
		if again, err := DecodeStory(story.Encode()); err != nil || !slices.Equal(again, story) {
			t.Errorf("%v has come back as %v, %v", story, again, err)
		}
	})
}
