package session

import (
	"bytes"
	"strings"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/session/internal/directreply"
)

// ReplyQueue is the name that a requester of direct replies consumes from and puts in reply-to.
const ReplyQueue = directreply.Queue

// maxDirectBytes bounds the direct replies that wait for one connection. Further ones are refused.
const maxDirectBytes = 16 << 20

// IsReplyQueue reports whether a name is ReplyQueue, or the address that a responder sees in its place.
func IsReplyQueue(name string) bool {
	return name == ReplyQueue || strings.HasPrefix(name, directreply.Prefix)
}

// InspectReplyQueue is the declaration of such a name. It fails if an address has no requester.
func (c *Connection) InspectReplyQueue(name string) (QueueStatus, error) {
	if name != ReplyQueue && !c.service.replies.Exists(c.Context(), c.identity.vhost, name) {
		return QueueStatus{}, fault.Errorf(fault.NotFound, "no queue '%s' in vhost '%s'", name, c.identity.vhost)
	}
	return QueueStatus{Name: name, Consumers: 1}, nil
}

func isDirectReply(m *message.Message) bool {
	return len(m.Exchange) == 0 && bytes.HasPrefix(m.RoutingKey, []byte(directreply.Prefix))
}

func (k *consumer) subscribeToReplies() error {
	ch := k.ch
	if ch.publisher.replyAddress != "" && k.credit == nil {
		return fault.Errorf(fault.PreconditionFailed, "reply consumer already set")
	}
	if !k.noAck {
		return fault.Errorf(fault.PreconditionFailed, "reply consumer cannot acknowledge")
	}
	k.address = ch.conn.service.replies.Register(ch.conn.identity.vhost, k)
	if k.credit == nil { // a Credited one is AMQP 1.0's, whose client is told the address and may have several
		ch.publisher.replyAddress = k.address
	}
	return nil
}

// ReplyAddress is where direct replies reach a consumer of those, or "" for any other tag.
func (cs *Consumers) ReplyAddress(tag string) string {
	if k := cs.find(tag); k != nil {
		return k.address
	}
	return ""
}

// Offer implements directreply.Requester.
func (k *consumer) Offer(m message.Message) directreply.Result {
	o := &k.ch.conn.Outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	if k.stopped {
		return directreply.Gone
	}
	if o.directBytes >= maxDirectBytes {
		return directreply.Refused
	}
	o.directBytes += weight(&m)
	k.inbox.Push(quorum.Delivery{Message: m})
	k.schedule()
	return directreply.Passed
}
