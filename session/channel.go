package session

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/session/connstats"
	"github.com/warrenmq/warren/session/internal/quota"
	"github.com/warrenmq/warren/session/internal/tagged"
)

// A ChannelEdge is a protocol's side of a Channel.
type ChannelEdge interface {
	// Render replaces a message with the form in which the client gets it, or says why it cannot get it.
	Render(m *message.Message) error
	// AppendReturn encodes a mandatory message that has no queue, for its publisher. It runs as an Encoder does.
	AppendReturn(frames []byte, m *message.Message) []byte
	// AppendConfirm encodes a confirm. It runs as an Encoder does.
	AppendConfirm(frames []byte, confirm Confirm) []byte
	// Failed says that an error has closed the channel. It runs under the channel's lock, so of the
	// channel's methods it may call only those of Out.
	Failed(err error)
}

// A Channel is a scope within a connection for consumers, delivery tags, confirms and a transaction.
// An error closes it and leaves the others alone.
//
// Its edge makes the client's calls one at a time, and whichever goroutine does so is the channel's
// owner. Open, Close, Fail and the methods of Out may be called by anyone.
type Channel struct {
	Consumers   Consumers
	Unacked     Unacked
	Transaction Transaction
	Out         ChannelOutbox

	conn      *Connection
	edge      ChannelEdge
	number    uint16
	publisher publisher
	meter     meter
	used      bool // it has given the queues work that Drain should wait for; the owner's

	// mu makes a delivery's tag, its place in the output and the calls about its ticket one step, so
	// that a close comes wholly before or after them.
	mu     sync.Mutex
	closed atomic.Bool // set under mu
}

// A channelSet is a connection's channels.
type channelSet struct {
	mu      sync.Mutex
	members map[*Channel]struct{}
	removed connstats.Traffic // of the channels that are gone
}

func (s *channelSet) all() []*Channel {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.members))
}

func (c *Connection) channelQuota() quota.Key {
	return quota.Key{Kind: quota.UserChannels, Name: c.identity.user}
}

// OpenChannel adds a channel, which counts against the user's limit until Remove.
func (c *Connection) OpenChannel(number uint16, edge ChannelEdge) (*Channel, error) {
	c.session.queues.Flush() // it may have to wait
	if limit, ok := c.takeQuota(c.channelQuota(), c.userLimits(), auth.MaxChannels); !ok {
		return nil, fault.Errorf(fault.NotAllowed,
			"number of channels opened for user '%s' has reached the maximum allowed user limit of (%d)", c.identity.user, limit)
	}
	ch := &Channel{conn: c, edge: edge, number: number}
	ch.Consumers.ch, ch.Transaction.ch, ch.Out.ch, ch.publisher.ch = ch, ch, ch, ch
	ch.publisher.link = c.newLinkChannel()
	ch.Unacked = Unacked{ch: ch, held: tagged.NewMap(&heldPool), timer: ackTimer{ch: ch, due: never}}

	set := &c.channels
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.members == nil {
		set.members = map[*Channel]struct{}{}
	}
	set.members[ch] = struct{}{}
	c.service.churn.channelsOpened.Add(1)
	ch.announce(event.ChannelCreated)
	return ch, nil
}

// Open reports whether the channel has neither been closed nor failed.
func (ch *Channel) Open() bool { return !ch.closed.Load() }

// Close gives the channel's messages back to their queues, and reports whether it was still open.
// Confirms still go out.
func (ch *Channel) Close() bool {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	return ch.close()
}

// Fail closes the channel and tells its edge why, unless it is closed already. It does not wait for
// the client, which may have stopped reading.
func (ch *Channel) Fail(err error) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	ch.fail(err)
}

// fail is Fail for a caller that holds mu.
func (ch *Channel) fail(err error) {
	if ch.close() {
		ch.edge.Failed(err)
	}
}

// close is Close for a caller that holds mu.
func (ch *Channel) close() bool {
	wasOpen := !ch.closed.Swap(true)
	if wasOpen && !ch.Transaction.committing {
		ch.release()
	}
	return wasOpen
}

// release gives all that the channel holds back to the queues. The caller holds mu.
func (ch *Channel) release() {
	ch.Transaction.restoreSettled()
	ch.Unacked.release()
	ch.Consumers.release()
}

// Drain waits a short while for the queues to answer what the channel has sent them.
func (ch *Channel) Drain() {
	if ch.used {
		ctx, cancel := context.WithTimeout(ch.conn.Context(), drainTimeout)
		defer cancel()
		_ = ch.conn.session.Drain(ctx) // the work goes on after a timeout
	}
}

// Remove seals a closed channel's output with last, takes it off its connection, and keeps its counts.
func (ch *Channel) Remove(last Encoder) {
	c, set := ch.conn, &ch.conn.channels
	set.mu.Lock()
	defer set.mu.Unlock()
	if _, ok := set.members[ch]; !ok {
		return
	}
	delete(set.members, ch)
	c.service.quotas.Release(c.channelQuota()) // before the client can see last, and open another
	ch.Out.Seal(last)
	ch.Transaction.discard()
	traffic := ch.meter.read()
	set.removed.Add(&traffic)
	c.service.churn.channelsClosed.Add(1)
	ch.announce(event.ChannelClosed)
}
