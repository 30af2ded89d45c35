//go:build linux

package main

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/disk"
)

// What workloads ask of a cluster beside AMQP. Only Warren is asked by HTTP.

func (c *cluster) http(node int, method, path string, body []byte) string {
	url := fmt.Sprintf("http://guest:guest@127.0.0.1:%d%s", 15672+*portOffset+node, path)
	request, err := http.NewRequest(method, url, bytes.NewReader(body))
	c.must(err)
	response, err := http.DefaultClient.Do(request)
	c.must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	c.must(err)
	if response.StatusCode >= http.StatusBadRequest {
		c.must(fmt.Errorf("%s %s: %s: %s", method, path, response.Status, text))
	}
	return string(text)
}

// elections counts the times that any queue has got a leader.
func (c *cluster) elections() (sum float64) {
	for node := range nodes {
		sum += c.numberAfter("warren_elections_won_total ", c.http(node, http.MethodGet, "/metrics", nil))
	}
	return sum
}

// numberAfter reads the number that follows label at the start of a line.
func (c *cluster) numberAfter(label, text string) (n float64) {
	_, rest, _ := strings.Cut("\n"+text, "\n"+label)
	_, err := fmt.Sscan(rest, &n)
	c.must(err)
	return n
}

func (c *cluster) importBindings(exchange, queue string, keys []string) {
	var bindings []map[string]string
	for _, key := range keys {
		bindings = append(bindings, map[string]string{"source": exchange, "destination": queue, "destination_type": "queue", "routing_key": key})
	}
	body, err := json.Marshal(map[string][]map[string]string{"bindings": bindings})
	c.must(err)
	c.http(0, http.MethodPost, "/api/definitions/%2F", body)
}

// uncache has the kernel forget the nodes' logs.
func (c *cluster) uncache() {
	paths, err := filepath.Glob(filepath.Join(c.dir, "*", "data", "log", "*"))
	c.must(err)
	for _, path := range paths {
		if file, err := disk.OS.Open(path); err == nil { // or its node has just freed it
			file.Uncache()
			c.must(file.Close())
		}
	}
}

// leastWritten is the bytes a second that the node which writes least sends to the disk, over a while.
func (c *cluster) leastWritten(while time.Duration) float64 {
	written := make([]float64, nodes)
	for node := range written {
		written[node] = -c.procOf(node, "io", "write_bytes:")
	}
	time.Sleep(while)
	for node := range written {
		written[node] += c.procOf(node, "io", "write_bytes:")
	}
	return slices.Min(written) / while.Seconds()
}

// diskSpeed is the bytes a second that the disk takes from one writer for each node. Like a log,
// each overwrites a file again and again, and syncs after every few MiB.
func (c *cluster) diskSpeed() float64 {
	const chunkBytes, fileBytes, totalBytes = 4 * mib, 64 * mib, 512 * mib
	chunk := make([]byte, chunkBytes)
	_, _ = rand.Read(chunk) // it never fails
	began := time.Now()
	var writers sync.WaitGroup
	for node := range nodes {
		writers.Go(func() {
			file, err := disk.OS.Create(filepath.Join(c.dir, "probe"+strconv.Itoa(node)))
			c.must(err)
			defer file.Close()
			for written := int64(0); written < totalBytes; written += chunkBytes {
				_, err := file.WriteAt(chunk, written%fileBytes)
				c.must(err)
				c.must(file.Sync())
			}
		})
	}
	writers.Wait()
	return nodes * totalBytes / time.Since(began).Seconds()
}

// traffic is the bytes that the nodes have sent to the disk, and the bytes that have crossed loopback. The second
// counts all programs on the machine.
func (c *cluster) traffic() (written, sent float64) {
	text, err := os.ReadFile("/sys/class/net/lo/statistics/tx_bytes")
	c.must(err)
	return c.proc("io", "write_bytes:"), c.numberAfter("", string(text))
}
