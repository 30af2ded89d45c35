//go:build unix

package amqp_test

import (
	"testing"

	. "github.com/warrenmq/warren/e2e/internal/harness"
)

func TestFeatureTx(t *testing.T) {
	e := New(t)
	e.Both("publishes wait for the commit", func(e *Env) {
		ch := e.Chan(0)
		q := ch.Queue(nil)
		tx := e.Chan(1)
		e.Must(tx.Tx())
		e.Must(tx.Publish("", q, false, false, Text("rolled back")))
		e.Must(tx.TxRollback())
		e.Must(tx.Publish("", q, false, false, Text("1")))
		e.Must(tx.Publish("", q, false, false, Text("2")))
		ch.StaysEmpty(q)
		e.Must(tx.TxCommit())
		e.Must(tx.Publish("", q, false, false, Text("never committed")))
		e.Must(tx.Close())
		ch.Holds(q, "1", "2")
	})
	e.Both("a rolled-back ack leaves the message unacknowledged", func(e *Env) {
		ch := e.Chan(0)
		q := ch.Queue(nil)
		ch.Pub("", q, "1", "2")
		tx := e.Chan(1)
		e.Must(tx.Tx())
		first, second := tx.Take(q), tx.Take(q)
		e.Must(second.Ack(true))
		e.Must(tx.TxRollback())
		ch.StaysEmpty(q)
		e.Must(first.Ack(false))
		e.Must(tx.TxCommit())
		e.Must(tx.Close())
		ch.Holds(q, "2")
	})
	e.Case("commit and rollback need tx.select", func(e *Env) {
		ch := e.Chan(0)
		ch.Fails(ch.TxCommit(), 406, "not transactional")
		ch = ch.Conn.Chan()
		ch.Fails(ch.TxRollback(), 406, "not transactional")
	})
	e.Case("excludes confirm mode", func(e *Env) {
		ch := e.Chan(0)
		e.Must(ch.Tx())
		ch.Fails(ch.Confirm(false), 406, "tx to confirm")
		ch = ch.Conn.Chan()
		e.Must(ch.Confirm(false))
		ch.Fails(ch.Tx(), 406, "confirm to tx")
	})
}
