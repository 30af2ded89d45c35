package mesh

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/warrenmq/warren/cluster/internal/meshpb"
)

const (
	minRedialDelay = 20 * time.Millisecond
	maxRedialDelay = time.Second
	dialTimeout    = 5 * time.Second
)

var (
	errMoved      = errors.New("the peer has restarted or moved")
	errNoReceipt  = errors.New("the peer does not answer")
	errPeerTooOld = errors.New("the peer is below the cluster's feature level")
)

// keepLinked keeps one link to a peer open, for as long as it is a peer.
func (m *Mesh) keepLinked(p *peer, c class) {
	select {
	case <-m.clustered:
	case <-p.ctx.Done():
		return
	}
	var refusal string
	for delay := minRedialDelay; ; delay = min(2*delay, maxRedialDelay) {
		linked, err := m.link(p, c)
		if p.ctx.Err() != nil {
			return
		}
		switch s := status.Convert(err); {
		case linked:
			delay, refusal = minRedialDelay, ""
			m.log.Debug("link ended", "peer", p.id, "bulk", c == bulk, "cause", err)
		case s.Code() == codeReplaced:
			m.config.Refused(ErrReplaced)
		case s.Code() == codeIncompatible && c == control && s.Message() != refusal:
			refusal = s.Message()
			m.log.Warn("a node refuses to link with this one", "peer", p.id, "reason", refusal)
		case c == control:
			m.log.Debug("cannot link", "peer", p.id, "cause", err)
		}
		select {
		case <-time.After(delay):
		case <-p.out[c].redial:
		case <-p.ctx.Done():
			return
		}
	}
}

// link opens a link and writes to it until it ends.
func (m *Mesh) link(p *peer, c class) (linked bool, err error) {
	ctx, reset := context.WithCancelCause(p.ctx)
	defer reset(nil)
	address, hello := p.beginAttempt(c, reset), m.hello(p.id)
	hello.Bulk = c == bulk
	timeout := time.AfterFunc(dialTimeout, func() { reset(errNoReceipt) })
	l, receipt, err := m.open(ctx, address, hello)
	timeout.Stop()
	if err != nil {
		return false, err
	}

	incarnation := receipt.Incarnation
	box := &outbox{incarnation: incarnation, reset: reset, wake: make(chan struct{}, 1)}
	if c == bulk {
		box.calls, err = m.connect(address)
		if err != nil {
			return false, err
		}
		// Closing can wait seconds for a frozen peer, and the next attempt must not.
		defer m.tasks.Go(func() { _ = box.calls.Close() })
	}
	box.receipted.Store(m.awake.Load())
	p.sawHandshake(incarnation, LevelOf(receipt.Level))
	// The far end reports the link on the first record, so not before Send works
	// here. Otherwise an answer to what it resends could be lost unannounced.
	box.put(flowKey{topic: topicKeepalive}, nil)
	p.out[c].box.Store(box)
	m.linked(p)

	broken := make(chan bool)
	go func() { broken <- m.readReceipts(ctx, l, box) }()
	box.drain(ctx, l, m.findBodies)
	l.close()
	p.out[c].box.Store(nil)
	if <-broken && p.incarnation.Load() == incarnation {
		m.suspect(p)
	}
	return true, context.Cause(ctx)
}

// open dials a link and shakes hands. A refusal, by either end, is a gRPC status.
func (m *Mesh) open(ctx context.Context, address string, hello *meshpb.Hello) (*link, *meshpb.Receipt, error) {
	l, err := dialLink(ctx, m.config.Keys, address)
	if err != nil {
		return nil, nil, err
	}
	if err := l.send(hello); err != nil {
		return nil, nil, err
	}
	receipt := new(meshpb.Receipt)
	if err := l.receive(receipt); err != nil {
		return nil, nil, err
	}
	id, code := NodeID(hello.Target), codes.Code(receipt.Code)
	if receipt.Version != protocolVersion {
		m.reportProtocol(ctx, id, address)
		return nil, nil, ErrOtherProtocol
	}
	// With any other code the node may be of another cluster, whose level is of no concern.
	if code == codes.OK || code == codeLevel {
		if err := m.compareLevels(id, address, LevelOf(receipt.Level), LevelOf(receipt.ClusterLevel)); err != nil {
			return nil, nil, err
		}
	}
	return l, receipt, status.Error(code, receipt.Reason)
}

// readReceipts returns when the link ends, and says whether it broke or this end reset it.
func (m *Mesh) readReceipts(ctx context.Context, l *link, box *outbox) (broken bool) {
	for {
		if err := l.receive(new(meshpb.Receipt)); err != nil {
			broken = ctx.Err() == nil
			box.reset(err)
			return broken
		}
		box.receipted.Store(m.awake.Load())
	}
}
