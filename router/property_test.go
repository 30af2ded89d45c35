package router_test

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
)

var seedFlag = flag.Uint64("seed", 0, "seed of the property test; 0 picks one")

func pickSeed(t *testing.T) uint64 {
	seed := *seedFlag
	if seed == 0 {
		seed = rand.Uint64()
	}
	t.Logf("-seed %d", seed)
	return seed
}

// A model is the topology as plain lists, searched in the most obvious way.
type model struct {
	queues    map[string]router.QueueID
	exchanges map[string]router.ExchangeDeclaration
	bindings  []router.Binding
}

func sameBinding(a, b router.Binding) bool {
	return a.Source == b.Source && a.Destination == b.Destination && a.ToExchange == b.ToExchange &&
		a.Key == b.Key && a.Arguments.Equal(b.Arguments)
}

func (m *model) from(source string) []router.Binding {
	return slices.DeleteFunc(slices.Clone(m.bindings), func(b router.Binding) bool { return b.Source != source })
}

func (m *model) unbind(selected func(router.Binding) bool) {
	before := slices.Clone(m.bindings)
	m.bindings = slices.DeleteFunc(m.bindings, selected)
	for _, b := range before {
		if m.exchanges[b.Source].AutoDelete && len(m.from(b.Source)) == 0 {
			m.deleteExchange(b.Source)
		}
	}
}

func (m *model) deleteExchange(name string) {
	delete(m.exchanges, name)
	m.unbind(func(b router.Binding) bool { return b.Source == name || b.ToExchange && b.Destination == name })
}

func words(key string) []string {
	if key == "" {
		return nil
	}
	return strings.Split(key, ".")
}

func topicMatches(pattern, key []string) bool {
	switch {
	case len(pattern) == 0:
		return len(key) == 0
	case pattern[0] == "#":
		return topicMatches(pattern[1:], key) || len(key) > 0 && topicMatches(pattern, key[1:])
	}
	return len(key) > 0 && (pattern[0] == "*" || pattern[0] == key[0]) && topicMatches(pattern[1:], key[1:])
}

func headersMatch(arguments, headers field.Table) bool {
	mode, _ := arguments.Get("x-match")
	hits, misses := 0, 0
	for _, want := range arguments.Without("x-match") {
		switch have, found := headers.Get(want.Name); {
		case strings.HasPrefix(want.Name, "x-") && !strings.HasSuffix(mode.String(), "with-x"):
		case found && (want.Value.IsVoid() || want.Value.Equal(have)):
			hits++
		default:
			misses++
		}
	}
	if strings.HasPrefix(mode.String(), "any") {
		return hits > 0
	}
	return misses == 0
}

func matches(x router.ExchangeDeclaration, b router.Binding, keys []string, headers field.Table) bool {
	if inner, delayed := x.Arguments.Get("x-delayed-type"); delayed {
		x.Type = inner.String()
	}
	switch x.Type {
	case "direct":
		return slices.Contains(keys, b.Key)
	case "topic":
		return slices.ContainsFunc(keys, func(key string) bool { return topicMatches(words(b.Key), words(key)) })
	case "headers":
		return headersMatch(b.Arguments, headers)
	}
	return true
}

// reach returns the queues that a message gets to, with or without passing delaying exchanges.
func (m *model) reach(first string, keys []string, headers field.Table, throughDelays bool) map[string]bool {
	queues, seen := map[string]bool{}, map[string]bool{}
	var visit func(string)
	visit = func(name string) {
		x, exists := m.exchanges[name]
		if !exists || seen[name] || x.Type == "x-delayed-message" && !throughDelays {
			return
		}
		seen[name] = true
		matched := slices.DeleteFunc(m.from(name), func(b router.Binding) bool { return !matches(x, b, keys, headers) })
		for _, b := range matched {
			if b.ToExchange {
				visit(b.Destination)
			} else {
				queues[b.Destination] = true
			}
		}
		if alternate, has := x.Arguments.Get("alternate-exchange"); has && len(matched) == 0 {
			visit(alternate.String())
		}
	}
	visit(first)
	return queues
}

func (m *model) route(exchange string, keys []string, headers field.Table) string {
	var names []string
	atOnce := m.reach(exchange, keys, headers, false)
	for name := range m.reach(exchange, keys, headers, true) {
		if !atOnce[name] {
			name += "+"
		}
		names = append(names, name)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

// A simulation does the same random things to two replicas and to the model.
type simulation struct {
	*rand.Rand
	model
	leader, follower *node
}

func pick[T any](s *simulation, choices ...T) T { return choices[s.IntN(len(choices))] }

// Queues and exchanges share names, which must not confuse them.
func (s *simulation) exchangeName() string { return fmt.Sprint("n", s.IntN(6)) }
func (s *simulation) queueName() string    { return fmt.Sprint("n", s.IntN(24)) }

func (s *simulation) key() string {
	parts := make([]string, s.IntN(5))
	for i := range parts {
		parts[i] = pick(s, "a", "a", "b", "", "*", "#")
	}
	return strings.Join(parts, ".")
}

func (s *simulation) headers() (t field.Table) {
	for _, name := range []string{"h", "i", "x-j"} {
		if s.IntN(2) == 0 {
			t = append(t, table(name, pick[any](s, 1, wire("b\x01"), 2, "1", nil))...)
		}
	}
	s.Shuffle(len(t), func(i, j int) { t[i], t[j] = t[j], t[i] })
	return t
}

func (s *simulation) declareExchange() {
	d := router.ExchangeDeclaration{Vhost: "/", Name: s.exchangeName(), AutoDelete: s.IntN(3) == 0}
	if _, exists := s.exchanges[d.Name]; exists {
		return
	}
	d.Type = pick(s, "direct", "fanout", "topic", "topic", "headers")
	if s.IntN(4) == 0 {
		d.Type, d.Arguments = "x-delayed-message", table("x-delayed-type", d.Type)
	}
	if s.IntN(3) == 0 {
		d.Arguments = d.Arguments.With("alternate-exchange", field.String(s.exchangeName()))
	}
	s.leader.must(errOf(s.leader.DeclareExchange(s.leader.t.Context(), d)))
	s.exchanges[d.Name] = d
}

func (s *simulation) bind() {
	b := router.Binding{Vhost: "/", Source: s.exchangeName(), Destination: s.queueName(), Key: s.key(), Arguments: s.headers()}
	if s.IntN(2) == 0 {
		b.Arguments = b.Arguments.With("x-match", field.String(pick(s, "all", "any", "all-with-x", "any-with-x")))
	}
	possible := s.queues[b.Destination] != 0
	b.ToExchange = s.IntN(6) == 0
	if b.ToExchange {
		b.Destination = s.exchangeName()
		_, possible = s.exchanges[b.Destination]
	}
	_, hasSource := s.exchanges[b.Source]
	err := s.leader.Bind(s.leader.t.Context(), b, client)
	equal(s.leader.t, fmt.Sprint("success of binding ", b), err == nil, possible && hasSource)
	if err == nil && !slices.ContainsFunc(s.bindings, func(other router.Binding) bool { return sameBinding(b, other) }) {
		s.bindings = append(s.bindings, b)
	}
}

// importBindings adds bindings in one batch, which must leave the view before it as it was.
func (s *simulation) importBindings() {
	var defs router.Definitions
	for range 12 {
		b := router.Binding{Vhost: "/", Source: s.exchangeName(), Destination: s.queueName(), Key: s.key(), Arguments: s.headers()}
		if _, hasSource := s.exchanges[b.Source]; hasSource && s.queues[b.Destination] != 0 {
			defs.Bindings = append(defs.Bindings, b)
		}
	}
	_, err := s.leader.PlanImport(s.leader.t.Context(), &defs)
	s.leader.must(err)
	s.check()
	_, err = s.leader.Import(s.leader.t.Context(), &defs, place)
	s.leader.must(err)
	for _, b := range defs.Bindings {
		if !slices.ContainsFunc(s.bindings, func(other router.Binding) bool { return sameBinding(b, other) }) {
			s.bindings = append(s.bindings, b)
		}
	}
}

func (s *simulation) step() {
	n, ctx := s.leader, s.leader.t.Context()
	switch roll := s.IntN(100); {
	case roll >= 97:
		s.importBindings()
	case roll < 10:
		s.declareExchange()
	case roll < 25:
		q := n.queue(s.queueName())
		s.queues[q.Name] = q.ID
	case roll < 27:
		name := s.exchangeName()
		n.must(n.DeleteExchange(ctx, "/", name, false))
		s.deleteExchange(name)
	case roll < 31:
		name := s.queueName()
		n.must(n.RemoveQueues(ctx, s.queues[name]))
		delete(s.queues, name)
		s.unbind(func(b router.Binding) bool { return !b.ToExchange && b.Destination == name })
	case roll < 41 && len(s.bindings) > 0:
		b := pick(s, s.bindings...)
		b.Arguments = b.Arguments.Canonical()
		n.must(n.Unbind(ctx, b, client))
		s.unbind(func(other router.Binding) bool { return sameBinding(b, other) })
	case roll < 43:
		snapshot := n.snapshot()
		equal(n.t, "replicas agree", bytes.Equal(snapshot, s.follower.snapshot()), true)
		n.must(s.follower.section.Restore(bytes.NewReader(snapshot)))
	default:
		s.bind()
	}
}

func (s *simulation) check() {
	t, exchanges := s.leader.t, 0
	for x := range s.follower.View().Exchanges("/") {
		if strings.HasPrefix(x.Name, "n") {
			exchanges++
			equal(t, "bindings from "+x.Name, len(slices.Collect(x.Bindings())), len(s.from(x.Name)))
		}
	}
	equal(t, "exchanges", exchanges, len(s.exchanges))
	for _, exchange := range slices.Sorted(maps.Keys(s.exchanges)) {
		keys, headers := []string{s.key()}, s.headers()
		if s.IntN(4) == 0 {
			keys = append(keys, s.key())
			headers = headers.With(pick(s, "CC", "BCC"), field.Array(field.String(keys[1])))
		}
		want := s.route(exchange, keys, headers)
		if s.IntN(3) == 0 {
			s.checkExplanation(exchange, keys, headers, want)
		}
		for _, n := range []*node{s.leader, s.follower} {
			if got := n.route(publication(exchange, keys[0], headers)); got != want {
				t.Fatalf("exchange %s, keys %q, headers %v: reached %q, want %q", exchange, keys, headers, got, want)
			}
		}
	}
}

func TestAgainstANaiveMatcher(t *testing.T) {
	seed := pickSeed(t)
	for run := range uint64(4) {
		log := new(metadata)
		s := &simulation{
			Rand:   rand.New(rand.NewPCG(seed, run)),
			model:  model{queues: map[string]router.QueueID{}, exchanges: map[string]router.ExchangeDeclaration{}},
			leader: join(t, log), follower: join(t, log),
		}
		for range 800 {
			s.step()
			s.check()
		}
	}
}
