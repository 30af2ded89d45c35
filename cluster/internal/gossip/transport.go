package gossip

import (
	"context"
	"log"
	"net"
	"net/netip"
	"sync"

	"github.com/hashicorp/memberlist"

	"github.com/warrenmq/warren/internal/connlimit"
)

// freePortTries is how often to ask for a free port: one that is free for TCP may be taken for UDP.
const freePortTries = 10

// A transport is memberlist's own, with a bound on the TCP connections that it accepts.
type transport struct {
	*memberlist.NetTransport
	streams  chan net.Conn
	stop     func()
	relaying sync.WaitGroup
}

func listen(bind netip.AddrPort, maxConnections int, logger *log.Logger) (*transport, error) {
	config := &memberlist.NetTransportConfig{BindAddrs: []string{bind.Addr().String()}, BindPort: int(bind.Port()), Logger: logger}
	inner, err := memberlist.NewNetTransport(config)
	for try := 1; err != nil && bind.Port() == 0 && try < freePortTries; try++ {
		inner, err = memberlist.NewNetTransport(config)
	}
	if err != nil {
		return nil, err
	}

	t := &transport{NetTransport: inner, streams: make(chan net.Conn)}
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	t.stop = sync.OnceFunc(func() {
		cancel()
		_ = inner.Shutdown() // it never fails. It waits until the relay has taken the last connection
		close(stopped)
	})
	limiter := connlimit.New(maxConnections)
	t.relaying.Go(func() {
		for {
			select {
			case accepted := <-inner.StreamCh():
				t.relay(ctx, limiter, accepted)
			case <-stopped:
				return
			}
		}
	})
	return t, nil
}

// relay holds up the accepting of further connections until there is room for this one.
func (t *transport) relay(ctx context.Context, limiter *connlimit.Limiter, accepted net.Conn) {
	conn, err := limiter.Admit(ctx, accepted)
	if err != nil {
		return
	}
	select {
	case t.streams <- conn:
	case <-ctx.Done():
		_ = conn.Close()
	}
}

func (t *transport) StreamCh() <-chan net.Conn { return t.streams }

func (t *transport) Shutdown() error {
	t.stop()
	t.relaying.Wait()
	return nil
}
