package wal

import (
	"testing"

	"github.com/warrenmq/warren/internal/disk/disktest"
)

func TestDiscardedBodiesStayGone(t *testing.T) {
	d := disktest.New(1)
	l := openManual(t, testOptions(d))
	s := l.Store(one)
	restart := func() {
		d = d.Kill()
		l = openManual(t, testOptions(d))
		s = l.Store(one)
	}
	ship := func(first, last, term uint64) {
		for index := first; index <= last; index++ {
			check(t, s.PutBody(index, entryData(index, term, 30)))
		}
		check(t, s.Sync())
	}
	wantBodies := func(first, last, term uint64) {
		t.Helper()
		for index := first; index <= last; index++ {
			wantBody(t, s, index, entryData(index, term, 30))
		}
	}
	ship(1, 3, 1)
	check(t, takeSnapshot(s, 3, nil, Reference{First: 1, Last: 3}))
	fill(t, s, 4, 6, 1) // a deposed leader's, which the replica is about to commit after all
	ship(4, 60, 2)
	check(t, s.DiscardShipped())
	fill(t, s, 7, 10, 3)
	ship(11, 12, 3)
	for range 2 {
		wantBodies(1, 6, 1)
		wantBodies(7, 12, 3)
		restart()
	}

	// A second discard starts higher, and must not undo the first.
	check(t, takeSnapshot(s, 10, nil, Reference{First: 1, Last: 10}), s.DiscardShipped())
	restart()
	fill(t, s, 11, 70, 4)
	for range 3 {
		wantBodies(1, 6, 1)
		wantBodies(7, 10, 3)
		wantBodies(11, 70, 4)
		reclaimAll(t, l)
		restart()
	}
}
