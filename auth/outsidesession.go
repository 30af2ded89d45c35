package auth

import (
	"bytes"
	"compress/flate"
	"context"
	"crypto/hmac"
	"net/netip"
	"time"

	"github.com/fxamacker/cbor/v2"
)

const (
	// keptOutsideLogouts is how many ended sessions the State names for all outside logins together.
	keptOutsideLogouts = 1024
	sessionPurpose     = "session"
)

// An outsideSession is a login to the console that an outside source had a part in. The State has no record of such a
// user, so the browser keeps this one, compressed and sealed.
type outsideSession struct {
	Session  Session  `cbor:"1,keyasint"`
	Delegate Delegate `cbor:"2,keyasint"`
	Expires  int64    `cbor:"3,keyasint,omitempty"` // of the access token, in Unix seconds
	// Password stands for the internal password, if that was checked, so that a new one ends the session.
	Password     []byte `cbor:"4,keyasint,omitempty"`
	RefreshToken string `cbor:"5,keyasint,omitempty"`
}

// StartSession returns the token of a new session of the console. refreshToken is from the provider, or "".
func (s *Service) StartSession(p *Principal, refreshToken string, now time.Time) (string, error) {
	state := s.State()
	key, u := state.SessionKey(), p.User(state)
	switch {
	case p.IsInternal() && u == nil:
		return "", Refuse("user '%s' is deleted", p.Name)
	case !p.HasOutsideSource():
		return key.Token(u, now), nil
	}
	record := outsideSession{Session: Session(now.Add(SessionLife).UnixNano()), RefreshToken: refreshToken}
	if p.Authn == "" {
		record.Password = key.sign(u, record.Session)
	}
	return record.seal(key, p), nil
}

func (r outsideSession) seal(key SessionKey, p *Principal) string {
	r.Delegate, r.Expires = p.Record(), 0
	if !p.Expires.IsZero() {
		r.Expires = p.Expires.Unix()
	}
	// None of this fails: the level is valid, the types are plain, and it writes to memory.
	var packed bytes.Buffer
	compressor, _ := flate.NewWriter(&packed, flate.DefaultCompression)
	_ = cbor.NewEncoder(compressor).Encode(r)
	_ = compressor.Close()
	return key.Seal(sessionPurpose, packed.Bytes())
}

// openOutsideSession does not look at the expiry of the access token, which a renewal may come after.
func openOutsideSession(state *State, token string, now time.Time) (r outsideSession, lasts bool) {
	packed, ok := state.SessionKey().Open(sessionPurpose, token)
	if !ok || cbor.NewDecoder(flate.NewReader(bytes.NewReader(packed))).Decode(&r) != nil {
		return r, false
	}
	return r, int64(r.Session) > now.UnixNano() && !state.outsideLogouts.coverAmong(r.Session, keptOutsideLogouts)
}

// ResumeSession returns the user of a token that came from an address, or nil unless its session lasts and is allowed
// from there. It fails only if the user's source must be asked, and is not answering.
func (s *Service) ResumeSession(ctx context.Context, token string, from netip.Addr, now time.Time) (*Principal, error) {
	state := s.State()
	if u, _ := state.SessionKey().Resume(state, token, from, s.Loopback, now); u != nil {
		return u.Principal(), nil
	}
	r, lasts := openOutsideSession(state, token, now)
	switch u := r.Delegate.User(state); {
	case !lasts, r.Expires != 0 && r.Expires <= now.Unix(),
		u == nil && !s.Loopback.allowOutside(r.Delegate.Name, from),
		u != nil && !s.Loopback.Allow(u, from),
		u != nil && r.Delegate.Authn == "" && !hmac.Equal(r.Password, state.SessionKey().sign(u, r.Session)):
		return nil, nil
	}
	p, err := s.Assume(ctx, r.Delegate)
	if isUndecided(err) {
		return nil, err
	} else if err != nil {
		return nil, nil
	}
	p.From = from
	if r.Expires != 0 {
		p.Expires = time.Unix(r.Expires, 0)
	}
	return p, nil
}

// A Refresher trades a refresh token at the provider for an access token and the next refresh token.
type Refresher func(ctx context.Context, refreshToken string) (access, refresh string, err error)

// RenewSession carries a session on with a new access token. It stays the same session, so its end does not move,
// and a logout ends its earlier tokens too.
func (s *Service) RenewSession(ctx context.Context, token string, from netip.Addr, now time.Time, refresh Refresher) (*Principal, string, error) {
	state := s.State()
	r, lasts := openOutsideSession(state, token, now)
	if !lasts || r.RefreshToken == "" {
		return nil, "", Refuse("the session is over, or its provider has given no refresh token")
	}
	access, next, err := refresh(ctx, r.RefreshToken)
	if err != nil {
		return nil, "", err
	}
	p, err := s.Renew(ctx, &Principal{Delegate: r.Delegate, From: from}, access)
	if err != nil {
		return nil, "", err
	}
	r.RefreshToken = next
	return p, r.seal(state.SessionKey(), p), nil
}

// Logout returns what ends a token's session on every node, or nil if that is over already. It asks no source.
func (s *Service) Logout(token string, from netip.Addr, now time.Time) (end func(context.Context) error) {
	state := s.State()
	var c logOut
	if u, session := state.SessionKey().Resume(state, token, from, s.Loopback, now); u != nil {
		c = logOut{User: u.Name, Session: session}
	} else if r, lasts := openOutsideSession(state, token, now); lasts {
		c = logOut{Session: r.Session, Outside: true}
	} else {
		return nil
	}
	return func(ctx context.Context) error { return s.commit(ctx, Command{LogOut: &c}) }
}
