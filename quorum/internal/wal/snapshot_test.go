package wal

import (
	"hash/crc32"
	"io"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/hashicorp/raft"
)

// A heapWatcher is a writer that samples the live heap as bytes pass.
type heapWatcher struct{ passed, next, most int64 }

func (w *heapWatcher) Write(b []byte) (int, error) {
	w.passed += int64(len(b))
	if w.passed >= w.next {
		w.most, w.next = max(w.most, liveHeapBytes()), w.passed+16<<20
	}
	return len(b), nil
}

func liveHeapBytes() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestALargeSnapshotIsWrittenAndReadInBoundedMemory(t *testing.T) {
	const size, bound = 128 << 20, 3 * maxBatchBytes
	s := openManual(t, Options{Dir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)}).Store(one)
	before, heap := liveHeapBytes(), new(heapWatcher)
	written, read := crc32.New(castagnoli), crc32.New(castagnoli)

	sink, err := s.Create(raft.SnapshotVersionMax, 1, 1, testConfiguration, 1, nil)
	check(t, err)
	check(t, WriteReferences(sink, nil))
	_, err = io.CopyN(io.MultiWriter(sink, written, heap), rand.NewChaCha8([32]byte{}), size)
	check(t, err, sink.Close())

	_, source, err := s.Open(sink.ID())
	check(t, err)
	check(t, SkipReferences(source))
	n, err := io.Copy(io.MultiWriter(read, heap), source)
	check(t, err, source.Close())
	if n != size || read.Sum32() != written.Sum32() {
		t.Errorf("%d of %d bytes came back, with checksum %x for %x", n, size, read.Sum32(), written.Sum32())
	}
	if grown := heap.most - before; grown > bound {
		t.Errorf("the heap grew by %d bytes", grown)
	}
}
