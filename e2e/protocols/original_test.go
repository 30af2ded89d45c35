//go:build unix

package protocols

import (
	"path/filepath"
	"strconv"
	"testing"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

func publishOriginal(e *Env, p protocol, key string) string {
	e.Helper()
	original, err := p.connect(e, nodes[2], guest(e)).publishOriginal(key)
	e.True(err == nil && original != "", "%s has published %q: %v", p.name, original, err)
	return original
}

// deadLetterVia has the next message with one key die in a queue, and go on with another key.
func deadLetterVia(e *Env, from, to string) (reject func()) {
	ch := e.Chan(0)
	queue := ch.Queue(Table{"x-dead-letter-exchange": "amq.topic", "x-dead-letter-routing-key": to})
	ch.Bind(queue, "amq.topic", from, nil)
	return func() { e.Must(ch.Take(queue).Reject(false)) }
}

func TestAMessageArrivesAsItWasSentInItsOwnProtocol(t *testing.T) {
	e := New(t)
	for _, p := range protocols {
		e.Case(p.name, func(e *Env) {
			doomed, wanted := e.Unique("doomed"), e.Unique("wanted")
			deliveries := p.subscribe(e, p.connect(e, nodes[1], guest(e)), wanted)
			sent := publishOriginal(e, p, wanted)
			e.Equal("the message", Receive(e, "the message", deliveries).original, sent)

			reject := deadLetterVia(e, doomed, wanted)
			sent = publishOriginal(e, p, doomed)
			reject()
			letter := Receive(e, "the dead letter", deliveries)
			e.Equal("the dead letter", letter.original, sent)
			e.Equal("its key", letter.key, wanted)
		})
	}
}

// An absence is a subscriber that is away.
type absence struct {
	protocol
	login
	key string
}

// leave makes a subscription that outlives its connection, and closes that.
func leave(e *Env, p protocol, session string) absence {
	e.Helper()
	a := absence{p, guest(e), "for." + session}
	a.session = session
	subscriber := p.connect(e, nodes[1], a.login)
	p.subscribe(e, subscriber, a.key)
	subscriber.close()
	return a
}

func (a absence) comeBack(e *Env, n *testcluster.Node) <-chan delivery {
	e.Helper()
	return a.subscribe(e, a.connect(e, n, a.login), a.key)
}

func TestAMessageArrivesAsItWasSentAfterARestore(t *testing.T) {
	e := New(t)
	fresh := testcluster.New(t, 1, testcluster.AllProtocols).Nodes[0]
	fresh.Launch()
	var absences []absence
	var originals [][]string // of each, a message and a dead letter
	for i, p := range protocols {
		a, doomed := leave(e, p, "session-"+strconv.Itoa(i)), e.Unique("doomed")
		reject := deadLetterVia(e, doomed, a.key)
		absences, originals = append(absences, a), append(originals, []string{publishOriginal(e, p, a.key), publishOriginal(e, p, doomed)})
		reject()
	}
	e.Eventually("the dead letters have arrived", func() bool {
		filled := 0
		for _, q := range get[[]struct{ Messages int }](e, "queues/"+e.Vhost) {
			filled += q.Messages / 2
		}
		return filled == len(protocols)
	})

	file := filepath.Join(t.TempDir(), "backup.zip")
	warren(e, "backup", file, "--url", nodes[0].APIURL())
	fresh.AwaitReady()
	warren(e, "restore", file, "--vhost", e.Vhost, "--url", fresh.APIURL())

	for i, a := range absences {
		deliveries := a.comeBack(e, fresh)
		for _, sent := range originals[i] {
			e.Equal("a message in "+a.name, Receive(e, "a message in "+a.name, deliveries).original, sent)
		}
	}
}
