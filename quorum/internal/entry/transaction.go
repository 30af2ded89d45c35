package entry

import (
	"cmp"

	"github.com/warrenmq/warren/internal/codec"
)

// The commands in this file commit a transaction that spans queues. See package quorum/internal/commit.

// A TransactionID counts the transactions of one incarnation of a node.
type TransactionID struct{ Node, Incarnation, Number uint64 }

// Compare sorts IDs by node, and those of one node in the order in which it gave them out.
func (id TransactionID) Compare(other TransactionID) int {
	return cmp.Or(cmp.Compare(id.Node, other.Node), cmp.Compare(id.Incarnation, other.Incarnation), cmp.Compare(id.Number, other.Number))
}

// Code encodes or decodes the ID.
func (id *TransactionID) Code(c *codec.Coder) { codec.Uint(c, &id.Node, &id.Incarnation, &id.Number) }

// Prepare starts an atomic batch whose publishes and settlements are to take effect only with a Conclude.
type Prepare struct {
	ID     TransactionID
	Queues QueueList // all that take part
}

func (*Prepare) op() op { return opPrepare }

func (p *Prepare) code(c *codec.Coder) {
	p.ID.Code(c)
	p.Queues.Code(c)
}

// Vote asks where a transaction stands in the queue. If it is not prepared there, it never will be.
type Vote struct{ ID TransactionID }

func (*Vote) op() op { return opVote }

func (v *Vote) code(c *codec.Coder) { v.ID.Code(c) }

// Conclude gives a prepared transaction its verdict, unless it has one. The reply has the verdict that holds.
type Conclude struct {
	ID      TransactionID
	Verdict Verdict
}

func (*Conclude) op() op { return opConclude }

func (o *Conclude) code(c *codec.Coder) {
	o.ID.Code(c)
	o.Verdict.codeDecided(c)
}

// Forget says that every queue of a transaction has concluded it, so that none will ask for its verdict.
type Forget struct{ ID TransactionID }

func (*Forget) op() op { return opForget }

func (f *Forget) code(c *codec.Coder) { f.ID.Code(c) }
