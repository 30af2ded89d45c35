package router

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/warrenmq/warren/internal/reply"
)

const sectionName = "topology"

// A section is the router's side of the metadata state machine.
type section struct{ router *Router }

// Apply carries out a committed command, wholly or not at all.
func (s section) Apply(index uint64, data []byte) []byte {
	d := &draft{View: *s.router.View(), index: index}
	var c command
	err := decodeVersioned(data, &c)
	if errors.Is(err, errVersion) {
		// Newer nodes apply this command. To skip it would be to route differently from them for good.
		panic(fmt.Sprintf("router: metadata entry %d: %v", index, err))
	}
	if err == nil {
		err = d.run(c)
	}
	if err != nil {
		return encodeVersioned(refusedWith(err))
	}
	if d.modified {
		s.publish(d.View, d.changed)
	}
	outcome := result{Modified: d.modified}
	if d.declared != nil {
		outcome.Queue = d.declared.record()
	}
	return encodeVersioned(outcome)
}

func refusedWith(err error) result {
	if refusal, ok := errors.AsType[*reply.Error](err); ok {
		return result{Code: refusal.Code, Text: refusal.Text}
	}
	return refusedWith(reply.Errorf(reply.InternalError, "unreadable topology command: %v", err))
}

func (s section) publish(view View, changed []QueueID) {
	s.router.view.Store(&view)
	if len(changed) > 0 {
		for _, watcher := range s.router.watchers {
			watcher(changed)
		}
	}
}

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
	for name := range v.vhosts.All {
		emit(snapshotItem{Vhost: &vhostRecord{name}})
	}
	for q := range v.Queues() {
		emit(snapshotItem{Queue: q.record()})
	}
	for host := range v.vhosts.Values() {
		for x := range host.exchanges.Values() {
			emit(snapshotItem{Exchange: (*exchangeRecord)(&x.ExchangeDeclaration), Incarnation: x.incarnation})
		}
		for x := range host.exchanges.Values() {
			for b := range x.Bindings() {
				emit(snapshotItem{Binding: (*bindingRecord)(b)})
			}
		}
	}
	emit(snapshotItem{LastQueueID: v.lastQueueID})
}

// Restore replaces the topology with a snapshot. If it fails, the topology stays as it was.
func (s section) Restore(r io.Reader) error {
	old, d := s.router.View(), new(draft)
	if err := d.read(r, old); err != nil {
		return fmt.Errorf("restoring the topology: %w", err)
	}
	s.publish(d.View, differingQueues(old, &d.View))
	return nil
}

func (d *draft) read(r io.Reader, old *View) error {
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
		switch {
		case errors.Is(err, io.EOF):
			return io.ErrUnexpectedEOF
		case err != nil:
		case item.Vhost != nil:
			d.vhosts = d.vhosts.With(item.Vhost.Name, newVhost(item.Vhost.Name))
		case item.Queue != nil:
			err = d.restoreQueue(item.Queue.queue())
		case item.Exchange != nil:
			err = d.restoreExchange(newExchange(ExchangeDeclaration(*item.Exchange), item.Incarnation), old)
		case item.Binding != nil:
			err = d.bind(Binding(*item.Binding), Owner{})
		default:
			d.lastQueueID = item.LastQueueID
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (d *draft) restoreQueue(q *Queue) error {
	if err := d.checkNew(q.resource()); err != nil {
		return err
	}
	d.addQueue(q)
	return nil
}

func (d *draft) restoreExchange(x *Exchange, old *View) error {
	if err := d.checkNew(x.resource()); err != nil {
		return err
	}
	if x.table == nil {
		return fmt.Errorf("%s has the unknown type '%s'", x, x.Type)
	}
	if known := old.vhost(x.Vhost).exchanges.Get(x.Name); known != nil && known.incarnation == x.incarnation {
		x.unroutable = known.unroutable
	}
	d.addExchange(x)
	return nil
}

func differingQueues(old, next *View) (ids []QueueID) {
	for id := range old.queues.All {
		if next.queues.Get(id) == nil {
			ids = append(ids, id)
		}
	}
	for id, q := range next.queues.All {
		if was := old.queues.Get(id); was == nil || was.Revision != q.Revision || was.Arranged != q.Arranged {
			ids = append(ids, id)
		}
	}
	return ids
}
