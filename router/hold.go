package router

import (
	"context"
	"time"
)

// A backup reads one queue after another, so a dead letter could leave a queue that is yet to be read for one
// that has been. While a backup has a hold, queues forward as usual, but keep their own copies until it ends.

// HoldTime is how long a hold lasts unless it is renewed.
const HoldTime = 30 * time.Second

// A holdRecord has times in Unix microseconds. One whose Until is 0 ends the hold.
type holdRecord struct {
	Name  string `cbor:"1,keyasint"`
	Until int64  `cbor:"2,keyasint,omitempty"`
}

// Hold starts or renews the named hold, and reports which. now is the cluster's time.
func (r *Router) Hold(ctx context.Context, name string, now time.Time) (started bool, err error) {
	if err := checkName("hold", name); err != nil {
		return false, err
	}
	return r.put(ctx, command{Hold: &holdRecord{name, now.Add(HoldTime).UnixMicro()}})
}

// EndHold ends the named hold, if there is one.
func (r *Router) EndHold(ctx context.Context, name string) error {
	return r.change(ctx, command{Hold: &holdRecord{Name: name}})
}

// Held reports whether any hold is in force.
func (v *View) Held(now time.Time) bool {
	for until := range v.holds.Values() {
		if inForce(until, now.UnixMicro()) {
			return true
		}
	}
	return false
}

// inForce is false for a hold that reaches much too far, as it does after the clock has been set back.
func inForce(until, now int64) bool { return now < until && until-now <= 2*HoldTime.Microseconds() }

func (tx *txn) hold(c *holdRecord) {
	before := tx.holds
	if c.Until == 0 {
		tx.holds, tx.modified = before.Without(c.Name), before.Get(c.Name) != 0
		return
	}
	for name, until := range before.All {
		if !inForce(until, c.Until-HoldTime.Microseconds()) {
			tx.holds = tx.holds.Without(name)
		}
	}
	tx.created = tx.holds.Get(c.Name) == 0
	tx.holds, tx.modified = tx.holds.With(c.Name, c.Until), true
}
