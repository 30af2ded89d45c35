//go:build unix

package protocols

import (
	"net/http"
	"syscall"
	"testing"

	. "github.com/warrenmq/warren/e2e/internal/harness"
)

func TestAClientWithoutCredentialsIsRefused(t *testing.T) {
	e, n := New(t), nodes[1]
	for _, p := range protocols {
		// It comes from the node's own machine and asks for guest's vhost, which RabbitMQ would let in.
		if _, err := p.open(e, n, p.dial(e, n), login{vhost: "/"}); err == nil {
			t.Errorf("%s lets it in", p.name)
		}
		p.connect(e, n, login{vhost: "/", user: e.Username(), password: e.Password()}).close()
	}
}

func TestARevokedPermissionEndsConsumers(t *testing.T) {
	e := New(t)
	user := e.NewUser("")
	e.Permit(e.Vhost, user, ".*", ".*", ".*")
	var subscriptions []<-chan delivery
	for _, p := range protocols {
		subscriptions = append(subscriptions, p.subscribe(e, p.connect(e, nodes[1], login{vhost: e.Vhost, user: user, password: user}), "news"))
	}
	ch := e.Chan(0)
	ch.Pub("amq.topic", "news", "public")
	for i, p := range protocols {
		e.Equal("the message", Receive(e, "a message in "+p.name, subscriptions[i]).body, "public")
	}

	e.Permit(e.Vhost, user, ".*", ".*", "^$")
	ch.Pub("amq.topic", "news", "secret")
	for i, p := range protocols {
		ends(e, "the consumer of "+p.name, subscriptions[i])
	}
}

// withDiskAlarm runs f while one node is short of disk, and the first knows so.
func withDiskAlarm(e *Env, f func()) {
	restart := func(flags ...string) {
		nodes[2].Stop(syscall.SIGTERM)
		nodes[2].Flags = flags
		nodes[2].Start()
	}
	restart("--disk-free-limit", "1000000000000000000")
	defer restart()
	e.Eventually("the alarm is known", func() bool {
		response, err := http.Get(nodes[0].APIURL() + "/api/health/checks/alarms")
		e.Must(err)
		defer response.Body.Close()
		return response.StatusCode == http.StatusServiceUnavailable
	})
	f()
}

// It is not parallel, since an alarm stops the whole cluster.
func TestAnAlarmBlocksPublishers(t *testing.T) {
	e := On(t, []string{nodes[0].URL()})
	e.Vhost = e.NewVhost()
	ch := e.Chan(0)
	queue := ch.BoundQueue("amq.topic", "readings", nil)
	var publishers []client
	for _, p := range protocols {
		publishers = append(publishers, p.connect(e, nodes[0], guest(e)))
	}

	type outcome struct {
		protocol string
		err      error
	}
	outcomes := make(chan outcome, len(protocols))
	withDiskAlarm(e, func() {
		for i, p := range protocols {
			go func() {
				outcomes <- outcome{p.name, publishers[i].publish("readings", message{body: p.name, persistent: true})}
			}()
		}
		ch.StaysEmpty(queue)
		if len(outcomes) > 0 {
			t.Fatalf("a publish has ended during the alarm: %v", <-outcomes)
		}
	})

	for range protocols {
		o := Receive(e, "a confirm", outcomes)
		e.True(o.err == nil, "%s: %v", o.protocol, o.err)
	}
	ch.WaitCounts(queue, len(protocols), 0)
}
