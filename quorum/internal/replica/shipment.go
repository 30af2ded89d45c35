package replica

import "errors"

// ErrStopped means that a replica has been stopped, so its store may already belong to a later generation.
var ErrStopped = errors.New("the replica has been stopped")

// PutBody stores a body that the leader ships ahead of a snapshot. None is stored once Stop has returned.
func (d *Durable) PutBody(index uint64, data []byte) error {
	d.shipping.Lock()
	defer d.shipping.Unlock()
	if d.refusesBodies {
		return ErrStopped
	}
	return d.Store.PutBody(index, data)
}

func (d *Durable) refuseBodies() {
	d.shipping.Lock()
	defer d.shipping.Unlock()
	d.refusesBodies = true
}
