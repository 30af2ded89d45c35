package quorum

import (
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum/internal/forward"
	"github.com/warrenmq/warren/quorum/internal/frame"
	"github.com/warrenmq/warren/quorum/internal/hosting"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/router"
)

// A dispatcher takes each frame to its lane or its leader, on this node or through a forwarding stream.
// None of its methods blocks.
type dispatcher struct {
	self     cluster.NodeID
	lanes    laneTable
	leaders  *Leaders
	replicas *hosting.Replicas
	streams  *forward.Streams
}

// Receive implements forward.Handler. It also takes the frames that this node sends itself, as they are.
func (d *dispatcher) Receive(from cluster.NodeID, queue router.QueueID, f frame.Frame) {
	switch f := f.(type) {
	case *frame.Leading:
		if !d.leaders.learn(queue, from, f.Term, false) {
			return
		}
		if l := d.lanes.get(queue); l != nil {
			l.attach()
		}
	case *frame.Resigned:
		d.leaders.learn(queue, from, f.Term, true)
	case *frame.Depth:
		d.leaders.noteDepth(queue, from, f.Depth)
	case *frame.CopyDepth:
		d.leaders.noteCopyDepth(queue, from, f.Depth)
	case *frame.Attach, *frame.Commands, *frame.Poll:
		d.toLeader(queue, from, queue, f)
	case *frame.Deliveries:
		d.toLane(queue, f)
	case *frame.Polled:
		if l := d.lanes.get(queue); l != nil && l.name == f.Lane {
			l.polls.answer(*f)
		}
	case *frame.Answer:
		if source := router.QueueID(f.Lane.Queue); source != 0 { // the lane carries that queue's dead letters
			d.toLeader(source, from, queue, f)
		} else {
			d.toLane(queue, f)
		}
	}
}

func (d *dispatcher) toLeader(of router.QueueID, from cluster.NodeID, about router.QueueID, f frame.Frame) {
	if r := d.replicas.Get(of); r != nil {
		r.Receive(from, about, f)
	}
}

func (d *dispatcher) toLane(queue router.QueueID, f frame.Frame) {
	if l := d.lanes.get(queue); l != nil {
		l.post(f)
	}
}

// send takes a frame from a leader on this node. With no stream it is dropped, and the next stream makes up for that.
func (d *dispatcher) send(to cluster.NodeID, queue router.QueueID, f frame.Frame) {
	if to == d.self {
		d.Receive(to, queue, f)
		return
	}
	switch f.(type) {
	case *frame.Commands, *frame.CopyDepth:
		// These may be dropped: dead letters are sent again until they are answered, and a depth soon anyway.
		if stream := d.streams.To(to); stream != nil {
			stream.TryPush(queue, f)
		}
	default:
		if stream := d.streams.From(to); stream != nil {
			stream.Push(queue, f)
		}
	}
}

// admit asks for capacity for a queue's deliveries to a node. A new stream wakes the queue too, by an Attach.
func (d *dispatcher) admit(to cluster.NodeID, queue router.QueueID, bytes int) (release func(), ok bool) {
	if to == d.self {
		return func() {}, true
	}
	if stream := d.streams.From(to); stream != nil {
		return stream.Admit(queue, bytes)
	}
	return nil, false
}

// broadcast takes a frame from a leader on this node to every node, this one included.
func (d *dispatcher) broadcast(queue router.QueueID, f frame.Frame) {
	d.Receive(d.self, queue, f)
	d.streams.Broadcast(queue, f)
}

// forget ends the lane to a queue that has been removed.
func (d *dispatcher) forget(queue router.QueueID) {
	d.leaders.forget(queue)
	if l := d.lanes.remove(queue); l != nil {
		l.post(nil)
	}
}

// Opened implements forward.Handler.
func (d *dispatcher) Opened(to cluster.NodeID) {
	d.leaders.doubt(to)
	for _, l := range d.lanes.all() {
		if d.leaders.Of(l.queue.ID) == to {
			l.attach()
		}
	}
}

// Accepted implements forward.Handler.
func (d *dispatcher) Accepted(from cluster.NodeID) {
	for _, id := range d.replicas.Queues() {
		r := d.replicas.Get(id)
		if r == nil {
			continue
		}
		if term := r.Term(); term != 0 {
			d.send(from, id, &frame.Leading{Term: term})
			if depth := d.leaders.lastDepth(id); depth != (machine.Depth{}) {
				d.send(from, id, &frame.Depth{Depth: depth})
			}
		}
	}
}

// Pull implements forward.Handler.
func (d *dispatcher) Pull(stream *forward.Stream, queue router.QueueID) frame.Frame {
	if l := d.lanes.get(queue); l != nil {
		return l.pull(stream)
	}
	return nil
}

// Resume implements forward.Handler.
func (d *dispatcher) Resume(queue router.QueueID) {
	if r := d.replicas.Get(queue); r != nil {
		r.Wake()
	}
}
