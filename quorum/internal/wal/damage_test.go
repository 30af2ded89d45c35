package wal

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/disk/disktest"
)

// history writes a log with every kind of record, and returns its disk and what replica one should hold.
func history(t *testing.T) (*disktest.Disk, []*segment, replicaModel) {
	d := disktest.New(1)
	l := openManual(t, testOptions(d))
	s := l.Store(one)
	check(t, s.Set([]byte("Vote"), []byte("b")))
	fill(t, s, 1, 30, 1)
	check(t, takeSnapshot(s, 28, []byte("state"), Reference{First: 1, Last: 28}))
	fill(t, s, 31, 55, 1)
	check(t, l.reclaimer.evacuate(l.segments[0]))
	fill(t, s, 56, 60, 1)
	check(t, l.Close())
	model := replicaModel{vote: "b", last: 60, snapshot: snapshotModel{index: 28, content: []byte("state")}}.clone()
	model.snapshot.live = make(map[uint64]liveEntry)
	for index := uint64(1); index <= 60; index++ {
		model.entries[index] = entry(index, 1, 30)
		if index <= 28 {
			model.snapshot.live[index] = liveEntry{data: model.entries[index].Data}
		}
	}
	return d, l.segments, model
}

// withPeers returns options whose peers are the given logs.
func withPeers(d *disktest.Disk, peers ...*Log) Options {
	options := testOptions(d)
	options.Fetch = func(want Want) ([]byte, error) {
		var refusals []error
		for _, peer := range peers {
			data, err := peer.ReadForPeer(want, func(Key) (uint64, bool) { return 0, true })
			if err == nil || errors.Is(err, ErrUnneeded) {
				return data, err
			}
			refusals = append(refusals, err)
		}
		return nil, Tally(want, refusals)
	}
	return options
}

// heal lets the log find and repair what it can, and checks that the next start finds nothing.
func heal(t *testing.T, l *Log, d *disktest.Disk, model replicaModel) error {
	l.scrub(func(time.Duration) bool { return true })
	check(t, l.reclaimer.replaceDamaged())
	if damage := l.Damage(); damage.Pending > 0 || damage.Lost > 0 {
		return fmt.Errorf("after the repair: %+v", damage)
	}
	check(t, l.Close())
	l = openManual(t, testOptions(d.PowerCut()))
	l.scrub(func(time.Duration) bool { return true })
	if err := errors.Join(l.Store(one).Verify(), model.compare(l, one)); err != nil || l.Damage().Found > 0 {
		return fmt.Errorf("after a restart, %+v: %w", l.Damage(), err)
	}
	return l.Close()
}

func TestAFlippedBitAnywhereIsUndoneWithoutAPeer(t *testing.T) {
	original, segments, model := history(t)
	reported, tried := 0, 0
	for _, g := range segments {
		for offset := int64(0); offset < testSegmentBytes; offset += 61 {
			d := original.Clone()
			d.FlipBit(g.path, offset, int(offset%8))
			l := openManual(t, testOptions(d))
			if err := errors.Join(l.Store(one).Verify(), model.compare(l, one), heal(t, l, d, model)); err != nil {
				t.Fatalf("a flip in %s at %d: %v", g.path, offset, err)
			}
			if offset < g.size {
				tried, reported = tried+1, reported+int(l.Damage().Repaired)
			}
		}
	}
	// Only padding and parity are under no checksum.
	if reported < tried*9/10 {
		t.Errorf("only %d of %d flips were reported", reported, tried)
	}
}

// Whatever is garbled, the replica is whole again or knows that it is not, also after a restart.
func TestWorseDamageIsRepairedFromAPeerOrDisqualifiesTheReplica(t *testing.T) {
	original, segments, model := history(t)
	peer := openManual(t, testOptions(original.Clone()))
	random := rand.New(rand.NewPCG(1, 2))
	var fetched uint64
	disqualified := 0
	for range 300 {
		d, g := original.Clone(), segments[random.IntN(len(segments))]
		length := []int{20, 100, 512}[random.IntN(3)]
		offset := random.Int64N(int64(testSegmentBytes - length + 1))
		if g == segments[len(segments)-1] && offset+int64(length) > g.size {
			continue // with the mark gone too, nothing tells this from a torn write
		}
		d.Garble(g.path, offset, length)
		l := openManual(t, withPeers(d, peer))
		check(t, l.Resolve([]Key{one}))
		if l.Store(one).Verify() != nil {
			disqualified++
			check(t, l.reclaimer.replaceDamaged(), l.Close())
			if openManual(t, withPeers(d.PowerCut(), peer)).Store(one).Verify() == nil {
				t.Fatalf("%d bytes in %s at %d: a restart made the replica forget its loss", length, g.path, offset)
			}
		} else if err := errors.Join(model.compare(l, one), heal(t, l, d, model)); err != nil {
			t.Fatalf("%d bytes in %s at %d: %v", length, g.path, offset, err)
		}
		fetched += l.Damage().Fetched
	}
	if fetched < 60 || disqualified < 20 {
		t.Errorf("%d records were fetched and %d replicas disqualified", fetched, disqualified)
	}
}

func TestDamageInTheHeadIsNeverCutOff(t *testing.T) {
	for _, index := range []uint64{1, 3, 5} {
		synctest.Test(t, func(t *testing.T) {
			d := disktest.New(1)
			s := openManual(t, testOptions(d)).Store(one)
			fill(t, s, 1, 3, 1)
			fill(t, s, 4, 5, 1)
			synctest.Wait() // for the mark
			path, offset := whereIs(t, s, index)
			peer := openManual(t, testOptions(d.Clone()))
			d = d.Kill()
			d.Garble(path, offset+headerBytes, 50)

			s = openManual(t, withPeers(d.Clone())).Store(one)
			wantLast(t, s, 5)
			wantDamage(t, s.Verify(), path, offset)
			wantEntries(t, openManual(t, withPeers(d, peer)).Store(one), 1, 5, 1)
		})
	}
}

func TestVanishedRecordsMakeEveryReplicaSuspectForGood(t *testing.T) {
	original, segments, _ := history(t)
	head := segments[len(segments)-1]
	truncate := func(d *disktest.Disk, path string, size int64) error {
		file, err := d.Open(path)
		check(t, err)
		return errors.Join(file.Truncate(size), file.Sync(), file.Close())
	}
	check(t, openManual(t, testOptions(original)).Close()) // which removes the prepared file
	losses := map[string]func(*disktest.Disk) error{
		"an empty head":    func(d *disktest.Disk) error { return truncate(d, head.path, 0) },
		"a head cut short": func(d *disktest.Disk) error { return truncate(d, head.path, head.size-headerBytes) },
		"half a segment":   func(d *disktest.Disk) error { return truncate(d, segments[0].path, testSegmentBytes/2) },
		"every segment": func(d *disktest.Disk) (err error) {
			for _, g := range segments {
				err = errors.Join(err, d.Remove(g.path))
			}
			return err
		},
	}
	for _, g := range segments {
		losses[g.path] = func(d *disktest.Disk) error { return d.Remove(g.path) }
	}
	traceless, later := Key{Group: 8, Replica: 1}, Key{Group: 8, Replica: 2}
	for name, lose := range losses {
		// The power fails at each step of coming to terms with the loss.
		for steps, resolved := 0, false; !resolved; steps++ {
			d := original.Clone()
			check(t, lose(d), d.SyncDir("log"))
			start := func(d *disktest.Disk) (*Log, error) {
				options := testOptions(d)
				options.MustExist = true
				l, err := open(options)
				if err == nil {
					t.Cleanup(func() { _ = l.Close() })
					err = l.Resolve([]Key{one, traceless})
				}
				return l, err
			}
			d.StopAfter(steps)
			_, err := start(d)
			resolved = err == nil
			l, err := start(d.PowerCut())
			check(t, err)
			if l.Store(one).Verify() == nil || !errors.Is(l.Store(traceless).Verify(), ErrSuspect) {
				t.Fatalf("%s, cut after %d steps: a replica counts as sound", name, steps)
			}
			check(t, l.Store(later).Verify())
			if resolved && l.Damage().Found > l.Damage().Pending {
				t.Fatalf("%s: the loss is found again, and would cost the new replicas too", name)
			}
		}
	}
}

func TestAnEmptyFileWhereTheNextSegmentWouldBeIsNoLoss(t *testing.T) {
	d, segments, model := history(t)
	file, err := d.Create(fmt.Sprintf("log/%016x.log", segments[len(segments)-1].number+1))
	check(t, err, file.Close())
	l := openManual(t, testOptions(d))
	check(t, l.Store(one).Verify(), model.compare(l, one))
}

func TestASoleReplicaKeepsWhatIsLeft(t *testing.T) {
	d := disktest.New(1)
	l := openManual(t, testOptions(d))
	s := l.Store(one)
	fill(t, s, 1, 100, 1)
	check(t, takeSnapshot(s, 100, nil, Reference{First: 1, Last: 100}))
	fill(t, s, 101, 105, 1)
	gone := l.segments[1].parts[0].extents[0]
	check(t, l.Close(), d.Remove(gone.segment.path))

	l = openManual(t, testOptions(d))
	s = l.Store(one)
	check(t, l.Resolve(nil))
	if last, err := s.Salvage(); last != 105 || err != nil {
		t.Fatalf("salvaged up to %d: %v", last, err)
	}
	check(t, s.Verify())
	for index := uint64(1); index <= 105; index++ {
		if index < gone.first || index > gone.last() {
			wantBody(t, s, index, entryData(index, 1, 30))
		} else if _, err := s.Body(index); !errors.Is(err, ErrLost) {
			t.Errorf("body %d: %v", index, err)
		}
	}
}

func TestABodyIsLostOnlyWhenEveryPeerIsCertain(t *testing.T) {
	d, _, _ := history(t)
	s := openManual(t, testOptions(d)).Store(one)
	path, offset := whereIs(t, s, 27)
	check(t, s.log.Close())
	d.Garble(path, offset+headerBytes, 50)
	damaged, failing := openManual(t, testOptions(d.Clone())), d.Clone()
	l := openManual(t, withPeers(d, damaged, openManual(t, testOptions(failing))))
	s = l.Store(one)

	failing.Intercept(func(disktest.Op, string) error { return errors.New("too many open files") })
	if _, err := s.Body(27); damageIn(err) == nil || errors.Is(err, ErrLost) {
		t.Fatalf("while a peer cannot tell: %v", err)
	}
	failing.Intercept(nil)
	if _, err := s.Body(27); !errors.Is(err, ErrLost) {
		t.Fatalf("once all can: %v", err)
	}
	check(t, l.reclaimer.replaceDamaged(), s.Verify())
	wantBody(t, s, 26, entryData(26, 1, 30))
	wantBody(t, s, 28, entryData(28, 1, 30))
	if want := (Damage{Found: 1, Repaired: 1, Lost: 1}); l.Damage() != want {
		t.Errorf("got %+v, want %+v", l.Damage(), want)
	}
}

func TestAnEntryIsAppliedWithoutItsMessagesOnlyIfMostReplicasHadIt(t *testing.T) {
	const commandBytes = 10
	options := func(d *disktest.Disk, peers ...*Log) Options {
		o := withPeers(d, peers...)
		o.Outline = func(data []byte) uint32 { return checksum(data[:commandBytes]) }
		o.Blank = func(data []byte) []byte { return data[:commandBytes] }
		return o
	}
	original := disktest.New(1)
	s := openManual(t, options(original)).Store(one)
	fill(t, s, 1, 4, 1)
	path, offset := whereIs(t, s, 3)
	check(t, s.log.Close())
	garbled := func(at int64) *disktest.Disk {
		d := original.Clone()
		d.Garble(path, offset+headerBytes+at, 50)
		return d
	}
	alike, empty := openManual(t, options(garbled(20))), openManual(t, options(disktest.New(2)))
	compacted := openManual(t, options(garbled(20)))
	check(t, takeSnapshot(compacted.Store(one), 4, nil))

	wantDamage(t, openManual(t, options(garbled(20), empty, empty)).Store(one).Verify(), path, offset)
	wantDamage(t, openManual(t, options(garbled(20), alike, compacted)).Store(one).Verify(), path, offset)
	wantDamage(t, openManual(t, options(garbled(0), alike, alike)).Store(one).Verify(), path, offset)
	s = openManual(t, options(garbled(20), alike, empty)).Store(one)
	check(t, s.Verify())
	wantBody(t, s, 3, entryData(3, 1, 30)[:commandBytes])
}

func TestADeposedLeadersEntryIsNeverGivenToAPeer(t *testing.T) {
	l := openManual(t, testOptions(disktest.New(1)))
	fill(t, l.Store(one), 1, 3, 1)
	for want, applied := range map[Want]uint64{
		{Group: one.Group, Index: 3, Term: 2, Whole: true}: 0,
		{Group: one.Group, Index: 3, Term: 2}:              2,
		{Group: one.Group, Index: 3}:                       2,
	} {
		if _, err := l.ReadForPeer(want, func(Key) (uint64, bool) { return applied, true }); err == nil {
			t.Errorf("%+v was given to a peer", want)
		}
	}
	data, err := l.ReadForPeer(Want{Group: one.Group, Index: 3}, func(Key) (uint64, bool) { return 3, true })
	if err != nil || !bytes.Equal(data, entryData(3, 1, 30)) {
		t.Errorf("an applied entry: %v", err)
	}
}

func TestTheScrubFindsWhatNobodyReads(t *testing.T) {
	runNode(t, func(t *testing.T, n *node) {
		s := n.Store(one)
		fill(t, s, 1, 60, 1)
		for i, index := range []uint64{2, 60} { // in a sealed segment, and in the head
			path, offset := whereIs(t, s, index)
			n.disk.FlipBit(path, offset+headerBytes+3, 1)
			time.Sleep(2 * scrubPause)
			names, err := n.disk.List("log")
			if damage := n.Damage(); damage.Repaired != uint64(i+1) || err != nil || slices.Contains(names, path[len("log/"):]) {
				t.Fatalf("%+v, and the files %v", damage, names)
			}
		}
		path, _ := whereIs(t, s, 30)
		check(t, n.disk.Remove(path)) // while it is open
		time.Sleep(2 * scrubPause)
		restarted := openManual(t, testOptions(n.disk.Clone())).Store(one)
		check(t, restarted.Verify())
		wantEntries(t, restarted, 1, 60, 1)
	})
}

func TestRaftIsSentToTheSnapshotForADamagedEntryBelowIt(t *testing.T) {
	d, _, _ := history(t)
	s := openManual(t, testOptions(d)).Store(one)
	check(t, takeSnapshot(s, 40, nil))
	path, offset := whereIs(t, s, 35)
	d.Garble(path, offset, 100)
	if err := s.GetLog(35, new(raft.Log)); err != raft.ErrLogNotFound { //nolint:errorlint // as Raft compares
		t.Errorf("got %v", err)
	}
	wantEntries(t, s, 36, 60, 1)
}
