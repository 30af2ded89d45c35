package quorum

import (
	"sync/atomic"
	"testing"
)

func TestCreditFollowsTheMessagesAndLoansAreBounded(t *testing.T) {
	var burst atomic.Int64
	read := func(c *credit, count int, size int64) {
		t.Helper()
		atQueue := c.total - c.spent
		for range count {
			c.spend(size)
			atQueue += c.refund() - size
		}
		if atQueue+c.spent != c.total {
			t.Fatalf("the queue has %d and is owed %d, of %d", atQueue, c.spent, c.total)
		}
	}
	a, b := newCredit(1, &burst), newCredit(1, &burst)
	read(&a, 1000, 100<<10)
	if a.total != mostCredit || burst.Load() != 0 {
		t.Errorf("small messages earn %d", a.total)
	}
	read(&a, 100, 16<<20)
	read(&b, 100, 16<<20)
	if a.total != burstShares*mostCredit || a.total+b.total != 2*mostCredit+nodeBurstCredit {
		t.Errorf("large messages earn %d and %d", a.total, b.total)
	}
	read(&a, 10_000, 100<<10)
	if a.total != mostCredit {
		t.Errorf("back at small messages it keeps %d", a.total)
	}
	b.close()
	if burst.Load() != 0 {
		t.Errorf("%d is still lent", burst.Load())
	}
}

func TestAInFlightLeavesOutOnlyItsLatestMessage(t *testing.T) {
	var d inFlight
	d.add(100)
	if !d.within(10) {
		t.Error("one large message fills it")
	}
	d.add(1)
	if d.within(10) {
		t.Error("it has room behind a large message and a small one")
	}
	d.remove(100)
	if !d.within(10) {
		t.Error("it is full after the answer")
	}
}
