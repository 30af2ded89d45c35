package auth

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"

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
			if _, err := s.Login(t.Context(), fmt.Sprint(i), fmt.Sprint("secret", i), here); err != nil {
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
		if _, err := told.Login(t.Context(), "1", "secret2", here); !fault.Is(err, fault.AccessRefused) || hashes.Load() > 0 {
			t.Errorf("%d hashes, and another user's password gave %v", hashes.Load(), err)
		}
		if told.Verifiers.Learn(make([]byte, encodedVerifierBytes+1)) == nil {
			t.Error("half a verifier was taken")
		}
	})
}
