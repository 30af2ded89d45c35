package entry

import "github.com/warrenmq/warren/internal/codec"

// A queue that is revived from one replica begins a new generation, whose log may lack the end of the old one.
// The numbers that lanes had reached mean nothing there. So a lane belongs to one generation of its queue, which
// is the upper half of its epoch.
const generationShift = 32

// FirstEpoch is the epoch of a node's first lane to a generation of a queue.
func FirstEpoch(generation uint64) uint64 { return generation<<generationShift + 1 }

// Generation is that of the queue which the lane leads to.
func (l Lane) Generation() uint64 { return l.Epoch >> generationShift }

// SourceLane names the lane on which one generation of a queue sends dead letters to a generation of another.
// A revived source gives out numbers a second time, so its generation stands where a node's incarnation does.
func SourceLane(source, sourceGeneration, targetGeneration uint64) Lane {
	return Lane{Origin: Origin{Queue: source}, Incarnation: sourceGeneration, Epoch: targetGeneration << generationShift}
}

// Revive begins a generation, unless the queue is in it already. It is one of the leader's own commands.
type Revive struct{ Generation uint64 }

func (*Revive) op() op { return opRevive }

func (r *Revive) code(c *codec.Coder) { codec.Uint(c, &r.Generation) }
