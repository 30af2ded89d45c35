package wal

import "testing"

func TestTheCacheStretchesOnlyWhileLargeRecordsPass(t *testing.T) {
	const limit = 1 << 20
	c, at := newCache(limit), position{}
	add := func(bytes int) {
		at.segment++
		c.add(at, &record{payload: make([]byte, bytes)})
	}
	for range 10 {
		add(limit / 2)
		add(1)
		c.relax()
	}
	if oldest := (position{segment: at.segment - 7}); c.get(oldest) == nil {
		t.Error("the fourth last large record is gone")
	}
	for range 10 {
		add(limit)
		if c.bytes > maxStretch*limit {
			t.Fatalf("it holds %d bytes", c.bytes)
		}
	}
	c.relax()
	c.relax()
	if c.bytes > limit {
		t.Errorf("it still holds %d bytes", c.bytes)
	}
}
