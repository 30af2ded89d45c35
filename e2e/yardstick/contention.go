//go:build linux

package main

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"time"
)

// largeBodies compares what Warren carries with what the disk takes, while small messages flow on another
// queue with the same leader.
func largeBodies(size int) []contrast {
	return measure(warren, 0, func(c *cluster) []contrast {
		disk, queues := c.diskSpeed(), c.declare(nodes+1)
		large, small := &load{cluster: c, size: size}, &load{cluster: c, size: 1024, timed: true}
		small.consume(2, 100, queues[nodes])
		small.publish(source{node: 1, keys: queues[nodes:], window: 1000, every: 10 * time.Millisecond})
		time.Sleep(warmUp)
		elections, alone := c.elections(), small.transfers.ms(0.99)

		window := max(2, 8*mib/size)
		large.consume(2, 2*window, queues[0])
		large.publish(source{node: 1, keys: queues[:1], window: window})
		time.Sleep(warmUp)
		small.transfers.reset()
		var written float64
		rate := float64(size) * large.rate(func() { written = c.leastWritten(*duration) })
		beside := small.transfers.ms(0.99)
		large.verify(1)
		small.verify(1)
		return []contrast{
			// A majority confirms, so deliveries alone would not show a third copy that falls behind.
			{"MiB/s, three copies of each", disk / nodes / mib, min(rate, written) / mib, bound{}},
			{"small messages' delivery p99 ms", alone, beside, atMost(1000)},
			{"elections", 0, c.elections() - elections, atMost(0)},
		}
	})
}

// backlogMessages take seconds to drain or to copy, and far exceed a node's cache.
const backlogMessages = 1_000_000

// busyQueue starts a load that takes all it can get, and returns its rate while it has the cluster to itself.
func busyQueue(c *cluster, queue string) (l *load, alone float64) {
	l = &load{cluster: c, size: 1024}
	l.consume(1, 2000, queue)
	l.publish(source{node: 1, keys: []string{queue}, window: 2000})
	time.Sleep(warmUp)
	return l, l.rate(func() { time.Sleep(*duration) })
}

func coldDrain() []contrast {
	return measure(warren, 0, func(c *cluster) []contrast {
		backlog, queues := &load{cluster: c, size: 1024}, c.declare(nodes+1)
		backlog.fill(backlogMessages, queues[0])
		busy, alone := busyQueue(c, queues[nodes])
		c.uncache()
		began := time.Now()
		beside := busy.rate(func() {
			backlog.consume(2, 2000, queues[0])
			backlog.verify(1)
		})
		drain := backlogMessages / time.Since(began).Seconds()
		busy.verify(1)
		return []contrast{{"busy queue's deliveries/s", alone, beside, keeps(0.5)}, {"backlog's deliveries/s", 0, drain, bound{}}}
	})
}

// catchUp wipes a node that the busy queue's clients do not use. It is ready when it has all copies again.
func catchUp() []contrast {
	return measure(warren, 0, func(c *cluster) []contrast {
		queues := c.declare(nodes + 1)
		(&load{cluster: c, size: 1024}).fill(backlogMessages, queues[0])
		busy, alone := busyQueue(c, queues[nodes])
		const wiped = 2
		c.signal(wiped, syscall.SIGKILL)
		time.Sleep(time.Second)
		c.must(os.RemoveAll(filepath.Join(c.dir, strconv.Itoa(wiped), "data")))
		time.Sleep(settleTime) // until its old self may be replaced, the busy queue has only two copies to make
		began := time.Now()
		beside := busy.rate(func() { c.run("start", c.dir, strconv.Itoa(wiped)) })
		took := time.Since(began)
		busy.verify(1)
		return []contrast{{"busy queue's deliveries/s", alone, beside, keeps(0.5)}, {"s until ready", 0, took.Seconds(), bound{}}}
	})
}

func busyMachine() []contrast {
	return measure(warren, 0, func(c *cluster) []contrast {
		l := loadManyQueues(c)
		time.Sleep(warmUp)
		elections, alone := c.elections(), l.rate(func() { time.Sleep(*duration) })
		beside := l.rate(func() { occupyCores(10 * time.Minute) })
		l.verify(1)
		return []contrast{{"deliveries/s", alone, beside, bound{}}, {"elections", 0, c.elections() - elections, atMost(0)}}
	})
}

// occupyCores spins on as many threads as there are cores, beside those that the load needs.
func occupyCores(d time.Duration) {
	cores := runtime.NumCPU()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2 * cores))
	ctx, cancel := context.WithTimeout(context.Background(), d)
	defer cancel()
	var spinners sync.WaitGroup
	for range cores {
		spinners.Go(func() {
			for ctx.Err() == nil {
			}
		})
	}
	spinners.Wait()
}
