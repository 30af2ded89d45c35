package metadata

import (
	"maps"
	"slices"
	"sync"

	"github.com/warrenmq/warren/cluster/internal/metadatapb"
)

// proposals are the commands of this incarnation that this node has not applied yet.
// Each is resent until it is, and the state machine drops the repeats.
type proposals struct {
	node, incarnation uint64

	mu      sync.Mutex
	pending map[uint64]*proposal
	last    uint64   // the last number given out
	floor   uint64   // no lower number is pending
	toSend  []uint64 // may name some that are no longer pending
	overdue uint64   // the value of last at the previous call of rewindIfStuck
}

type proposal struct {
	section string
	command []byte
	result  chan []byte // has a capacity of 1
}

func (ps *proposals) add(section string, command []byte) (number uint64, result <-chan []byte) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p := &proposal{section, command, make(chan []byte, 1)}
	ps.last++
	ps.pending[ps.last] = p
	ps.toSend = append(ps.toSend, ps.last)
	return ps.last, p.result
}

// abandon stops resending a proposal. It may still take effect, once.
func (ps *proposals) abandon(number uint64) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	delete(ps.pending, number)
}

// answer hands out the results that the state machine holds for this node.
func (ps *proposals) answer(session *metadatapb.Session) {
	if session.GetIncarnation() != ps.incarnation {
		return
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for number, result := range session.Results {
		if p := ps.pending[number]; p != nil {
			p.result <- result
			delete(ps.pending, number)
		}
	}
}

func (ps *proposals) unsent() []*metadatapb.Proposal {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.raiseFloor()
	var unsent []*metadatapb.Proposal
	for _, number := range ps.toSend {
		if p := ps.pending[number]; p != nil {
			unsent = append(unsent, &metadatapb.Proposal{
				Node: ps.node, Incarnation: ps.incarnation, Number: number, Floor: ps.floor, Section: p.section, Command: p.command,
			})
		}
	}
	ps.toSend = nil
	return unsent
}

func (ps *proposals) raiseFloor() {
	for ps.floor <= ps.last && ps.pending[ps.floor] == nil {
		ps.floor++
	}
}

// rewind has all that is pending sent again.
func (ps *proposals) rewind() {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.toSend = slices.Sorted(maps.Keys(ps.pending))
}

// rewindIfStuck rewinds if a proposal has been pending since the previous call:
// an overloaded leader drops some without a word.
func (ps *proposals) rewindIfStuck() {
	ps.mu.Lock()
	ps.raiseFloor()
	stuck := ps.floor <= ps.overdue
	ps.overdue = ps.last
	ps.mu.Unlock()
	if stuck {
		ps.rewind()
	}
}
