//go:build unix

package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

func TestBackupUnderLoadRestoresIntoAnEmptyCluster(t *testing.T) {
	t.Parallel()
	e, old := own(t)
	sh, ch := newShell(t), e.Chan(0)
	from := " --data-dir " + old.Nodes[1].DataDir
	sh.exits(0, "warren ctl add_user app s3cret"+from+"; warren ctl set_permissions app '.*' '.*' '.*'"+from)

	odd, due := ch.NamedQueue("订单 /%.. \"held\"", nil), time.Now().Add(time.Hour)
	e.Must(ch.QueueBind(odd, "order.#", "amq.topic", false, nil))
	ch.Pub("amq.topic", "order.paid", "unacked", "ready")
	e.True(ch.Offer("", odd, false, deliverAt(due)), "the delayed message was nacked")
	e.Chan(2).Prefetch(1).Sub(odd, nil).Gets("unacked")

	growing, passing := newFlow(e, ch.Queue(nil), kib), newFlow(e, ch.Queue(nil), kib)
	growing.fill(ch, 6000) // more than one request's worth
	growing.publish(e.Chan(2), 20_000)
	passing.consume(e.Chan(1))
	passing.publish(e.Chan(0), 1<<30)
	passing.advance(100)
	confirmedBefore := growing.confirmed.Load()
	sh.exits(0, "warren backup all.zip"+from)
	growing.limit.Store(0)
	passing.stop()
	growing.awaitConfirms()
	old.Nodes[0].Kill()

	fresh := testcluster.Start(t, 1)
	to := " --url http://guest:interim@" + fresh.Nodes[0].HTTPAddr
	sh.exits(0, "warren ctl change_password guest interim --data-dir "+fresh.Nodes[0].DataDir)
	whole, err := os.ReadFile(filepath.Join(sh.dir, "all.zip"))
	e.Must(err)
	flipped := append([]byte{}, whole...)
	flipped[len(flipped)/2] ^= 1
	for complaint, content := range map[string][]byte{"is cut off": whole[:len(whole)-100], "cannot be restored": flipped} {
		e.Must(os.WriteFile(filepath.Join(sh.dir, "bad.zip"), content, 0o600))
		said := sh.exits(65, "warren restore bad.zip"+to)
		e.True(strings.Contains(said, complaint), "want %q in %q", complaint, said)
	}
	sh.prints("warren ctl -s list_queues name"+to, "")

	sh.exits(0, "warren restore all.zip"+to)
	again := sh.exits(69, "warren restore all.zip"+to)
	e.True(strings.Contains(again, "holds messages already"), "a second restore said %q", again)

	sh.exits(0, "warren ctl change_password guest guest"+to) // the caller has kept its own
	e = On(t, fresh.URLs())
	e.Must(Err(e.DialAs(0, "app", "s3cret", "/")))
	ch = e.Chan(0)
	ch.Pub("amq.topic", "order.new", "later")
	got := ch.Prefetch(10).Sub(odd, nil).Gets("unacked", "ready", "later")
	e.Equal("flags and routes", fmt.Sprint(got[0].Redelivered, got[1].Redelivered, got[1].Exchange, got[1].RoutingKey), fmt.Sprint(true, false, "amq.topic", "order.paid"))
	delayed, err := ch.QueuePurge(odd, false)
	e.Must(err)
	e.Equal("delayed messages", delayed, 1)

	growing.e = e
	growing.consume(e.Chan(0))
	growing.await("all that was confirmed before the backup", func() bool { return growing.received.Load() >= confirmedBefore })
}

func TestBackupSavesTheRestWhenQueuesHaveStopped(t *testing.T) {
	t.Parallel()
	e, c := own(t)
	// Nothing is in the PATH but warren, and a pipe is copied to the data folder.
	sh, ch := newShell(t, "WARREN_DATA_DIR="+c.Nodes[0].DataDir), e.Chan(0)
	ch.Pub("", ch.NamedQueue("orders", nil), "1", "2")
	const stopped = 20
	doomed := e.Chan(2)
	for i := range stopped {
		doomed.Pub("", doomed.NamedQueue(fmt.Sprint("alone-", i), Table{"x-quorum-initial-group-size": 1}), "lost")
	}
	sh.exits(0, "warren backup - > all.zip")
	whole, err := os.ReadFile(filepath.Join(sh.dir, "all.zip"))
	e.Must(err)
	says := func(said string, texts ...string) {
		t.Helper()
		for _, text := range texts {
			e.True(strings.Contains(said, text), "want %q in %q", text, said)
		}
	}
	says(sh.exits(0, "warren backup - | warren restore - --queue orders --append"), "to standard output", "1 of 1 queues, 2 messages")
	says(sh.exits(65, "warren backup - --data-dir nowhere | warren restore -"), "standard input: it is empty")

	c.Nodes[2].Kill()
	says(sh.exits(3, "warren backup all.zip --force"), "1 of 21 queues, 4 messages", "all.zip was left as it is",
		"Missed queue 'alone-19' in vhost '/': it has no leader", "20 queues could not be read")
	kept, err := os.ReadFile(filepath.Join(sh.dir, "all.zip"))
	e.True(err == nil && bytes.Equal(kept, whole), "the whole backup has been replaced: %v", err)

	e.Must(Err(ch.QueueDelete("orders", false, false, false)))
	says(sh.exits(0, "warren restore - --queue orders < all.zip.incomplete"), "Created queue 'orders'")
	ch.Holds("orders", "1", "2", "1", "2")
	says(sh.exits(3, "warren restore all.zip.incomplete --dry-run"), "Missed queue 'alone-0'", "the backup is incomplete")
}
