package machine

import (
	"testing"

	"github.com/warrenmq/warren/quorum/internal/entry"
)

func TestATicketIsRedeemedOnceAndOnlyWithinTheLengthLimit(t *testing.T) {
	settings := plainSettings()
	settings.MaxLength = 4
	q := New()
	applyEntry(t, q, 1, entry.Encode(epoch, seal(entry.Header{}, &entry.Configure{Revision: 1, Settings: settings}).data))
	for i, step := range []struct {
		ticket entry.Ticket
		ready  uint64
	}{
		{entry.Ticket{Batch: 7, Position: 900}, 1},
		{entry.Ticket{Batch: 7, Position: 0}, 2},
		{entry.Ticket{Batch: 7, Position: 900}, 2},
		{entry.Ticket{Batch: 7, Position: 0}, 2},
		{entry.Ticket{Batch: 8, Position: 0}, 3},
		{entry.Ticket{Batch: 8, Position: 900}, 4},
		{entry.Ticket{Batch: 8, Position: 1}, 4},
	} {
		publish := &entry.Publish{BodyBytes: 1, Attributes: entry.Attributes{History: entry.History{Restored: true, Ticket: step.ticket}}}
		header := entry.Header{Lane: entry.Lane{Origin: entry.Origin{Node: 1}}, First: uint64(i + 1)}
		applyEntry(t, q, uint64(i+2), entry.Encode(epoch, seal(header, publish).data))
		if q.Ready() != step.ready {
			t.Fatalf("after ticket %d, %v: %d are ready, want %d", i, step.ticket, q.Ready(), step.ready)
		}
		var err error
		q, err = readBytes(q.Snapshot())
		if err != nil {
			t.Fatal(err)
		}
	}
	if q.counters.Published != 4 || q.counters.Dropped[MaxLength] != 0 {
		t.Fatalf("the last was not refused: %+v", q.counters)
	}
}
