package machine

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/history"
)

var kindNames = []string{
	"published", "rewound", "prepared", "delivered", "requeued", "parked", "released", "dead-lettered", "acked", "dropped",
	"forwarded", "unroutable", "moved", "discarded", "purged", "rolled-back", "duplicate", "refused",
}

func (l line) client() entry.Client { return entry.Client{User: l.text("user")} }

// story reads story=(kinds), all of which happened at told=.
func (l line) story() (story history.Story) {
	for _, name := range l.values("story") {
		if name != "" {
			story = append(story, history.Step{Kind: history.Kind(slices.Index(kindNames, name)), Time: epoch + l.number("told", 0)})
		}
	}
	return story
}

func (s *script) past() history.Past {
	return history.Past{Chunks: s.q.Chunks(), Source: logSource{s.t, s.log}}
}

func (s *script) must(err error) {
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *script) rewind(l line) *entry.Act {
	selection := entry.Selection{Since: epoch + l.number("since", 0), Until: epoch + l.number("until", s.now-epoch)}
	expected, _, err := s.past().Count(s.t.Context(), selection)
	s.must(err)
	return &entry.Act{Verb: entry.Rewind, Target: uint64(l.number("to", 0)), Past: selection, Expected: expected}
}

// keepPast shows the past, and plays the leader's part in it.
func (s *script) keepPast(l line) {
	switch l.verb {
	case "past":
		s.showPast()
	case "trace":
		s.trace(l.words("m"))
	case "log": // the messages that a snapshot keeps
		var names []string
		for _, id := range slices.Sorted(maps.Keys(s.log)) {
			names = append(names, s.names[id])
		}
		s.printf("%s", strings.Join(names, " ")+when(len(names) == 0, "empty"))
	case "feed":
		s.feed(l)
	case "seal-chunk":
		chunk, ok := s.q.UnsealedChunk()
		if !ok {
			s.printf("no chunk awaits a page")
			return
		}
		page, err := history.MakePage(&chunk, s.past().Source)
		s.must(err)
		s.commit([]string{fmt.Sprint("page", chunk.Number)}, sealPage(&entry.SealChunk{Chunk: chunk.Number}, page).data)
	}
}

func (s *script) showPast() {
	for _, c := range s.q.Chunks() {
		ended, err := history.Past{Chunks: []history.Chunk{c}, Source: s.past().Source}.Next(s.t.Context(), 0, math.MaxInt32)
		s.must(err)
		text := ""
		for _, m := range ended {
			text += " " + s.names[m.Message]
		}
		s.printf("chunk %d%s:%s", c.Number, when(c.Page != 0, ", in a page"), text+when(text == "", " no ends"))
	}
	s.printf("retained: %d", s.q.Stats().Retained)
}

func (s *script) trace(names []string) {
	ids := slices.DeleteFunc(slices.Sorted(maps.Keys(s.names)), func(id entry.ID) bool { return !slices.Contains(names, s.names[id]) })
	stories, err := s.past().Stories(s.t.Context(), ids)
	s.must(err)
	for i, story := range stories {
		text := ""
		for _, step := range story {
			text += fmt.Sprintf(" %s@%s%s", kindNames[step.Kind], s.clock(step.Time), unlessZero("(%s)", step.Client.User))
		}
		s.printf("%s:%s", s.names[ids[i]], text+when(text == "", " no story"))
	}
}

// feed finds the next count= messages of a rewind, and proposes them. With "find" it only does the first,
// and with "found" only the second.
func (s *script) feed(l line) {
	if !l.has("found") {
		r, _ := s.q.Rewinding()
		past := s.past()
		past.Chunks = slices.DeleteFunc(past.Chunks, func(c history.Chunk) bool { return c.Number > r.LastChunk })
		messages, err := past.Select(s.t.Context(), r.Selection, r.After, int(l.number("count", MaxMoving)))
		s.must(err)
		s.found = &entry.Feed{Action: r.Action, After: r.After, Messages: messages}
	}
	if !l.has("find") {
		s.lead(s.found)
	}
}
