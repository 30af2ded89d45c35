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
// try the other two until they are in. It reports how long the last one took, how many attempts failed,
// and how long the same users take to make one request over HTTP each. Making the users costs a slow hash
// for each, and so most of its time.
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

		var retries atomic.Int64
		doomed.Kill()
		b.ReportMetric(storm(b, func(u stormUser) error {
			for attempt := int(u); ; attempt++ {
				err := u.connect(b, others[attempt%len(others)])
				if err == nil || isRefusedLogin(err) {
					return err
				}
				retries.Add(1)
				time.Sleep(100 * time.Millisecond)
			}
		}).Seconds(), "amqp-s")
		b.ReportMetric(float64(retries.Load()), "retries")
		b.ReportMetric(storm(b, func(u stormUser) error {
			return stormRequest(others[int(u)%len(others)], u.login(), http.MethodGet, "/api/whoami", "")
		}).Seconds(), "http-s")
		for _, n := range others {
			n.Kill()
		}
	}
	b.ReportMetric(0, "ns/op")
}

// storm runs a function for all users at once, and returns how long that took.
func storm(b *testing.B, logIn func(stormUser) error) time.Duration {
	start, failures := time.Now(), make(chan error, *stormUsers)
	var clients sync.WaitGroup
	for i := range *stormUsers {
		clients.Go(func() {
			if err := logIn(stormUser(i)); err != nil {
				failures <- err
			}
		})
	}
	clients.Wait()
	if count := len(failures); count > 0 {
		b.Errorf("%d right passwords were refused, the first with: %v", count, <-failures)
	}
	return time.Since(start)
}

// isRefusedLogin also holds for a socket that was closed during the login, which the client cannot tell apart.
func isRefusedLogin(err error) bool {
	refusal, ok := errors.AsType[*amqp.Error](err)
	return ok && refusal.Code == amqp.AccessRefused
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
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	}
	return err
}
