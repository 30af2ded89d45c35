package auth

import (
	"cmp"
	"crypto/md5"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"hash"
	"slices"

	"golang.org/x/crypto/argon2"

	"github.com/warrenmq/warren/internal/fault"
)

// The values of hashing_algorithm. Warren hashes new passwords with Argon2id, and checks those of RabbitMQ.
const (
	Argon2id = "warren_password_hashing_argon2id"
	SHA256   = "rabbit_password_hashing_sha256"
	SHA512   = "rabbit_password_hashing_sha512"
	MD5      = "rabbit_password_hashing_md5"
)

// A Password is a hashed password. If Hash is empty, no password is accepted.
type Password struct {
	Algorithm string
	// Hash is the salt followed by the digest, in base64.
	Hash string
}

type algorithm struct {
	saltBytes, digestBytes int
	digest                 func(salt []byte, password string) []byte
}

var algorithms = map[string]algorithm{
	// The cost is part of the name: a file cannot make a node do more work, and another cost needs another name.
	Argon2id: {16, 32, func(salt []byte, password string) []byte {
		const passes, memoryKiB, threads = 2, 19 << 10, 1
		return argon2.IDKey([]byte(password), salt, passes, memoryKiB, threads, 32)
	}},
	SHA256: oneRound(sha256.New),
	SHA512: oneRound(sha512.New),
	MD5:    oneRound(md5.New),
}

func oneRound(newHash func() hash.Hash) algorithm {
	return algorithm{4, newHash().Size(), func(salt []byte, password string) []byte {
		h := newHash()
		h.Write(slices.Concat(salt, []byte(password)))
		return h.Sum(nil)
	}}
}

// HashPassword hashes a password with one of the algorithms above and a new
// salt. A node uses its Authenticator instead, which bounds the work.
func HashPassword(algorithm, password string) Password {
	salt := make([]byte, algorithms[algorithm].saltBytes)
	_, _ = rand.Read(salt) // it never fails
	return hashWithSalt(algorithm, salt, password)
}

func hashWithSalt(algorithm string, salt []byte, password string) Password {
	return Password{algorithm, base64.StdEncoding.EncodeToString(slices.Concat(salt, algorithms[algorithm].digest(salt, password)))}
}

// GuestPassword is the hash of "guest", the same on every node.
func GuestPassword() Password { return hashWithSalt(SHA256, []byte("salt"), Guest) }

// ParsePassword checks a hash that was made elsewhere. If no algorithm is
// named, the hash's length tells it: they all differ. Its errors never show the hash.
func ParsePassword(algorithm, hash string) (Password, error) {
	raw, err := base64.StdEncoding.DecodeString(hash)
	if err != nil {
		return Password{}, fault.Errorf(fault.PreconditionFailed, "password_hash is not valid base64")
	}
	for name, a := range algorithms {
		if algorithm == "" && len(raw) == a.saltBytes+a.digestBytes {
			algorithm = name
		}
	}
	algorithm = cmp.Or(algorithm, SHA256)
	switch a, known := algorithms[algorithm]; {
	case !known:
		return Password{}, errUnknownAlgorithm(algorithm)
	case len(raw) != 0 && len(raw) != a.saltBytes+a.digestBytes:
		return Password{}, fault.Errorf(fault.PreconditionFailed,
			"password_hash holds %d bytes, but one made by %s holds %d", len(raw), algorithm, a.saltBytes+a.digestBytes)
	}
	return Password{algorithm, base64.StdEncoding.EncodeToString(raw)}, nil
}

func errUnknownAlgorithm(name string) error {
	return fault.Errorf(fault.PreconditionFailed, "unknown hashing_algorithm '%.60s': expected %s, %s, %s or %s", name, SHA256, SHA512, MD5, Argon2id)
}

func (p Password) slow() bool { return p.Algorithm == Argon2id && p.Hash != "" }

// Accepts reports whether a password is the hashed one. A node asks its Authenticator instead.
func (p Password) Accepts(password string) bool {
	a, known := algorithms[p.Algorithm]
	raw, err := base64.StdEncoding.DecodeString(p.Hash)
	if !known || err != nil || len(raw) != a.saltBytes+a.digestBytes {
		return false
	}
	return subtle.ConstantTimeCompare(a.digest(raw[:a.saltBytes], password), raw[a.saltBytes:]) == 1
}
