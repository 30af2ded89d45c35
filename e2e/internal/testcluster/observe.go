//go:build unix

package testcluster

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// client uses no proxy, and keeps no connection to a node that may be killed.
var client = &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

func get(address, path string) (string, error) {
	response, err := client.Get("http://" + address + path)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%d %s", response.StatusCode, strings.TrimSpace(string(body)))
	}
	return string(body), err
}

// Healthy asks /healthz.
func (n *Node) Healthy() error {
	_, err := get(n.HTTPAddr, "/healthz")
	return err
}

// Ready asks /readyz.
func (n *Node) Ready() error {
	_, err := get(n.HTTPAddr, "/readyz")
	return err
}

// DiskBytes is the size of the files in the data folder.
func (n *Node) DiskBytes() (total int64) {
	n.t.Helper()
	must(n.t, filepath.Walk(n.DataDir, func(_ string, info fs.FileInfo, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil // the node has just deleted it
		}
		if err == nil {
			total += info.Size()
		}
		return err
	}))
	return total
}

// HeapBytes is the live heap after a collection. Unlike resident memory, it is the same under the race detector.
func (n *Node) HeapBytes() int64 {
	n.t.Helper()
	profile, err := get(n.DebugAddr, "/debug/pprof/heap?gc=1&debug=1")
	must(n.t, err)
	return n.numberAfter("\n# HeapAlloc =", profile)
}

// ResidentBytes is the resident memory without the page cache. It needs Linux.
func (n *Node) ResidentBytes() int64 {
	n.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", n.cmd.Process.Pid))
	must(n.t, err)
	return n.numberAfter("\nRssAnon:", string(status)) << 10
}

func (n *Node) numberAfter(label, text string) int64 {
	n.t.Helper()
	_, rest, _ := strings.Cut(text, label)
	var number int64
	_, err := fmt.Sscan(rest, &number)
	must(n.t, err)
	return number
}

// QueueReplicas counts the Raft groups that the node runs, leaving out the
// metadata group. Each has one goroutine that applies its log.
func (n *Node) QueueReplicas() int {
	n.t.Helper()
	stacks, err := get(n.DebugAddr, "/debug/pprof/goroutine?debug=2")
	must(n.t, err)
	return strings.Count(stacks, "raft.(*Raft).runFSM(") - 1
}
