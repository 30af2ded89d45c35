package admin_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
)

func TestLoginsAreCountedByProtocol(t *testing.T) {
	n := start(t, broker.Config{Name: "mq1"})
	connection, err := amqp.Dial("amqp://guest:guest@" + n.AMQPAddr())
	must(t, err)
	must(t, connection.Close())
	if _, err := amqp.Dial("amqp://guest:wrong@" + n.AMQPAddr()); err == nil {
		t.Fatal("a wrong password was accepted")
	}
	n.guest.do("GET /api/whoami", "").is(200)
	n.guest.do("GET /api/whoami", "").is(200)
	n.guest.as("guest", "wrong").do("GET /api/whoami", "").is(401)

	n.operator.do("GET /api/auth/attempts/mq1", "").is(200).
		has("0", `{"protocol":"amqp091","auth_attempts":2,"auth_attempts_failed":1,"auth_attempts_succeeded":1}`).
		has("1", `{"protocol":"http","auth_attempts":3,"auth_attempts_failed":1,"auth_attempts_succeeded":2}`)
	n.operator.do("GET /metrics", "").is(200).mentions(`rabbitmq_auth_attempts_failed_total{protocol="amqp091"} 1`)
	n.operator.do("GET /api/auth/attempts/absent", "").is(404)
}
