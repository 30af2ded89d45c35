package spill

import (
	"testing"

	"github.com/warrenmq/warren/internal/disk/disktest"
)

// A consumer's lane may read an entry while its queue is being deleted.
func TestClosedLogTakesNothingOfTheBudget(t *testing.T) {
	s := openStore(disktest.New(1))
	l := s.NewLog()
	add(t, l, 1, 1, testBudget)
	if err := s.work(); err != nil {
		t.Fatal(err)
	}
	l.Close()
	_, _ = l.Read(1)
	if err := s.work(); err != nil || s.Usage() != (Usage{}) {
		t.Fatalf("after a read: %+v, %v", s.Usage(), err)
	}
	add(t, l, 2, 2, 100)
	if s.Usage() != (Usage{}) {
		t.Fatalf("after an addition: %+v", s.Usage())
	}
}
