package ctl

import (
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func prepared(id, body string) amqp.Publishing {
	return amqp.Publishing{Headers: amqp.Table{"x-prepare": id, "x-check-queue": "checks"}, Body: []byte(body)}
}

func TestPreparedMessagesAreListedAndDecided(t *testing.T) {
	node := startNode(t)
	mustRun(t, "ctl add_user app s3cret", "ctl set_permissions app .* .* .*")
	guest, app := connect(t, node, "guest:guest"), connect(t, node, "app:s3cret")
	app.declare("q", nil)
	app.declare("other", nil)
	expectMatch(t, "ctl list_prepared", "^Listing 0 of 0 undecided IDs in vhost '/' ...\n$")
	app.send("", "q", prepared("\x1b[2J", "first"), prepared("7", "app's"))
	guest.send("", "other", prepared("7", "guest's"))

	expectMatch(t, "rabbitmqctl -s list_prepared id user queues", `^\\x1b\[2J\tapp\t\[q\]\n7\tapp\t\[q\]\n7\tguest\t\[other\]\n$`)
	expectMatch(t, "ctl list_prepared --user app --offset 1", `^Listing 1 of 2 .*\nid +user +queues +prepared .*\n7 +app +\[q\] +\d{4}-\S+ +0 +checks\n$`)
	expectMatch(t, "ctl -s list_prepared user --queue other", "^guest\n$")
	expectMatch(t, "ctl -s list_prepared --queue absent", "^exit 65: queue 'absent'")
	expectMatch(t, "ctl browse_queue q prepare_id prepare_user payload --state prepared", `0 parked and 2 prepared.\n.*\n\\x1b\[2J +app +first\n7 +app +app's\n$`)
	expectMatch(t, "ctl diagnose_queue q", `(?s)'checks' does not exist.*2 messages are prepared.*\nlist_prepared lists`)
	expectMatch(t, "ctl -q delete_queue q --if-empty", "^exit 69")

	expectMatch(t, "ctl commit_prepared \x1b[2J", `^Committed '\\x1b\[2J' of user 'app'.\n$`)
	expectMatch(t, "ctl commit_prepared \x1b[2J", "^exit 65: no user has the undecided ID")
	expectMatch(t, "ctl commit_prepared \x1b[2J --user app", "^Committed")
	expectMatch(t, "ctl rollback_prepared \x1b[2J --user app", "^exit 69: .*the first decision is final")
	expectMatch(t, "ctl commit_prepared 7", "^exit 64: the users 'app', 'guest' each have")
	expectMatch(t, "ctl commit_prepared 8 --user app", "^exit 65: .*has prepared nothing")

	remote := "ctl --url http://guest:guest@" + node.HTTPAddr()
	expectMatch(t, remote+" commit_prepared 7", "^Committed '7' of user 'guest'")
	expectMatch(t, remote+" commit_prepared 8", "^exit 65: .*--user")
	expectMatch(t, remote+" rollback_prepared 7 --user app", "^Rolled back '7' of user 'app'")
	app.holds("q", "first")
	app.holds("other", "guest's")
	expectMatch(t, "rabbitmqctl -s list_queues name messages_prepared prepared_committed prepared_rolled_back", "\nother\t0\t1\t0\nq\t0\t1\t1\n$")

	app.send("", "q", prepared("\xff", "binary"))
	expectMatch(t, "ctl -s list_prepared id", `^\\xff\n$`)
	mustRun(t, "ctl commit_prepared \xff")
	app.holds("q", "binary")

	var many []amqp.Publishing // more than a page
	for i := range 1002 {
		many = append(many, prepared("n"+strconv.Itoa(i), strconv.Itoa(i)))
	}
	app.send("", "q", many...)
	mustRun(t, "ctl commit_prepared n1001", "ctl commit_prepared n0")
	app.holds("q", "1001 0")
}
