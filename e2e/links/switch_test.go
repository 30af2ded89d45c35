//go:build links && unix

package links

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

func migrate(from, to *site, flags ...string) *testcluster.Process {
	args := []string{"migrate", "--from", from.apiURL(0), "--to", to.apiURL(0), "--vhost", from.Vhost, "--yes"}
	return testcluster.Command{Args: append(args, flags...)}.Start(from.T)
}

func TestLiveSwitchMovesAConsumerAndAPublisherWhileTheyRun(t *testing.T) {
	t.Parallel()
	rabbit := rabbitSite(t)
	warren := warrenSite(t, 3).inVhost(t, rabbit.Vhost)
	ch := rabbit.Chan(0)
	shop := ch.Exchange("topic", nil)
	orders, audit := ch.BoundQueue(shop, "order.*", nil), ch.BoundQueue(shop, "order.*", nil)
	refunds := ch.BoundQueue(shop, "refund.*", nil)
	rabbit.putPolicy("bounded", "queues", ".*", Table{"max-length": 1_000_000})
	ch.Send(shop, "refund.late", "refund", Msg{UserId: "guest", Headers: Table{"n": int32(7)}})

	oldPublisher, oldConsumer := rabbit.publish(shop, "order.placed", 0), rabbit.consume(orders)
	rabbit.awaitDeliveries(oldConsumer, 500)
	first := migrate(rabbit, warren, "--live", "--quiet-for", "3s")
	first.AwaitOutput("consumes " + orders)
	first.AwaitOutput("publishes")

	refund := warren.Chan(0).Sub(refunds, nil).Next()
	warren.Must(refund.Ack(false))
	warren.Equal("the message's way in", []string{refund.Exchange, refund.RoutingKey, refund.UserId}, []string{shop, "refund.late", "guest"})
	warren.Equal("its header", refund.Headers["n"], int32(7))

	// The links need no command to run.
	first.Signal(syscall.SIGINT)
	warren.Equal("the interrupted run's status", first.Wait(), 1)
	newConsumer := warren.consume(orders)
	oldConsumer.stop()
	warren.awaitDeliveries(newConsumer, 1000)

	second := migrate(rabbit, warren, "--live", "--quiet-for", "3s", "--messages-only")
	second.AwaitOutput("Still at the source")
	newPublisher := warren.publish(shop, "order.placed", 1_000_000_000)
	warren.awaitConfirms(newPublisher, 100)
	oldPublisher.stop()
	ch.Conn.Drop()
	warren.True(second.Wait() == 0, "the switch failed: %s%s", second.Stdout(), second.Stderr())
	newPublisher.stop()

	confirmed := slices.Concat(oldPublisher.confirmed(), newPublisher.confirmed())
	received := func() []int { return slices.Concat(oldConsumer.received(), newConsumer.received()) }
	warren.await("every order has been handled", func() bool { return len(missing(confirmed, received())) == 0 })
	auditor := warren.consume(audit)
	warren.await("the queue that had no consumer has moved too", func() bool { return len(missing(confirmed, auditor.received())) == 0 })
	warren.Equal("orders that came twice", repeats(received()), 0)
	warren.Equal("copies that came twice", repeats(auditor.received()), 0)

	var upstreams []Table
	warren.get(warren.path("parameters/federation-upstream"), &upstreams)
	warren.Equal("upstreams that are left", len(upstreams), 0)
	var queue struct{ Policy string }
	warren.get(warren.path("queues", orders), &queue)
	warren.Equal("the queue's policy", queue.Policy, "bounded")
	rabbit.Chan(0).WaitCounts(orders, 0, 0)
}

func TestLiveSwitchSaysWhenWarrenCannotReachTheSource(t *testing.T) {
	t.Parallel()
	rabbit, warren := rabbitSite(t), warrenSite(t, 1)
	rabbit.Chan(0).Queue(nil)
	run := migrate(rabbit, warren, "--live", "--from-link", "amqp://guest:not-the-password@"+rabbit.amqpAddresses[0])
	run.AwaitOutput("does not work")
	warren.True(!strings.Contains(run.Stdout()+run.Stderr(), "not-the-password"), "the output has the password: %s", run.Stdout())
}

func TestMigrateCarriesShovelsAndStartsNone(t *testing.T) {
	t.Parallel()
	rabbit := rabbitSite(t)
	warren := warrenSite(t, 1).inVhost(t, rabbit.Vhost)
	ch := rabbit.Chan(0)
	in, out := ch.Queue(nil), ch.Queue(nil)
	local := "amqp:///" + rabbit.Vhost
	rabbit.putParameter("shovel", "mover", Table{"src-uri": local, "src-queue": in, "dest-uri": local, "dest-queue": out})

	run := migrate(rabbit, warren, "--definitions-only")
	warren.True(run.Wait() == 0, "%s%s", run.Stdout(), run.Stderr())
	warren.True(strings.Contains(run.Stdout(), "start_link"), "the plan does not say how to start the shovel: %s", run.Stdout())
	here := warren.Chan(0)
	here.Pub("", in, "1")
	here.StaysEmpty(out)
	warren.ctl("start_link", "--all", "-p", warren.Vhost)
	here.Holds(out, "1")

	// RabbitMQ would start it at once, so it does not go there.
	rabbit.delete(rabbit.path("parameters/shovel", "mover"))
	back := migrate(warren, rabbit, "--definitions-only")
	warren.True(back.Wait() == 0 && strings.Contains(back.Stdout(), "mover"), "%s%s", back.Stdout(), back.Stderr())
	var shovels []Table
	rabbit.get(rabbit.path("parameters/shovel"), &shovels)
	warren.Equal("shovels in RabbitMQ", len(shovels), 0)
}
