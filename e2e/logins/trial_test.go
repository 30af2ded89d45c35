//go:build unix && logins

package logins

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// A trial tries logins at one node, which has the vhosts "/" and "shop". Its chain must have the internal users.
type trial struct {
	*testing.T
	node *testcluster.Node
}

func startTrial(t *testing.T, flags ...string) trial {
	t.Helper()
	tr := trial{t, testcluster.Start(t, 1, testcluster.WithFlags(flags...)).Nodes[0]}
	tr.call(http.MethodPut, "vhosts/shop", struct{}{}, nil)
	return tr
}

// settingsFile writes a file, and returns the flag that names it.
func settingsFile(t *testing.T, name, format string, args ...any) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o600))
	return "--config=" + path
}

func (tr trial) call(method, path string, body, answer any) {
	tr.Helper()
	encoded, err := json.Marshal(body)
	must(tr, err)
	request, err := http.NewRequestWithContext(tr.Context(), method, tr.node.APIURL()+"/api/"+path, bytes.NewReader(encoded))
	must(tr, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	must(tr, err)
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		tr.Fatalf("%s %s: %s", method, path, response.Status)
	}
	if answer != nil {
		must(tr, json.NewDecoder(response.Body).Decode(answer))
	}
}

func (tr trial) dial(user, secret, vhost string) (*amqp.Connection, error) {
	return amqp.DialConfig("amqp://"+tr.node.AMQPAddr, amqp.Config{SASL: []amqp.Authentication{&amqp.PlainAuth{Username: user, Password: secret}}, Vhost: vhost})
}

// An outsideAnswer is what the last entry of the chain says of a login.
type outsideAnswer struct {
	Outcome, Reason string
	User            struct {
		Name string
		Tags []string
	}
}

func (tr trial) explain(user, secret string) outsideAnswer {
	tr.Helper()
	var answer struct{ Sources []outsideAnswer }
	tr.call(http.MethodPost, "auth/explain", map[string]string{"username": user, "password": secret}, &answer)
	return answer.Sources[len(answer.Sources)-1]
}

// is checks the name and the tags that a login gives.
func (tr trial) is(user, secret, name string, tags ...string) {
	tr.Helper()
	if got := tr.explain(user, secret); got.Outcome != "accepted" || got.User.Name != name || !slices.Equal(got.User.Tags, tags) {
		tr.Errorf("%q: got %+v, want %s with %q", user, got, name, tags)
	}
}

// keptOut checks that a client does not get in, with the outcome and the reason that operators are told.
func (tr trial) keptOut(user, secret, outcome, reason string) {
	tr.Helper()
	if conn, err := tr.dial(user, secret, "shop"); err == nil {
		_ = conn.Close()
		tr.Errorf("%q got in, and should be kept out with %q", user, reason)
	}
	if got := tr.explain(user, secret); got.Outcome != outcome || !strings.Contains(got.Reason, reason) {
		tr.Errorf("%q: got %+v, want %s with %q", user, got, outcome, reason)
	}
}

// awaitEntry waits until a login is accepted.
func (tr trial) awaitEntry(user, secret string) {
	tr.Helper()
	tr.node.Await("the login is accepted", func() error {
		if got := tr.explain(user, secret); got.Outcome != "accepted" {
			return fmt.Errorf("%+v", got)
		}
		return nil
	})
}

// may checks what a real client can do in a vhost. Of "enter", "declare" for the queue of this name, "publish" to
// amq.direct, and "topic" for the name as a key of amq.topic, want lists those that succeed.
func (tr trial) may(user, secret, vhost, name, want string) {
	tr.Helper()
	var got []string
	conn, err := tr.dial(user, secret, vhost)
	if err == nil {
		defer conn.Close()
		got = append(got, "enter")
		try := func(what string, operation func(*amqp.Channel) error) {
			channel, err := conn.Channel()
			must(tr, err)
			// A refused publish closes the channel, which the next call then finds.
			if operation(channel) == nil && channel.Qos(1, 0, false) == nil {
				got = append(got, what)
			}
		}
		try("declare", func(c *amqp.Channel) error {
			_, err := c.QueueDeclare(name, true, false, false, false, nil)
			return err
		})
		try("publish", func(c *amqp.Channel) error { return c.Publish("amq.direct", name, false, false, amqp.Publishing{}) })
		try("topic", func(c *amqp.Channel) error { return c.Publish("amq.topic", name, false, false, amqp.Publishing{}) })
	}
	if strings.Join(got, " ") != want {
		tr.Errorf("%q with %s in %s: may %q (%v), want %q", user, name, vhost, got, err, want)
	}
}

func (tr trial) neverLogged(secrets ...string) {
	tr.Helper()
	for _, secret := range secrets {
		if strings.Contains(tr.node.Stderr(), secret) {
			tr.Errorf("the log has %q", secret)
		}
	}
}
