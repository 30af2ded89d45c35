package entry

import "github.com/warrenmq/warren/internal/codec"

// The commands in this file make a queue the copy of one in another cluster, its source. They come from a standby's
// link. A message is known by its number there: its ID, or in a stream its offset plus one.

// A Source names the queue that is followed. Its numbers mean nothing in another generation.
type Source struct{ Site, Queue, Generation uint64 }

// Code encodes or decodes it.
func (s *Source) Code(c *codec.Coder) { codec.Uint(c, &s.Site, &s.Queue, &s.Generation) }

// Follow hands the queue to one attempt of a link. With no Source it only finds out whether that can be done.
type Follow struct {
	Link    uint64 // the metadata index at which the vhost became a standby
	Attempt uint64
	Source  Source
}

func (*Follow) op() op { return opFollow }

func (f *Follow) code(c *codec.Coder) {
	codec.Uint(c, &f.Link, &f.Attempt)
	f.Source.Code(c)
}

// A Copy says that a published message is one of the source's. The zero value is for any other.
type Copy struct {
	Attempt, Number uint64
	Published       int64 // at the source
}

func (p *Copy) code(c *codec.Coder) {
	codec.Optional(c, tagCopy, p, func() {
		codec.Uint(c, &p.Attempt, &p.Number)
		codec.Int(c, &p.Published)
	})
}

// A Fate is what has become of the source's messages from First to Last. If they are neither gone nor parked, they are in line.
type Fate struct {
	First, Last uint64
	Gone        bool
	Parked      ParkReason
	Reason      uint8 // for which a parked dead letter died
}

func (f *Fate) code(c *codec.Coder) {
	codec.Uint(c, &f.First, &f.Last)
	c.Bool(&f.Gone)
	f.Parked.Code(c)
	codec.Enum(c, "reason", &f.Reason, LastReason)
}

// Reconcile brings the copies in line with the source. It is safe to repeat.
type Reconcile struct {
	Attempt uint64
	Fates   []Fate
	// Index, unless it is 0, is the entry of the source's log up to which the queue has then had all fates.
	Index uint64
	// FirstOffset is the oldest that a stream's source retains.
	FirstOffset uint64
	// Complete says that the source has been copied whole, so that the copies from earlier sources can go.
	Complete bool
}

func (*Reconcile) op() op { return opReconcile }

func (r *Reconcile) code(c *codec.Coder) {
	codec.Uint(c, &r.Attempt, &r.Index, &r.FirstOffset)
	c.Bool(&r.Complete)
	codec.List(c, &r.Fates, func(f *Fate) { f.code(c) })
}

// Promote is the leader's word that a link has ended, and that the copies are the queue's own.
type Promote struct{ Link uint64 }

func (*Promote) op() op { return opPromote }

func (p *Promote) code(c *codec.Coder) { codec.Uint(c, &p.Link) }
