package metadata

import (
	"testing"
	"time"

	"github.com/warrenmq/warren/cluster/internal/metadatapb"
)

// suspend does to the clocks what a suspended machine finds: only the wall clock has gone on.
func (g *Group) suspend(d time.Duration) { g.wallOffset.Add(int64(d)) }

func newHolder() *leaseHolder {
	return &leaseHolder{Group: &Group{opened: time.Now(), store: new(store), machine: newMachine(func() {}, func(error) {})}}
}

func (h *leaseHolder) granted(stamp time.Duration) {
	h.grant = &metadatapb.Grant{Request: int64(stamp)}
	h.act()
}

func TestASuspendedMachineLosesItsLease(t *testing.T) {
	h := newHolder()
	h.granted(h.noteRequest())
	if !h.Leased() {
		t.Fatal("a grant gave no lease")
	}
	pending := h.noteRequest()
	h.suspend(leaseDuration)
	if h.Leased() {
		t.Error("the lease has outlasted the suspension")
	}
	if !h.InTouch() {
		t.Error("a short lapse puts the node out of touch")
	}
	h.granted(pending)
	if h.Leased() {
		t.Error("a grant that waited in the socket during the suspension gave a lease")
	}
	h.granted(h.noteRequest())
	if !h.Leased() {
		t.Error("a new grant gave no lease")
	}
}

func TestAWallClockThatIsSetBackDoesNotStretchALease(t *testing.T) {
	h := newHolder()
	h.granted(h.noteRequest())
	h.wallOffset.Add(int64(-time.Hour))
	if !h.Leased() {
		t.Error("the lease has ended early")
	}
	h.opened = h.opened.Add(-leaseDuration)
	if h.Leased() {
		t.Error("the lease has not ended")
	}
}

func TestAResumedNodeGetsANewLease(t *testing.T) {
	g := startLoneLeader(t, new(tape))
	g.suspend(time.Hour)
	if err := g.AwaitLease(t.Context()); err != nil {
		t.Fatal(err)
	}
}
