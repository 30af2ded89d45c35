package wal

import (
	"fmt"
	"sync"
	"testing"

	"github.com/hashicorp/raft"
)

// Groups append side by side on the real disk, and snapshot every 32 MiB between them.
func BenchmarkAppend(b *testing.B) {
	for _, load := range []struct{ groups, bytes int }{{1, 1 << 10}, {1, 256 << 10}, {99, 30 << 10}} {
		b.Run(fmt.Sprintf("groups=%d/bytes=%d", load.groups, load.bytes), func(b *testing.B) {
			l, err := Open(Options{Dir: b.TempDir()})
			check(b, err)
			defer func() { check(b, l.Close()) }()
			data, interval := make([]byte, load.bytes), uint64(defaultSegmentBytes/load.groups/load.bytes)
			b.SetBytes(int64(load.groups * load.bytes))
			b.ReportAllocs()
			b.ResetTimer()
			var groups sync.WaitGroup
			for group := range load.groups {
				groups.Go(func() {
					s := l.Store(Key{Group: uint64(group)})
					for index := uint64(1); index <= uint64(b.N); index++ {
						err := s.StoreLog(&raft.Log{Index: index, Data: data})
						if err == nil && index%interval == 0 {
							err = takeSnapshot(s, index, nil)
						}
						if err != nil {
							b.Error(err)
							return
						}
					}
				})
			}
			groups.Wait()
			b.StopTimer()
		})
	}
}

func BenchmarkGetRecentLog(b *testing.B) {
	s := openManual(b, Options{Dir: b.TempDir()}).Store(one)
	fill(b, s, 1, 1000, 1)
	var entry raft.Log
	b.ReportAllocs()
	for i := uint64(0); b.Loop(); i++ {
		if err := s.GetLog(i%1000+1, &entry); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkOpenGibibyte(b *testing.B) {
	options := Options{Dir: b.TempDir()}
	l := openManual(b, options)
	data := make([]byte, 32<<10)
	for index := range uint64(32 << 10) {
		check(b, l.Store(one).StoreLogsLazily([]*raft.Log{{Index: index + 1, Data: data}}))
	}
	check(b, l.Close())
	for b.Loop() {
		l, err := Open(options)
		check(b, err)
		check(b, l.Close())
	}
}
