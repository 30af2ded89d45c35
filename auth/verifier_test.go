package auth

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/internal/fault"
)

// A memoryStore is one node's copy of the state, which a test sets.
type memoryStore struct {
	Store
	state   *State
	changed func(old, next *State, deletedVhosts []string)
}

func (s *memoryStore) State() *State                                   { return s.state }
func (s *memoryStore) AwaitCurrent(context.Context) error              { return nil }
func (s *memoryStore) Subscribe(changed func(_, _ *State, _ []string)) { s.changed = changed }

func (s *memoryStore) set(next *State) {
	old := s.state
	s.state = next
	s.changed(old, next, nil)
}

func TestTheClientsOfALostNodeCostTheOthersNoHash(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const users = 3000
		hashes, state := slowHashes(t), new(State)
		for i := range users {
			state = state.withUser(User{Name: fmt.Sprint(i), Password: HashPassword(Argon2id, fmt.Sprint("secret", i))})
		}
		lost, told, restarted := NewService(&memoryStore{state: state}), NewService(&memoryStore{state: state}), NewService(&memoryStore{state: state})
		learn := func(s *Service, encoded []byte) {
			if err := s.Verifiers.Learn(encoded); err != nil {
				t.Error(err)
			}
		}
		lost.Verifiers.Share(func(encoded []byte) { learn(told, encoded) })
		logIn := func(s *Service, i int) {
			if _, err := s.Login(t.Context(), Login{Name: fmt.Sprint(i), Secret: fmt.Sprint("secret", i), From: here}); err != nil {
				t.Error(err)
			}
		}
		for i := range users {
			logIn(lost, i)
		}
		learn(restarted, told.Verifiers.Encode())

		hashes.Store(0)
		var storm sync.WaitGroup
		for i := range users {
			storm.Go(func() { logIn(told, i) })
			storm.Go(func() { logIn(restarted, i) })
		}
		storm.Wait()
		if _, err := told.Login(t.Context(), Login{Name: "1", Secret: "secret2", From: here}); !fault.Is(err, fault.AccessRefused) || hashes.Load() > 0 {
			t.Errorf("%d hashes, and another user's password gave %v", hashes.Load(), err)
		}
		if told.Verifiers.Learn(make([]byte, encodedVerifierBytes+1)) == nil {
			t.Error("half a verifier was taken")
		}
	})
}

func TestAVerifierEndsWithItsHash(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slowHashes(t)
		store := &memoryStore{state: new(State)}
		s := NewService(store)
		hash := func(password string) Password {
			hashed, err := s.Hash(t.Context(), nil, password)
			if err != nil {
				t.Fatal(err)
			}
			return hashed
		}
		expect := func(when string, count int) {
			t.Helper()
			synctest.Wait()
			if got := len(s.Verifiers.Encode()) / encodedVerifierBytes; got != count {
				t.Errorf("%s: %d verifiers, want %d", when, got, count)
			}
		}
		store.set(store.state.withUser(User{Name: "app", Password: hash("old")}))
		stale := s.Verifiers.Encode()
		store.set(store.state.withUser(User{Name: "app", Password: hash("new")}))
		expect("after a new password", 1)

		_ = s.Verifiers.Learn(stale) // the count shows that it was taken
		hash("never committed")
		expect("with two that no user has", 3)
		if _, err := s.Login(t.Context(), Login{Name: "app", Secret: "old", From: here}); !fault.Is(err, fault.AccessRefused) {
			t.Errorf("the old password gave %v", err)
		}
		time.Sleep(2 * unclaimedLife)
		expect("once those are old", 1)

		store.set(new(State))
		expect("without the user", 0)
	})
}
