package router

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/pattern"
)

// Snapshot captures the topology, at the cost of reading a pointer.
func (s section) Snapshot() func(io.Writer) error {
	view := s.router.View()
	return func(w io.Writer) error {
		buffered := bufio.NewWriter(w)
		if err := buffered.WriteByte(formatVersion); err != nil {
			return err
		}
		encoder := encoding.NewEncoder(buffered)
		var err error
		view.eachItem(func(item snapshotItem) {
			if err == nil {
				err = encoder.Encode(item)
			}
		})
		if err != nil {
			return err
		}
		return buffered.Flush()
	}
}

func (v *View) eachItem(emit func(snapshotItem)) {
	for host := range v.vhosts.Values() {
		emit(snapshotItem{Vhost: (*vhostRecord)(host.Vhost)})
		for p := range host.policies.byID.Values() {
			emit(snapshotItem{Policy: p.record()})
		}
		for source, e := range host.policies.expected.All {
			emit(snapshotItem{Expected: &named{Vhost: host.Name, Name: source}, CreatedIndex: e.since})
		}
		for p := range host.parameters.byID.Values() {
			emit(snapshotItem{Link: (*linkRecord)(p)})
		}
	}
	for s := range v.standbys.Values() {
		emit(snapshotItem{Standby: s})
	}
	for record := range v.access.Records {
		emit(snapshotItem{Record: record})
	}
	for p := range v.GlobalParameters() {
		emit(snapshotItem{Parameter: (*parameterRecord)(&p)})
	}
	for name, until := range v.holds.All {
		emit(snapshotItem{Hold: &holdRecord{name, until}})
	}
	for q := range v.Queues() {
		emit(snapshotItem{Queue: q.record()})
	}
	for host := range v.vhosts.Values() {
		for x := range host.exchanges.Values() {
			if x.Name == EventExchange && host.Name == defaultVhost && x.bindings.Len() == 0 {
				continue // newVhost makes it, as it must for a snapshot from before there was one
			}
			emit(snapshotItem{Exchange: newExchangeRecord(x.ExchangeDeclaration, x.level), CreatedIndex: x.createdIndex, Matches: x.matches})
		}
		for x := range host.exchanges.Values() {
			for b := range x.Bindings() {
				emit(snapshotItem{Binding: new(newBindingRecord(*b))})
			}
		}
	}
	for _, class := range v.trail.classes {
		for entry := range class.Values() {
			emit(snapshotItem{Audit: entry})
		}
	}
	emit(snapshotItem{LastQueueID: v.lastQueueID, Seeded: v.seeded, SessionKey: v.access.SessionKey()})
}

// Restore replaces the topology with a snapshot. If it fails, the topology stays as it was.
func (s section) Restore(r io.Reader) error {
	old := s.router.View()
	tx := &txn{View: View{access: new(auth.State), node: old.node}}
	if err := tx.read(r, old); err != nil {
		return fmt.Errorf("restoring the topology: %w", err)
	}
	s.publish(tx.View, differingQueues(old, &tx.View), true)
	return nil
}

func (tx *txn) read(r io.Reader, old *View) error {
	var version [1]byte
	if _, err := io.ReadFull(r, version[:]); err != nil {
		return err
	}
	if err := checkVersion(version[0]); err != nil {
		return err
	}
	for decoder := decoding.NewDecoder(r); ; {
		var item snapshotItem
		err := decoder.Decode(&item)
		if err == nil {
			err = item.checkKnown()
		}
		switch {
		case errors.Is(err, io.EOF):
			return io.ErrUnexpectedEOF
		case err != nil:
		case item.Vhost != nil:
			tx.vhosts = tx.vhosts.With(item.Vhost.Name, newVhost((*Vhost)(item.Vhost)))
		case item.Policy != nil:
			err = tx.restorePolicies(item.Policy.Vhost, func(s *policySet) { *s = s.with(item.Policy.policy()) })
		case item.Expected != nil:
			err = tx.restorePolicies(item.Expected.Vhost, func(s *policySet) {
				s.expected = s.expected.With(item.Expected.Name, &expectation{pattern.New(item.Expected.Name), item.CreatedIndex})
			})
		case item.Record != auth.Record{}:
			tx.access, err = tx.access.Restore(item.Record)
		case item.Parameter != nil:
			tx.parameters = tx.parameters.With(item.Parameter.Name, item.Parameter.Value)
		case item.Link != nil:
			err = tx.restoreLink((*Parameter)(item.Link))
		case item.Standby != nil:
			err = tx.noteStandby(item.Standby)
		case item.Hold != nil:
			tx.holds = tx.holds.With(item.Hold.Name, item.Hold.Until)
		case item.Audit != nil:
			tx.trail.put(item.Audit)
		case item.Queue != nil:
			err = tx.restoreQueue(item.Queue.queue())
		case item.Exchange != nil:
			err = tx.restoreExchange(newExchange(item.Exchange.declaration(), item.Exchange.Level, item.CreatedIndex), item.Matches, old)
		case item.Binding != nil:
			err = tx.restoreBinding(item.Binding.binding())
		default:
			tx.lastQueueID, tx.seeded, tx.access = item.LastQueueID, item.Seeded, tx.access.WithSessionKey(item.SessionKey)
			if !errors.Is(decoder.Skip(), io.EOF) {
				return errors.New("more follows its last item")
			}
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (tx *txn) restorePolicies(vhost string, change func(*policySet)) error {
	if err := tx.checkVhost(vhost); err != nil {
		return err
	}
	change(&tx.edit(vhost).policies)
	return nil
}

func (tx *txn) restoreQueue(q *Queue) error {
	if err := tx.checkVhost(q.Vhost); err != nil {
		return err
	}
	tx.addQueue(q)
	return nil
}

func (tx *txn) restoreExchange(x *Exchange, matches []string, old *View) error {
	if err := tx.checkVhost(x.Vhost); err != nil {
		return err
	}
	if x.table == nil {
		return fmt.Errorf("%s routes as an unknown type: its arguments are %s", x, x.Arguments)
	}
	if known := old.vhost(x.Vhost).exchanges.Get(x.Name); known != nil && known.createdIndex == x.createdIndex {
		x.Counters = known.Counters
	}
	tx.addExchange(x.under(tx.vhost(x.Vhost).policies.choose(anExchange, matches)))
	return nil
}

func (tx *txn) restoreBinding(b Binding) error {
	source, err := tx.Exchange(b.Vhost, b.Source)
	if err != nil {
		return err
	}
	resolved := tx.vhost(b.Vhost).resolve(&b)
	if err := cmp.Or(tx.checkDestination(&b, Owner{}), source.table.Check(resolved)); err != nil {
		return err
	}
	tx.addBinding(source, &b, resolved)
	return nil
}

func differingQueues(old, next *View) (ids []QueueID) {
	for id := range old.queues.All {
		if next.queues.Get(id) == nil {
			ids = append(ids, id)
		}
	}
	for id, q := range next.queues.All {
		if was := old.queues.Get(id); was == nil || was.Revision != q.Revision || was.PlacementIndex != q.PlacementIndex {
			ids = append(ids, id)
		}
	}
	return ids
}
