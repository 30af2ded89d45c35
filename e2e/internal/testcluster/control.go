//go:build unix

package testcluster

import (
	"encoding/json"
	"syscall"
)

// UseBinary runs an existing binary from now on, in place of Main.
func UseBinary(path string) { binary = func() (string, error) { return path, nil } }

// Binary returns the path of the binary, which is built if need be.
func Binary() (string, error) { return binary() }

// Pid is the process's ID.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Signal sends s and waits for nothing.
func (p *Process) Signal(s syscall.Signal) { p.signal(s) }

// A Replica is a node's own account of its copy of a queue.
type Replica struct {
	ID             uint64
	Queue          string
	Replicas       int
	Leading        bool
	CaughtUp       bool `json:"caught_up"`
	Ready, Unacked int
	State          string // a digest
}

// Replicas lists the node's copies of durable queues.
func (n *Node) Replicas() (replicas []Replica, err error) {
	text, err := get(n.DebugAddr, "/debug/replicas")
	if err == nil {
		err = json.Unmarshal([]byte(text), &replicas)
	}
	return replicas, err
}

// Stacks lists the node's goroutines.
func (n *Node) Stacks() (string, error) { return get(n.DebugAddr, "/debug/pprof/goroutine?debug=1") }
