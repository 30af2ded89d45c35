package auth

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	maxVerifiers = 1 << 16
	// unclaimedLife is how long a verifier is kept while no user has its hash. One is made before its user is
	// committed, which in a large import takes minutes, and a peer's may come before this node has caught up.
	unclaimedLife = 15 * time.Minute

	hashIDBytes, verifierKeyBytes = 16, 16
	// encodedVerifierBytes is the size of one between nodes: the hash's ID, the key and the digest.
	encodedVerifierBytes = hashIDBytes + verifierKeyBytes + sha256.Size
)

// A hashID names a stored hash, salt included. So setting a password anew gives it another.
type hashID [hashIDBytes]byte

func idOf(hashed Password) hashID {
	sum := sha256.Sum256([]byte(hashed.Hash))
	return hashID(sum[:hashIDBytes])
}

// A verifier tells at once whether a password is the one behind a slow hash. It is made from a password that
// has matched the hash. Guesses are as quick to try against it, so it must never be stored or logged.
type verifier struct {
	key     [verifierKeyBytes]byte // random
	digest  fingerprint
	learned time.Time
}

func (v *verifier) appendTo(b []byte, id hashID) []byte {
	return append(append(append(b, id[:]...), v.key[:]...), v.digest[:]...)
}

// A fingerprint is a keyed digest of a stored hash and a password that was offered for it.
type fingerprint [sha256.Size]byte

func fingerprintOf(key []byte, hashed Password, password string) fingerprint {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(hashed.Hash + " " + password))
	return fingerprint(mac.Sum(nil))
}

// Verifiers are the verifiers that a node has made or been told of. Nodes tell each other, so that the
// clients of one that fails cost the others no hash. It is safe for concurrent use.
type Verifiers struct {
	state func() *State        // nil keeps unclaimed verifiers
	share func(encoded []byte) // nil tells no one

	mu       sync.Mutex
	byHash   *simplelru.LRU[hashID, *verifier]
	sweeping bool // a timer is set for sweep
}

func newVerifiers() *Verifiers {
	byHash, _ := simplelru.NewLRU[hashID, *verifier](maxVerifiers, nil) // it fails only for a size below 1
	return &Verifiers{byHash: byHash}
}

// Share registers, before the node starts, what passes each verifier that this node makes to Learn on the
// others. It must not block.
func (vs *Verifiers) Share(share func(encoded []byte)) { vs.share = share }

// Encode returns them all, for Learn on a node that may have missed some.
func (vs *Verifiers) Encode() []byte {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	encoded := make([]byte, 0, vs.byHash.Len()*encodedVerifierBytes)
	for _, id := range vs.byHash.Keys() {
		v, _ := vs.byHash.Peek(id)
		encoded = v.appendTo(encoded, id)
	}
	return encoded
}

// Learn takes in the verifiers of another node.
func (vs *Verifiers) Learn(encoded []byte) error {
	if len(encoded)%encodedVerifierBytes != 0 {
		return fmt.Errorf("%d bytes are not a list of password verifiers", len(encoded))
	}
	now := time.Now()
	for record := range slices.Chunk(encoded, encodedVerifierBytes) {
		id, key, digest := record[:hashIDBytes], record[hashIDBytes:][:verifierKeyBytes], record[hashIDBytes+verifierKeyBytes:]
		vs.add(hashID(id), &verifier{[verifierKeyBytes]byte(key), fingerprint(digest), now})
	}
	return nil
}

// remember makes the verifier of a password that has matched its hash.
func (vs *Verifiers) remember(hashed Password, password string) {
	id, v := idOf(hashed), &verifier{learned: time.Now()}
	_, _ = rand.Read(v.key[:]) // it never fails
	v.digest = fingerprintOf(v.key[:], hashed, password)
	vs.add(id, v)
	if vs.share != nil {
		vs.share(v.appendTo(nil, id))
	}
}

func (vs *Verifiers) add(id hashID, v *verifier) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	if !vs.byHash.Contains(id) {
		vs.byHash.Add(id, v)
		vs.scheduleSweep()
	}
}

func (vs *Verifiers) check(hashed Password, password string) (accepted, known bool) {
	id := idOf(hashed)
	vs.mu.Lock()
	v, known := vs.byHash.Get(id)
	vs.mu.Unlock()
	if !known {
		return false, false
	}
	offered := fingerprintOf(v.key[:], hashed, password)
	return hmac.Equal(v.digest[:], offered[:]), true
}

// forget follows the replacement of a hash, or the deletion of its user.
func (vs *Verifiers) forget(hashed Password) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	vs.byHash.Remove(idOf(hashed))
}

// scheduleSweep needs mu.
func (vs *Verifiers) scheduleSweep() {
	if !vs.sweeping && vs.state != nil {
		vs.sweeping = true
		time.AfterFunc(unclaimedLife, vs.sweep)
	}
}

// sweep drops what forget cannot: the verifiers of a change that was refused, and those that a peer has
// sent for a hash that was gone already.
func (vs *Verifiers) sweep() {
	claimed := map[hashID]bool{}
	for u := range vs.state().Users() {
		claimed[idOf(u.Password)] = true
	}
	vs.mu.Lock()
	defer vs.mu.Unlock()
	vs.sweeping = false
	for _, id := range vs.byHash.Keys() {
		switch v, _ := vs.byHash.Peek(id); {
		case claimed[id]:
		case time.Since(v.learned) >= unclaimedLife:
			vs.byHash.Remove(id)
		default:
			vs.scheduleSweep()
		}
	}
}
