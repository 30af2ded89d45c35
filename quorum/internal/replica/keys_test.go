package replica

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/frame"
	"github.com/warrenmq/warren/quorum/internal/machine"
)

var hourWindow = field.Entry{Name: "x-deduplication-window", Value: field.Int(3_600_000)}

func keyNumber(n int) entry.Key {
	sum := sha256.Sum256(binary.AppendUvarint(nil, uint64(n)))
	return entry.Key(sum[:])
}

func withKey(n int) entry.Attributes { return entry.Attributes{HasKey: true, Key: keyNumber(n)} }

// offer gives the leader a batch of the messages numbered from first on, and no turn.
func (q *benchQueue) offer(first, count int, attributes func(int) entry.Attributes) {
	var b entry.Builder
	for n := range count {
		b.Add(&entry.Publish{Attributes: attributes(first + n)})
		b.AddMessage(&message.Message{Properties: []byte{0, 0}})
	}
	q.Receive(1, q.id, &frame.Commands{Batch: entry.Sealed{Data: b.Seal(entry.Header{Lane: benchLane, First: q.numbered + 1})}})
	q.numbered += uint64(count)
}

// stores publishes the messages numbered from first on, and returns how many were no duplicates.
func (b *bench) stores(q *benchQueue, first, count int, attributes func(int) entry.Attributes) int {
	before := q.queue.Stats().Published
	for done := 0; done < count; done += 2000 {
		q.offer(first+done, min(2000, count-done), attributes)
		b.runLeaders()
	}
	if q.answer.Applied != q.numbered {
		b.t.Fatalf("%d of %d commands are answered", q.answer.Applied, q.numbered)
	}
	return int(q.queue.Stats().Published - before)
}

// restart gives the queue a new leader, which has only a snapshot and the entries that it refers to.
func (q *benchQueue) restart(t *testing.T) {
	snapshot, references := q.queue.Snapshot(), q.queue.References()
	for i := 1; i < len(references); i++ {
		if references[i].First <= references[i-1].Last {
			t.Fatalf("the references %+v and %+v are out of order", references[i-1], references[i])
		}
	}
	maps.DeleteFunc(q.entries, func(index uint64, _ []byte) bool {
		return !slices.ContainsFunc(references, func(r machine.Reference) bool { return r.First <= index && index <= r.Last })
	})
	q.leader.Load().forgetKeyFilters()
	var err error
	if q.queue, err = machine.Read(bytes.NewReader(snapshot)); err != nil || !bytes.Equal(q.queue.Snapshot(), snapshot) {
		t.Fatalf("the snapshot did not come back whole: %v", err)
	}
	q.leader.Store(newLeader(&q.Replica, 1))
	q.Receive(1, q.id, &frame.Attach{Lane: benchLane, From: 1})
}

func (b *bench) pass(q *benchQueue, d time.Duration) {
	time.Sleep(d)
	q.Wake()
	b.runLeaders()
}

func TestWindowKeepsMoreKeysThanMemoryMay(t *testing.T) {
	const count = machine.MaxKeys + 10_000
	b := newBench(t)
	q := b.declare("q", hourWindow, field.Entry{Name: "x-max-length", Value: field.Int(0)})
	if stored := b.stores(q, 0, count, withKey); stored != count {
		t.Fatalf("%d of %d different messages were stored", stored, count)
	}
	if n := q.queue.KeysInMemory(); n >= memoryKeys {
		t.Errorf("%d keys are in memory", n)
	}
	if pages := q.queue.PagesFor(keyNumber(0), nil); len(pages) > 3*machine.FullPrefix {
		t.Errorf("a search has %d pages to look at", len(pages))
	}
	for first := 0; first < count; first += 50_000 {
		if stored := b.stores(q, first, 200, withKey); stored != 0 {
			t.Errorf("%d duplicates of the messages from %d on were stored", stored, first)
		}
	}
}

// Leaders change between any two turns, and so in the middle of steps.
func TestNoKeyIsLostWhenLeadersChange(t *testing.T) {
	for seed, kind := range []string{"quorum", "stream"} {
		r := rand.New(rand.NewPCG(uint64(seed), 2))
		b := newBench(t)
		q := b.declare("q", hourWindow, field.Entry{Name: "x-queue-type", Value: field.String(kind)})
		const step, count = 3000, 150_000
		for first := 0; first < count; first += step {
			q.offer(first, step, withKey)
			q.offer(r.IntN(first+1), 50, withKey)
			for l := q.leader.Load(); q.queue.Answer(benchLane).Applied < q.numbered || r.IntN(2) == 0; {
				if err := l.turn(); err != nil {
					t.Fatal(err)
				}
			}
			if r.IntN(3) == 0 {
				q.restart(t)
			}
		}
		if stats := q.queue.Stats(); stats.Published != count || stats.Duplicates != 50*count/step {
			t.Errorf("a %s stored %d messages and dropped %d", kind, stats.Published, stats.Duplicates)
		}
	}
}

func TestKeysInPagesCountForAsLongAsThoseInMemory(t *testing.T) {
	const count = 3 * memoryKeys
	cached := func(size, ttl int64) func(int) entry.Attributes {
		return func(n int) entry.Attributes {
			return entry.Attributes{Cache: entry.CacheKey{Key: keyNumber(n), Size: size, TTL: ttl}}
		}
	}
	for name, c := range map[string]struct {
		arguments  []field.Entry
		attributes func(int) entry.Attributes
		end        func(*bench, *benchQueue)
	}{
		"a window":         {[]field.Entry{hourWindow}, withKey, func(b *bench, q *benchQueue) { b.pass(q, 2*time.Minute) }},
		"the cache's TTL":  {nil, cached(2*count, time.Hour.Microseconds()), func(b *bench, q *benchQueue) { b.pass(q, 2*time.Minute) }},
		"the cache's size": {nil, cached(count+1, entry.Unlimited), func(b *bench, q *benchQueue) { b.stores(q, count, count+1, cached(1, entry.Unlimited)) }},
		"while queued": {[]field.Entry{{Name: "x-message-deduplication", Value: field.Bool(true)}}, withKey, func(b *bench, q *benchQueue) {
			b.send(q, nil, &entry.Purge{})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := newBench(t)
				q := b.declare("q", c.arguments...)
				b.stores(q, 0, count, c.attributes)
				b.pass(q, 59*time.Minute)
				if stored := b.stores(q, 0, 100, c.attributes); stored != 0 || len(q.queue.KeyPages()) == 0 {
					t.Fatalf("%d duplicates were stored, and there are %d pages", stored, len(q.queue.KeyPages()))
				}
				c.end(b, q)
				b.pass(q, time.Minute)
				if pages := q.queue.KeyPages(); len(pages) > 0 {
					t.Errorf("%d pages are left", len(pages))
				}
				if stored := b.stores(q, 0, 100, c.attributes); stored != 100 {
					t.Errorf("%d of 100 messages were stored after their keys had lapsed", stored)
				}
			})
		})
	}
}

func TestPublishWaitsForAPageThatCannotBeReadUnlessItIsLost(t *testing.T) {
	b := newBench(t)
	q := b.declare("q", hourWindow)
	b.stores(q, 0, 2*memoryKeys, withKey)
	entries, answered := q.entries, q.numbered
	q.entries = map[uint64][]byte{}
	q.offer(0, 10, withKey)
	b.runLeaders()
	if q.answer.Applied != answered {
		t.Fatal("publishes were taken without a look at the pages")
	}
	q.entries = entries
	b.pass(q, 0)
	if duplicates := q.queue.Stats().Duplicates; duplicates != 10 {
		t.Fatalf("%d of 10 duplicates were dropped", duplicates)
	}
	for _, page := range q.queue.KeyPages() {
		q.lost[page.Index()] = true
	}
	if stored := b.stores(q, 0, 10, withKey); stored != 10 {
		t.Errorf("%d of 10 messages were stored after their keys were lost", stored)
	}
}
