package machine

import (
	"slices"
	"testing"

	"github.com/warrenmq/warren/quorum/internal/entry"
)

// The leader must recall those keys from their pages, or a commit would let duplicates in.
func TestCommitNamesTheKeysOfItsMessages(t *testing.T) {
	settings := plainSettings()
	settings.DeduplicationWindow = 1000
	q := backlogWith(t, settings, 0, 0, plain)
	id, tx := entry.PreparedID{1}, transactionID(1, 1)
	publish := func(key byte, under entry.PreparedID) entry.Command {
		return &entry.Publish{Attributes: entry.Attributes{HasKey: true, Key: entry.Key{key}, Prepared: under}}
	}
	lane := entry.Lane{Origin: entry.Origin{Node: 1}}
	applyEntry(t, q, 2, entry.Encode(epoch,
		seal(entry.Header{Lane: lane, First: 1}, publish(1, entry.PreparedID{}), publish(2, id), publish(3, entry.PreparedID{2})).data,
		seal(entry.Header{Lane: lane, First: 4, Atomic: true}, &entry.Prepare{ID: tx}, publish(4, entry.PreparedID{})).data))

	commits := seal(entry.Header{Lane: lane, First: 6}, &entry.Decide{ID: id, Verdict: entry.Commit}, &entry.Conclude{ID: tx, Verdict: entry.Commit})
	b, err := entry.Check(entry.Sealed{Data: commits.data})
	if got := q.AppendKeysAtCommit(nil, &b); err != nil || !slices.Equal(got, []entry.Key{{2}, {4}}) {
		t.Errorf("got %x, %v", got, err)
	}
}

func TestQueueRefusesToPreparePastItsBound(t *testing.T) {
	const perEntry = 50_000
	prepared := func(uint64) entry.Publish {
		return entry.Publish{Attributes: entry.Attributes{Prepared: entry.PreparedID{1}}}
	}
	q := backlog(t, MaxPrepared/perEntry, perEntry, prepared)
	one, lane := prepared(0), entry.Lane{Origin: entry.Origin{Node: 2}}
	applyEntry(t, q, 100, entry.Encode(epoch,
		seal(entry.Header{Lane: lane, First: 1}, &one).data,
		seal(entry.Header{Lane: lane, First: 2, Atomic: true}, &entry.Prepare{ID: transactionID(2, 1)}, &entry.Publish{}).data,
		seal(entry.Header{Lane: lane, First: 4}, &entry.Publish{}).data))
	want := []Reply{{First: 1, Last: 3, Result: Refused}}
	if got, n := q.Answer(lane).Replies, q.Counts(); !slices.Equal(got, want) || n != (Counts{Ready: 1, Prepared: MaxPrepared}) {
		t.Errorf("got %+v and the counts %v", got, n)
	}
}
