package audit

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/field"
)

const (
	// Each kind of event may take logBurst lines at once, and then one for each summaryDelay. The rest are summarized.
	logBurst     = 100
	summaryDelay = 10 * time.Second
	// maxExamples is how many names, users and addresses a summary gives.
	maxExamples = 5
)

// An eventLog writes events to the node's log: one by one while they are few, and else in summaries.
type eventLog struct {
	logger *slog.Logger

	mu        sync.Mutex
	limits    map[logKey]*rate.Limiter
	summaries map[logKey]*summary
	timer     *time.Timer // nil unless a summary is due
}

// A logKey has the class, so that a flood of temporary queues does not hide the deletion of another.
type logKey struct {
	kind  event.Kind
	class event.Class
}

type summary struct {
	events, messages                int64
	vhosts, names, users, addresses []string
}

func newEventLog(logger *slog.Logger) *eventLog {
	return &eventLog{logger: logger, limits: map[logKey]*rate.Limiter{}, summaries: map[logKey]*summary{}}
}

// logged leaves out what applications do all day: they connect, consume and declare.
func logged(e *event.Event) bool {
	switch e.Kind {
	case event.QueuePurged:
		return true
	case event.QueueCreated, event.ExchangeCreated, event.BindingCreated:
		return false
	case event.ParameterSet, event.ParameterCleared:
		return e.Class != event.Temporary // a migration's journal changes with each batch
	}
	return e.Class != event.Unaudited
}

func (l *eventLog) write(e *event.Event) {
	if !logged(e) || !l.admit(e) {
		return
	}
	actor := &e.Stamp.Actor
	attrs := []slog.Attr{
		text("vhost", e.Vhost), text("name", e.Name),
		text("user", actor.User), text("from", actor.Address), text("via", actor.Via.String()), text("client", actor.Client),
	}
	for _, detail := range e.Details {
		attrs = append(attrs, attrOf(detail))
	}
	l.logger.LogAttrs(context.Background(), slog.LevelInfo, inWords(e.Kind), attrs...)
}

func inWords(kind event.Kind) string { return strings.ReplaceAll(string(kind), ".", " ") }

// text returns the zero Attr, which handlers skip, for an empty value.
func text(key, value string) slog.Attr {
	if value == "" {
		return slog.Attr{}
	}
	return slog.String(key, value)
}

func attrOf(detail field.Entry) slog.Attr {
	if n, ok := detail.Value.Int(); ok {
		return slog.Int64(detail.Name, n)
	}
	if on, ok := detail.Value.Bool(); ok {
		return slog.Bool(detail.Name, on)
	}
	if value, ok := detail.Value.Text(); ok {
		return slog.String(detail.Name, value)
	}
	return slog.String(detail.Name, detail.Value.String())
}

// admit reports whether an event gets a line of its own. If not, it adds it to a summary.
func (l *eventLog) admit(e *event.Event) bool {
	key := logKey{e.Kind, e.Class}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.limits[key] == nil {
		l.limits[key] = rate.NewLimiter(rate.Every(summaryDelay), logBurst)
	}
	if l.limits[key].Allow() {
		return true
	}
	if l.summaries[key] == nil {
		l.summaries[key] = new(summary)
	}
	l.summaries[key].add(e)
	if l.timer == nil {
		l.timer = time.AfterFunc(summaryDelay, l.summarize)
	}
	return false
}

func (s *summary) add(e *event.Event) {
	value, _ := e.Details.Get("messages")
	messages, _ := value.Int()
	s.events, s.messages = s.events+1, s.messages+messages
	s.vhosts, s.names = withExample(s.vhosts, e.Vhost), withExample(s.names, e.Name)
	s.users, s.addresses = withExample(s.users, e.Stamp.Actor.User), withExample(s.addresses, e.Stamp.Actor.Address)
}

// withExample ends a list with "..." if there are more than it gives.
func withExample(examples []string, example string) []string {
	switch {
	case example == "" || len(examples) > maxExamples || slices.Contains(examples, example):
		return examples
	case len(examples) == maxExamples:
		return append(examples, "...")
	}
	return append(examples, example)
}

// summarize logs the summaries that have gathered.
func (l *eventLog) summarize() {
	l.mu.Lock()
	summaries := maps.Clone(l.summaries)
	clear(l.summaries)
	if l.timer != nil {
		l.timer.Stop()
		l.timer = nil
	}
	l.mu.Unlock()
	for key, s := range summaries {
		list := func(key string, examples []string) slog.Attr { return text(key, strings.Join(examples, ", ")) }
		attrs := []slog.Attr{
			slog.Int64("count", s.events), list("vhosts", s.vhosts), list("names", s.names), list("users", s.users), list("from", s.addresses),
		}
		if s.messages > 0 {
			attrs = append(attrs, slog.Int64("messages", s.messages))
		}
		l.logger.LogAttrs(context.Background(), slog.LevelInfo, inWords(key.kind)+", too often to log each", attrs...)
	}
}
