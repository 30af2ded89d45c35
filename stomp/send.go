package stomp

import (
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
	"github.com/warrenmq/warren/stomp/internal/frame"
)

// maxKnownQueues bounds the names that a connection remembers having sent to. Beyond it, it forgets them all.
const maxKnownQueues = 1000

func (r *reader) send(f *frame.Frame) error {
	if f.Headers.Index("message-id") >= 0 {
		return refuse("Invalid header", "'message-id' is not allowed on 'SEND'.\n")
	}
	to, err := r.conn.destinationOf(f)
	if err != nil {
		return err
	}
	tx, err := r.transactions.joinedBy(f)
	if err != nil {
		return err
	}
	m, err := r.messageOf(f, to)
	if err != nil {
		return err
	}
	if tx != nil && to.kind == toQueue { // its commit would be too late to declare the queue again
		r.forgetIfDeleted(to.key)
	}
	if err := r.ensureKnown(to, f.Headers); err != nil {
		return err
	}
	if tx != nil {
		return r.transactions.addSend(tx, m, to.needsQueue(), f)
	}
	err = r.publish(m, to.needsQueue())
	if to.kind == toQueue && fault.Is(err, fault.NotFound) { // it has been deleted since the last SEND
		delete(r.knownQueues, to.key)
		if err = r.ensureKnown(to, f.Headers); err == nil {
			err = r.publish(m, true)
		}
	}
	if err != nil {
		return err
	}
	return r.conn.receipt(f)
}

// needsQueue reports whether a message that finds no queue is an error. A reply is not: its requester may have left.
func (d destination) needsQueue() bool { return d.kind == toQueue || d.kind == toExistingQueue }

func (r *reader) messageOf(f *frame.Frame, to destination) (message.Message, error) {
	headers := slices.DeleteFunc(slices.Clone(f.Headers), isAboutSend)
	if i := headers.Index("reply-to"); i >= 0 && strings.HasPrefix(headers[i].Value, tempQueuePrefix) {
		queue, err := r.tempQueue(headers[i].Value)
		if err != nil {
			return message.Message{}, err
		}
		headers[i].Value = replyQueuePrefix + queue
	}
	return newMessage(to, headers, f.Body)
}

// ensureKnown looks for a destination's queue, or declares it, the first time that the connection sends there.
func (r *reader) ensureKnown(to destination, headers frame.Headers) error {
	if _, known := r.knownQueues[to.key]; known || !to.needsQueue() {
		return nil
	}
	r.batch.Flush()
	c := r.conn
	var err error
	if to.kind == toQueue {
		// On a SEND, persistent is about the message.
		err = c.ensureQueue(to.key, slices.DeleteFunc(slices.Clone(headers), func(h frame.Header) bool { return h.Name == "persistent" }))
	} else {
		_, err = c.Session().Describe(c.Context(), to.key)
	}
	if err != nil && !fault.Is(err, fault.Locked) { // anyone may send to an exclusive queue
		return err
	}
	if r.knownQueues == nil || len(r.knownQueues) == maxKnownQueues {
		r.knownQueues = map[string]struct{}{}
	}
	r.knownQueues[strings.Clone(to.key)] = struct{}{}
	return nil
}

func (r *reader) forgetIfDeleted(queue string) {
	if _, err := r.conn.Session().Describe(r.conn.Context(), queue); fault.Is(err, fault.NotFound) {
		delete(r.knownQueues, queue)
	}
}

func (r *reader) publish(m message.Message, needsQueue bool) error {
	c := r.conn
	outcome, err := c.Session().Publish(c.Context(), m, session.PublishOptions{Channel: c.channel, Reported: needsQueue, Batch: r.batch})
	switch {
	case err != nil:
		return err
	case !c.channel.Open():
		return errChannelClosed
	case needsQueue && !outcome.Routed:
		return fault.Errorf(fault.NotFound, "no queue '%s' in vhost '%s'", m.RoutingKey, c.vhost)
	}
	return nil
}

// tempQueue returns the queue that a reply-to of /temp-queue stands for. The first use subscribes to a new one.
func (r *reader) tempQueue(replyTo string) (queue string, err error) {
	c, key := r.conn, subscriptionKey{name: strings.Clone(replyTo), hasID: true}
	if sub := c.subscriptions.find(key.tag()); sub != nil {
		return sub.queue, nil
	}
	if err := key.check(); err != nil {
		return "", err
	}
	r.batch.Flush()
	status, err := c.Session().Declare(c.Context(), router.QueueDeclaration{Exclusive: true, AutoDelete: true})
	if err != nil {
		return "", err
	}
	return status.Name, c.start(&subscription{subscriptionKey: key, queue: status.Name}, session.Subscription{}, nil)
}
