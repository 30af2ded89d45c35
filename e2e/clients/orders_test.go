//go:build unix && clients

package clients

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"testing"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// A shop is a database, a cluster, and the processes of python/orders.py that use both.
type shop struct {
	*Env
	cluster *testcluster.Cluster
	db      *database
}

// orderQueues each get a message for every order.
var orderQueues = []string{"billing", "shipping"}

func openShop(t *testing.T) *shop {
	c := testcluster.Start(t, 3)
	e := On(t, c.URLs())
	s := &shop{e, c, startDatabase(e)}
	s.db.query("CREATE TABLE orders (name text PRIMARY KEY); CREATE TABLE outcomes (id text PRIMARY KEY, committed boolean NOT NULL)")
	ch := e.Chan(0)
	e.Must(ch.ExchangeDeclare("orders", "direct", true, false, false, false, nil))
	ch.NamedQueue("orders.checks", nil)
	for i, q := range orderQueues {
		ch.Bind(e.Chan(i+1).NamedQueue(q, nil), "orders", "placed", nil)
	}
	return s
}

// An application is a process of python/orders.py.
type application struct {
	e     *Env
	cmd   *exec.Cmd
	input io.WriteCloser
	steps chan string // each is the one that it waits before
}

func (s *shop) run(name, mode string, args ...string) *application {
	cmd, stdin, stdout := start(s.T, name, append([]string{*python, "python/orders.py", mode, s.db.address}, args...)...)
	a := &application{s.Env, cmd, stdin, make(chan string, 1)}
	go func() {
		defer close(a.steps)
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			select {
			case a.steps <- lines.Text():
			default: // it runs freely
			}
		}
	}()
	return a
}

// placeUntil starts an application that waits before a step of its first order.
func (s *shop) placeUntil(step, name string, node int) *application {
	a := s.run(name, "place", s.URL(node), name)
	for Receive(s.Env, "a step of "+name, a.steps) != step {
		fmt.Fprintln(a.input)
	}
	return a
}

// finishOrder lets an application go on until it waits before its next order.
func (a *application) finishOrder() {
	for step := ""; step != "prepare"; step = Receive(a.e, "a step", a.steps) {
		fmt.Fprintln(a.input)
	}
}

// kill is kill -9, of a process that must have been running.
func (a *application) kill() {
	a.e.Helper()
	a.e.Must(a.cmd.Process.Kill())
	_ = a.cmd.Wait()
	a.e.Equal("the exit status of a killed process", a.cmd.ProcessState.ExitCode(), -1)
}

// figure reads a number from the management API. It is -1 if there is none.
func (s *shop) figure(path, name string) int {
	request, err := http.NewRequestWithContext(s.Context(), http.MethodGet, s.cluster.Nodes[0].APIURL()+"/api/"+path, nil)
	s.Must(err)
	response, err := http.DefaultClient.Do(request)
	s.Must(err)
	defer response.Body.Close()
	var fields map[string]json.RawMessage
	s.Must(json.NewDecoder(response.Body).Decode(&fields))
	n := -1
	_ = json.Unmarshal(fields[name], &n)
	return n
}

// agree waits until all is decided, and checks that each queue has one message for each row. It empties both, and returns the rows.
func (s *shop) agree() []string {
	s.Helper()
	s.Eventually("every ID is decided", func() bool { return s.figure("prepared/%2F", "total") == 0 })
	rows := s.db.query("DELETE FROM orders RETURNING name")
	slices.Sort(rows)
	ch := s.Chan(0)
	for _, q := range orderQueues {
		s.Eventually(q+" has every decision", func() bool {
			return s.figure("queues/%2F/"+q, "messages_prepared") == 0 && ch.Inspect(q).Messages >= len(rows)
		})
		messages := make([]string, ch.Inspect(q).Messages)
		sub := ch.SubNoAck(q)
		for i := range messages {
			messages[i] = string(sub.Next().Body)
		}
		s.Must(ch.Cancel(sub.Tag, false))
		slices.Sort(messages)
		s.Equal("the messages in "+q+", against the rows", messages, rows)
	}
	return rows
}

func TestRowsAndMessagesAgreeWhoeverIsKilled(t *testing.T) {
	s := openShop(t)
	nodes := s.cluster.Nodes

	// The application dies before each of its steps: alone, and together with its node.
	for i, step := range []string{"insert", "commit", "decide"} {
		s.placeUntil(step, "killed-before-"+step, i).kill()
		s.placeUntil(step, "killed-with-its-node-before-"+step, i).kill()
		nodes[i].Kill()
		nodes[i].Start()
	}
	checker := s.run("checker", "check", s.cluster.URLs()...)
	s.Equal("orders", s.agree(), []string{"killed-before-decide-0", "killed-with-its-node-before-decide-0"})
	s.Equal("rollbacks", s.db.count("outcomes WHERE NOT committed"), 4)

	// It is only slow. A check either comes before its transaction, or waits for that.
	slow := s.placeUntil("insert", "slow-to-insert", 0)
	s.Eventually("a check has rolled it back", func() bool { return s.db.count("outcomes WHERE NOT committed") == 5 })
	slow.finishOrder()
	checker.kill() // so that none comes too early for the next
	slow = s.placeUntil("commit", "slow-to-commit", 1)
	checker = s.run("checker", "check", s.cluster.URLs()...)
	s.Eventually("a check waits for the transaction", func() bool { return s.db.count("pg_locks WHERE NOT granted") > 0 })
	slow.finishOrder()
	s.Equal("orders", s.agree(), []string{"slow-to-commit-0"})

	// Applications run freely, and die at any moment: with one node, and at last with all.
	const ordersBetweenKills = 100
	for round, victims := range [][]*testcluster.Node{nodes[:1], nodes[1:2], nodes[2:], nodes} {
		var applications []*application
		enough := s.db.count("orders") + ordersBetweenKills
		for node := range nodes {
			a := s.placeUntil("prepare", fmt.Sprint("round", round, "-node", node), node)
			applications = append(applications, a)
		}
		for _, a := range applications {
			s.Must(a.input.Close())
		}
		s.Eventually("orders are placed", func() bool { return s.db.count("orders") >= enough })
		for _, n := range victims {
			n.Kill()
		}
		for i, a := range applications {
			if slices.Contains(victims, nodes[i]) {
				_ = a.cmd.Wait() // it fails with its connection
			} else {
				a.kill()
			}
		}
		checker.kill()
		checker = s.run("checker", "check", s.cluster.URLs()...)
		for _, n := range victims {
			n.Launch()
		}
		s.cluster.AwaitReady()
	}
	rows := s.agree()
	checker.kill()
	t.Logf("%d orders, and %d rollbacks in all", len(rows), s.db.count("outcomes WHERE NOT committed"))
}
