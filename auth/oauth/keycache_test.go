package oauth

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/MicahParks/jwkset"
)

func TestKeysAreRefreshedAndOutliveAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			loads   int
			current = "old"
			delay   time.Duration
			failure error
		)
		c := &keyCache{
			spawn: func(load func(context.Context)) bool { go load(t.Context()); return true },
			load: func(context.Context) ([]jwkset.JWK, error) {
				loads++
				time.Sleep(delay)
				key, err := jwkset.NewJWKFromKey([]byte("secret"), jwkset.JWKOptions{
					Marshal: jwkset.JWKMarshalOptions{Private: true}, Metadata: jwkset.JWKMetadataOptions{KID: current},
				})
				return []jwkset.JWK{key}, errors.Join(err, failure)
			},
		}
		expect := func(id string, found, fails bool, wantLoads int, wait time.Duration) {
			t.Helper()
			began := time.Now()
			keys, err := c.find(t.Context(), id)
			synctest.Wait()
			if (len(keys) > 0) != found || (err != nil) != fails || loads != wantLoads || time.Since(began) != wait {
				t.Fatalf("%s: %d keys, %v, after %d loads and %v", id, len(keys), err, loads, time.Since(began))
			}
		}
		expect("old", true, false, 1, 0)
		current = "new"
		expect("new", false, false, 1, 0)
		time.Sleep(refreshAge)
		expect("old", false, false, 2, 0) // withdrawn, though no token has named the new key

		delay, failure = 5*time.Second, errors.New("down")
		time.Sleep(refreshAge)
		expect("new", true, false, 3, refreshWait)
		expect("new", true, false, 3, 0)
		expect("other", false, true, 3, delay-refreshWait)
		time.Sleep(loadInterval)
		expect("new", true, false, 4, 0)
		time.Sleep(maxAge)
		expect("new", false, true, 5, delay)
	})
}
