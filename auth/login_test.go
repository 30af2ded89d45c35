package auth

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/internal/fault"
)

var here, there = netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2")

func authenticator(users ...User) *Authenticator {
	state := new(State)
	for _, u := range users {
		state = state.withUser(u)
	}
	return NewAuthenticator(func(context.Context) (*State, error) { return state, nil })
}

func TestLogin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		users := []User{{Name: Guest, Password: GuestPassword()}, {Name: "none"}}
		for algorithm := range algorithms {
			hash, err := ParsePassword("", HashPassword(algorithm, "pässword").Hash)
			if err != nil || hash.Algorithm != algorithm {
				t.Fatalf("%s was taken for %s: %v", algorithm, hash.Algorithm, err)
			}
			users = append(users, User{Name: algorithm, Password: hash})
		}
		a := authenticator(users...)
		for _, c := range []struct {
			name, password, from string
			accepted             bool
		}{
			{Guest, Guest, "127.0.0.1", true}, {Guest, Guest, "::1", true}, {Guest, Guest, "::ffff:127.0.0.1", true},
			{Guest, Guest, "192.0.2.1", false}, {Guest, Guest, "unknown", false}, {Guest, "", "::1", false},
			{"none", "", "::1", false}, {"absent", "", "::1", false},
			{SHA512, "pässword", "192.0.2.1", true}, {MD5, "pässword", "::1", true}, {SHA256, "password", "::1", false},
			{Argon2id, "pässword", "::1", true}, {Argon2id, "", "::1", false}, {Argon2id, "pässword", "::1", true},
		} {
			from, _ := netip.ParseAddr(c.from) // "unknown" gives the zero address
			_, err := a.Login(t.Context(), Login{Name: c.name, Secret: c.password, From: from})
			if c.accepted != (err == nil) || err != nil && (!fault.Is(err, fault.AccessRefused) || len(err.Error()) > 255) {
				t.Errorf("%+v: %v", c, err)
			}
		}
	})
}

func TestHashesThatCannotWorkAreRefused(t *testing.T) {
	hash := GuestPassword().Hash
	for want, p := range map[string]Password{"base64": {SHA256, "%"}, "holds 36 bytes": {SHA512, hash}, "unknown": {"bcrypt", hash}} {
		if _, err := ParsePassword(p.Algorithm, p.Hash); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// slowHashes stands in for Argon2id with a hash that takes 30 ms of a test's fake time, and counts its uses.
func slowHashes(t *testing.T) *atomic.Int64 {
	real, count := algorithms[Argon2id], new(atomic.Int64)
	algorithms[Argon2id] = algorithm{real.saltBytes, real.digestBytes, func(salt []byte, password string) []byte {
		count.Add(1)
		time.Sleep(30 * time.Millisecond)
		return algorithms[SHA256].digest(salt, password)
	}}
	t.Cleanup(func() { algorithms[Argon2id] = real })
	return count
}

func TestAStormCostsOneHashForEachPassword(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hashes := slowHashes(t)
		a := authenticator(User{Name: "app", Password: HashPassword(Argon2id, "right")})
		hashes.Store(0)
		for _, password := range []string{"outdated", "right"} {
			var storm sync.WaitGroup
			for range 500 {
				storm.Go(func() {
					if _, err := a.Login(t.Context(), Login{Name: "app", Secret: password, From: here}); fault.Is(err, fault.AccessRefused) != (password != "right") {
						t.Errorf("%s: %v", password, err)
					}
				})
			}
			storm.Wait()
		}
		if hashes.Load() != 2 || len(a.locks.byKey) != 0 {
			t.Errorf("%d hashes, and %d locks are left", hashes.Load(), len(a.locks.byKey))
		}
	})
}

func TestGuessingKeepsNobodyOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slowHashes(t)
		a := authenticator(User{Name: "victim", Password: HashPassword(Argon2id, "right")}, User{Name: "other", Password: HashPassword(Argon2id, "right")})
		var flood sync.WaitGroup
		for i := range 500 {
			flood.Go(func() {
				if _, err := a.Login(t.Context(), Login{Name: "victim", Secret: fmt.Sprint(i), From: there}); err == nil {
					t.Error("a wrong password was accepted")
				}
			})
		}
		synctest.Wait()
		for _, login := range []lockKey{{there, "other"}, {here, "victim"}, {there, "victim"}} {
			start := time.Now()
			if _, err := a.Login(t.Context(), Login{Name: login.user, Secret: "right", From: login.from}); err != nil || time.Since(start) > 100*time.Millisecond {
				t.Errorf("%v took %v of fake time: %v", login, time.Since(start), err)
			}
		}
		flood.Wait()
	})
}

func TestANodesListOfLoopbackUsersWins(t *testing.T) {
	seeded, ops := User{Name: Guest, Password: GuestPassword(), Remote: true}, User{Name: "ops", Password: GuestPassword()}
	for _, c := range []struct {
		list     LoopbackUsers
		user     User
		accepted bool
	}{
		{nil, User{Name: Guest, Password: GuestPassword()}, false}, {nil, seeded, true}, {nil, ops, true},
		{LoopbackUsers{}, User{Name: Guest, Password: GuestPassword()}, true},
		{LoopbackUsers{Guest}, seeded, false}, {LoopbackUsers{"ops"}, ops, false},
	} {
		a := authenticator(c.user)
		a.Loopback = c.list
		_, err := a.Login(t.Context(), Login{Name: c.user.Name, Secret: Guest, From: there})
		_, byCertificate := a.Login(t.Context(), Login{Name: c.user.Name, Certified: true, From: there})
		if c.accepted != (err == nil) || c.accepted != (byCertificate == nil) || err != nil && !strings.Contains(err.Error(), "WARREN_LOOPBACK_USERS") {
			t.Errorf("%q and %+v gave %v and %v", c.list, c.user, err, byCertificate)
		}
		if _, err := a.Login(t.Context(), Login{Name: c.user.Name, Secret: Guest, From: netip.IPv6Loopback()}); err != nil {
			t.Error(err)
		}
	}
}
