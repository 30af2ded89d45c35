package amqp10

import (
	"testing"

	"github.com/warrenmq/warren/amqp10/internal/wire"
)

// A heartbeat is added without the outbox's lock, so a flow that came with it could overtake its link's attach.
func TestHeartbeatBringsNoFlow(t *testing.T) {
	t.Parallel()
	c := &connection{}
	w := &writer{conn: c}
	w.Begin()
	defer w.Free()
	w.Finish(false)
	c.due = []*channel{{conn: c, windows: windows{flowDue: true}}}
	w.Add(appendHeartbeat(nil))
	if w.Len() != len(wire.EmptyFrame) || len(c.due) != 1 {
		t.Errorf("the batch has %d bytes, and %d channels are left for the next", w.Len(), len(c.due))
	}
}
