//go:build links && unix

package links

import (
	"context"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/warrenmq/warren/internal/work"
)

// A proxy is the network between two sites.
type proxy struct {
	// addresses lead to the targets, in their order.
	addresses []string

	tasks  sync.WaitGroup
	isCut  atomic.Bool
	healed work.Signal
	// replacer, if set, rewrites each read. It must keep lengths.
	replacer atomic.Pointer[strings.Replacer]

	mu       sync.Mutex
	lasting  context.Context // of the connections made since the last reset
	resetAll context.CancelFunc
}

func newProxy(t *testing.T, targets ...string) *proxy {
	t.Helper()
	p := &proxy{}
	p.lasting, p.resetAll = context.WithCancel(t.Context())
	t.Cleanup(p.tasks.Wait)
	for _, target := range targets {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		context.AfterFunc(t.Context(), func() { _ = listener.Close() })
		p.addresses = append(p.addresses, listener.Addr().String())
		p.tasks.Go(func() { p.accept(listener, target) })
	}
	return p
}

// cut holds up all bytes and tells neither side, as a dead line does.
func (p *proxy) cut() { p.isCut.Store(true) }

// heal lets what the cut has held up arrive late.
func (p *proxy) heal() {
	p.isCut.Store(false)
	p.healed.Notify()
}

// reset closes every connection, and loses what was on its way.
func (p *proxy) reset(t *testing.T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.resetAll()
	p.lasting, p.resetAll = context.WithCancel(t.Context())
}

func (p *proxy) accept(listener net.Listener, target string) {
	for {
		caller, err := listener.Accept()
		if err != nil {
			return
		}
		p.tasks.Go(func() { p.connect(caller, target) })
	}
}

func (p *proxy) connect(caller net.Conn, target string) {
	defer caller.Close()
	p.mu.Lock()
	ctx, cancel := context.WithCancel(p.lasting)
	p.mu.Unlock()
	defer cancel()
	if !p.awaitPassage(ctx) {
		return
	}
	callee, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer callee.Close()
	p.tasks.Go(func() { defer cancel(); p.copy(ctx, callee, caller) })
	p.tasks.Go(func() { defer cancel(); p.copy(ctx, caller, callee) })
	<-ctx.Done()
}

// copy holds up the end of the stream like its bytes, so a death behind a cut goes unseen.
func (p *proxy) copy(ctx context.Context, sink, source net.Conn) {
	buffer := make([]byte, 64<<10)
	for {
		size, err := source.Read(buffer)
		if !p.awaitPassage(ctx) || err != nil {
			return
		}
		if replacer := p.replacer.Load(); replacer != nil {
			copy(buffer, replacer.Replace(string(buffer[:size])))
		}
		if _, err := sink.Write(buffer[:size]); err != nil {
			return
		}
	}
}

// awaitPassage waits while the line is cut, and reports whether the connection still stands.
func (p *proxy) awaitPassage(ctx context.Context) bool {
	return p.healed.Await(ctx, func() bool { return !p.isCut.Load() }) == nil && ctx.Err() == nil
}
