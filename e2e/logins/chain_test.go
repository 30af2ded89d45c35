//go:build unix && logins

package logins

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/tidwall/gjson"

	"github.com/warrenmq/warren/e2e/internal/identity"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// A site is a cluster that has every source in its chain, and the internal users after the directory.
type site struct {
	*testcluster.Cluster
	provider  *identity.Provider
	directory *identity.Directory
}

const (
	waitTimeout = 30 * time.Second
	// shortLife is long enough to set a client up on a busy machine.
	shortLife = 5 * time.Second
)

func TestChain(t *testing.T) {
	t.Parallel()
	s := &site{
		provider:  identity.StartProvider(t, identity.ProviderOptions{}),
		directory: identity.StartDirectory(t, []string{"olga", "leaver", "mover"}, map[string][]string{"ops": {"olga", "leaver", "mover"}}),
	}
	service := identity.StartService(t, func(question string, fields url.Values) string {
		switch {
		case question == "user" && fields.Get("username") == "hank" && fields.Get("password") == identity.Password("hank"):
			return "allow management"
		case question == "user" || strings.HasPrefix(fields.Get("name"), "private"):
			return "deny"
		}
		return "allow"
	})
	s.Cluster = testcluster.Start(t, 3, testcluster.AllProtocols,
		testcluster.WithFlags("--auth-backends", "oauth2,ldap,internal,http", "--auth-cache-ttl", "1s"),
		testcluster.WithFlags(s.provider.Flags()...), testcluster.WithFlags(service.Flags()...),
		testcluster.WithFlags(s.directory.Flags("group=ops tags=management vhost=* configure=.* write=.* read=.*")...))
	t.Run("while the sources are up", func(t *testing.T) {
		for name, test := range map[string]func(*testing.T){
			"every protocol takes every source":   s.testEveryProtocol,
			"AMQP 0-9-1 outlives its token":       s.testExpiry091,
			"AMQP 0-9-1 renews":                   s.testRenewal091,
			"AMQP 1.0 renews or is closed":        s.testRenewal10,
			"MQTT renews or is closed":            s.testRenewalMQTT,
			"STOMP is closed":                     s.testExpirySTOMP,
			"a namesake shares nothing":           s.testNamesake,
			"a connection follows the directory":  s.testChangeInDirectory,
			"a link has the rights of a token":    s.testLinkByToken,
			"the service decides on each name":    s.testService,
			"a session is good on every node":     s.testConsoleSession,
			"explain_login says why, and what to": s.testExplain,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t)
			})
		}
	})
	t.Run("while the directory hangs", s.testHungDirectory)
	for _, n := range s.Nodes {
		if log := n.Stderr(); strings.Contains(log, "eyJ") || strings.Contains(log, identity.Password("olga")) {
			t.Errorf("the log of %s has a token or a password", n.Name)
		}
	}
}

// token is for a user, with all scopes unless it is given some.
func (s *site) token(t *testing.T, user string, life time.Duration, scopes ...string) string {
	claims := jwt.MapClaims{"sub": user, "exp": time.Now().Add(life).Unix()}
	if len(scopes) > 0 {
		claims["scope"] = "rabbitmq." + strings.Join(scopes, " rabbitmq.")
	}
	return s.provider.Sign(t, claims)
}

func (s *site) dial(user, secret string) (*amqp.Connection, error) {
	return amqp.DialConfig("amqp://"+s.Nodes[0].AMQPAddr, amqp.Config{SASL: []amqp.Authentication{&amqp.PlainAuth{Username: user, Password: secret}}})
}

func (s *site) channel(t *testing.T, user, secret string) (*amqp.Connection, *amqp.Channel) {
	t.Helper()
	conn, err := s.dial(user, secret)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	must(t, err)
	return conn, ch
}

// queue returns a new one, and an internal user's channel.
func (s *site) queue(t *testing.T, bodies ...string) (string, *amqp.Channel) {
	t.Helper()
	_, ch := s.channel(t, "guest", "guest")
	q, err := ch.QueueDeclare("q"+rand.Text(), true, false, false, false, nil)
	must(t, err)
	for _, body := range bodies {
		must(t, ch.Publish("", q.Name, false, false, amqp.Publishing{Body: []byte(body)}))
	}
	return q.Name, ch
}

// An apiCaller adds a login to a request.
type apiCaller func(*http.Request)

func withPassword(user, password string) apiCaller {
	return func(r *http.Request) { r.SetBasicAuth(user, password) }
}

func withBearer(token string) apiCaller {
	return func(r *http.Request) { r.Header.Set("Authorization", "Bearer "+token) }
}

var asGuest = withPassword("guest", "guest")

type apiAnswer struct {
	gjson.Result
	status  int
	cookies []*http.Cookie
}

func (as apiCaller) call(t *testing.T, n *testcluster.Node, method, path string, body any) apiAnswer {
	t.Helper()
	data, err := json.Marshal(body)
	must(t, err)
	request, err := http.NewRequestWithContext(t.Context(), method, "http://"+n.HTTPAddr+"/api/"+path, strings.NewReader(string(data)))
	must(t, err)
	as(request)
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	data, err = io.ReadAll(response.Body)
	must(t, err)
	return apiAnswer{gjson.ParseBytes(data), response.StatusCode, response.Cookies()}
}

func logInToConsole(t *testing.T, n *testcluster.Node, user, password string) apiAnswer {
	t.Helper()
	return apiCaller(func(*http.Request) {}).call(t, n, "POST", "login", map[string]string{"username": user, "password": password})
}

// session is the apiCaller with the answer's cookies.
func (a apiAnswer) session(r *http.Request) {
	for _, cookie := range a.cookies {
		r.AddCookie(cookie)
	}
}

func (a apiAnswer) expect(t *testing.T, status int, path, want string) {
	t.Helper()
	if got := a.Get(path).String(); a.status != status || got != want {
		t.Errorf("status %d and %s = %s, want %d and %s: %.300s", a.status, path, got, status, want, a.Raw)
	}
}

func next[T any](t *testing.T, c <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(waitTimeout):
		t.Fatalf("no %T came", v)
	}
	return v
}

func closedWith(t *testing.T, err error, code int, text string) {
	t.Helper()
	if e, ok := errors.AsType[*amqp.Error](err); !ok || e == nil || e.Code != code || !strings.Contains(e.Reason, text) {
		t.Errorf("got %v, want %d with %q", err, code, text)
	}
}

func (s *site) testNamesake(t *testing.T) {
	n, token := s.Nodes[0], s.token(t, "twin", time.Hour, "tag:management", "read:%2F/none", "write:%2F/amq.default")
	asGuest.call(t, n, "PUT", "users/twin", map[string]string{"password": "inside", "tags": "administrator"}).expect(t, 201, "error", "")
	asGuest.call(t, n, "PUT", "permissions/%2F/twin", map[string]string{"configure": ".*", "write": ".*", "read": ".*"}).expect(t, 201, "error", "")
	queue, _ := s.queue(t)
	_, inside := s.channel(t, "twin", "inside")
	conn, outside := s.channel(t, "twin", token)
	must(t, inside.Confirm(false))
	confirm, err := inside.PublishWithDeferredConfirm("", queue, false, false, amqp.Publishing{Headers: amqp.Table{"x-prepare": "order-1"}})
	if must(t, err); !confirm.Wait() {
		t.Fatal("the prepared message was refused")
	}

	as := withBearer(token)
	as.call(t, n, "GET", "whoami", nil).expect(t, 200, "[name,owner,is_internal_user,tags]", `["twin","{oauth2}twin",false,["management"]]`)
	as.call(t, n, "GET", "users", nil).expect(t, 401, "error", "not_authorised")
	as.call(t, n, "GET", "connections", nil).expect(t, 200, "#.user", `["{oauth2}twin"]`)
	as.call(t, n, "DELETE", "connections/username/twin", nil).expect(t, 401, "error", "not_authorised")
	if own, other := withPassword("twin", "inside").call(t, n, "GET", "prepared/%2F", nil), as.call(t, n, "GET", "prepared/%2F", nil); other.status != 200 ||
		!strings.Contains(own.Raw, "order-1") || strings.Contains(other.Raw, "order-1") {
		t.Errorf("the user sees %s, and its namesake %s", own.Raw, other.Raw)
	}
	_, err = outside.QueuePurge(queue, false)
	closedWith(t, err, amqp.AccessRefused, "read access")

	asGuest.call(t, n, "PUT", "user-limits/twin/max-connections", map[string]string{"value": "0"}).expect(t, 204, "error", "")
	s.channel(t, "twin", token)
	asGuest.call(t, n, "DELETE", "users/twin", nil).expect(t, 204, "error", "")
	_, err = conn.Channel()
	must(t, err)
}

func (s *site) testChangeInDirectory(t *testing.T) {
	queue, _ := s.queue(t)
	conn, ch := s.channel(t, "mover", identity.Password("mover"))
	_, err := ch.Consume(queue, "", false, false, false, false, nil)
	must(t, err)
	channelClosed, connectionClosed := ch.NotifyClose(make(chan *amqp.Error, 1)), conn.NotifyClose(make(chan *amqp.Error, 1))
	s.directory.Leave(t, "mover", "ops")
	closedWith(t, next(t, channelClosed), amqp.AccessRefused, "read access")
	s.directory.DeleteUser(t, "mover")
	closedWith(t, next(t, connectionClosed), amqp.ConnectionForced, "'{ldap}mover' can no longer log in")
}

func (s *site) testLinkByToken(t *testing.T) {
	n := s.Nodes[0]
	source, ch := s.queue(t)
	destination, _ := s.queue(t)
	forbidden, _ := s.queue(t)
	as := withBearer(s.token(t, "maker", shortLife, "tag:policymaker", "read:%2F/"+source, "configure:%2F/q*", "write:%2F/amq.default"))
	for name, from := range map[string]string{"allowed": source, "forbidden": forbidden} {
		value := map[string]string{"src-uri": "amqp://", "src-queue": from, "dest-uri": "amqp://", "dest-queue": destination}
		as.call(t, n, "PUT", "parameters/shovel/%2F/"+name, map[string]map[string]string{"value": value}).expect(t, 201, "error", "")
	}
	n.Await("the token has run out, and the link that it does not allow says why", func() error {
		links := asGuest.call(t, n, "GET", "links/%2F", nil)
		if as.call(t, n, "GET", "whoami", nil).status != 401 || !strings.Contains(links.Get(`#(name=="forbidden").last_error`).Str, "read access") {
			return errors.New(links.Raw)
		}
		return nil
	})
	asGuest.call(t, n, "GET", "links/%2F", nil).expect(t, 200, "#.user", `["{oauth2}maker","{oauth2}maker"]`)
	deliveries, err := ch.Consume(destination, "", true, false, false, false, nil)
	must(t, err)
	must(t, ch.Publish("", source, false, false, amqp.Publishing{}))
	next(t, deliveries)
}

func (s *site) testService(t *testing.T) {
	_, ch := s.channel(t, "hank", identity.Password("hank"))
	_, err := ch.QueueDeclare("public", true, false, false, false, nil)
	must(t, err)
	_, err = ch.QueueDeclare("private", true, false, false, false, nil)
	closedWith(t, err, amqp.AccessRefused, "configure access to queue 'private'")
	as := withPassword("hank", identity.Password("hank"))
	as.call(t, s.Nodes[1], "GET", "queues/%2F/public", nil).expect(t, 200, "name", "public")
	as.call(t, s.Nodes[1], "PUT", "queues/%2F/private", map[string]string{}).expect(t, 401, "error", "not_authorised")
}

func (s *site) testConsoleSession(t *testing.T) {
	logIn := func(user, password string) apiCaller {
		a := logInToConsole(t, s.Nodes[0], user, password)
		a.expect(t, 200, "permissions.#.vhost", `["/"]`)
		return a.session
	}
	scopes := []string{"tag:management"}
	for range 150 { // too many for one cookie
		scopes = append(scopes, "read:*/"+rand.Text()+rand.Text())
	}
	for owner, as := range map[string]apiCaller{
		"{ldap}olga": logIn("olga", identity.Password("olga")), "{oauth2}wide": logIn("", s.token(t, "wide", time.Hour, scopes...)),
	} {
		as.call(t, s.Nodes[1], "GET", "whoami", nil).expect(t, 200, "owner", owner)
		as.call(t, s.Nodes[1], "POST", "logout", nil).expect(t, 204, "error", "")
		as.call(t, s.Nodes[2], "GET", "whoami", nil).expect(t, 401, "error", "not_authorised")
	}
	leaver := logIn("leaver", identity.Password("leaver"))
	s.directory.DeleteUser(t, "leaver")
	s.Nodes[0].Await("the end of a deleted user's session", func() error {
		if leaver.call(t, s.Nodes[0], "GET", "whoami", nil).status != 401 {
			return errors.New("it lasts")
		}
		return nil
	})
}

func (s *site) testExplain(t *testing.T) {
	for _, c := range []struct {
		args   []string
		secret string
		exit   int
		want   []string
	}{
		{nil, s.token(t, "app", time.Hour, "read:%2F/mail"), 0, []string{"1. oauth2: accepted as '{oauth2}app'", "vhosts: /", "read '", "2. ldap: refused: not asked"}},
		{nil, s.token(t, "app", -time.Hour), 65, []string{"1. oauth2: refused: ", "expired"}},
		{[]string{"olga", "--no-password"}, "", 0, []string{"2. ldap: accepted as '{ldap}olga'", "tags: management", "3. internal: refused: no such user"}},
		{[]string{"guest", "--address", "192.0.2.1"}, "guest", 65, []string{"can only connect via localhost"}},
		{[]string{"guest"}, "guest", 0, []string{"3. internal: accepted as 'guest'", "write '.*' in vhost '/'"}},
	} {
		p := testcluster.Command{Args: append([]string{"ctl", "--data-dir", s.Nodes[0].DataDir, "explain_login"}, c.args...), Stdin: c.secret}.Start(t)
		exit := p.Wait()
		for _, want := range c.want {
			if exit != c.exit || !strings.Contains(p.Stdout(), want) {
				t.Errorf("%v: exit %d, want %d and %q in:\n%s%s", c.args, exit, c.exit, want, p.Stdout(), p.Stderr())
			}
		}
	}
}

func (s *site) testHungDirectory(t *testing.T) {
	n := s.Nodes[0]
	s.directory.Freeze()
	const crowd = 100
	waiting := make(chan error, crowd)
	for range crowd {
		go func() {
			_, err := s.dial("olga", identity.Password("olga"))
			waiting <- err
		}()
	}
	s.channel(t, "guest", "guest")
	s.channel(t, "", s.token(t, "app", time.Hour))
	if len(waiting) == crowd {
		t.Error("the other logins have waited until the directory's were over")
	}
	for range crowd {
		closedWith(t, next(t, waiting), amqp.ResourceError, "login source 'ldap' is not answering")
	}
	if errs := asGuest.call(t, n, "GET", "errors", nil).Raw; !strings.Contains(errs, "source 'ldap' is not answering: ") ||
		n.Metric(`warren_login_source_failing{source="ldap"}`) != 1 {
		t.Errorf("the metrics or the recent errors do not name it: %.500s", errs)
	}
	s.directory.Thaw()
	n.Await("a login by the directory", func() error {
		conn, err := s.dial("olga", identity.Password("olga"))
		if err != nil {
			return err
		}
		return conn.Close()
	})
}
