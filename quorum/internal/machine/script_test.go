package machine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cockroachdb/datadriven"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/quorum/internal/entry"
)

// play executes one command of a scenario. Messages are named m1 and so on, and consumers c1. Times count
// from the queue's start. A lane's command takes node=, incarnation= or queue= to say whose lane it is.
func (s *script) play(l line, input string) {
	switch l.verb {
	case "new":
		*s = script{
			t: s.t, q: New(), settings: plainSettings(), now: epoch,
			names: map[entry.ID]string{}, pages: map[entry.ID]Page{}, senders: map[entry.Lane]*sender{}, log: compactedLog{},
		}
		s.q.workLimit = int(l.number("step-work", stepWork))
		fallthrough
	case "configure":
		s.configure(l)
		s.lead(&entry.Configure{Revision: uint64(l.number("revision", int64(s.q.Revision())+1)), Settings: s.settings})
	case "tick": // an empty entry, at a time
		s.now = epoch + l.number("at", s.now-epoch)
		s.commit(nil)
	case "step-clock":
		to := epoch + l.number("to", 0)
		s.lead(&entry.StepClock{To: to})
		s.now = to
	case "catch-up": // as many of those as the queue asks for
		s.catchUp()
	case "show":
		s.show(uint64(l.number("offset", 0)))
	case "contents":
		s.printf("%s", s.describe(slices.Collect(s.q.Contents())))
	case "answer":
		a := s.q.Answer(l.lane())
		s.printf("%s, applied %d", laneStateNames[a.State], a.Applied)
		for _, r := range a.Replies {
			s.printReply(r)
		}
	case "end-lane":
		s.sender(l.lane()) // so that its end is reported even if it has sent nothing
		s.lead(&entry.EndLane{Lane: l.lane()})
	case "revive":
		s.lead(&entry.Revive{Generation: uint64(l.number("generation", 1))})
	case "lose":
		s.lead(&entry.Lose{Lane: l.lane(), Delivery: s.deliveryOf(l.lane(), l.words("m")[0])})
	case "address", "reroute", "forwarded", "pending":
		s.forward(l)
	case "seal", "seek":
		s.keepStream(l)
	case "keys":
		s.showKeys()
	case "abandoned":
		s.showAbandoned()
	case "ids":
		s.showOpenIDs()
	case "past", "trace", "log", "feed", "seal-chunk":
		s.keepPast(l)
	case "batch": // the commands are on the lines below
		var lines []line
		for text := range strings.Lines(input) {
			verb, args, err := datadriven.ParseLine(text)
			if err != nil {
				s.t.Fatal(err)
			}
			lines = append(lines, line{s.t, verb, args})
		}
		s.send(l, lines...)
	default:
		s.send(l, l)
	}
}

func (s *script) configure(l line) {
	c := &s.settings
	for key, value := range map[string]*int64{
		"ttl": &c.MessageTTL, "expires": &c.Expires, "max-age": &c.MaxAge, "max-length": &c.MaxLength, "max-bytes": &c.MaxLengthBytes,
		"delivery-limit": &c.DeliveryLimit, "page-bytes": &c.PageBytes, "retry-min": &c.RetryMin, "retry-max": &c.RetryMax, "window": &c.DeduplicationWindow,
	} {
		*value = l.number(key, *value)
	}
	for key, flag := range map[string]*bool{
		"stream": &c.Stream, "auto-delete": &c.AutoDelete, "single-active": &c.SingleActiveConsumer, "dead-letter": &c.DeadLetter,
		"retry-returned": &c.RetryReturned, "retry-failed": &c.RetryFailed, "exponential": &c.RetryExponential, "while-queued": &c.DeduplicateWhileQueued,
		"default-limit": &c.DeliveryLimitIsDefault, "at-most-once": &c.DeadLetterAtMostOnce,
	} {
		*flag = *flag || l.has(key)
	}
	c.MaxPriority, c.DefaultPriority = uint8(l.number("max-priority", int64(c.MaxPriority))), uint8(l.number("default-priority", int64(c.DefaultPriority)))
	if l.has("retain") {
		c.Retention = entry.Retention{Age: l.number("retain", 0), Bytes: l.number("retain-bytes", entry.Unlimited)}
	}
	c.Rules = entry.Rules(l.number("rules", int64(entry.CurrentRules)))
	if l.has("reject-publish") {
		c.Overflow = entry.RejectPublish
	} else if l.has("reject-publish-dlx") {
		c.Overflow = entry.RejectPublishDLX
	}
}

func (l line) lane() entry.Lane {
	generation := uint64(l.number("generation", 0))
	if l.has("queue") {
		return entry.SourceLane(uint64(l.number("queue", 0)), uint64(l.number("source-generation", 0)), generation)
	}
	return entry.Lane{
		Origin: entry.Origin{Node: uint64(l.number("node", 1))}, Incarnation: uint64(l.number("incarnation", 1)), Epoch: entry.FirstEpoch(generation) - 1,
	}
}

func (s *script) lead(command entry.Command) {
	var b entry.Builder
	b.Add(command)
	s.commit(nil, b.Seal(entry.Header{}))
}

func (s *script) catchUp() {
	var entries int
	for at, ok := s.q.Deadline(); ok && at <= s.now; at, ok = s.q.Deadline() {
		s.commit(nil)
		entries++
	}
	s.printf("entries: %d", entries)
}

// send commits a batch. It takes first= to repeat or skip numbers, acknowledged=, atomic, and times= to
// go on with more like it.
func (s *script) send(head line, lines ...line) {
	name := head.lane()
	from := s.sender(name)
	for range head.number("times", 1) {
		var b entry.Builder
		var names []string
		for _, l := range lines {
			switch l.verb {
			case "publish":
				names = append(names, s.publish(&b, l)...)
			case "enlist":
				names = append(names, enlist(&b, l))
			default:
				s.add(&b, name, l)
			}
		}
		first := uint64(head.number("first", int64(from.sent)+1))
		if first <= from.sent+1 {
			from.sent = max(from.sent, first+b.Count()-1)
		}
		s.commit(names, b.Seal(entry.Header{Lane: name, First: first, Acknowledged: uint64(head.number("acknowledged", 0)), Atomic: head.has("atomic")}))
	}
}

// publish adds the named messages, or count= of them.
func (s *script) publish(b *entry.Builder, l line) (names []string) {
	p := entry.Publish{BodyBytes: uint32(l.number("bytes", 1)), Attributes: entry.Attributes{
		HasPriority: l.has("priority"), Priority: uint8(l.number("priority", 0)), HasTTL: l.has("ttl"), TTL: l.number("ttl", 0),
		Delay: l.number("delay", 0), HasKey: l.has("key"),
		History: entry.History{Restored: l.has("restored"), Failures: uint32(l.number("failures", 0)), Dead: l.has("dead"), Moved: l.has("by-operator")},
	}}
	if l.has("due") {
		p.DeliverAt = epoch + l.number("due", 0)
	}
	if l.has("expires") {
		p.History.Expires = epoch + l.number("expires", 0)
	}
	if p.HasKey {
		copy(p.Key[:], l.values("key")[0])
	}
	if l.has("order") {
		p.OrderKey = uint64(l.text("order")[0])
	}
	if l.has("parked") {
		p.History.Parked = entry.DefaultLimit
	}
	p.Prepared, p.History.Story = l.preparedID(), l.story().Encode()
	names = l.words("m")
	for i := range int(l.number("count", 0)) {
		names = append(names, fmt.Sprint("m", len(s.names)+i+1))
	}
	body := make([]byte, max(p.BodyBytes+1, 4)) // which decodes as a message
	for i := range names {
		p.Link = l.linkTicket(i)
		b.Add(&p)
		b.AddBody(body)
	}
	return names
}

var (
	outcomes = map[string]entry.Outcome{"ack": entry.Ack, "reject": entry.Reject, "return": entry.Return, "fail": entry.Fail, "release": entry.Release}
	verbs    = map[string]entry.Verb{"move": entry.Move, "replay": entry.Replay, "discard": entry.Discard, "wake": entry.Wake}
	starts   = map[string]entry.Start{"from-first": entry.StartFirst, "from-last": entry.StartLast, "offset": entry.StartOffset, "since": entry.StartTime, "age": entry.StartAge}
)

func (s *script) add(b *entry.Builder, lane entry.Lane, l line) {
	switch l.verb {
	case "ack", "reject", "return", "fail", "release":
		for _, name := range l.words("m") {
			b.Add(&entry.Settle{Outcome: outcomes[l.verb], First: s.deliveryOf(lane, name), Count: 1})
		}
	case "consume":
		c := &entry.Consume{
			Consumer: l.consumer(), Prefetch: l.number("prefetch", entry.Unlimited), Credit: l.number("credit", 1<<30),
			Priority: l.number("priority", 0), Exclusive: l.has("exclusive"), StartValue: l.number("offset", l.number("age", epoch+l.number("since", 0))),
			Client: l.client(), Limited: l.has("limited"), Link: l.linkAttempt(),
		}
		for key, start := range starts {
			if l.has(key) {
				c.Start = start
			}
		}
		b.Add(c)
	case "credit":
		b.Add(&entry.Credit{Consumer: l.consumer(), Bytes: l.number("bytes", 0)})
	case "prefetch":
		b.Add(&entry.Prefetch{Consumer: l.consumer(), Count: l.number("count", 0)})
	case "limit":
		b.Add(&entry.Limit{Consumer: l.consumer(), Deliveries: uint64(l.number("to", 0))})
	case "probe":
		b.Add(&entry.Probe{Consumer: l.consumer()})
	case "modify": // name= gets value=, or a text of bytes=
		value := field.Int(l.number("value", 0))
		if l.has("bytes") {
			value = field.String(strings.Repeat("v", int(l.number("bytes", 0))))
		}
		added := field.Table{{Name: l.text("name"), Value: value}}
		b.Add(&entry.Modify{Delivery: s.deliveryOf(lane, l.words("m")[0]), Annotations: string(added.Append(nil))})
	case "cancel":
		b.Add(&entry.Cancel{Consumer: l.consumer()})
	case "abandon":
		b.Add(&entry.Abandon{Consumer: l.consumer(), Sent: uint64(l.number("sent", never))})
	case "get":
		b.Add(&entry.Get{Consumer: l.consumer(), Client: l.client()})
	case "read-ahead": // buffer= is shown as a consumer, and for= is the consumer that it serves
		b.Add(&entry.ReadAhead{
			Buffer: uint64(l.number("buffer", 0)), Consumer: uint64(l.number("for", 0)), Count: uint64(l.number("count", 0)),
			Leave: uint64(l.number("leave", 0)), MaxBytes: 100, MinTTL: l.number("min-ttl", 0),
		})
	case "hand-over":
		b.Add(&entry.HandOver{Delivery: s.deliveryOf(lane, l.words("m")[0])})
	case "give-back":
		b.Add(&entry.GiveBack{Buffer: uint64(l.number("buffer", 0))})
	case "inspect":
		b.Add(&entry.Inspect{Declares: l.has("declares")})
	case "decline":
		b.Add(&entry.Decline{})
	case "mark":
		b.Add(&entry.Mark{})
	case "purge":
		b.Add(&entry.Purge{Client: l.client()})
	case "delete":
		b.Add(&entry.Delete{IfEmpty: l.has("if-empty"), IfUnused: l.has("if-unused")})
	case "move", "replay", "discard", "wake":
		b.Add(s.act(l))
	case "halt":
		b.Add(&entry.Halt{Action: uint64(l.number("action", 0))})
	case "identify":
		b.Add(&entry.Identify{Client: l.client()})
	case "give-way":
		b.Add(&entry.GiveWay{Through: uint64(l.number("through", 0))})
	case "rewind":
		b.Add(s.rewind(l))
	default:
		b.Add(s.verdictCommand(l))
	}
}

func (s *script) act(l line) *entry.Act {
	anywhere := !l.has("ready") && !l.has("delayed") && !l.has("retrying") && !l.has("parked")
	a := &entry.Act{
		Verb: verbs[l.verb], Target: uint64(l.number("to", 0)), All: l.has("all"),
		Ready: anywhere || l.has("ready"), Delayed: anywhere || l.has("delayed"), Retrying: anywhere || l.has("retrying"),
		Parked: anywhere || l.has("parked"), Client: l.client(),
	}
	for id, name := range s.names {
		if l.has(name) {
			a.Messages = append(a.Messages, id)
		}
	}
	return a
}

func (s *script) deliveryOf(lane entry.Lane, name string) uint64 {
	for d := range s.q.Deliveries(lane, 0) {
		if held, _, _ := strings.Cut(s.nameOf(d.Message, d.Offset), "@"); held == name {
			return d.Number
		}
	}
	s.t.Fatalf("%s does not hold %s", laneName(lane), name)
	return 0
}

// forward plays the leader's part in forwarding messages.
func (s *script) forward(l line) {
	switch l.verb {
	case "address": // the next count= dead letters, to=(queues)
		route := entry.Route{Cycle: l.has("cycle")}
		for _, text := range l.values("to") {
			if text != "" {
				route.Targets = append(route.Targets, entry.Target{Queue: uint64(text[0] - '0')})
			}
		}
		after, _ := s.q.Unaddressed()
		s.lead(&entry.Address{After: uint64(l.number("after", int64(after))), Routes: slices.Repeat([]entry.Route{route}, int(l.number("count", 1)))})
	case "reroute": // the named dead letters, to= one queue
		for _, out := range slices.Collect(s.q.ParkedLetters(entry.ParkedLetter{})) {
			if l.has(s.names[out.Message]) {
				s.lead(&entry.Reroute{Letter: out.Name(), Route: entry.Route{Targets: []entry.Target{{Queue: uint64(l.number("to", 0))}}}})
			}
		}
	case "forwarded": // refused= is the first number from which the target has refused all
		done := &entry.Forwarded{Target: uint64(l.number("to", 0)), Through: uint64(l.number("through", 0)), Closed: l.has("closed"), Removed: l.has("removed")}
		if l.has("refused") {
			done.Refused = []entry.Span{{First: uint64(l.number("refused", 0)), Last: done.Through}}
		}
		s.lead(done)
	case "pending":
		for link := range s.q.Links() {
			text, number := "", link.Committed
			for p := range s.q.Pending(link.Target, link.Committed) {
				number++
				text += fmt.Sprintf(" %d:%s%s%s", number, s.names[p.Message], when(p.Due != 0, fmt.Sprint(",due=", s.clock(p.Due))), unlessZero(",failures=%d", p.Failures))
			}
			s.printf("queue %d has %d, and lacks%s", link.Target, link.Committed, text+when(text == "", " none")+when(s.q.Recalls(link.Target), ", which are called back"))
		}
	}
}

// keepStream plays the leader's part in a stream's index.
func (s *script) keepStream(l line) {
	if l.verb == "seek" {
		for _, seeker := range slices.Collect(s.q.Seekers()) {
			page, _, _ := s.q.Locate(seeker.Seek.Offset)
			extent, _ := s.pages[page.ID].Since(seeker.Time)
			seeker.Seek.Offset = extent.Offset
			s.lead(&seeker.Seek)
		}
		return
	}
	command, body, ok := s.q.FullPage()
	if !ok {
		s.printf("no page is full")
		return
	}
	s.pages[entry.MakeID(s.index+1, 0)], _ = DecodePage(body)
	s.commit(nil, sealPage(&command, body).data)
	s.printf("sealed below offset %d", command.End)
}
