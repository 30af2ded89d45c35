package amqp10

import (
	"bytes"

	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/session"
)

const (
	// maxPairs bounds a connection's links from the management node. Client libraries have one.
	maxPairs = 32
	// maxUnsentReplyBytes bounds the replies that wait on one of those for credit or the window, beside the latest.
	maxUnsentReplyBytes = 256 << 10
	// maxPairNameBytes bounds the only link names that are kept.
	maxPairNameBytes = 1024
)

// replies is the part of a link on which the management node answers the requests of the link with the same name.
// It is the owner's.
type replies struct {
	name       string
	uncredited [][]byte // those that wait for credit
}

// pair checks that a link to or from the management node is one of a pair, and says so in the answer.
func pair(request, answer *wire.Attach) error {
	if paired, _ := request.Properties.Get("paired").Bool(); !paired {
		return wire.Errorf(wire.PreconditionFailed, "a link of %s must have the property paired = true", managementAddress)
	}
	if len(request.Name) > maxPairNameBytes {
		return wire.Errorf(wire.InvalidField, "the name of a link of %s may have at most %d bytes", managementAddress, maxPairNameBytes)
	}
	answer.Properties = wire.Map{wire.Named("paired", wire.Bool(true))}
	return nil
}

func (l *link) attachReplies(request, answer *wire.Attach) error {
	if err := requireSettled(request, "the replies of "+managementAddress); err != nil {
		return err
	}
	if err := pair(request, answer); err != nil {
		return err
	}
	if pairs := &l.ch.conn.pairs; pairs.Add(1) > maxPairs {
		pairs.Add(-1)
		return wire.Errorf(wire.ResourceLimitExceeded, "a connection may have at most %d links from %s", maxPairs, managementAddress)
	}
	l.out = &outgoing{settled: true, replies: &replies{name: request.Name}}
	l.ch.send(answer)
	return nil
}

// dropReplies forgets those that wait for credit, if the link is from the management node.
func (l *link) dropReplies() {
	if l.out != nil && l.out.replies != nil {
		l.out.replies.uncredited = nil
		l.ch.conn.pairs.Add(-1)
	}
}

// takeRequest has the management node carry out a request. An error closes the link.
func (l *link) takeRequest(batch *session.Batch, d delivery, payload []byte) error {
	ch := l.ch
	back := ch.findReplies(l.in.pairName)
	if back == nil {
		return wire.Errorf(wire.PreconditionFailed, "no link named %q is attached to take the reply", l.in.pairName)
	}
	if err := back.checkUnsentReplies(); err != nil {
		return err
	}
	request := bytes.Clone(payload)
	ch.commands.finishSlowly(batch, func() {
		reply, err := manage(ch.conn.Connection, request)
		if err != nil {
			ch.Fail(err)
			return
		}
		l.answer(d, accepted)
		ch.conn.mu.Lock()
		defer ch.conn.mu.Unlock()
		back.out.replies.uncredited = append(back.out.replies.uncredited, reply)
		back.sendReplies()
	})
	return nil
}

func (ch *channel) findReplies(name string) *link {
	for _, l := range ch.links {
		if !l.closed && l.out != nil && l.out.replies != nil && l.out.replies.name == name {
			return l
		}
	}
	return nil
}

// checkUnsentReplies fails if the client has not taken what it has asked for.
func (l *link) checkUnsentReplies() error {
	l.ch.conn.mu.Lock()
	defer l.ch.conn.mu.Unlock()
	size := 0
	for _, reply := range l.out.replies.uncredited {
		size += len(reply)
	}
	for i := range l.ch.output.waiting {
		if it := &l.ch.output.waiting[i]; it.link == l {
			size += it.bytes() + frameOverheadBytes
		}
	}
	if size > maxUnsentReplyBytes {
		return wire.Errorf(wire.ResourceLimitExceeded, "more than %d bytes of replies wait for credit or for the session's window", maxUnsentReplyBytes)
	}
	return nil
}

// sendReplies passes on the replies that have credit. The caller holds connection.mu.
func (l *link) sendReplies() {
	out, r := l.out, l.out.replies
	for len(r.uncredited) > 0 && ahead(out.limit, out.count) > 0 && !l.ch.ended {
		l.ch.wait(item{link: l, body: r.uncredited[0]})
		r.uncredited[0] = nil
		r.uncredited = r.uncredited[1:]
		out.count++
	}
}

// creditReplies handles a flow for the link. An error closes that.
func (l *link) creditReplies(flow *wire.Flow) error {
	l.ch.conn.mu.Lock()
	out, r := l.out, l.out.replies
	out.learnCredit(flow)
	l.sendReplies()
	if flow.Drain {
		out.count += ahead(out.limit, out.count)
	}
	reports := flow.Drain || flow.Echo
	if reports {
		l.ch.wait(item{link: l, report: &session.CreditState{
			Count: out.count, Credit: ahead(out.limit, out.count), Available: uint32(len(r.uncredited)), Drained: flow.Drain,
		}})
	}
	l.ch.conn.mu.Unlock()
	if reports {
		return l.checkUnsentReplies()
	}
	return nil
}
