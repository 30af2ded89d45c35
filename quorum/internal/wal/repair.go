package wal

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/hashicorp/raft"
)

// Damage counts what has gone wrong with the log since it was opened, and what has been done about it.
type Damage struct {
	Found    uint64 // files that were damaged or missing
	Pending  uint64 // damaged files that are still in use
	Repaired uint64 // damaged files that have been emptied and deleted
	Fetched  uint64 // records that came from peers
	Lost     uint64 // entries of which no replica had a good copy
}

type damageCounts struct{ found, repaired, fetched, lost atomic.Uint64 }

// Damage returns the counts so far.
func (l *Log) Damage() Damage {
	t := &l.counts
	d := Damage{Found: t.found.Load(), Repaired: t.repaired.Load(), Fetched: t.fetched.Load(), Lost: t.lost.Load()}
	damaged, _ := l.damagedSegments()
	d.Pending = uint64(len(damaged))
	return d
}

// reportDamage logs a file's first damage, and has the file replaced.
func (l *Log) reportDamage(g *segment, damage *DamageError) {
	known := g.damaged.Swap(true)
	if !known {
		l.counts.found.Add(1)
		l.options.Logger.Error("found damage in the log", "file", damage.File, "offset", damage.Offset, "reason", damage.Reason)
		l.reclaimer.wake()
	}
}

func (l *Log) reportRepair(g *segment) {
	l.counts.repaired.Add(1)
	l.options.Logger.Info("repaired the log: all that was live in the damaged file has been written again", "file", g.path)
}

func (l *Log) damagedSegments() (damaged []*segment, lossPending bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, g := range l.segments {
		if g.damaged.Load() {
			damaged = append(damaged, g)
		}
	}
	return damaged, l.lossPending
}

// replaceDamaged empties and deletes the damaged files. Moving a record reads it, which repairs it.
func (r *reclaimer) replaceDamaged() error {
	damaged, lossPending := r.log.damagedSegments()
	if lossPending {
		return nil
	}
	for _, g := range damaged {
		if err := r.log.seal(g); err != nil {
			return err
		}
		if err := r.attempt(g, func() error { return r.evacuate(g) }); err != nil {
			return err
		}
	}
	return nil
}

// seal returns when a damaged segment is sealed, which the next record sees to.
func (l *Log) seal(g *segment) error {
	l.mu.Lock()
	err := l.awaitCapacity()
	var b *batch
	if err == nil && !g.sealed {
		b = l.writeCatalog()
	}
	l.mu.Unlock()
	if err != nil {
		return err
	}
	return b.wait()
}

// loadOrRepair is Log.load, but returns errFreed for a damaged record that it has had replaced.
func (s *Store) loadOrRepair(r *extent, index uint64, keep bool) (*record, error) {
	found, err := s.log.load(r, index, keep)
	damage := damageIn(err)
	if damage == nil {
		return found, err
	}
	if r.class == classChunk { // no peer has the same snapshot, but a running replica can take another
		s.log.options.WantSnapshot(s.key)
		return nil, damage
	}
	if err := s.repair(r, index, damage); err != nil {
		return nil, fmt.Errorf("%w; asking its peers: %s", damage, err.Error())
	}
	return nil, errFreed
}

// repair writes a good copy of a damaged entry or body, or forgets one that is not needed.
func (s *Store) repair(r *extent, index uint64, damage *DamageError) error {
	s.repairing.Lock()
	defer s.repairing.Unlock()
	want := Want{Group: s.key.Group, Index: index, Replica: s.key.Replica}
	if damage.record != nil {
		want.Term = damage.record.term
	}
	needed := false
	_, err := s.update(func() error {
		needed, want.Whole = s.dropIfUnneeded(r, index)
		return nil
	})
	if err != nil || !needed {
		return err
	}
	fetch := s.fetchBody
	if want.Whole {
		fetch = s.fetchEntry
	}
	replacement, err := fetch(want, damage)
	if err != nil {
		return err
	}
	_, err = s.update(func() error {
		if s.spans[r.class].find(index) == r {
			s.write(replacement)
			s.revision++
		}
		return nil
	})
	return err
}

// dropIfUnneeded forgets a damaged record that nothing needs. It reports whether the record is still
// needed, and if so whether as a Raft entry and not only for its messages.
func (s *Store) dropIfUnneeded(r *extent, index uint64) (needed, whole bool) {
	if s.spans[r.class].find(index) != r {
		return false, false
	}
	covered := index <= s.snapshotIndex()
	if r.class == classEntry && !covered {
		return true, true
	}
	if r.class == classEntry && index > s.floor { // a follower that lacks it gets the snapshot
		s.floor = index
		s.writeState()
	}
	shadowed := r.class == classEntry && s.spans[classBody].find(index) != nil
	if shadowed || covered && !s.refersTo(index) {
		s.spans[r.class].cut(index, index)
		s.revision++
		return false, false
	}
	return true, false
}

// fetchEntry gets an entry as it was proposed or, if only its messages are beyond repair, without those.
// Failing that it asks for a snapshot, after which the entry's commands are not needed.
func (s *Store) fetchEntry(want Want, damage *DamageError) (*record, error) {
	options, bad := &s.log.options, damage.record
	var data []byte
	err := errors.New("the entry's term is lost with its header")
	if bad != nil {
		data, err = options.Fetch(want)
	}
	switch {
	case err == nil:
		s.log.counts.fetched.Add(1)
	case errors.Is(err, ErrLost) && options.Blank != nil && !damage.transient &&
		bad.entryType == uint8(raft.LogCommand) && options.Outline(bad.payload) == bad.outline:
		data = options.Blank(bad.payload)
		s.log.reportLoss(want, damage)
	default:
		options.WantSnapshot(s.key)
		return nil, err
	}
	h := bad.header
	h.kind, h.outline = kindMovedEntry, options.Outline(data)
	return newRecord(h, data), nil
}

func (l *Log) reportLoss(want Want, damage *DamageError) {
	l.counts.lost.Add(1)
	l.options.Logger.Error("no replica has a good copy of an entry: those of its messages that are still queued are lost",
		"queue", want.Group, "entry", want.Index, "error", damage)
}

func (s *Store) fetchBody(want Want, damage *DamageError) (*record, error) {
	data, err := s.log.options.Fetch(want)
	switch {
	case err == nil:
		s.log.counts.fetched.Add(1)
	case errors.Is(err, ErrUnneeded): // this replica has yet to learn it
		data = []byte(lostBody)
	case errors.Is(err, ErrLost) && !damage.transient:
		data = []byte(lostBody)
		s.log.reportLoss(want, damage)
	default:
		return nil, err
	}
	return newRecord(header{kind: kindBody, key: s.key, index: want.Index, term: want.Term}, data), nil
}
