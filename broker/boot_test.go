package broker_test

import (
	"context"
	"errors"
	"math"
	"path/filepath"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
)

const testTimeout = time.Minute

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never true: %s", what)
		}
	}
}

func awaitReady(t *testing.T, b *broker.Broker) error {
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	defer cancel()
	return b.AwaitReady(ctx)
}

func ready(t *testing.T, config broker.Config) *broker.Broker {
	t.Helper()
	b := start(t, config)
	must(t, awaitReady(t, b))
	return b
}

func logIn(b *broker.Broker, login, vhost string) (*amqp.Channel, error) {
	conn, err := amqp.Dial("amqp://" + login + "@" + b.AMQPAddr() + "/" + vhost)
	if err != nil {
		return nil, err
	}
	return conn.Channel()
}

func expectRefusal(t *testing.T, b *broker.Broker, login string) {
	t.Helper()
	if _, err := logIn(b, login, ""); !errors.Is(err, amqp.ErrCredentials) {
		t.Errorf("%s: got %v", login, err)
	}
}

func TestOnlyANewClusterIsSeeded(t *testing.T) {
	t.Parallel()
	config := broker.Config{DataDir: t.TempDir(), DefaultUser: "admin", DefaultPassword: "first", DefaultVhost: "shop"}
	b := start(t, config)
	if _, err := logIn(b, "guest:guest", ""); err == nil {
		t.Error("guest got in ahead of the seeding")
	}
	must(t, awaitReady(t, b))
	ch, err := logIn(b, "admin:first", "shop")
	must(t, err)
	_, err = ch.QueueDeclare("q", true, false, false, false, nil)
	must(t, err)
	must(t, b.Close())

	config.DefaultPassword = "second"
	b = ready(t, config)
	expectRefusal(t, b, "admin:second")
	expectRefusal(t, b, "guest:guest")
	_, err = logIn(b, "admin:first", "shop")
	must(t, err)
}

const shopDefinitions = `{
  "users": [{"name": "app", "password": "secret", "tags": ""}],
  "vhosts": [{"name": "shop"}],
  "permissions": [{"user": "app", "vhost": "shop", "configure": "", "write": "", "read": ".*"}],
  "policies": [{"vhost": "shop", "name": "ha", "pattern": ".*", "definition": {"ha-mode": "all"}}],
  "queues": [{"vhost": "shop", "name": "orders", "durable": true, "auto_delete": false, "arguments": {"x-max-length": 10}}]
}`

func TestDefinitionsAreInPlaceBeforeTheFirstClient(t *testing.T) {
	t.Parallel()
	config := broker.Config{DataDir: t.TempDir(), DefinitionsFile: filepath.Join(t.TempDir(), "shop.json"), Logger: quiet}
	save(t, config.DefinitionsFile, asOnWindows(t, []byte(shopDefinitions)))
	for range 2 { // a restart imports them again
		b := start(t, config)
		var ch *amqp.Channel
		eventually(t, "a client gets in", func() bool {
			var err error
			if ch, err = logIn(b, "app:secret", "shop"); errors.Is(err, amqp.ErrCredentials) {
				t.Fatal("an early client was told that its password is wrong")
			}
			return err == nil
		})
		_, err := ch.Consume("orders", "", false, false, false, false, nil)
		must(t, err)
		expectRefusal(t, b, "guest:guest")
		must(t, b.Close())
	}

	save(t, config.DefinitionsFile, []byte(strings.Replace(shopDefinitions, "10", `"ten"`, 1)))
	b := start(t, config)
	if err := awaitReady(t, b); err == nil || !strings.Contains(err.Error(), "shop.json") || !strings.Contains(err.Error(), "orders") {
		t.Errorf("with an invalid value: %v", err)
	}
	save(t, config.DefinitionsFile, []byte(strings.Replace(shopDefinitions, `"shop"}]`, `"shop"]`, 1)))
	if _, err := broker.Start(config); err == nil || !strings.Contains(err.Error(), "shop.json") || !strings.Contains(err.Error(), "line 3") {
		t.Errorf("with broken JSON: %v", err)
	}
}

func TestRealAlarmsBlockAStockClient(t *testing.T) {
	t.Parallel()
	b := ready(t, broker.Config{DataDir: t.TempDir(), DiskFreeLimitBytes: math.MaxInt64, MemoryLimitBytes: 1})
	conn, err := amqp.Dial("amqp://" + b.AMQPAddr())
	must(t, err)
	notices := conn.NotifyBlocked(make(chan amqp.Blocking, 1))
	ch, err := conn.Channel()
	must(t, err)
	must(t, ch.Publish("", "q", false, false, amqp.Publishing{}))
	select {
	case notice := <-notices:
		if want := (amqp.Blocking{Active: true, Reason: "low on disk & memory"}); notice != want {
			t.Errorf("got %+v", notice)
		}
	case <-time.After(testTimeout):
		t.Fatal("the publisher was not blocked")
	}
}
