package auth

import (
	"context"
	"net/netip"
	"sync"

	"github.com/warrenmq/warren/internal/fault"
)

// A keyedLock is one mutex for each key, granted in order of arrival. A mutex exists while someone holds or awaits it.
type keyedLock struct {
	mu    sync.Mutex
	byKey map[lockKey]*lockEntry
}

type lockKey struct {
	from netip.Addr
	user string // "" for all users
}

type lockEntry struct {
	semaphore  chan struct{}
	references int
}

func (k *keyedLock) lock(ctx context.Context, key lockKey) (unlock func(), err error) {
	release, err := acquire(ctx, k.addReferences(key, +1).semaphore)
	if err != nil {
		k.addReferences(key, -1)
		return nil, err
	}
	return func() {
		release()
		k.addReferences(key, -1)
	}, nil
}

func (k *keyedLock) addReferences(key lockKey, delta int) *lockEntry {
	k.mu.Lock()
	defer k.mu.Unlock()
	entry := k.byKey[key]
	if entry == nil {
		if k.byKey == nil {
			k.byKey = make(map[lockKey]*lockEntry)
		}
		entry = &lockEntry{semaphore: make(chan struct{}, 1)}
		k.byKey[key] = entry
	}
	entry.references += delta
	if entry.references == 0 {
		delete(k.byKey, key)
	}
	return entry
}

// acquire waits for a slot in a channel that serves as a semaphore.
func acquire(ctx context.Context, slots chan struct{}) (release func(), err error) {
	select {
	case slots <- struct{}{}:
		return func() { <-slots }, nil
	case <-ctx.Done():
		return nil, fault.Errorf(fault.Overloaded, "this node is busy checking other passwords: try again")
	}
}
