package machine

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sort"
	"strings"
	"testing"

	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/history"
)

// A compactedLog is the bodies of a log of which a snapshot is taken after every entry. What one of them does
// not refer to is gone for good.
type compactedLog map[entry.ID][]byte

func (l compactedLog) append(t testing.TB, index uint64, data []byte) {
	var e entry.Entry
	if err := e.Decode(data); err != nil {
		t.Fatal(err)
	}
	for position := range e.Bodies() {
		l[entry.MakeID(index, position)], _ = e.Body(position)
	}
}

func (l compactedLog) compact(t testing.TB, refs []Reference) {
	for i, r := range refs {
		if r.First > r.Last || r.Mask != nil && r.First != r.Last || i > 0 && refs[i-1].Last >= r.First {
			t.Fatalf("the references are out of order, or overlap: %v", refs)
		}
	}
	maps.DeleteFunc(l, func(id entry.ID, _ []byte) bool {
		i := sort.Search(len(refs), func(i int) bool { return refs[i].Last >= id.Index() })
		return i == len(refs) || refs[i].First > id.Index() || refs[i].Mask != nil && refs[i].Mask[id.Position()/8]>>(id.Position()%8)&1 == 0
	})
}

// A logSource reads a compactedLog. A body that is missing fails the test, where a real search would pass over it.
type logSource struct {
	t   testing.TB
	log compactedLog
}

func (logSource) Queue() uint64 { return 1 }

func (s logSource) Read(id entry.ID) ([]byte, error) {
	if s.log[id] == nil {
		s.t.Fatalf("a snapshot has not kept %x", id)
	}
	return s.log[id], nil
}

// A pastModel is what a queue must still know of the messages that have been in it.
type pastModel struct {
	live, retained map[entry.ID]*biography
	clients        map[entry.Lane]entry.Client
	longestAge     int64
	rewind         *rewindModel
}

func newPastModel() pastModel {
	return pastModel{live: map[entry.ID]*biography{}, retained: map[entry.ID]*biography{}, clients: map[entry.Lane]entry.Client{}}
}

type biography struct {
	publisher entry.Client
	published int64
	bytes     int64
	retold    bool  // it has brought a story from a backup
	left      int64 // when the queue saw it end
	ended     int64 // when it did, which is earlier if that was before a backup
	end       history.Kind
}

// A rewindModel is the rewind that runs. Messages that ended in the entry that started it may be sent or not.
type rewindModel struct {
	number, target uint64
	must, may      map[entry.ID]bool
	sent           []entry.ID
	disturbed      bool // the past has lost messages meanwhile
}

// longName is enough to make a chunk need a page.
var longName = strings.Repeat("n", 8<<10)

func (s *subject) client() entry.Client {
	if s.oneIn(40) {
		return entry.Client{Name: longName}
	}
	return pick(s.world, entry.Client{}, entry.Client{User: "ann"}, entry.Client{User: "bob", Name: "worker"})
}

// story returns what a backup might tell of a message, and sometimes of one that had left its queue.
func (s *subject) story(h *entry.History) (story history.Story) {
	kinds := []history.Kind{history.Published, history.Delivered}
	switch {
	case s.oneIn(2) || !s.q.parks():
		return nil
	case h.Dead && h.Parked != entry.NotParked:
		kinds = append(kinds, history.DeadLettered, history.Parked)
	case h.Dead:
		kinds = append(kinds, history.DeadLettered)
	case h.Parked != entry.NotParked:
		kinds = append(kinds, history.Parked)
	case s.oneIn(2):
		kinds = append(kinds, history.Acked)
	}
	time := s.now - s.Int64N(50)
	for _, kind := range kinds {
		story = append(story, history.Step{Kind: kind, Time: time})
	}
	return story
}

func hasEnded(p *entry.Publish) bool {
	story, _ := history.DecodeStory(p.History.Story)
	return story.Ended()
}

func (s *subject) past() history.Past {
	return history.Past{Chunks: s.q.Chunks(), Source: logSource{s.t, s.log}}
}

func (s *subject) sealChunk(c *history.Chunk) *batch {
	page, err := history.MakePage(c, s.past().Source)
	if err != nil {
		s.t.Fatal(err)
	}
	return sealPage(&entry.SealChunk{Chunk: c.Number}, page)
}

func (s *subject) rewindAction() *entry.Act {
	selection := entry.Selection{Since: s.now - s.Int64N(300), Until: s.now + 10 - s.Int64N(40)}
	return &entry.Act{Verb: entry.Rewind, Target: pick(s.world, s.subjects...).id, Past: selection, Expected: s.Uint64N(5)}
}

// feeding returns what the leader had found for a rewind some entries ago, or else looks for more.
func (s *subject) feeding() []entry.Command {
	if feed := s.nextFeed; feed != nil {
		s.nextFeed = nil
		return []entry.Command{feed}
	}
	if r, ok := s.q.Rewinding(); ok {
		past := s.past()
		past.Chunks = slices.DeleteFunc(past.Chunks, func(c history.Chunk) bool { return c.Number > r.LastChunk })
		messages, err := past.Select(s.t.Context(), r.Selection, r.After, 1+s.IntN(20))
		if err != nil {
			s.t.Fatal(err)
		}
		s.nextFeed = &entry.Feed{Action: r.Action, After: r.After, Messages: messages}
	}
	return nil
}

func (s *subject) followPastCommand(c *causes, h entry.Header, command entry.Command, result Result, id entry.ID) {
	switch command := command.(type) {
	case *entry.Identify:
		s.clients[h.Lane] = command.Client
	case *entry.GiveWay:
		c.gaveWay = true
	case *entry.Act:
		if result == OK {
			c.started = command
		}
	case *entry.Publish:
		if s.q.IsStream() || result != OK && (h.Atomic || h.Lane.Queue != 0) {
			return // it is not stored even by a queue that retains
		}
		b := &biography{publisher: s.clients[h.Lane], published: s.now, bytes: int64(len(s.log[id]))}
		if story, _ := history.DecodeStory(command.History.Story); story.Ended() {
			b.published, b.ended, b.retold = story[0].Time, min(story[0].Time, s.q.now), true
		} else {
			b.retold = len(story) > 0
		}
		s.live[id] = b
	}
}

// auditPast checks that every message which has left is retained once and for as long as it should be.
func (s *subject) auditPast(before observation, c *causes) {
	kept, err := s.past().Next(s.t.Context(), 0, math.MaxInt32)
	if err != nil {
		s.t.Fatal(err)
	}
	isKept := map[entry.ID]bool{}
	for _, m := range kept {
		if isKept[m.Message] {
			s.failf("%x has ended twice", m.Message)
		}
		isKept[m.Message] = true
		s.requireBody(m.Message)
	}
	was := maps.Clone(s.retained)
	states := s.states()
	for id, b := range s.live {
		if _, ok := states[id]; !ok {
			b.left, b.ended = s.q.now, cmp.Or(b.ended, s.q.now)
			s.retained[id] = b
			delete(s.live, id)
		}
	}
	s.auditExpiry(before, c, isKept)
	s.auditStories(c, states)
	s.auditRewind(c, was)
	for _, chunk := range s.q.past.chunks {
		s.reach(stragglerCase, len(chunk.stragglers) > 0)
		s.reach(chunkPageCase, chunk.Page != 0)
	}
}

// states has the state of each message that has not ended. One that a purge has yet to release has none of them.
func (s *subject) states() map[entry.ID]State {
	states := map[entry.ID]State{}
	for id, item := range s.listed {
		states[id] = item.State
	}
	for item := range s.q.List(Prepared, 0, never) {
		states[item.Message] = Prepared
	}
	for _, ranges := range s.q.purged {
		for r := range ranges.Scan {
			for i := range entry.ID(r.count) {
				states[r.id+i] = States
			}
		}
	}
	return states
}

func (s *subject) auditExpiry(before observation, c *causes, isKept map[entry.ID]bool) {
	limit, now := s.q.settings.Retention, s.q.now
	s.longestAge = max(s.longestAge, limit.Age)
	var bytes int64
	for _, b := range s.retained {
		bytes += b.bytes
	}
	mayGo := !before.retains || !s.q.retains() || c.gaveWay || limit.Bytes >= 0 && bytes > limit.Bytes
	_, rewinding := s.q.Rewinding()
	for id, b := range s.retained {
		switch {
		case !isKept[id] && !mayGo && b.ended+limit.Age > now:
			s.failf("%x is not retained: %+v", id, b)
		case !isKept[id]:
			delete(s.retained, id)
		case !s.q.retains() || !rewinding && b.left+limit.Age+s.longestAge/chunksPerLimit <= now:
			s.failf("%x is retained for too long: %+v", id, b)
		}
	}
	if len(isKept) != len(s.retained) {
		s.failf("it retains %v, and only %v have left", isKept, s.retained)
	}
	if kept := s.q.Stats().RetainedBytes; !rewinding && limit.Bytes >= 0 && kept > uint64(limit.Bytes) {
		s.failf("it retains %d bytes, past its limit of %d", kept, limit.Bytes)
	}
}

// successors has the steps that may follow each kind of step.
var successors = func() map[history.Kind][]history.Kind {
	waiting := []history.Kind{history.Released, history.DeadLettered, history.Dropped, history.Moved, history.Discarded, history.Purged}
	ready := append([]history.Kind{history.Delivered}, waiting...)
	return map[history.Kind][]history.Kind{
		history.Prepared:     {history.Published, history.RolledBack, history.Duplicate},
		history.Published:    append([]history.Kind{history.Parked}, ready...), // from a backup that has no stories
		history.Rewound:      ready,
		history.Requeued:     ready,
		history.Released:     ready,
		history.Delivered:    {history.Requeued, history.Parked, history.DeadLettered, history.Acked, history.Dropped},
		history.Parked:       append([]history.Kind{history.Parked, history.Forwarded, history.Unroutable}, waiting...),
		history.DeadLettered: {history.Parked, history.Forwarded, history.Unroutable},
	}
}()

// auditStories checks that each step can follow the one before, and that the last agrees with where the message is.
// A story may have lost its beginning.
func (s *subject) auditStories(c *causes, states map[entry.ID]State) {
	ids := slices.AppendSeq(slices.Collect(maps.Keys(s.live)), maps.Keys(s.retained))
	slices.Sort(ids)
	stories, err := s.past().Stories(s.t.Context(), ids)
	if err != nil {
		s.t.Fatal(err)
	}
	for i, story := range stories {
		id := ids[i]
		b := cmp.Or(s.live[id], s.retained[id])
		for j, step := range story {
			switch {
			case j > 0 && len(story) < history.MaxSteps && !slices.Contains(successors[story[j-1].Kind], step.Kind):
				s.failf("step %d of %x cannot follow the one before: %+v", j, id, story)
			case step.Kind.Begins() && !b.retold && step.Client != b.publisher:
				s.failf("%x was published by %.20q, not %.20q", id, b.publisher, step.Client)
			}
		}
		if len(story) == 0 {
			continue
		}
		b.end = story[len(story)-1].Kind
		state, live := states[id]
		if live == b.end.Ends() || (state == Unacked && !s.purgedInBuffer[id]) != (b.end == history.Delivered) || (state == Prepared) != (b.end == history.Prepared) {
			s.failf("%x is in state %d, if any, and has the story %+v", id, state, story)
		}
		if outcome, ok := c.settled[id]; ok && outcome == entry.Ack && b.end != history.Acked && !c.unseen && !s.endedSince() {
			s.failf("%x was acked, and has the story %+v", id, story)
		}
	}
	var rewindable uint64
	for _, b := range s.retained {
		if b.end.Rewinds() {
			rewindable++
		}
	}
	found := slices.Collect(s.q.Find(ids))
	if s.q.Stats().Retained != rewindable || slices.ContainsFunc(found, func(i Item) bool { return s.live[i.Message] == nil }) {
		s.failf("it counts %d of %d as retained, and finds %+v in the queue", s.q.Stats().Retained, rewindable, found)
	}
}

func selected(messages map[entry.ID]*biography, by entry.Selection) map[entry.ID]bool {
	chosen := map[entry.ID]bool{}
	for id, b := range messages {
		if b.end.Rewinds() && by.Since <= b.published && b.published <= by.Until {
			chosen[id] = true
		}
	}
	return chosen
}

// auditRewind checks that a rewind sends what it selects, once and in order. was is what was retained before this entry.
func (s *subject) auditRewind(c *causes, was map[entry.ID]*biography) {
	progress := s.q.Progress()
	if a := c.started; a != nil && a.Verb == entry.Rewind {
		s.rewind = &rewindModel{number: progress.Number, target: a.Target, must: selected(was, a.Past), may: selected(s.retained, a.Past)}
	}
	r := s.rewind
	if r == nil || r.number != progress.Number {
		return
	}
	r.disturbed = r.disturbed || c.gaveWay || !s.q.retains()
	for link := range s.q.Links() {
		var previous entry.ID
		for p := range s.q.Pending(link.Target, link.Committed) {
			if p.Verb != entry.Rewind {
				continue
			}
			s.requireBody(p.Message)
			if !slices.Contains(r.sent, p.Message) {
				r.sent = append(r.sent, p.Message)
			}
			if link.Target != r.target || !r.may[p.Message] || p.Message <= previous || !slices.IsSorted(r.sent) {
				s.failf("%x is rewound to queue %d: %+v", p.Message, link.Target, r)
			}
			previous = p.Message
		}
	}
	if progress.Running {
		return
	}
	var arrived uint64
	for _, id := range r.sent {
		delete(r.must, id)
		if s.subjects[r.target-1].arrived[posted{s.id, id, r.number}] {
			arrived++
		}
	}
	whole := !r.disturbed && !progress.Halted && !progress.TargetFull && !progress.TargetGone
	if arrived != progress.Done || whole && (len(r.must) > 0 || arrived != uint64(len(r.sent))) {
		s.failf("%d copies have arrived from %+v, which is over: %+v", arrived, r, progress)
	}
	s.reach(wholeRewindCase, whole && arrived > 1)
	s.rewind = nil
}
