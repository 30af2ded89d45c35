package backup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/router/definitions"
	"github.com/warrenmq/warren/router/linkspec"
)

// ErrNotInBackup is wrapped by the error for a vhost or a queue that a backup does not have.
var ErrNotInBackup = errors.New("the backup has no")

// A selection works out which of a backup's definitions one vhost, or some of its queues, need in a live cluster.
//
// Invariant: apart from the chosen queues, it holds only what the cluster lacks, so that its import overwrites nothing.
type selection struct {
	vhost       string
	wholeVhost  bool
	saved, live *router.View
	savedFile   management.Definitions
	liveFile    management.Definitions
	liveQueues  []string // with the exclusive ones, which no definitions have

	queues    map[string]bool
	exchanges map[string]bool // that are to be made
	bindings  map[router.Object]bool
	policies  map[router.Object]bool
	copies    map[string][]management.Object // of policies, by their list
	notes     []string
}

func (a *Archive) newSelection(ctx context.Context, api *management.Client, o Options) (s *selection, err error) {
	s = &selection{
		vhost: o.Vhost, wholeVhost: len(o.Queues) == 0, queues: map[string]bool{}, exchanges: map[string]bool{},
		bindings: map[router.Object]bool{}, policies: map[router.Object]bool{}, copies: map[string][]management.Object{},
	}
	if s.savedFile, s.saved, err = readDefinitions(ctx, a.definitions); err != nil {
		return nil, err
	}
	if err := s.chooseQueues(o.Queues); err != nil {
		return nil, err
	}
	if err := s.readLive(ctx, api); err != nil {
		return nil, err
	}
	s.chooseRoutes()
	s.choosePolicies()
	return s, nil
}

func readDefinitions(ctx context.Context, text []byte) (file management.Definitions, view *router.View, err error) {
	parsed, err := definitions.Parse(text, "")
	if err == nil {
		view, err = router.Preview(ctx, parsed)
	}
	return file, view, cmp.Or(err, json.Unmarshal(text, &file))
}

func (s *selection) readLive(ctx context.Context, api *management.Client) error {
	text, err := exportDefinitions(ctx, api)
	if err != nil {
		return err
	}
	if s.liveFile, s.live, err = readDefinitions(ctx, text); err != nil || !s.live.HasVhost(s.vhost) {
		return err
	}
	queues, err := management.Get[[]queueName](ctx, api, management.Path("queues", s.vhost)+"?disable_stats=true&columns=name")
	for _, q := range queues {
		s.liveQueues = append(s.liveQueues, q.Name)
	}
	return err
}

func (s *selection) chooseQueues(names []string) error {
	for _, name := range names {
		if queueIn(s.saved, s.vhost, name) == nil {
			return s.errNoQueue(name)
		}
		s.queues[name] = true
	}
	if !s.saved.HasVhost(s.vhost) {
		return fmt.Errorf("%w vhost '%s'", ErrNotInBackup, s.vhost)
	}
	if s.wholeVhost {
		for q := range s.saved.QueuesIn(s.vhost) {
			s.queues[q.Name] = true
		}
	}
	return nil
}

func (s *selection) errNoQueue(name string) error {
	err := fmt.Errorf("%w %s", ErrNotInBackup, queueName{s.vhost, name})
	for q := range s.saved.Queues() {
		if q.Name == name {
			return fmt.Errorf("%w, but one in vhost '%s': give --vhost", err, q.Vhost)
		}
	}
	return err
}

func queueIn(view *router.View, vhost, name string) *router.Queue {
	q, _ := view.Queue(vhost, name, router.Owner{}) // nil if there is none
	return q
}

func exchangeIn(view *router.View, vhost, name string) *router.Exchange {
	x, _ := view.Exchange(vhost, name) // nil if there is none
	return x
}

// chooseRoutes finds the ways into the queues, and those that their dead letters take.
func (s *selection) chooseRoutes() {
	if s.wholeVhost {
		for x := range s.saved.Exchanges(s.vhost) {
			s.addExchange(x.Name)
			for b := range x.Bindings() {
				s.bindings[b.Object()] = true
			}
		}
		return
	}
	for name := range s.queues {
		s.addWaysInto(name, false)
	}
	visited := map[string]bool{}
	for _, name := range slices.Collect(maps.Keys(s.exchanges)) {
		if alternate, has := exchangeIn(s.saved, s.vhost, name).Alternate(); has {
			s.addWaysOutOf(alternate, visited)
		}
	}
	for name := range s.queues {
		if settings := queueIn(s.saved, s.vhost, name).Settings; settings.DeadLetter {
			s.addWaysOutOf(settings.DeadLetterExchange, visited)
		}
	}
}

// isGone reports whether the backup has an exchange that the cluster lacks. A new vhost brings its built-in ones.
func (s *selection) isGone(exchange string) bool {
	return exchange != "" && !router.Reserved(exchange) && exchangeIn(s.saved, s.vhost, exchange) != nil && exchangeIn(s.live, s.vhost, exchange) == nil
}

// addExchange reports whether the exchange has yet to be made, and was not in the selection.
func (s *selection) addExchange(name string) bool {
	if s.exchanges[name] || !s.isGone(name) {
		return false
	}
	s.exchanges[name] = true
	return true
}

// addWaysInto stops at an exchange that exists, as the bindings to that have not gone with the queue.
func (s *selection) addWaysInto(destination string, isExchange bool) {
	for b := range s.saved.BindingsTo(s.vhost, destination, isExchange) {
		s.bindings[b.Object()] = true
		if s.addExchange(b.Source) {
			s.addWaysInto(b.Source, true)
		}
	}
}

// addWaysOutOf adds an exchange that is gone, with its bindings to all but the queues that are gone too.
func (s *selection) addWaysOutOf(name string, visited map[string]bool) {
	if visited[name] || !s.isGone(name) {
		return
	}
	visited[name] = true
	s.addExchange(name)
	x := exchangeIn(s.saved, s.vhost, name)
	if alternate, has := x.Alternate(); has {
		s.addWaysOutOf(alternate, visited)
	}
	for b := range x.Bindings() {
		if b.ToExchange {
			s.addWaysOutOf(b.Destination, visited)
		}
		if b.ToExchange || queueIn(s.live, s.vhost, b.Destination) != nil {
			s.bindings[b.Object()] = true
		}
	}
}

func (s *selection) note(format string, args ...any) {
	s.notes = append(s.notes, fmt.Sprintf(format, args...))
}

// file returns the definitions to import. It uses up savedFile.
func (s *selection) file() management.Definitions {
	present := map[router.Object]bool{}
	for list, objects := range s.liveFile.Lists {
		for _, o := range objects {
			present[management.Identify(list, o)] = true
		}
	}
	withAccess := s.wholeVhost || !s.live.HasVhost(s.vhost)
	s.savedFile.Drop(func(list string, o management.Object) bool {
		object := management.Identify(list, o)
		switch {
		case list == "vhosts":
			return object.Name != s.vhost || present[object]
		case object.Vhost != s.vhost:
			return true
		case list == "queues": // one that exists stays in, so that the import refuses it if its arguments differ
			return !s.queues[object.Name]
		case list == "exchanges":
			return !s.exchanges[object.Name]
		case list == "bindings":
			return !s.bindings[object]
		case object.Kind == "policy" || object.Kind == "operator policy":
			return !s.policies[object]
		case linkspec.Component(object.Kind).Portable():
			return !s.wholeVhost || present[object]
		case !withAccess || present[object]:
			return true
		case o["user"] != nil && !present[router.Object{Kind: "user", Name: o.Text("user")}]:
			s.note("%s is left out, as there is no such user now", object)
			return true
		case o["user"] != nil && s.live.HasVhost(s.vhost):
			s.note("%s is left out, as it may have been revoked since the backup", object)
			return true
		}
		return false
	})
	for list, copies := range s.copies {
		s.savedFile.Lists[list] = append(s.savedFile.Lists[list], copies...)
	}
	return s.savedFile
}
