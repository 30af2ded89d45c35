package auth

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/internal/fault"
)

// A directory is a Source with one secret for each identity.
type directory struct {
	traits  Traits
	users   map[string]*Identity // by secret
	hangs   atomic.Bool
	delay   time.Duration
	calls   atomic.Int64
	secrets sync.Map // that it was shown
}

func (d *directory) Traits() Traits { return d.traits }

func (d *directory) called(ctx context.Context, secret string) error {
	d.calls.Add(1)
	d.secrets.Store(secret, true)
	time.Sleep(d.delay)
	if d.hangs.Load() {
		<-ctx.Done()
		return fmt.Errorf("192.0.2.9: %w", ctx.Err())
	}
	return nil
}

func (d *directory) Authenticate(ctx context.Context, login Login) (*Identity, error) {
	if err := d.called(ctx, login.Secret); err != nil {
		return nil, err
	}
	if id := d.users[login.Secret]; id != nil {
		return id, nil
	}
	return nil, Refuse("unknown secret")
}

func (d *directory) Lookup(ctx context.Context, login Login) (*Identity, error) {
	if err := d.called(ctx, login.Secret); err != nil {
		return nil, err
	}
	for _, id := range d.users {
		if id.Name == login.Name {
			return id, nil
		}
	}
	return nil, Refuse("unknown name")
}

// An askedDirectory allows all but what is named "secret".
type askedDirectory struct{ directory }

func (d *askedDirectory) Authorize(ctx context.Context, q Question) error {
	if err := d.called(ctx, ""); err != nil || q.Vhost != "secret" && q.Name != "secret" && q.Key != "secret" {
		return err
	}
	return Refuse("denied")
}

// A localStore applies commands at once.
type localStore struct {
	source
	Store
}

func (s *localStore) State() *State                                { return s.state }
func (s *localStore) IsTopic(vhost, exchange string) bool          { return s.source.IsTopic(vhost, exchange) }
func (s *localStore) AwaitCurrent(context.Context) error           { return nil }
func (s *localStore) Subscribe(func(_, _ *State, vhosts []string)) {}
func (s *localStore) Commit(_ context.Context, c Command) (created bool, err error) {
	s.state, created, err = s.state.Apply(&c, 99, nil)
	return created, err
}

// withChain has the internal user ann, an administrator whose password is "inside" and who may do everything in v.
func withChain(entries ...ChainEntry) (*Service, *localStore) {
	ann := User{Name: "ann", Password: HashPassword(SHA256, "inside"), Tags: Tags{Administrator}, CreatedIndex: 7}
	store := &localStore{source: source{new(State).withUser(ann).withPermission(FullPermission("ann", "v")).WithSessionKey("key")}}
	s := NewService(store)
	s.SetChain(Chain{Entries: entries})
	return s, store
}

func alone(s Source) ChainEntry { return ChainEntry{Authn: s, Authz: s} }

// readsAll needs no match. That would start the clock of the regular expressions, a goroutine that outlives a bubble.
var readsAll = []Grant{{Right: Read, Vhost: ".*", Name: ".*"}}

// newDirectory has a namesake of ann, whose password is "outside".
func newDirectory() *directory {
	return &directory{traits: Traits{Name: LDAP, MaxCalls: 4}, users: map[string]*Identity{
		"outside": {Name: "ann", Tags: Tags{Management}, Grants: readsAll, CanLookup: true},
	}}
}

func token(id string) string {
	return base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"RS256"}`)) + "." + id + ".signature"
}

func newProvider() *directory {
	in := time.Now().Add
	return &directory{traits: Traits{Name: OAuth2, Secrets: Tokens}, users: map[string]*Identity{
		token("first"):   {Name: "ann", Tags: Tags{Management}, Grants: readsAll, Expires: in(time.Minute)},
		token("second"):  {Name: "ann", Grants: []Grant{{Right: Write, Vhost: ".*", Name: ".*"}}, Expires: in(time.Hour)},
		token("partner"): {Name: "ann", Provider: "partner.example", Grants: readsAll, Expires: in(time.Hour)},
		token("mimic"):   {Name: "{ldap}ann", Grants: readsAll, Expires: in(time.Hour)},
		token("bob"):     {Name: "bob", Grants: readsAll, Expires: in(time.Hour)},
	}}
}

func logIn(t *testing.T, s *Service, secret string) *Principal {
	t.Helper()
	p, err := s.Login(t.Context(), Login{Name: "ann", Secret: secret, From: here})
	if err != nil {
		t.Fatal(Reason(err))
	}
	return p
}

func failsAs(t *testing.T, err error, kind fault.Kind, text string) {
	t.Helper()
	if !fault.Is(err, kind) || !strings.Contains(Reason(err), text) {
		t.Errorf("got %v, want a fault of kind %d with %q", err, kind, text)
	}
}

func errOf[T any](_ T, err error) error { return err }

func TestAnOutsideIdentityIsNotItsInternalNamesake(t *testing.T) {
	ldap := newDirectory()
	ldap.users["outside"].Grants = []Grant{{Right: Read, Vhost: "^v$", Name: "^mail$"}}
	s, store := withChain(ChainEntry{}, alone(ldap))
	inside, outside := logIn(t, s, "inside"), logIn(t, s, "outside")
	if inside.Owner() != "ann" || outside.Owner() != "{ldap}ann" || outside.User(s.State()) != nil {
		t.Errorf("the owners are %q and %q", inside.Owner(), outside.Owner())
	}
	g := s.GuardOf(outside, "v")
	if err := errors.Join(g.Enter(), g.Queue(Read, "mail"), g.UserID([]byte("{ldap}ann"))); err != nil || g.Is(Administrator) || g.Everywhere(Write) {
		t.Errorf("it has the wrong rights: %v", err)
	}
	failsAs(t, g.Queue(Read, "other"), fault.AccessRefused, "read access to queue 'other'")
	failsAs(t, g.Publish(nil, []byte("mail")), fault.AccessRefused, "amq.default")
	failsAs(t, g.UserID([]byte("ann")), fault.PreconditionFailed, "was '{ldap}ann'")
	failsAs(t, s.GuardOf(outside, "w").Enter(), fault.NotAllowed, "vhost 'w'")
	failsAs(t, (&Command{PutUser: &HashedUserChange{Name: "{ldap}ann"}}).Validate(), fault.PreconditionFailed, "is kept for")

	store.state = store.state.withoutUser("ann")
	if err := errors.Join(g.UserID([]byte("ann")), errOf(s.Assume(t.Context(), outside.Record()))); err != nil {
		t.Errorf("without the namesake: %v", err)
	}
	failsAs(t, errOf(s.Assume(t.Context(), inside.Record())), fault.AccessRefused, "is deleted")
	failsAs(t, errOf(s.Assume(t.Context(), Delegate{})), fault.AccessRefused, "is deleted")
}

func TestAnEntryWithTwoSources(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, store := withChain(ChainEntry{Authn: newProvider()}, ChainEntry{Authz: newDirectory()})
		byToken, byPassword := logIn(t, s, token("first")), logIn(t, s, "inside")
		if g := s.GuardOf(byToken, "v"); byToken.Owner() != "ann" || !g.Is(Administrator) || g.Queue(Configure, "any") != nil {
			t.Errorf("a token with internal rights gives %+v", byToken)
		}
		if g := s.GuardOf(byPassword, "v"); byPassword.Owner() != "ann" || g.Is(Administrator) || g.Queue(Configure, "any") == nil {
			t.Errorf("a password with outside rights gives %+v", byPassword)
		}
		failsAs(t, errOf(s.Login(t.Context(), Login{Secret: token("bob")})), fault.AccessRefused, "no internal user 'bob'")
		time.Sleep(time.Minute)
		failsAs(t, s.GuardOf(byToken, "v").Publish(nil, nil), fault.AccessRefused, "credential expired")
		store.state = store.state.withoutUser("ann")
		failsAs(t, errOf(s.Assume(t.Context(), byPassword.Record())), fault.AccessRefused, "is deleted")
	})
}

func TestASecretGoesOnlyWhereItBelongs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ldap, provider, service := newDirectory(), newProvider(), &directory{traits: Traits{Name: HTTP, Secrets: AnySecret}}
		s, _ := withChain(alone(ldap), alone(service), ChainEntry{Authn: provider, Authz: ldap})
		logIn(t, s, token("first"))
		for _, login := range []Login{
			{Secret: token("forged")}, {Name: token("first"), Secret: "x"}, {Secret: "opaque", Bearer: true}, {Name: "ann"},
			{Name: "ann", Certified: true, Anonymous: true},
		} {
			failsAs(t, errOf(s.Login(t.Context(), login)), fault.AccessRefused, "ldap: ")
		}
		if _, shown := ldap.secrets.Load(token("first")); shown || ldap.calls.Load() != 1 || service.calls.Load() != 0 {
			t.Errorf("the directory had %d calls, and the service %d", ldap.calls.Load(), service.calls.Load())
		}
		_, err := s.Login(t.Context(), Login{Name: "ann", Secret: "wrong"})
		if _, shown := provider.secrets.Load("wrong"); shown || strings.Contains(err.Error(), "unknown secret") {
			t.Errorf("the provider saw a password, or the client a reason: %v", err)
		}
		s, _ = withChain(alone(service))
		failsAs(t, errOf(s.Login(t.Context(), Login{Secret: token("its own")})), fault.AccessRefused, "unknown secret")
	})
}

func TestAHungSourceHoldsUpNoOtherLogin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ldap := newDirectory()
		s, _ := withChain(alone(ldap), ChainEntry{})
		takes := func(secret string) time.Duration {
			began := time.Now()
			logIn(t, s, secret)
			return time.Since(began)
		}
		takes("inside")
		ldap.calls.Store(0)
		ldap.hangs.Store(true)
		var crowd sync.WaitGroup
		for range 100 {
			crowd.Go(func() {
				_, err := s.Login(t.Context(), Login{Name: "ann", Secret: "outside"})
				if failsAs(t, err, fault.Overloaded, "source 'ldap' is not answering"); strings.Contains(err.Error(), "192.0.2.9") {
					t.Errorf("the client is told %v", err)
				}
			})
		}
		synctest.Wait()
		if took := takes("inside"); took != briefWait || ldap.calls.Load() != 4 {
			t.Errorf("an internal login took %v, and the source has %d calls", took, ldap.calls.Load())
		}
		crowd.Wait()
		if took := takes("inside"); took != 0 || !s.Sources()[0].Failing {
			t.Errorf("once the source is known to fail it took %v: %+v", took, s.Sources())
		}
		time.Sleep(time.Minute)
		ldap.hangs.Store(false)
		if takes("outside"); s.Sources()[0].Failing {
			t.Error("it has not recovered")
		}
	})
}

func TestASlowSourceKeepsItsPlaceInTheChain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ldap := newDirectory()
		ldap.users["inside"], ldap.delay = ldap.users["outside"], 4*time.Second
		s, _ := withChain(alone(ldap), ChainEntry{})
		expect := func(when, owner string, wait time.Duration) {
			t.Helper()
			began := time.Now()
			if p := logIn(t, s, "inside"); p.Owner() != owner || time.Since(began) != wait {
				t.Errorf("%s: %s got in after %v", when, p.Owner(), time.Since(began))
			}
			time.Sleep(time.Minute)
		}
		expect("at first", "{ldap}ann", ldap.delay)
		expect("once it is known to be slow", "{ldap}ann", ldap.delay)

		ldap.delay = 0
		ldap.hangs.Store(true)
		expect("when it goes down", "ann", longWait)
		expect("while it is down", "ann", briefWait)
		ldap.delay = briefWait / 2
		ldap.hangs.Store(false)
		expect("when it is back", "{ldap}ann", ldap.delay)

		delete(ldap.users, "inside")
		ldap.delay = 4 * time.Second
		expect("when it refuses", "ann", ldap.delay)
		expect("once it has refused", "ann", briefWait)
	})
}

func TestAFurtherProvidersUserIsNotItsNamesake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		provider := newProvider()
		s, _ := withChain(ChainEntry{Authn: provider}, ChainEntry{Authn: provider, Authz: newDirectory()}, alone(provider))
		if p := logIn(t, s, token("partner")); p.Owner() != "{oauth2:partner.example}ann" || p.Is(Management) || !IsOutsideOwner(p.Owner()) {
			t.Errorf("it is %s, with %q", p.Owner(), p.Tags)
		}
		s, _ = withChain(alone(provider))
		failsAs(t, errOf(s.Renew(t.Context(), logIn(t, s, token("first")), token("partner"))), fault.AccessRefused, "is of user '{oauth2}ann'")
		failsAs(t, errOf(s.Login(t.Context(), Login{Secret: token("mimic")})), fault.AccessRefused, "names another outside identity")
	})
}

func TestCachedLogins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ldap := newDirectory()
		s, _ := withChain(ChainEntry{Authn: ldap, Authz: ldap, Cached: true})
		logIn(t, s, "outside")
		_, err := s.Login(t.Context(), Login{Name: "ann", Secret: "outside", From: there})
		for range 2 {
			failsAs(t, errOf(s.Login(t.Context(), Login{Name: "ann", Secret: "wrong"})), fault.AccessRefused, "unknown secret")
		}
		if err != nil || ldap.calls.Load() != 3 {
			t.Errorf("%d calls: %v", ldap.calls.Load(), err)
		}
		delete(ldap.users, "outside")
		time.Sleep(15 * time.Second)
		failsAs(t, errOf(s.Login(t.Context(), Login{Name: "ann", Secret: "outside"})), fault.AccessRefused, "unknown secret")
	})
}

func TestGrantsForTopics(t *testing.T) {
	s, _ := withChain()
	p := &Principal{Delegate: Delegate{Name: "a.b", Authn: LDAP, Authz: LDAP, Grants: []Grant{
		{Write, "v", "^(topic|direct)$", `^{username}\.{client_id}$`}, {Write, "v", "^open$", ""}, {Write, "w", ".*", ""},
	}}}
	g := s.GuardOf(p, "v").ForClient("lamp")
	for target, allowed := range map[string]bool{
		"topic a.b.lamp": true, "topic a-b.lamp": false, "topic a.b.other": false, "direct any": true, "open any": true, "else a.b.lamp": false,
	} {
		exchange, key, _ := strings.Cut(target, " ")
		for range 2 { // the second finds the exchange cached
			if err := g.Publish([]byte(exchange), []byte(key)); (err == nil) != allowed {
				t.Errorf("%s: %v", target, err)
			}
		}
	}
	exchange := []byte("direct")
	if n := testing.AllocsPerRun(100, func() { _ = g.Publish(exchange, nil) }); n != 0 {
		t.Errorf("a publish allocates %v times", n)
	}
}

func TestASourceThatIsAskedEachTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		service := &askedDirectory{directory{traits: Traits{Name: HTTP}, users: newDirectory().users}}
		s, _ := withChain(alone(service))
		p := logIn(t, s, "outside")
		g := s.GuardOf(p, "v")
		for range 3 {
			if err := errors.Join(g.Enter(), g.Publish([]byte("topic"), []byte("key"))); err != nil {
				t.Fatal(err)
			}
		}
		if calls := service.calls.Load(); calls != 4 {
			t.Errorf("a login, a vhost, an exchange and a topic took %d calls", calls)
		}
		failsAs(t, g.Publish([]byte("topic"), []byte("secret")), fault.AccessRefused, "topic 'secret'")
		failsAs(t, g.Queue(Read, "secret"), fault.AccessRefused, "denied")
		failsAs(t, s.GuardOf(p, "secret").Enter(), fault.NotAllowed, "vhost 'secret'")
		service.hangs.Store(true)
		time.Sleep(15 * time.Second)
		failsAs(t, g.Publish([]byte("topic"), []byte("key")), fault.Overloaded, "'http'")
	})
}

func TestRenewal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := withChain(ChainEntry{}, alone(newProvider()))
		p := logIn(t, s, token("first"))
		g := s.GuardOf(p, "v")
		time.Sleep(time.Minute)
		failsAs(t, g.Queue(Read, "mail"), fault.AccessRefused, "credential expired")
		for secret, reason := range map[string]string{token("first"): "credential expired", token("bob"): "is for user '{oauth2}bob'", "inside": "not a token"} {
			failsAs(t, errOf(s.Renew(t.Context(), p, secret)), fault.AccessRefused, reason)
		}
		next, err := s.Renew(t.Context(), p, token("second"))
		if err != nil {
			t.Fatal(err)
		}
		if g.Renew(next); g.Publish(nil, nil) != nil || g.Queue(Read, "mail") == nil {
			t.Error("the guard does not go by the new token")
		}
		inside := logIn(t, s, "inside")
		if same, err := s.Renew(t.Context(), inside, token("second")); same != inside {
			t.Errorf("a login by password became %+v: %v", same, err)
		}
	})
}

func TestSessionsOfOutsideIdentities(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ldap := newDirectory()
		s, store := withChain(alone(ldap), alone(newProvider()))
		start := func(secret, refresh string) string {
			cookie, _ := s.StartSession(logIn(t, s, secret), refresh, time.Now())
			time.Sleep(time.Second)
			return cookie
		}
		lasts := func(cookie string) bool {
			p, err := s.ResumeSession(t.Context(), cookie, here, time.Now())
			return err == nil && p != nil && !p.IsInternal()
		}
		ended, kept, signedOn := start("outside", ""), start("outside", ""), start(token("first"), "refresh")
		if err := s.Logout(ended, here, time.Now())(t.Context()); err != nil {
			t.Fatal(err)
		}
		restored := new(State).WithSessionKey("key")
		for record := range store.state.Records {
			restored, _ = restored.Restore(record)
		}
		store.state = restored
		before := ldap.calls.Load()
		if lasts(ended) || !lasts(kept) || !lasts(kept) || !lasts(signedOn) || lasts(kept[:20]+"AAAA"+kept[24:]) || ldap.calls.Load() != before+1 {
			t.Errorf("the wrong sessions last, or there were %d lookups", ldap.calls.Load()-before)
		}

		delete(ldap.users, "outside")
		time.Sleep(time.Minute)
		if lasts(kept) || lasts(signedOn) {
			t.Error("a session has outlasted its user, or its token")
		}
		_, renewed, err := s.RenewSession(t.Context(), signedOn, here, time.Now(), func(_ context.Context, refresh string) (string, string, error) {
			return token(strings.Replace(refresh, "refresh", "second", 1)), refresh, nil
		})
		if !lasts(renewed) {
			t.Fatalf("the renewed session is over: %v", err)
		}
		if err := s.Logout(signedOn, here, time.Now())(t.Context()); err != nil || lasts(renewed) {
			t.Errorf("a renewal has escaped its session's logout: %v", err)
		}
	})
}
