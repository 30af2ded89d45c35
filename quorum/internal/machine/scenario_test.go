package machine

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/warrenmq/warren/quorum/internal/entry"
)

// TestScenarios plays the files in testdata/scenarios. Above each line of dashes is what goes into one
// entry, and below it what came of that. With -rewrite it writes the results anew.
//
// The commands are those of the script's files. After each, the queue is replaced by its own snapshot.
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata/scenarios", func(t *testing.T, path string) {
		s := new(script)
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			s.t = t
			s.out.Reset()
			s.play(line{t, d.Cmd, d.CmdArgs}, d.Input)
			if s.out.Len() == 0 {
				return "ok"
			}
			return s.out.String()
		})
	})
}

const epoch = 1_700_000_000_000_000

// A script is a queue with what its leader and its edges know.
type script struct {
	t   *testing.T
	out bytes.Buffer

	q        *Queue
	settings entry.Settings
	index    uint64
	now      int64
	names    map[entry.ID]string
	stream   []string // names, by offset
	pages    map[entry.ID]Page
	senders  map[entry.Lane]*sender
	log      compactedLog
	found    *entry.Feed // by the leader, and not yet proposed
}

type sender struct {
	sent, answered, delivered uint64
	state                     LaneState
}

func (s *script) printf(format string, args ...any) { fmt.Fprintf(&s.out, format+"\n", args...) }

func (s *script) clock(at int64) time.Duration { return time.Duration(at-epoch) * time.Microsecond }

func (s *script) sender(name entry.Lane) *sender {
	if s.senders[name] == nil {
		s.senders[name] = new(sender)
	}
	return s.senders[name]
}

// commit applies an entry whose bodies have the given names, and reports what it did.
func (s *script) commit(names []string, batches ...[]byte) {
	before, closed := s.q.Stats(), s.q.Closed()
	s.index++
	for i, name := range names {
		s.names[entry.MakeID(s.index, i)] = name
	}
	data := entry.Encode(s.now, batches...)
	applyEntry(s.t, s.q, s.index, data)
	s.log.append(s.t, s.index, data)
	s.log.compact(s.t, s.q.References())
	checkStructure(s.t, s.q)
	s.q = restored(s.t, s.q)
	for uint64(len(s.stream)) < s.q.stream.next {
		if len(names) == 0 { // they were prepared in earlier entries
			e, _, _ := s.q.Locate(uint64(len(s.stream)))
			names = []string{s.names[e.ID+entry.ID(uint64(len(s.stream))-e.Offset)]}
		}
		s.stream, names = append(s.stream, names[0]), names[1:]
	}
	for _, name := range slices.SortedFunc(maps.Keys(s.senders), func(a, b entry.Lane) int { return strings.Compare(laneName(a), laneName(b)) }) {
		s.reportLane(name)
	}
	s.reportCounts(before.Counters)
	if parked := s.q.Stats().Parked; parked != before.Parked {
		s.printf("now parked: %d", parked)
	}
	if s.q.Closed() != closed {
		s.printf("queue %s", map[Closure]string{Deleted: "deleted", Abandoned: "abandoned"}[s.q.Closed()])
	}
	if p := s.q.Progress(); p != before.Action {
		s.printf("action %d: total=%d done=%d%s%s%s%s%s", p.Number, p.Total, p.Done, unlessZero(" skipped=%d", p.Skipped), unlessZero(" moving=%d", p.Moving),
			when(p.Halted, " halted"), when(p.TargetGone, " target-gone")+when(p.TargetFull, " target-full"), when(!p.Running, " over"))
	}
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

func unlessZero[T comparable](format string, v T) string {
	var zero T
	return when(v != zero, fmt.Sprintf(format, v))
}

func laneName(l entry.Lane) string {
	return unlessZero("node %d", l.Node) + unlessZero("queue %d", l.Queue) + when(l.Incarnation > 1, fmt.Sprint(" incarnation ", l.Incarnation)) +
		when(l.Queue != 0, unlessZero(" in its generation %d", l.Incarnation)) + unlessZero(" to generation %d", l.Generation())
}

var (
	resultNames    = []string{"ok", "refused", "empty", "not empty", "in use", "exclusive use", "committed", "rolled back", "not prepared"}
	laneStateNames = []string{"open", "stalled", "ended", "closing", "closed"}
	stateNames     = []string{"ready", "unacked", "delayed", "retrying", "forwarding", "parked", "prepared"}
)

func (s *script) printReply(r Reply) {
	s.printf("reply %d%s: %s%s%s%s", r.First, when(r.Last > r.First, fmt.Sprint("-", r.Last)), resultNames[r.Result],
		unlessZero(" messages=%d", r.Messages), unlessZero(" consumers=%d", r.Consumers), when(r.Queues != "", fmt.Sprint(" queues=", r.Queues.IDs()))+when(r.WasReadAhead, " read-ahead"))
}

func (s *script) reportLane(name entry.Lane) {
	from, a := s.senders[name], s.q.Answer(name)
	for _, r := range a.Replies {
		if r.Last > from.answered && (r.Result != OK || r.Messages+r.Consumers > 0) {
			s.printReply(r)
		}
	}
	for d := range s.q.Deliveries(name, from.delivered+1) {
		s.printf("deliver %s to=c%d%s%s%s", s.nameOf(d.Message, d.Offset), d.Consumer, unlessZero(" failures=%d", d.Failures), when(d.MaybeSeen, " flagged"),
			when(d.Modified != "", fmt.Sprintf(" modified=%.30s", d.Modified.Table()))+describeTicket(d.Ticket))
	}
	if a.GiveBack {
		s.printf("%s is asked to give back", laneName(name))
	}
	if a.State != from.state {
		s.printf("lane of %s %s", laneName(name), laneStateNames[a.State])
	}
	from.answered, from.delivered, from.state = a.Applied, s.q.Delivered(name), a.State
}

func (s *script) nameOf(id entry.ID, offset uint64) string {
	if id == 0 {
		return fmt.Sprintf("%s@%d", s.stream[offset], offset)
	}
	return s.names[id]
}

func (s *script) reportCounts(was Counters) {
	n := s.q.counters
	count := func(what string, now, before uint64) {
		if now != before {
			s.printf("%s: %d", what, now-before)
		}
	}
	for r := range reasons {
		count("dropped, "+r.String(), n.Dropped[r], was.Dropped[r])
		count("dead-lettered, "+r.String(), n.DeadLettered[r], was.DeadLettered[r])
	}
	count("duplicates", n.Duplicates, was.Duplicates)
	count("purged", n.Purged, was.Purged)
	count("moved", n.Moved, was.Moved)
	count("discarded", n.Discarded, was.Discarded)
	count("unroutable", n.Unroutable, was.Unroutable)
	count("cycled", n.Cycled, was.Cycled)
	count("committed", n.Committed, was.Committed)
	count("rolled back", n.RolledBack, was.RolledBack)
	count("rewound", n.Rewound, was.Rewound)
	count("gave way", n.GaveWay, was.GaveWay)
}

func (s *script) describe(items []Item) string {
	var words []string
	for _, i := range items {
		notes := when(i.State == Unacked, fmt.Sprint(" c", i.Consumer)) + when(i.State != Unacked, unlessZero(" deliveries=%d", i.Deliveries)) +
			when(i.Due != 0, fmt.Sprint(" due=", s.clock(i.Due))) + when(i.Expires != 0, fmt.Sprint(" expires=", s.clock(i.Expires))) +
			when(i.Dead, " "+i.Reason.String()) + when(i.State == Parked, " for="+i.ParkedFor.String())
		words = append(words, s.nameOf(i.Message, i.Offset)+when(notes != "", "("+strings.TrimSpace(notes)+")"))
	}
	return strings.Join(words, " ")
}

// show prints the first messages in each state, and the next deadline.
func (s *script) show(offset uint64) {
	const most = 10
	for state, count := range s.q.Counts() {
		if count > 0 {
			items := slices.Collect(s.q.List(State(state), offset, most))
			s.printf("%s: %s%s", stateNames[state], s.describe(items), when(count > most, fmt.Sprint(" of ", count)))
		}
	}
	if at, ok := s.q.Deadline(); ok {
		s.printf("deadline: %s", s.clock(at))
	}
}

func (s *script) showKeys() {
	stats := s.q.Stats()
	s.printf("keys: %d, ready behind them: %d", stats.Keys, stats.BehindKey)
	held, _ := s.q.HeldKeys(10)()
	for _, key := range held {
		s.printf("%s %s holds up %d", stateNames[key.Head.State], s.describe([]Item{key.Head}), key.Behind)
	}
}

// A line is a command with its arguments.
type line struct {
	t    *testing.T
	verb string
	args []datadriven.CmdArg
}

func (l line) has(key string) bool { return len(l.values(key)) > 0 }

func (l line) values(key string) []string {
	for _, a := range l.args {
		if a.Key == key {
			return append(a.Vals[:len(a.Vals):len(a.Vals)], "")
		}
	}
	return nil
}

// text reads a value, which is empty if there is none.
func (l line) text(key string) string { return append(l.values(key), "")[0] }

// number reads an integer, or a duration as microseconds.
func (l line) number(key string, otherwise int64) int64 {
	if !l.has(key) {
		return otherwise
	}
	text := l.values(key)[0]
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n
	}
	d, err := time.ParseDuration(text)
	if err != nil {
		l.t.Fatalf("%s: %v", key, err)
	}
	return d.Microseconds()
}

// words lists the arguments that have no value and start with prefix.
func (l line) words(prefix string) (words []string) {
	for _, a := range l.args {
		if len(a.Vals) == 0 && strings.HasPrefix(a.Key, prefix) {
			words = append(words, a.Key)
		}
	}
	return words
}

// consumer reads the number of a word such as c1.
func (l line) consumer() uint64 {
	n, err := strconv.ParseUint(l.words("c")[0][1:], 10, 64)
	if err != nil {
		l.t.Fatal(err)
	}
	return n
}
