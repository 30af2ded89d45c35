//go:build linux

package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

var smallDiskMiB = flag.Int("small-disk-mib", 0, "run the tests of TestSmallDisk on a disk of this size, in memory")

const freeBytes = "rabbitmq_disk_space_available_bytes"

// startOnSmallDisk starts a node in a mount namespace of its own, in which its data folder is a tmpfs.
func startOnSmallDisk(t *testing.T) (*Env, *testcluster.Node) {
	if *smallDiskMiB == 0 {
		t.Skip("needs -small-disk-mib")
	}
	node := testcluster.New(t, 1).Nodes[0]
	e := On(t, []string{node.URL()})
	binary, err := testcluster.Binary()
	e.Must(err)
	e.Must(os.Mkdir(node.DataDir, 0o700))
	node.Binary = filepath.Join(t.TempDir(), "warren")
	script := fmt.Sprintf("#!/bin/sh\nexec unshare -Urm sh -c 'mount -t tmpfs -o size=%dm,mode=700 disk %q && exec \"$0\" \"$@\"' %q \"$@\"\n", *smallDiskMiB, node.DataDir, binary)
	e.Must(os.WriteFile(node.Binary, []byte(script), 0o700))
	node.Start()
	return e, node
}

func TestSmallDiskRaisesNoAlarmForThePast(t *testing.T) {
	const size, burst = 16 * kib, 512
	e, node := startOnSmallDisk(t)
	in, out := e.Chan(0), e.Chan(0)
	q, count := in.Queue(Table{"x-retain": "24h"}), *smallDiskMiB*mib/size
	empty, least := node.Metric(freeBytes), node.Metric(freeBytes)
	passing := newFlow(e, q, size)
	run := func(what string, f *flow, count int) {
		began := time.Now()
		for range count / burst {
			f.publish(in, burst)
			f.await(what, func() bool {
				e.True(!strings.Contains(node.Stderr(), "alarm raised"), "%s has raised the alarm", what)
				return !f.publishing.Load() && passing.sent.Load()-passing.received.Load() <= burst // or a backlog would fill the disk
			})
			least = min(least, node.Metric(freeBytes))
		}
		t.Logf("%s: %.0f MiB/s, and at least %.0f MiB free", what, float64(count*size/mib)/time.Since(began).Seconds(), least/mib)
	}
	type counts struct {
		Retained int64 `json:"messages_retained"`
		GaveWay  int64 `json:"retained_gave_way"`
		Oldest   int64 `json:"oldest_retained_at"`
	}
	settled := func(total int64) (now counts) {
		e.Eventually("every message is retained or counted", func() bool {
			now = askNode[counts](e, node, "GET queues/%2F/"+q, "")
			return now.Retained+now.GaveWay == total
		})
		t.Logf("%d MiB are retained, and %d have given way", now.Retained*size/mib, now.GaveWay*size/mib)
		return now
	}

	passing.consume(out)
	run("filling the disk", passing, count)
	halfway := time.Now()
	run("filling it again", passing, count)
	passing.finish()
	left := settled(passing.sent.Load())
	e.True(left.Retained > 0, "nothing is retained")
	e.True(left.Oldest > halfway.UnixMilli(), "messages of the first half are still retained")

	run("a backlog", newFlow(e, in.Queue(nil), size), int(empty-512*mib)/size)
	e.True(settled(passing.sent.Load()).GaveWay > left.GaveWay, "nothing has given way to the backlog")
}

func TestSmallDiskGetsBackWhatExpiresInAnIdleQueue(t *testing.T) {
	e, node := startOnSmallDisk(t)
	in, empty := e.Chan(0), node.Metric(freeBytes)
	q := in.Queue(Table{"x-retain": "20s"})
	in.Pub("", q, "held")
	e.Chan(0).Prefetch(1).Sub(q, nil).Gets("held")
	newFlow(e, q, bulk).pass(in, e.Chan(0), 256*mib/bulk)
	ended := time.Now()
	e.True(empty-node.Metric(freeBytes) > 200*mib, "little was retained")
	node.Await("the space is free again", func() error {
		if used := empty - node.Metric(freeBytes); used > 2*segmentMiB*mib {
			return fmt.Errorf("%.0f MiB are in use", used/mib)
		}
		return nil
	})
	t.Logf("it took %v from the last ack", time.Since(ended).Round(time.Second))
}
