package oauth

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/MicahParks/jwkset"
)

const (
	// loadInterval is the least time from one load to the next, so that made-up key IDs cannot flood a provider.
	loadInterval = 2 * time.Second
	// After refreshAge keys are loaded again, so that one which was withdrawn stops working. While
	// that fails, they serve until maxAge.
	refreshAge = 5 * time.Minute
	maxAge     = 24 * time.Hour
	// refreshWait is how long a refresh may hold up the tokens whose keys are known.
	refreshWait = time.Second
	// maxWaiters leaves some of a source's calls to those tokens while others wait for a slow provider.
	maxWaiters = maxCalls / 2
)

// A keyCache holds the keys from one place, and loads them when a token needs that. One load runs at a time.
type keyCache struct {
	load func(context.Context) ([]jwkset.JWK, error)
	// spawn runs a load apart from the login that began it, since others may wait for it too. A closed source runs none.
	spawn func(func(context.Context)) (started bool)

	mu                 sync.Mutex
	keys               []jwkset.JWK
	loadedAt           time.Time
	startedAt, endedAt time.Time     // of the latest load
	failure            error         // of the latest load that has ended
	loading            chan struct{} // nil if no load runs
	waiters            int
}

// find returns the keys with an ID, or all for "". It fails if there are none, and the latest load has failed.
func (c *keyCache) find(ctx context.Context, id string) ([]jwkset.JWK, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	keys := c.matching(id)
	if len(keys) > 0 && time.Since(c.loadedAt) < refreshAge {
		return keys, nil
	}
	if c.loading == nil && time.Since(c.endedAt) >= loadInterval {
		c.startLoad()
	}
	switch {
	case c.loading == nil:
	case len(keys) > 0 && c.failure != nil: // the provider is known to be failing, so a wait would be in vain
	case len(keys) > 0:
		brief, cancel := context.WithDeadline(ctx, c.startedAt.Add(refreshWait))
		defer cancel()
		_ = c.awaitLoad(brief) // the keys that are known serve
	case len(c.keys) > 0 && c.waiters >= maxWaiters:
		return nil, errors.New("too many logins wait for the provider's keys")
	default:
		if err := c.awaitLoad(ctx); err != nil {
			return nil, fmt.Errorf("the provider has not sent its keys: %w", err)
		}
	}
	keys = c.matching(id)
	if len(keys) == 0 && c.failure != nil {
		return nil, fmt.Errorf("cannot get the keys: %w", c.failure)
	}
	return keys, nil
}

func (c *keyCache) matching(id string) []jwkset.JWK {
	if time.Since(c.loadedAt) > maxAge {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(c.keys), func(key jwkset.JWK) bool { return id != "" && key.Marshal().KID != id })
}

func (c *keyCache) startLoad() {
	done := make(chan struct{})
	started := c.spawn(func(ctx context.Context) {
		defer close(done)
		keys, err := c.load(ctx)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.loading, c.endedAt, c.failure = nil, time.Now(), err
		if err == nil {
			c.keys, c.loadedAt = keys, c.endedAt
		}
	})
	if started {
		c.loading, c.startedAt = done, time.Now()
	}
}

// awaitLoad releases the lock while it waits.
func (c *keyCache) awaitLoad(ctx context.Context) (err error) {
	done := c.loading
	c.waiters++
	c.mu.Unlock()
	select {
	case <-done:
	case <-ctx.Done():
		err = ctx.Err()
	}
	c.mu.Lock()
	c.waiters--
	return err
}

// ids lists those of the keys that are known.
func (c *keyCache) ids() (ids []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range c.matching("") {
		ids = append(ids, key.Marshal().KID)
	}
	return ids
}
