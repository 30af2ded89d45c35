package admin

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
)

func TestSlotsGoToTheOldestAndTheNewestInTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := new(slots)
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		if s.acquire(ended) == nil {
			t.Fatal("a slot was granted that does not exist")
		}
		var order []int
		for i := range 5 {
			go func() {
				if s.acquire(t.Context()) == nil {
					order = append(order, i)
					s.release()
				}
			}()
			synctest.Wait()
		}
		s.release()
		synctest.Wait()
		if !slices.Equal(order, []int{0, 4, 1, 3, 2}) || s.free != 1 {
			t.Errorf("they ran in the order %v, and %d slots are free", order, s.free)
		}
	})
}
