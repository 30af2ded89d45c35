//go:build linux

package network

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pair returns both ends of a connection that node 0, which is this process, has dialled to node 1.
func pair(t *testing.T) (n *Network, caller, callee net.Conn) {
	var listeners [4]*net.TCPListener
	for i := range listeners {
		listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		check(t, err)
		t.Cleanup(func() { _ = listener.Close() })
		listeners[i] = listener
	}
	node := func(i int) Node {
		return Node{listeners[2*i].Addr().(*net.TCPAddr).AddrPort(), listeners[2*i+1].Addr().(*net.TCPAddr).AddrPort()}
	}
	n, err := New([]Node{node(0), node(1)}, 0)
	check(t, err)
	t.Cleanup(n.Close)
	n.Launch(0, os.Getpid)
	caller, err = net.Dial("tcp", Outside(node(1).RPC).String())
	check(t, err)
	check(t, listeners[2].SetDeadline(time.Now().Add(time.Minute)))
	callee, err = listeners[2].Accept()
	check(t, err)
	t.Cleanup(func() { _, _ = caller.Close(), callee.Close() })
	return n, caller, callee
}

func send(t *testing.T, c net.Conn) {
	_, err := c.Write([]byte{1})
	check(t, err)
}

// expect reads a byte. To see that none comes, a short wait is enough.
func expect(t *testing.T, c net.Conn, want error) {
	t.Helper()
	wait := time.Minute
	if errors.Is(want, os.ErrDeadlineExceeded) {
		wait = 100 * time.Millisecond
	}
	check(t, c.SetReadDeadline(time.Now().Add(wait)))
	if _, err := c.Read([]byte{0}); !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func TestCutHoldsOneWayUntilMended(t *testing.T) {
	n, caller, callee := pair(t)
	n.Set(Trouble{Links: []Link{{0, 1}}})
	send(t, caller)
	send(t, callee)
	expect(t, caller, nil)
	expect(t, callee, os.ErrDeadlineExceeded)
	n.Set(Trouble{})
	expect(t, callee, nil)
}

func TestFirewallGoesByWhoDialled(t *testing.T) {
	n, caller, callee := pair(t)
	n.Set(Trouble{Links: []Link{{1, 0}}, Firewall: true})
	send(t, callee)
	expect(t, caller, nil)
	n.Set(Trouble{Links: []Link{{0, 1}}, Firewall: true})
	send(t, callee)
	expect(t, caller, os.ErrDeadlineExceeded)
}

func TestSeverLosesWhatWasHeld(t *testing.T) {
	n, caller, callee := pair(t)
	n.Set(Trouble{Links: []Link{{0, 1}}})
	send(t, caller)
	n.Sever()
	n.Set(Trouble{})
	expect(t, callee, io.EOF)
}

func TestSlowLinkDelays(t *testing.T) {
	n, caller, callee := pair(t)
	const delay = 50 * time.Millisecond
	n.Set(Trouble{Links: []Link{{0, 1}}, Delay: delay})
	start := time.Now()
	send(t, caller)
	expect(t, callee, nil)
	if time.Since(start) < delay {
		t.Errorf("the byte took only %v", time.Since(start))
	}
}
