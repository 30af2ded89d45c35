package wal

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/disk/disktest"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the property test")
	seeds     = flag.Uint64("seeds", 15, "how many seeds the property test runs")
)

// The log is run against a model through random work, reclaiming, failed syncs and crashes.
// After a crash it must equal the model as it was at some moment since the last
// sync. The seed fixes the choices, but not how the flusher forms batches.
func TestAgainstModel(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			m := &simulation{t: t, random: rand.New(rand.NewPCG(seed, 1)), disk: disktest.New(seed)}
			m.history = []world{{{Group: 1}: {}, {Group: 2}: {}, {Group: 3}: {}}}
			m.reopen()
			defer func() { _ = m.log.Close() }()
			for range 500 {
				if err := m.step(); diskFault(err) {
					m.crash()
				} else {
					check(t, err)
				}
			}
			m.crash()
			m.checkDiskUse()
		})
	}
}

func diskFault(err error) bool {
	return errors.Is(err, disktest.ErrStopped) || errors.Is(err, errSyncFailed)
}

type world map[Key]replicaModel

type simulation struct {
	t       *testing.T
	random  *rand.Rand
	disk    *disktest.Disk
	log     *Log
	history []world // from the latest that is known to be durable
	term    uint64
	reading *Snapshot
	read    snapshotModel
}

func (m *simulation) now() world { return m.history[len(m.history)-1] }

func (m *simulation) between(low, high uint64) uint64 { return low + m.random.Uint64N(high-low+1) }

// expect records a change before it is made, as a crash may keep a failed one.
func (m *simulation) expect(key Key, change func(*replicaModel)) {
	next := maps.Clone(m.now())
	replica := next[key].clone()
	change(&replica)
	next[key] = replica
	m.history = append(m.history, next)
}

func (m *simulation) durable(err error) error {
	if err == nil {
		m.history = []world{m.now()}
	}
	return err
}

func (m *simulation) step() error {
	var keys []Key
	for key, replica := range m.now() {
		if !replica.dropped {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, func(a, b Key) int { return int(a.Group) - int(b.Group) })
	if len(keys) < 3 {
		m.expect(Key{Group: uint64(len(m.now())) + 1}, func(*replicaModel) {})
		return nil
	}
	// The first is busy and the last nearly idle.
	key := keys[min(m.random.IntN(3), m.random.IntN(3))]
	s, replica := m.log.Store(key), m.now()[key]
	switch n := m.random.IntN(200); {
	case n < 90:
		return m.append(s, replica.last+1)
	case n < 96:
		return m.append(s, m.between(replica.snapshot.index, replica.last)+1)
	case n < 104:
		first := m.between(replica.snapshot.index, replica.last) + 1
		m.expect(key, func(r *replicaModel) { r.truncate(first) })
		return s.DeleteRange(first, replica.last)
	case n < 110:
		m.term++
		m.expect(key, func(r *replicaModel) { r.vote = fmt.Sprint(m.term) })
		return m.durable(s.Set([]byte("Vote"), fmt.Append(nil, m.term)))
	case n < 130:
		return m.snapshot(s, replica)
	case n < 135:
		return m.install(s, replica)
	case n < 136:
		m.closeReader()
		m.expect(key, func(r *replicaModel) { *r = replicaModel{dropped: true} })
		return m.log.Drop(key)
	case n < 142:
		return m.toggleReader(s, replica)
	case n < 160:
		m.log.reclaimer.tick()
		return m.log.reclaimer.pass()
	case n < 180:
		return m.evacuateAny()
	case n < 184:
		return replica.compare(m.log, key)
	case n < 186:
		return m.restart()
	case n < 188:
		return disktest.ErrStopped
	case n < 193:
		failSync(m.disk, m.random.IntN(8))
		return nil
	default:
		m.disk.StopAfter(m.random.IntN(60))
		return nil
	}
}

func (m *simulation) newEntry(index uint64) *raft.Log {
	if m.random.IntN(5) == 0 {
		numbers := []int{m.random.IntN(3), m.random.IntN(6), m.random.IntN(6)}
		return entryWith(index, m.term, numbers[:1+m.random.IntN(3)]...)
	}
	size := m.random.IntN(80)
	if m.random.IntN(60) == 0 {
		size = testSegmentBytes / 6 // larger than a segment
	}
	return entry(index, m.term, size)
}

func (m *simulation) append(s *Store, first uint64) error {
	m.term++
	var entries []*raft.Log
	for index := range m.between(1, 4) {
		e := m.newEntry(first + index)
		entries = append(entries, e)
		m.expect(s.key, func(r *replicaModel) {
			r.truncate(e.Index)
			r.entries[e.Index], r.last = e, e.Index
		})
	}
	if m.random.IntN(3) == 0 {
		return m.durable(s.StoreLogs(entries))
	}
	if err := s.StoreLogsLazily(entries); err != nil || m.random.IntN(4) > 0 {
		return err
	}
	return m.durable(s.WaitDurable(entries[len(entries)-1].Index))
}

// nextSnapshot keeps some of what was live and some of the data since, of which there may be none.
func (m *simulation) nextSnapshot(old snapshotModel, index uint64, data func(uint64) []byte) snapshotModel {
	next := snapshotModel{index: index, live: make(map[uint64]liveEntry)}
	next.content = entryData(index, m.term, []int{0, 10, 10, 500}[m.random.IntN(4)])
	for i := uint64(1); i <= index; i++ {
		e, live := old.live[i]
		if i > old.index {
			e, live = liveEntry{data: data(i)}, m.random.IntN(2) == 0
		}
		if !live || m.random.IntN(5) == 0 {
			continue
		}
		if m.random.IntN(4) == 0 {
			mask := byte(m.random.Uint32())
			if e.mask != nil {
				mask &= e.mask[0]
			}
			e.mask = []byte{mask}
		}
		next.live[i] = e
	}
	return next
}

func (m *simulation) snapshot(s *Store, replica replicaModel) error {
	if replica.last == 0 {
		return nil
	}
	index := m.between(max(replica.snapshot.index, 1), replica.last)
	next := m.nextSnapshot(replica.snapshot, index, func(i uint64) []byte {
		if data, ok := replica.shipped[i]; ok {
			return data
		}
		return replica.entries[i].Data
	})
	return m.adopt(s, next, replica.installed)
}

// install ships bodies that differ from the replica's own entries, as if those
// were a deposed leader's.
func (m *simulation) install(s *Store, replica replicaModel) error {
	m.term++
	index := m.between(replica.snapshot.index+1, replica.last+10)
	next := m.nextSnapshot(replica.snapshot, index, func(i uint64) []byte {
		if m.random.IntN(5) == 0 {
			return entryWith(i, m.term, m.random.IntN(3)).Data
		}
		return entryData(i, m.term, 80)
	})
	for _, i := range slices.Sorted(maps.Keys(next.live)) {
		if e := next.live[i]; i > replica.snapshot.index {
			data := trim(e.data, e.mask)
			m.expect(s.key, func(r *replicaModel) { r.shipped[i] = data })
			if err := s.PutBody(i, data); err != nil {
				return err
			}
		}
	}
	if err := m.evacuateAny(); err != nil {
		return err
	}
	s.ExpectInstall(index)
	return m.adopt(s, next, index)
}

func (m *simulation) adopt(s *Store, next snapshotModel, installed uint64) error {
	m.expect(s.key, func(r *replicaModel) {
		r.snapshot, r.installed, r.last = next, installed, max(r.last, next.index)
		maps.DeleteFunc(r.shipped, func(index uint64, _ []byte) bool { return index <= next.index })
	})
	return m.durable(takeSnapshot(s, next.index, next.content, next.references()...))
}

// toggleReader opens a snapshot, or checks that the open one has stayed whole.
func (m *simulation) toggleReader(s *Store, replica replicaModel) error {
	if m.reading != nil {
		defer m.closeReader()
		return m.read.compare(m.reading)
	}
	if replica.snapshot.index == 0 {
		return nil
	}
	_, reader, err := s.Open("")
	m.reading, m.read = reader.(*Snapshot), replica.snapshot
	return err
}

func (m *simulation) closeReader() {
	if m.reading != nil {
		check(m.t, m.reading.Close())
	}
	m.reading = nil
}

// evacuateAny frees a segment that no policy would, to try every order.
func (m *simulation) evacuateAny() error {
	m.log.mu.Lock()
	g := m.log.segments[m.random.IntN(len(m.log.segments))]
	sealed := g.sealed
	m.log.mu.Unlock()
	if !sealed {
		return nil
	}
	return m.durable(m.log.reclaimer.evacuate(g))
}

func (m *simulation) restart() error {
	if err := m.durable(m.log.Close()); err != nil {
		return err
	}
	m.crash()
	return nil
}

func (m *simulation) crash() {
	m.stopDisk()
	_ = m.log.Close()
	for m.random.IntN(3) == 0 {
		if m.random.IntN(2) == 0 {
			m.disk.StopAfter(m.random.IntN(16))
		} else {
			failSync(m.disk, m.random.IntN(6))
		}
		l, err := open(testOptions(m.disk))
		m.stopDisk()
		if err == nil {
			_ = l.Close()
		} else if !diskFault(err) {
			m.t.Fatal(err)
		}
	}
	m.reopen()
}

func (m *simulation) stopDisk() {
	if m.random.IntN(2) == 0 {
		m.disk = m.disk.Kill()
		m.disk.Evict([]float64{0, 0, 0.2, 1}[m.random.IntN(4)])
	} else {
		m.disk = m.disk.PowerCut()
	}
}

func (m *simulation) reopen() {
	var err error
	m.log, err = open(testOptions(m.disk))
	check(m.t, err)
	if damage := m.log.Damage(); damage.Found > 0 || m.log.lossPending {
		m.t.Fatalf("a crash was taken for damage: %+v", damage)
	}
	for key, s := range m.log.stores {
		if _, _, gap := s.lastGap(); s.integrity != sound || gap && !s.dropped {
			m.t.Fatalf("a crash has broken %v", key)
		}
	}
	m.reading = nil
	var differences []error
	for _, candidate := range slices.Backward(m.history) {
		if err := candidate.compare(m.log); err != nil {
			differences = append(differences, err)
			continue
		}
		m.history = []world{candidate}
		return
	}
	m.t.Fatalf("the log matches no moment since its last sync; latest first:\n%v", errors.Join(differences...))
}

func (w world) compare(l *Log) error {
	for _, key := range l.Keys() {
		if _, ok := w[key]; !ok {
			return fmt.Errorf("group %d is unknown", key.Group)
		}
	}
	for key, replica := range w {
		if err := replica.compare(l, key); err != nil {
			return fmt.Errorf("group %d: %w", key.Group, err)
		}
	}
	return nil
}

func (m *simulation) checkDiskUse() {
	reclaimAll(m.t, m.log)
	check(m.t, m.now().compare(m.log))
	var live int64
	for _, replica := range m.now() {
		live += replica.liveBytes()
	}
	// A file is its records and an index, in whole pages. That is nothing beside a real segment, but half
	// as much again here, so it is bounded apart.
	var records int64
	for _, g := range m.log.segments {
		records += g.size
	}
	if records > 2*live+2*testSegmentBytes {
		m.t.Errorf("%d bytes of records for %d live", records, live)
	}
	const indexBytes = testSegmentBytes / 8
	if used, files := m.disk.Bytes(), int64(len(m.log.segments)); used > records+files*(indexBytes+pageBytes)+2*testSegmentBytes {
		m.t.Errorf("%d bytes on disk for %d of records in %d segments", used, records, files)
	}
}
