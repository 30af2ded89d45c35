package auth

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
	"time"
)

const (
	// SessionLife is how long a login to the console lasts.
	SessionLife = 12 * time.Hour
	// keptLogouts is how many ended sessions a user's record names.
	keptLogouts = 32
)

// A Session is a login to the console. It is the time at which it expires, in Unix nanoseconds.
type Session int64

// A SessionKey signs the tokens of sessions. All nodes have the same one, so a token is good on
// any, and a login stores nothing and needs no majority. The empty key accepts no token.
//
// A token is, in base64: the signature, the session in 8 bytes, and the user's name. The signature
// covers the password's hash and the user's CreatedIndex too, so a change of either ends the session.
type SessionKey string

// Token starts a session of a user whose password has been checked.
func (k SessionKey) Token(u *User, now time.Time) string {
	session := Session(now.Add(SessionLife).UnixNano())
	return base64.RawURLEncoding.EncodeToString(append(binary.BigEndian.AppendUint64(k.sign(u, session), uint64(session)), u.Name...))
}

func (k SessionKey) sign(u *User, session Session) []byte {
	mac := hmac.New(sha256.New, []byte(k))
	fmt.Fprintf(mac, "%d %d %q %q", session, u.CreatedIndex, u.Name, u.Password.Hash)
	return mac.Sum(nil)
}

// Resume returns the user of a token that came from an address, or nil unless its session lasts and is allowed from there.
func (k SessionKey) Resume(state *State, token string, from netip.Addr, loopback LoopbackUsers, now time.Time) (*User, Session) {
	const nameAt = sha256.Size + 8
	data, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil || len(data) < nameAt || k == "" {
		return nil, 0
	}
	u, session := state.User(string(data[nameAt:])), Session(binary.BigEndian.Uint64(data[sha256.Size:]))
	if u == nil || !hmac.Equal(data[:sha256.Size], k.sign(u, session)) || int64(session) <= now.UnixNano() || u.Logouts.cover(session) || !loopback.Allow(u, from) {
		return nil, 0
	}
	return u, session
}

// Logouts are the sessions that a user has ended, oldest first. Once the list is full, it stands
// for all that are older than its first as well. So it is bounded, and never lets one come back.
type Logouts []Session

func (l Logouts) cover(s Session) bool { return l.coverAmong(s, keptLogouts) }

func (l Logouts) coverAmong(s Session, kept int) bool {
	return slices.Contains(l, s) || len(l) == kept && s < l[0]
}

// With returns a list that covers one more session.
func (l Logouts) With(s Session) Logouts { return l.withAmong(s, keptLogouts) }

func (l Logouts) withAmong(s Session, kept int) Logouts {
	if l.coverAmong(s, kept) {
		return l
	}
	l = append(slices.Clone(l), s)
	slices.Sort(l)
	return l[max(0, len(l)-kept):]
}
