//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"
)

// secondSiteOffset is how far the ports of a second cluster are from those of the first.
const secondSiteOffset = 10

// nearShovel has each broker's own shovel, with its default settings, carry a backlog between quorum queues of two clusters.
func nearShovel(c *cluster) []figure {
	other := c.startSecondSite()
	rate, cpu := shovel(c, other, "near", other.urls[0])
	return []figure{
		{"messages/s", rate, higher, lead(5)},
		{"CPU µs/message, both clusters", cpu.Seconds() * 1e6, lower, target{}},
	}
}

// farShovel does the same on bare loopback, and then with a round trip of 40 ms between the clusters.
func farShovel(c *cluster) []figure {
	other, line := c.startSecondSite(), newProxy(40*time.Millisecond)
	defer line.close()
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	c.must(err)
	line.closeAtEnd(listener.Close)
	line.tasks.Go(func() { line.accept(listener, addressOf("127.0.0.1", other.broker.clientPort+other.offset)) })
	distant, err := url.Parse(other.urls[0])
	c.must(err)
	distant.Host = listener.Addr().String()

	near, _ := shovel(c, other, "near", other.urls[0])
	far, _ := shovel(c, other, "far", distant.String())
	return []figure{
		{"messages/s at a round trip of 40 ms", far, higher, target{}},
		{"share of its rate on loopback", far / near, higher, limit(0.5)},
	}
}

// startSecondSite starts another cluster of the same broker. Stopping either stops both.
func (c *cluster) startSecondSite() *cluster {
	other := &cluster{broker: c.broker, offset: c.offset + secondSiteOffset}
	c.must(c.broker.checkPortsFree(other.offset))
	dir, err := os.MkdirTemp("", "yardstick-")
	c.must(err)
	stopFirst := c.stop
	c.stop = sync.OnceFunc(func() {
		_ = other.script("down", dir).Run()
		_ = os.RemoveAll(dir)
		stopFirst()
	})
	other.dir, other.stop = dir, c.stop
	other.up()
	return other
}

// shovel fills a queue, and times a shovel from its first arrival to its last. It returns the messages a second, and the CPU time for each.
func shovel(from, to *cluster, queue, destination string) (rate float64, cpu time.Duration) {
	count, arrivals := *backlogN/4, to.channel(0)
	from.must(declareQuorum(from.channel(0), queue))
	from.must(declareQuorum(arrivals, queue))
	l := &load{cluster: from, size: 1024}
	l.fill(count, queue)
	time.Sleep(time.Second)

	cpu = -from.cpu() - to.cpu()
	destination = strings.TrimSuffix(destination, "/") // which RabbitMQ's shovel takes for a vhost with no name
	from.putShovel(queue, map[string]string{"src-uri": "amqp://", "src-queue": queue, "dest-uri": destination, "dest-queue": queue})
	arrived := 0
	awaitArrivals := func(least int) {
		from.await("the shovel", 10*time.Minute, func() bool {
			time.Sleep(15 * time.Millisecond)
			state, err := arrivals.QueueDeclarePassive(queue, true, false, false, false, nil)
			from.must(err)
			arrived = state.Messages
			return arrived >= least
		})
	}
	awaitArrivals(1)
	first, began := arrived, time.Now()
	awaitArrivals(count)
	rate = float64(count-first) / time.Since(began).Seconds()
	cpu += from.cpu() + to.cpu()

	l.cluster = to
	l.stopped.Store(false)
	l.consume(0, 2000, queue)
	l.verify(1)
	return rate, cpu / time.Duration(count)
}

func (c *cluster) putShovel(name string, value map[string]string) {
	body, err := json.Marshal(map[string]map[string]string{"value": value})
	c.must(err)
	address := fmt.Sprintf("http://guest:guest@%s/api/parameters/shovel/%%2F/%s", addressOf("127.0.0.1", c.broker.httpPort+c.offset), name)
	request, err := http.NewRequest(http.MethodPut, address, bytes.NewReader(body))
	c.must(err)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	c.must(err)
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		c.must(fmt.Errorf("the shovel was refused: %s", response.Status))
	}
}
