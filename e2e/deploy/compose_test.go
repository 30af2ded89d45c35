//go:build deploy

package deploy

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
)

// up starts the cluster, and returns the login that the user is told.
func up(t *testing.T) string {
	t.Helper()
	out := run(t, "./up")
	login := regexp.MustCompile(`amqp://(admin:[0-9a-f]{32})@`).FindStringSubmatch(out)
	if login == nil {
		t.Fatalf("up tells no login:\n%s", out)
	}
	return login[1]
}

func TestCompose(t *testing.T) {
	dir := t.TempDir() // so that the checkout's secrets are left alone
	must(t, os.CopyFS(dir, os.DirFS("deploy")))
	t.Chdir(dir + "/compose")
	must(t, os.RemoveAll("secrets"))
	t.Cleanup(func() { run(t, "docker compose down --volumes") }) // other tests need the ports
	logOnFailure(t, "docker compose ps --all; docker compose logs --tail 40")

	login := up(t)
	api := "http://" + login + "@127.0.0.1:15672"
	var urls []string
	for port := 5672; port <= 5674; port++ {
		urls = append(urls, fmt.Sprintf("amqp://%s@127.0.0.1:%d/", login, port))
	}
	p := startPublisher(t, urls...)

	step(t, "image", func(t *testing.T) {
		awaitOutput(t, "65532 warren serve", "docker top warren-0 -o pid,uid,args")
		awaitOutput(t, "q9", "docker exec warren-0 rabbitmqctl list_queues")
		run(t, "docker exec warren-1 rabbitmq-diagnostics -q ping")
		if _, err := getJSON[struct{}]("http://guest:guest@127.0.0.1:15672/api/whoami"); err == nil || !strings.Contains(err.Error(), "401") {
			t.Errorf("guest's login gives %v", err)
		}
		// With no settings at all it is one node, which Docker finds healthy.
		run(t, "docker run --detach --name alone warren")
		awaitOutput(t, "(healthy)", "docker ps --filter name=alone")
		run(t, "docker stop alone; test $(docker wait alone) = 0")
	})

	step(t, "leader killed and recreated", func(t *testing.T) {
		q, err := getJSON[struct{ Leader string }](api + "/api/queues/%2F/q0")
		must(t, err)
		run(t, "docker kill %s", q.Leader)
		p.advance(t)
		run(t, "docker compose up --detach --wait --force-recreate %s", q.Leader)
		p.advance(t)
	})

	step(t, "crash", func(t *testing.T) {
		run(t, "kill -KILL $(docker inspect --format '{{.State.Pid}}' warren-1)")
		awaitOutput(t, "1 healthy", "docker inspect --format '{{.RestartCount}} {{.State.Health.Status}}' warren-1")
		p.advance(t)
	})

	step(t, "volume deleted", func(t *testing.T) {
		run(t, "docker compose rm --stop --force warren-0; docker volume rm warren_warren-0")
		up(t)
		p.advance(t)
	})

	step(t, "upgrade", func(t *testing.T) {
		keepRunning(t, 2)
		image := run(t, `printf 'FROM warren\nLABEL release=next' | docker build --quiet --tag warren -`)
		run(t, "for n in 0 1 2; do docker compose up -d --wait warren-$n || break; done")
		awaitOutput(t, image+" "+image+" "+image, "docker inspect --format '{{.Image}}' warren-0 warren-1 warren-2")
		p.advance(t)
	})

	step(t, "monitoring", func(t *testing.T) { testMonitoring(t, urls[0], api) })

	step(t, "down and up", func(t *testing.T) {
		run(t, "docker compose down")
		if again := up(t); again != login {
			t.Fatalf("the login was %s, and is %s", login, again)
		}
		p.advance(t)
	})

	step(t, "secrets lost", func(t *testing.T) {
		run(t, "docker compose down; rm secrets/*")
		if out := run(t, "./up"); !strings.Contains(out, "change_password") {
			t.Fatalf("up tells a password that does not work:\n%s", out)
		}
		p.advance(t)
	})

	p.audit(t)
}
