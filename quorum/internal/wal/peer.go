package wal

import "errors"

var (
	errUnsure    = errors.New("a replica has an entry of that index, and cannot tell yet whether it is the one")
	errCompacted = errors.New("a replica has the entry's effect only in its snapshot")
	errMinority  = errors.New("most replicas never had the entry")
)

// A Want names what a replica needs in place of a damaged record.
type Want struct {
	Group, Index uint64
	// Term is 0 if it is lost too. The committed entry of that index is then meant.
	Term uint64
	// Whole asks for the entry as it was proposed. Otherwise its live messages are enough.
	Whole bool
}

// Lend returns a good copy of what a peer wants, from any replica of the group here, running or not.
// applied tells how far a replica is known to be committed. The error is ErrUnneeded, ErrLost if the copy
// here is damaged too, or ErrNoBody if there is none; any other leaves that open. Lend never asks peers in turn.
func (l *Log) Lend(want Want, applied func(Key) uint64) ([]byte, error) {
	answer := ErrNoBody
	for _, key := range l.Keys() {
		if key.Group != want.Group {
			continue
		}
		data, err := l.Store(key).lend(want, applied(key))
		if err == nil || errors.Is(err, ErrUnneeded) {
			return data, err
		}
		answer = weightier(answer, err)
	}
	return nil, answer
}

// weightier returns the one of two refusals that says more: doubt outweighs loss, and loss absence.
func weightier(a, b error) error {
	if errors.Is(a, ErrNoBody) || errors.Is(a, ErrLost) && !errors.Is(b, ErrNoBody) {
		return b
	}
	return a
}

// Tally sums up the refusals of all the other replicas, none of them ErrUnneeded. It is ErrLost only if
// each of them is certain.
func Tally(want Want, refusals []error) error {
	answer, holders := ErrLost, 1
	for _, err := range refusals {
		if answer = weightier(answer, err); errors.Is(err, ErrLost) {
			holders++
		}
	}
	// Such an entry is not committed. Without its messages it must never be, or they would be confirmed.
	if errors.Is(answer, ErrLost) && want.Whole && 2*holders <= len(refusals)+1 {
		return errMinority
	}
	return answer
}

func (s *Store) lend(want Want, applied uint64) ([]byte, error) {
	l, index := s.log, want.Index
	l.mu.Lock()
	entry, body := s.spans[classEntry].find(index), s.spans[classBody].find(index)
	// Where records have vanished, an entry that one of them had replaced may show through.
	sound := s.trust == trusted && !l.inDoubt
	covered, referred := index <= s.snapshotIndex(), s.refersTo(index)
	inLog := sound && body == nil && (index > s.floor || referred)
	l.mu.Unlock()

	if !want.Whole && sound && covered && !referred {
		return nil, ErrUnneeded
	}
	answer := ErrNoBody
	if want.Whole && sound && covered {
		answer = errCompacted
	}
	for _, r := range []*run{entry, body} {
		if r == nil || r == body && want.Whole {
			continue
		}
		found, err := l.load(r, index, readOnce)
		switch damage := damageIn(err); {
		case damage != nil && !damage.passing, err == nil && isLost(found.payload):
			answer = weightier(answer, ErrLost)
		case err != nil:
			answer = err
		case want.Term != 0 && found.term == want.Term:
			return found.payload, nil
		case want.Whole:
		case r == body, inLog && (covered || index <= applied): // only committed entries become bodies
			return found.payload, nil
		case want.Term == 0 && !covered:
			answer = errUnsure
		}
	}
	return nil, answer
}
