package session

import (
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session/internal/fifo"
)

// maxReportedArgumentBytes bounds what a consumer keeps of its arguments. Larger ones work, but are not shown.
const maxReportedArgumentBytes = 1 << 10

// A Subscription is what a consumer asks for.
type Subscription struct {
	Tag              string // names it on its channel
	Queue            string
	DirectReplies    bool // in the place of a queue's messages
	NoAck, Exclusive bool
	Arguments        field.Table
	// Credited has it sent only what Grant allows.
	Credited bool
	// Filter, if set, picks the messages that the client gets. The others are acked unseen, and cost no credit.
	// It sees a message before Render does, under the channel's lock.
	Filter func(*message.Message) bool
}

// Consumers are a channel's consumers, with their prefetch limits. The channel's lock guards them.
type Consumers struct {
	ch             *Channel
	active         map[string]*consumer   // by tag
	retired        map[*consumer]struct{} // cancelled, with deliveries still unacked
	prefetch       int                    // for consumers yet to start; 0: no limit
	sharedPrefetch int                    // for all consumers together; 0: no limit
	inFlight       int                    // the deliveries that count against it
	// withheld counts the deliveries that may wait here for sharedPrefetch, for credit or for a window. It is nil until a consumer needs it.
	withheld *quorum.Unwritten
}

// CheckTag fails if a consumer has the tag.
func (cs *Consumers) CheckTag(tag string) error {
	if cs.find(tag) != nil {
		return fault.Errorf(fault.NotAllowed, "attempt to reuse consumer tag '%s'", tag)
	}
	return nil
}

func (cs *Consumers) find(tag string) *consumer {
	cs.ch.mu.Lock()
	defer cs.ch.mu.Unlock()
	return cs.active[tag]
}

// Start adds a consumer. The answer, unless it is nil, is sent ahead of the first delivery.
func (cs *Consumers) Start(sub Subscription, answer Encoder) error {
	if err := cs.CheckTag(sub.Tag); err != nil {
		return err
	}
	k := &consumer{
		ch: cs.ch, tag: sub.Tag, noAck: sub.NoAck, exclusive: sub.Exclusive, filter: sub.Filter,
		meter: cs.ch.meter.from(router.Classic), inbox: fifo.New(&inboxPool),
	}
	if sub.Credited {
		k.credit = &linkCredit{consumer: k}
	}
	if len(sub.Arguments.Append(nil)) <= maxReportedArgumentBytes {
		k.arguments = sub.Arguments
	}
	var err error
	if sub.DirectReplies {
		err = k.subscribeToReplies()
	} else {
		err = k.subscribe(&sub)
	}
	if err != nil {
		k.stop()
		return err
	}
	cs.activate(k, answer)
	return nil
}

func (cs *Consumers) activate(k *consumer, answer Encoder) {
	ch := cs.ch
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if !ch.Open() {
		k.stop()
		k.close()
		return
	}
	if cs.active == nil {
		cs.active, cs.retired = map[string]*consumer{}, map[*consumer]struct{}{}
	}
	cs.active[k.tag] = k
	k.count(1)
	k.startMeter()
	if err := k.checkAccess(); err != nil { // it may have been revoked while the queue was asked
		ch.fail(err)
		return
	}
	cs.grant(k)
	if answer != nil {
		ch.Out.Send(answer)
	}
	k.start()
}

// Cancel ends a consumer: none of its deliveries is written after the return. An unknown tag is fine.
func (cs *Consumers) Cancel(tag string) error {
	k := cs.find(tag)
	if k == nil {
		return nil
	}
	if k.source == nil {
		cs.ch.publisher.replyAddress = ""
	} else if err := k.cancel(); err != nil {
		return err
	}
	cs.ch.mu.Lock()
	defer cs.ch.mu.Unlock()
	cs.retire(k)
	return nil
}

// retire ends a consumer that its queue has stopped serving. What the client holds can still be
// settled, and the rest goes back. The caller holds Channel.mu.
func (cs *Consumers) retire(k *consumer) {
	if cs.active[k.tag] != k {
		return
	}
	delete(cs.active, k.tag)
	k.count(-1)
	k.stopMeter()
	unsent := k.stop()
	if k.unacked == 0 {
		k.close()
		return
	}
	cs.retired[k] = struct{}{}
	if len(unsent) > 0 {
		cs.ch.conn.session.Settle(quorum.Release, unsent)
	}
}

// release closes all consumers. The caller holds Channel.mu.
func (cs *Consumers) release() {
	for _, k := range cs.active {
		k.count(-1)
		k.stopMeter()
		k.stop()
		k.close()
	}
	for k := range cs.retired {
		k.close()
	}
	cs.active, cs.retired = nil, nil
}

// SetPrefetch bounds the unacked deliveries of each consumer that starts from now on. 0 is no limit.
func (cs *Consumers) SetPrefetch(count int) {
	cs.ch.mu.Lock()
	defer cs.ch.mu.Unlock()
	cs.prefetch = count
}

// SetSharedPrefetch bounds the unacked deliveries of all consumers together. 0 is no limit.
func (cs *Consumers) SetSharedPrefetch(count int) {
	cs.ch.mu.Lock()
	defer cs.ch.mu.Unlock()
	cs.sharedPrefetch = count
	cs.grantAll()
	cs.ch.Out.resume()
}

// allowance is the prefetch for a consumer's queue. Under a shared limit it is what the consumer holds
// plus what the channel has left: any one consumer can fill the channel, and a full channel draws nothing.
// Several queues may answer at once; the surplus waits in the inboxes. The caller holds Channel.mu.
func (cs *Consumers) allowance(k *consumer) int {
	share := max(0, k.unacked+cs.sharedPrefetch-cs.inFlight)
	switch {
	case k.noAck || k.prefetch == 0 && cs.sharedPrefetch == 0:
		return router.Unlimited
	case cs.sharedPrefetch == 0:
		return k.prefetch
	case k.prefetch == 0:
		return share
	default:
		return min(k.prefetch, share)
	}
}

// unwrittenFor returns where a new consumer's deliveries count until they are written, or nil for the connection.
func (cs *Consumers) unwrittenFor(k *consumer) *quorum.Unwritten {
	waitsForPrefetch := !k.noAck && cs.sharedPrefetch > 0
	if !waitsForPrefetch && k.credit == nil {
		return nil
	}
	if cs.withheld == nil {
		cs.withheld = cs.ch.conn.session.queues.NewUnwritten()
	}
	return cs.withheld
}

func (cs *Consumers) grant(k *consumer) {
	if n := cs.allowance(k); k.source != nil && n != k.granted {
		k.granted = n
		k.source.SetPrefetch(n)
	}
}

func (cs *Consumers) grantAll() {
	for _, k := range cs.active {
		cs.grant(k)
	}
}

// countUnacked counts deliveries against the prefetch limits, or off them. Those of Get, whose k is nil,
// do not count.
func (cs *Consumers) countUnacked(k *consumer, change int) {
	if k != nil {
		k.unacked += change
		cs.inFlight += change
		if change < 0 {
			k.quietSince = never
		}
	}
}

// afterSettling closes the retired consumers that hold nothing more, and lets the others go on.
func (cs *Consumers) afterSettling() {
	for k := range cs.retired {
		if k.unacked == 0 {
			delete(cs.retired, k)
			k.close()
		}
	}
	if cs.sharedPrefetch > 0 {
		cs.grantAll()
		cs.ch.Out.resume()
	}
}
