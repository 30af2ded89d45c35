//go:build linux

package network

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"time"
)

// chunkBytes is how much passes at a time, so a slow link is also a narrow one.
const chunkBytes = 128 << 10

type connection struct {
	dialled Link
	cancel  context.CancelFunc
}

func (n *Network) accept(listener *net.TCPListener, to int, target netip.AddrPort) {
	for {
		caller, err := listener.AcceptTCP()
		if err != nil {
			return
		}
		n.tasks.Go(func() { n.proxy(caller, to, target) })
	}
}

func (n *Network) proxy(caller *net.TCPConn, to int, target netip.AddrPort) {
	defer caller.Close()
	n.mu.Lock()
	pids := slices.Clone(n.pids)
	n.mu.Unlock()
	from := dialler(caller, pids)
	if from < 0 {
		return // it has hung up or died already
	}
	ctx, cancel := context.WithCancel(n.ctx)
	defer cancel()
	dialled := Link{from, to}
	defer n.track(&connection{dialled, cancel})()

	if !n.pass(ctx, dialled, dialled) || !n.pass(ctx, dialled, dialled.Reverse()) {
		return
	}
	callee, err := net.DialTCP("tcp4", nil, net.TCPAddrFromAddrPort(target))
	if err != nil {
		return
	}
	defer callee.Close()
	n.tasks.Go(func() { defer cancel(); n.pump(ctx, dialled, dialled, caller, callee) })
	n.tasks.Go(func() { defer cancel(); n.pump(ctx, dialled, dialled.Reverse(), callee, caller) })
	<-ctx.Done()
}

func (n *Network) track(c *connection) (untrack func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.connections[c] = true
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.connections, c)
	}
}

// pump copies one way. The end of the stream is held up like its bytes: a death behind a cut goes unseen.
func (n *Network) pump(ctx context.Context, dialled, way Link, source, sink *net.TCPConn) {
	buffer := make([]byte, chunkBytes)
	for {
		size, err := source.Read(buffer)
		time.Sleep(n.distance)
		if !n.pass(ctx, dialled, way) || err != nil {
			return
		}
		if _, err := sink.Write(buffer[:size]); err != nil {
			n.pass(ctx, dialled, way.Reverse())
			return
		}
	}
}

// pass waits for as long as the trouble holds up what goes one way, and reports whether the connection still stands.
func (n *Network) pass(ctx context.Context, dialled, way Link) bool {
	for ctx.Err() == nil {
		trouble, changed := n.present()
		if !trouble.affects(dialled, way) {
			return ctx.Err() == nil
		}
		var delayed <-chan time.Time
		if trouble.Delay > 0 {
			delayed = time.After(trouble.Delay)
		}
		select {
		case <-delayed:
			return true
		case <-changed:
		case <-ctx.Done():
		}
	}
	return false
}
