package quorum

import (
	"maps"
	"testing"
	"time"

	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/router"
)

const mebibyte = 1 << 20

// chunksAt makes a queue's chunks of 16 MiB each, numbered from 1, with those times.
func chunksAt(times ...int64) (weights []machine.ChunkWeight) {
	for i, latest := range times {
		weights = append(weights, machine.ChunkWeight{Number: uint64(i + 1), Bytes: 16 * mebibyte, Latest: latest})
	}
	return weights
}

func TestTheOldestChunksOfAllQueuesGiveWay(t *testing.T) {
	type cuts = map[*router.Queue]uint64
	a, b, restored := new(router.Queue), new(router.Queue), new(router.Queue)
	for _, c := range []struct {
		shortfallMiB, freedMiB int64
		want                   cuts
	}{
		{0, 0, nil},
		{1, 32, cuts{a: 1, b: 1}}, // never less than a segment
		{33, 48, cuts{a: 1, b: 2}},
		{64, 64, cuts{a: 2, b: 2}},
		{80, 80, cuts{a: 2, b: 2, restored: 1}}, // its second chunk is older, but cannot go before the first
		{1000, 112, cuts{a: 3, b: 2, restored: 2}},
	} {
		chunks := appendChunks(nil, a, chunksAt(10, 40, 70))
		chunks = appendChunks(chunks, b, chunksAt(20, 30))
		chunks = appendChunks(chunks, restored, chunksAt(50, 5))
		if got, bytes := chooseCuts(chunks, c.shortfallMiB*mebibyte); !maps.Equal(got, c.want) || bytes != c.freedMiB*mebibyte {
			t.Errorf("for %d MiB: got %v and %d MiB, want %v and %d", c.shortfallMiB, got, bytes/mebibyte, c.want, c.freedMiB)
		}
	}
}

func TestOnlyWhatIsNewInAChunkFillsTheDisk(t *testing.T) {
	for want, before := range map[int64]machine.ChunkWeight{
		0: {Number: 3, Bytes: 16 * mebibyte}, 1: {Number: 3, Bytes: 15 * mebibyte}, 22: {Number: 2, Bytes: 10 * mebibyte},
	} {
		if got := addedSince(before, chunksAt(1, 2, 3)); got != want*mebibyte {
			t.Errorf("since %+v: got %d bytes, want %d MiB", before, got, want)
		}
	}
}

func TestTheShortfallFollowsHowFastTheDiskFills(t *testing.T) {
	var readings diskReadings
	for _, step := range []struct {
		why                                string
		atMillis                           int64
		headroom, retained, shortfall, cut int64 // in MiB
	}{
		{"there is room", 0, 300, 0, -172, 0},
		{"something else fills the disk", 1000, 200, 0, 28, 32},
		{"a cut is awaited", 1500, 200, 0, -4, 0},
		{"it has freed nothing", 2000, 200, 0, 28, 0},
		{"the fall is long past", 6000, 200, 0, -72, 0},
		{"what is retained counts though the disk is no fuller", 6500, 200, 50, -22, 0},
		{"and adds up", 7000, 200, 50, 28, 0},
	} {
		readings = readings.with(diskReading{at: time.UnixMilli(step.atMillis), headroom: step.headroom * mebibyte, retained: step.retained * mebibyte})
		if got := readings.shortfall() / mebibyte; got != step.shortfall {
			t.Errorf("%s: the shortfall is %d MiB, want %d", step.why, got, step.shortfall)
		}
		readings[len(readings)-1].cut = step.cut * mebibyte
	}
}
