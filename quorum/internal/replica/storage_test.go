package replica

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/disk/disktest"
	"github.com/warrenmq/warren/quorum/internal/wal"
)

// Raft panics if it cannot read an entry that it is to apply.
func TestRaftNeverSeesAFailedRead(t *testing.T) {
	for _, peerReturns := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			must := func(errs ...error) {
				t.Helper()
				if err := errors.Join(errs...); err != nil {
					t.Fatal(err)
				}
			}
			disk, data, returns := disktest.New(1), bytes.Repeat([]byte("x"), 4000), time.Now().Add(2*time.Second)
			log, err := wal.Open(wal.Options{
				FS: disk, Dir: "log", Logger: slog.New(slog.DiscardHandler), SegmentBytes: 64 << 10, CacheBytes: 1,
				Fetch: func(wal.Want) ([]byte, error) {
					if peerReturns && time.Now().After(returns) {
						return data, nil
					}
					return nil, errors.New("the peers are down")
				},
			})
			must(err)
			defer log.Close()
			life, stop := context.WithCancel(t.Context())
			halted := make(chan struct{})
			store := storage{log.Store(wal.Key{Group: 1}), life, sync.OnceFunc(func() { close(halted) })}
			config := raft.DefaultConfig()
			config.LocalID, config.LogOutput = "a", io.Discard
			address, transport := raft.NewInmemTransport("a")
			must(raft.BootstrapCluster(config, store, store, store, transport, raft.Configuration{Servers: []raft.Server{{ID: "a", Address: address}}}))
			must(store.StoreLogs([]*raft.Log{{Index: 2, Term: 1, Data: data}, {Index: 3, Term: 1, Data: data}}))
			machine := new(raft.MockFSM)
			r, err := raft.NewRaft(config, machine, store, store, store, transport)
			must(err)
			disk.Garble("log/0000000000000001.log", 1000, 1000)

			select {
			case <-halted:
			case <-time.After(time.Minute):
			}
			stop()
			must(r.Shutdown().Error())
			if applied := machine.Logs(); peerReturns != (len(applied) == 2 && bytes.Equal(applied[0], data)) || !peerReturns && len(applied) > 0 {
				t.Errorf("a peer returns: %t; %d entries were applied", peerReturns, len(applied))
			}
		})
	}
}
