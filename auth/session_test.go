package auth

import (
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"
)

var (
	noon      = time.Unix(1e9, 0)
	thisHost  = netip.MustParseAddr("127.0.0.1")
	otherHost = netip.MustParseAddr("192.0.2.1")
)

func TestWhatEndsASession(t *testing.T) {
	const key = SessionKey("key")
	guest := User{Name: Guest, Password: GuestPassword(), CreatedIndex: 1}
	token, state := key.Token(&guest, noon), new(State).withUser(guest)
	lasts := func(key SessionKey, state *State, token string, from netip.Addr, now time.Time) bool {
		u, _ := key.Resume(state, token, from, nil, now)
		return u != nil
	}
	with := func(change func(*User)) *State {
		u := guest
		change(&u)
		return state.withUser(u)
	}
	if u, _ := key.Resume(state, token, otherHost, LoopbackUsers{}, noon); u == nil {
		t.Error("guest is held to loopback on a node that frees it")
	}
	_, session := key.Resume(state, token, thisHost, nil, noon)
	if !lasts(key, with(func(u *User) { u.Tags, u.Logouts = Tags{Monitoring}, u.Logouts.With(session+1) }), token, thisHost, noon.Add(SessionLife-1)) {
		t.Error("new tags, or the end of another session, ended it")
	}
	for what, lasted := range map[string]bool{
		"its age":          lasts(key, state, token, thisHost, noon.Add(SessionLife)),
		"another key":      lasts("other", state, token, thisHost, noon),
		"no key":           lasts("", state, SessionKey("").Token(&guest, noon), thisHost, noon),
		"a remote guest":   lasts(key, state, token, otherHost, noon),
		"a deletion":       lasts(key, state.withoutUser(Guest), token, thisHost, noon),
		"a namesake":       lasts(key, with(func(u *User) { u.CreatedIndex++ }), token, thisHost, noon),
		"another password": lasts(key, with(func(u *User) { u.Password = HashPassword(SHA256, "new") }), token, thisHost, noon),
		"a logout":         lasts(key, with(func(u *User) { u.Logouts = u.Logouts.With(session) }), token, thisHost, noon),
	} {
		if lasted {
			t.Errorf("it outlasted %s", what)
		}
	}
	for i := range len(token) - 1 { // the last character has bits to spare
		if changed := token[:i] + string(token[i]^1) + token[i+1:]; lasts(key, state, changed, thisHost, noon) || lasts(key, state, token[:i], thisHost, noon) {
			t.Errorf("a token that is damaged at %d is accepted", i)
		}
	}
}

func TestNoEndedSessionComesBack(t *testing.T) {
	var logouts Logouts
	order := rand.New(rand.NewPCG(1, 2)).Perm(10 * keptLogouts)
	for i, session := range order {
		logouts = logouts.With(Session(session))
		for _, ended := range order[:i+1] {
			if !logouts.cover(Session(ended)) || len(logouts) > keptLogouts || logouts.cover(Session(len(order))) {
				t.Fatalf("after %v, session %d: the list is %v", order[:i+1], ended, logouts)
			}
		}
	}
}
