//go:build linux

package e2e

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

var stormUsers = flag.Int("storm-users", 3000, "clients in BenchmarkLoginStorm")

// BenchmarkLoginStorm connects clients that have a user each to one of three nodes, and kills it. They all
// try the other two until they are in. It reports how long the last one took and how many attempts failed, and
// the same for one request over HTTP each. Making the users costs a slow hash for each, and so most of its time.
func BenchmarkLoginStorm(b *testing.B) {
	for range b.N {
		c := testcluster.Start(b, 3)
		doomed, others := c.Nodes[0], c.Nodes[1:]
		var setup errgroup.Group
		setup.SetLimit(8)
		for i := range *stormUsers {
			setup.Go(func() error { return stormUser(i).addAndConnect(b, doomed) })
		}
		check(b, setup.Wait())

		doomed.Kill()
		storm(b, "amqp", func(u stormUser, attempt int) error { return u.connect(b, others[attempt%len(others)]) })
		storm(b, "http", func(u stormUser, attempt int) error {
			return stormRequest(others[attempt%len(others)], u.login(), http.MethodGet, "/api/whoami", "")
		})
		for _, n := range others {
			n.Kill()
		}
	}
	b.ReportMetric(0, "ns/op")
}

// storm has all users log in at once, and try again until they are in or refused.
func storm(b *testing.B, protocol string, logIn func(u stormUser, attempt int) error) {
	start, refusals := time.Now(), make(chan error, *stormUsers)
	var retries atomic.Int64
	var clients sync.WaitGroup
	for i := range *stormUsers {
		clients.Go(func() {
			for attempt := i; ; attempt++ {
				err := logIn(stormUser(i), attempt)
				if err == nil {
					return
				}
				if isRefusedLogin(err) || time.Since(start) > stallLimit {
					refusals <- err
					return
				}
				retries.Add(1)
				time.Sleep(100 * time.Millisecond)
			}
		})
	}
	clients.Wait()
	if count := len(refusals); count > 0 {
		b.Errorf("%d right passwords were refused, the first with: %v", count, <-refusals)
	}
	b.ReportMetric(time.Since(start).Seconds(), protocol+"-s")
	b.ReportMetric(float64(retries.Load()), protocol+"-retries")
}

var errUnauthorized = errors.New(http.StatusText(http.StatusUnauthorized))

// isRefusedLogin also holds for an AMQP socket that was closed during the login, which the client cannot tell apart.
// A full HTTP port closes sockets too, but no client takes that for a wrong password.
func isRefusedLogin(err error) bool {
	refusal, ok := errors.AsType[*amqp.Error](err)
	return ok && refusal.Code == amqp.AccessRefused || errors.Is(err, errUnauthorized)
}

type stormUser int

func (u stormUser) login() *url.Userinfo {
	return url.UserPassword(fmt.Sprint("user", int(u)), fmt.Sprint("password", int(u)))
}

func (u stormUser) addAndConnect(b *testing.B, n *testcluster.Node) error {
	guest, name := url.UserPassword("guest", "guest"), u.login().Username()
	password, _ := u.login().Password()
	if err := stormRequest(n, guest, http.MethodPut, "/api/users/"+name, fmt.Sprintf(`{"password": %q, "tags": "management"}`, password)); err != nil {
		return err
	}
	if err := stormRequest(n, guest, http.MethodPut, "/api/permissions/%2F/"+name, `{"configure": "", "write": "", "read": ""}`); err != nil {
		return err
	}
	return u.connect(b, n)
}

// connect leaves the connection open until the benchmark ends.
func (u stormUser) connect(b *testing.B, n *testcluster.Node) error {
	address, err := url.Parse(n.URL())
	if err != nil {
		return err
	}
	address.User = u.login()
	conn, err := amqp.Dial(address.String())
	if err == nil {
		b.Cleanup(func() { _ = conn.Close() })
	}
	return err
}

func stormRequest(n *testcluster.Node, user *url.Userinfo, method, path, body string) error {
	request, err := http.NewRequest(method, n.APIURL()+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	password, _ := user.Password()
	request.SetBasicAuth(user.Username(), password)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode == http.StatusUnauthorized {
		return errUnauthorized
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	}
	return err
}
