package router

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/router/internal/match"
	"github.com/warrenmq/warren/router/internal/miss"
)

// The bounds of an Explanation.
const (
	maxExplainedQueues  = 100
	maxExplainedVisits  = 50
	maxExplainedMatches = 100 // of each visit
	maxExplainedMisses  = 5   // of each visit
)

// An Explanation tells where a message would go, and why.
type Explanation struct {
	Summary    string
	QueueCount int
	Queues     []Arrival
	Visits     []Visit // in the order of routing
	Truncated  bool
}

// An Arrival is a queue that is reached, with the first way that led there.
type Arrival struct {
	Target
	Path []Step
}

// A Step follows a binding or, with only the two ends set, goes to an alternate exchange.
type Step struct {
	*Binding
	Alternate bool
}

// A Visit is what one exchange made of the message.
type Visit struct {
	Exchange     *Exchange
	Bindings     int // that it has
	Destinations int // queues and exchanges that its bindings passed the message to
	Matched      []*Binding
	Alternate    *Exchange // if that was taken
	Notes        []string
	Misses       []Miss // nearest first, if nothing matched
}

// A Miss is a binding with a sentence on why it does not match.
type Miss struct {
	*Binding
	Why string
}

// An explainer watches the same walk that routes messages, so it cannot disagree about where they go.
type explainer struct {
	Explanation
	ctx   context.Context
	view  *View
	host  *vhost
	query match.Query
	near  *miss.Message
	// first holds the exchange that first passed the message to each destination.
	first map[destinationID]hop
}

type hop struct {
	from      *Exchange
	alternate bool
}

// Explain is Route for a person: it publishes and counts nothing. It fails as Route does, or when ctx ends.
func (v *View) Explain(ctx context.Context, vhost string, m *message.Message, p *message.Properties) (*Explanation, error) {
	x, err := v.Exchange(vhost, string(m.Exchange))
	if err != nil {
		return nil, err
	}
	copies, err := CarbonCopies(p)
	if err != nil {
		return nil, err
	}
	keys := append([][]byte{m.RoutingKey}, copies...)
	e := &explainer{
		ctx: ctx, view: v, host: v.vhost(vhost), query: match.Query{Keys: keys, Properties: p, Locator: (*locator)(v)},
		near:  miss.Of(keys, p.Headers()),
		first: map[destinationID]hop{exchangeDestination(x.Name): {}},
	}
	w := v.walk(e.host, x, m.RoutingKey, copies, p, e.visit)
	defer w.release()
	e.QueueCount, e.Truncated = len(w.targets), e.Truncated || len(w.targets) > maxExplainedQueues
	for _, target := range w.targets[:min(len(w.targets), maxExplainedQueues)] {
		e.Queues = append(e.Queues, Arrival{target, e.pathTo(queueDestination(target.Queue.Name))})
	}
	e.Summary = e.summarize(x)
	return &e.Explanation, ctx.Err()
}

func (e *explainer) visit(x *Exchange, groups []*match.Group) {
	destinations := e.destinations(x, groups)
	for _, to := range destinations {
		e.pass(to, hop{from: x})
	}
	v := Visit{Exchange: x, Bindings: x.bindings.Len(), Destinations: len(destinations)}
	if x.Name == "" {
		v.Bindings = e.host.queues.Len()
	}
	stopped := x.settings.hops.stops(e.query.Properties)
	if name, has := x.Alternate(); has && len(destinations) == 0 && x.Name != "" && !stopped {
		v.Alternate = e.host.exchanges.Get(name)
		if v.Alternate == nil {
			v.Notes = append(v.Notes, fmt.Sprintf("Its alternate exchange '%s' does not exist.", name))
		}
		e.pass(exchangeDestination(name), hop{x, true})
	}
	if len(e.Visits) == maxExplainedVisits {
		e.Truncated = true
		return
	}
	for b := range e.matching(x, destinations...) {
		if len(v.Matched) == maxExplainedMatches {
			e.Truncated = true
			break
		}
		v.Matched = append(v.Matched, b)
	}
	if stopped {
		v.Notes = append(v.Notes, "By its header `x-received-from`, the message has made its last hop or has been at that downstream already.")
	} else if len(destinations) == 0 {
		v.Misses, v.Notes = e.nearest(x), append(v.Notes, e.hints(x)...)
	}
	e.Visits = append(e.Visits, v)
}

func (e *explainer) pass(to destinationID, p hop) {
	if _, reached := e.first[to]; !reached {
		e.first[to] = p
	}
}

func (e *explainer) destinations(x *Exchange, groups []*match.Group) (ids []destinationID) {
	for _, key := range e.query.Keys {
		if x.Name == "" && e.host.queues.Get(string(key)) != 0 {
			ids = append(ids, queueDestination(string(key)))
		}
	}
	for _, group := range groups {
		for id := range group.Queues.All {
			ids = append(ids, queueDestination(e.view.queues.Get(QueueID(id)).Name))
		}
		for name := range group.Exchanges.All {
			ids = append(ids, exchangeDestination(name))
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// matching yields the bindings by which an exchange reaches some of its destinations. A table
// does not know which of its bindings matched, so each is tried in one of its own.
func (e *explainer) matching(x *Exchange, destinations ...destinationID) iter.Seq[*Binding] {
	return func(yield func(*Binding) bool) {
		for _, to := range destinations {
			if x.Name == "" && !yield(implicitBinding(x.Vhost, to.name())) {
				return
			}
			for b := range e.host.inbound.Get(to).Values() {
				if e.ctx.Err() != nil || b.Source == x.Name && e.matches(x, b) && !yield(b) {
					return
				}
			}
		}
	}
}

func (e *explainer) matches(x *Exchange, b *Binding) bool {
	if x.Topical() || x.settings.matchAs == directType {
		// This spares most bindings the table: a key must at least start as theirs does, up to any wildcard.
		start := b.Key
		if wildcard := strings.IndexAny(start, "*#"); wildcard >= 0 {
			start = strings.TrimSuffix(start[:wildcard], ".")
		}
		if !slices.ContainsFunc(e.query.Keys, func(key []byte) bool { return len(key) >= len(start) && string(key[:len(start)]) == start }) {
			return false
		}
	}
	defer e.query.Groups.Reset()
	x.settings.emptyTable().Update(e.host.resolve(b), match.Add).Match(&e.query)
	return len(e.query.Groups.Items()) > 0
}

func (e *explainer) pathTo(to destinationID) (path []Step) {
	for p := e.first[to]; p.from != nil; p = e.first[to] {
		if p.alternate {
			path = append(path, Step{&Binding{Vhost: p.from.Vhost, Source: p.from.Name, Destination: to.name(), ToExchange: true}, true})
		} else {
			for b := range e.matching(p.from, to) {
				path = append(path, Step{Binding: b})
				break
			}
		}
		to = exchangeDestination(p.from.Name)
	}
	slices.Reverse(path)
	return path
}

// nearest ranks the bindings of an exchange at which none matched.
func (e *explainer) nearest(x *Exchange) (misses []Miss) {
	type ranked struct {
		miss.Miss
		binding *Binding
	}
	var best []ranked
	for b := range e.view.BindingsFrom(x) {
		if e.ctx.Err() != nil {
			return nil
		}
		next := ranked{binding: b}
		switch x.settings.matchAs {
		case topicType:
			next.Miss = e.near.Topic(b.Key)
		case headersType:
			next.Miss = e.near.Headers(match.Terms(b.Arguments))
		default: // the other types miss only when they have no binding
			next.Miss = e.near.Direct(b.Key)
		}
		at := len(best)
		for at > 0 && next.Distance < best[at-1].Distance {
			at--
		}
		best = slices.Insert(best, at, next)
		best = best[:min(len(best), maxExplainedMisses)]
	}
	for _, r := range best {
		misses = append(misses, Miss{r.binding, r.Why()})
	}
	return misses
}

// hints name the mistakes that no binding shows.
func (e *explainer) hints(x *Exchange) (hints []string) {
	key := string(e.query.Keys[0])
	switch {
	case x.Name == "" && key != "" && e.host.exchanges.Get(key) != nil:
		hints = append(hints, fmt.Sprintf("The default exchange takes a queue's name as the key, and '%s' is an exchange.", key))
	case x.Name == "":
		hints = append(hints, "The default exchange takes a queue's name as the key.")
	case x.bindings.Len() == 0:
		return []string{"It has no bindings."}
	case x.settings.matchAs == headersType:
		return nil
	}
	for _, name := range copyHeaders {
		for _, header := range e.query.Properties.Headers() {
			if header.Name != name && strings.EqualFold(header.Name, name) {
				hints = append(hints, fmt.Sprintf("The header `%s` adds no keys: only `%s`, in capitals, does.", header.Name, name))
				break
			}
		}
	}
	return hints
}

func (e *explainer) summarize(x *Exchange) string {
	const lost = ", so the message is dropped, or returned if it is mandatory."
	var summary string
	switch {
	case e.QueueCount == 1:
		summary = fmt.Sprintf("The message reaches queue '%s'.", e.Queues[0].Queue.Name)
	case e.QueueCount > 1:
		summary = fmt.Sprintf("The message reaches %d queues.", e.QueueCount)
	case x.Name == "":
		summary = "No queue has the routing key as its name" + lost
	case len(e.Visits) > 1 || e.Visits[0].Destinations > 0:
		summary = fmt.Sprintf("Exchange '%s' passes it on, but no way leads to a queue", x.Name) + lost
	case x.bindings.Len() == 0:
		summary = fmt.Sprintf("Exchange '%s' has no bindings", x.Name) + lost
	default:
		summary = fmt.Sprintf("No binding of exchange '%s' matches", x.Name) + lost
	}
	if x.Internal {
		summary += " The exchange is internal: a client that publishes to it is refused."
	}
	return summary
}
