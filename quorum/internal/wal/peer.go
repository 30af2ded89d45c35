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
	// Replica is the one that asks. It means nothing to ReadForPeer.
	Replica uint64
	// Term is 0 if it is lost too. The committed entry of that index is then meant.
	Term uint64
	// Whole asks for the entry as it was proposed. Otherwise its live messages are enough.
	Whole bool
}

// ReadForPeer returns a good copy of what a peer wants, from a replica of the group here, running or not.
// source tells whether a replica shares the peer's history, and how far it is known to be committed.
// The error is ErrUnneeded, ErrLost if the copy here is damaged too, or ErrNoBody if there is none; any other
// leaves that open. It never asks peers in turn.
func (l *Log) ReadForPeer(want Want, source func(Key) (applied uint64, ok bool)) ([]byte, error) {
	answer := ErrNoBody
	for _, key := range l.Keys() {
		if key.Group != want.Group {
			continue
		}
		applied, ok := source(key)
		if !ok {
			continue
		}
		data, err := l.Store(key).readForPeer(want, applied)
		if err == nil || errors.Is(err, ErrUnneeded) {
			return data, err
		}
		answer = strongerRefusal(answer, err)
	}
	return nil, answer
}

// strongerRefusal returns the one of two refusals that says more: an unsure answer beats ErrLost, and
// that beats ErrNoBody.
func strongerRefusal(a, b error) error {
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
		answer = strongerRefusal(answer, err)
		if errors.Is(err, ErrLost) {
			holders++
		}
	}
	// Such an entry is not committed. Without its messages it must never be, or they would be confirmed.
	if errors.Is(answer, ErrLost) && want.Whole && 2*holders <= len(refusals)+1 {
		return errMinority
	}
	return answer
}

func (s *Store) readForPeer(want Want, applied uint64) ([]byte, error) {
	l, index := s.log, want.Index
	l.mu.Lock()
	entry, body := s.spans[classEntry].find(index), s.spans[classBody].find(index)
	// Where records have vanished, an entry that one of them had replaced may be visible again.
	reliable := s.integrity == sound && !l.lossPending
	covered, referred := index <= s.snapshotIndex(), s.refersTo(index)
	inLog := reliable && body == nil && (index > s.floor || referred)
	l.mu.Unlock()

	if !want.Whole && reliable && covered && !referred {
		return nil, ErrUnneeded
	}
	answer := ErrNoBody
	if want.Whole && reliable && covered {
		answer = errCompacted
	}
	for _, r := range []*extent{entry, body} {
		if r == nil || r == body && want.Whole {
			continue
		}
		found, err := l.load(r, index, readOnce)
		switch damage := damageIn(err); {
		case damage != nil && !damage.transient, err == nil && isLost(found.payload):
			answer = strongerRefusal(answer, ErrLost)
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
