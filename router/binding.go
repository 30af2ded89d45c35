package router

import (
	"cmp"
	"fmt"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/tree"
	"github.com/warrenmq/warren/router/internal/match"
)

// A Binding leads from an exchange to a queue or to another exchange. All of
// its fields make up its identity, with arguments compared by meaning.
type Binding struct {
	Vhost, Source, Destination string
	ToExchange                 bool
	Key                        string
	Arguments                  field.Table
}

type (
	// A destinationID tells apart a queue and an exchange of the same name.
	destinationID string
	// A bindingID is the same for equal bindings of a vhost, and for no others.
	bindingID  string
	bindingSet = tree.Map[bindingID, *Binding]
)

func queueDestination(name string) destinationID    { return destinationID("q" + name) }
func exchangeDestination(name string) destinationID { return destinationID("e" + name) }

func (id destinationID) name() string { return string(id[1:]) }

func implicitBinding(vhost, queue string) *Binding {
	return &Binding{Vhost: vhost, Destination: queue, Key: queue}
}

// DefaultBinding is the one that the queue has from the default exchange.
func (q *Queue) DefaultBinding() *Binding { return implicitBinding(q.Vhost, q.Name) }

func (b *Binding) destination() destinationID {
	if b.ToExchange {
		return exchangeDestination(b.Destination)
	}
	return queueDestination(b.Destination)
}

func (b *Binding) id() bindingID {
	id := make([]byte, 0, 128)
	for _, part := range []string{b.Source, string(b.destination()), b.Key} {
		id = codec.AppendBytes(id, []byte(part))
	}
	return bindingID(b.Arguments.Canonical().Append(id))
}

// HasBinding reports whether b exists, so that making it again would change nothing.
func (v *View) HasBinding(b *Binding) bool {
	source := v.vhost(b.Vhost).exchanges.Get(b.Source)
	return source != nil && source.bindings.Get(b.id()) != nil
}

func (b *Binding) touchesDefaultExchange() bool {
	return b.Source == "" || b.ToExchange && b.Destination == ""
}

// resolve gives a binding the form that a match.Table takes.
func (h *vhost) resolve(b *Binding) match.Binding {
	resolved := match.Binding{Destination: b.Destination, Key: b.Key, Arguments: b.Arguments}
	if !b.ToExchange {
		resolved.Queue = uint64(h.queues.Get(b.Destination))
	}
	return resolved
}

func (v *View) checkDestination(b *Binding, by Owner) (err error) {
	if b.ToExchange {
		_, err = v.Exchange(b.Vhost, b.Destination)
	} else {
		_, err = v.Queue(b.Vhost, b.Destination, by)
	}
	return err
}

func (tx *txn) bind(r *bindingRecord, by Owner) error {
	b := r.binding()
	if b.touchesDefaultExchange() {
		return errDefaultExchange()
	}
	source, err := tx.bindingSource(&b)
	if err != nil {
		return err
	}
	if err := tx.checkDestination(&b, by); err != nil {
		return err
	}
	resolved := tx.vhost(b.Vhost).resolve(&b)
	if err := tx.validateBinding(r, source, resolved); err != nil {
		return err
	}
	tx.addBinding(source, &b, resolved)
	return nil
}

func (tx *txn) addBinding(source *Exchange, b *Binding, resolved match.Binding) {
	id := b.id()
	if source.bindings.Get(id) != nil {
		return
	}
	next := *source
	next.bindings, next.table = next.bindings.With(id, b), next.table.Update(resolved, match.Add)
	host, to := tx.edit(b.Vhost), b.destination()
	host.exchanges = host.exchanges.With(next.Name, &next)
	host.inbound = host.inbound.With(to, host.inbound.Get(to).With(id, b))
	if source.Name == EventExchange {
		tx.eventVhosts = tx.eventVhosts.With(b.Vhost, struct{}{})
	}
}

// validateBinding makes sure that a binding has a meaning for the type of its source.
func (tx *txn) validateBinding(r *bindingRecord, source *Exchange, b match.Binding) error {
	if tx.mustValidate() {
		r.ValidFor = source.settings.matchAs
		return cmp.Or(checkShort("binding key", b.Key), source.table.Check(b))
	}
	if r.ValidFor != source.settings.matchAs { // the source was replaced since the dry run
		return errStale
	}
	if err := source.table.Check(b); err != nil {
		// The proposer found a meaning that this release does not know. That is no refusal, so the fault is not wrapped.
		return fmt.Errorf("a binding from %s: %s", source, err.Error())
	}
	return nil
}

func (tx *txn) unbind(b Binding, by Owner) error {
	if b.touchesDefaultExchange() {
		return errDefaultExchange()
	}
	if err := tx.checkDestination(&b, by); fault.Is(err, fault.Locked) {
		return err
	}
	tx.removeBinding(b.id(), &b)
	return nil
}

// removeBinding also removes an auto-delete source that loses its last binding.
// Doing so in the same command means that clean-up can never come late, and hit
// an exchange that was declared again.
func (tx *txn) removeBinding(id bindingID, b *Binding) {
	source := tx.vhost(b.Vhost).exchanges.Get(b.Source)
	if source == nil || source.bindings.Get(id) == nil {
		return
	}
	host, next := tx.edit(b.Vhost), *source
	next.bindings, next.table = next.bindings.Without(id), next.table.Update(host.resolve(b), match.Remove)
	host.exchanges = host.exchanges.With(next.Name, &next)
	host.forgetInbound(id, b)
	if next.AutoDelete && next.bindings.Len() == 0 {
		tx.removeExchange(&next)
	}
}

// removeInbound removes the bindings to a destination. A queue must still have its name.
func (tx *txn) removeInbound(vhost string, to destinationID) {
	for id, b := range tx.vhost(vhost).inbound.Get(to).All {
		tx.removeBinding(id, b)
	}
}

func (h *vhost) forgetInbound(id bindingID, b *Binding) {
	to := b.destination()
	if rest := h.inbound.Get(to).Without(id); rest.Len() > 0 {
		h.inbound = h.inbound.With(to, rest)
	} else {
		h.inbound = h.inbound.Without(to)
	}
}
