package mqttstate

import (
	"bufio"
	"fmt"
	"io"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/tree"
	"github.com/warrenmq/warren/router"
)

// A snapshot is the version and the number of the last will, and then these lists, each after its length: the
// vhosts, the clients, the due wills and the discarded queues. A vhost is followed by its retained messages, each
// after the flag true, and then by the flag false.
func (s *state) write(w io.Writer) error {
	out, c := bufio.NewWriter(w), codec.Encoder(nil)
	flush := func() {
		_, _ = out.Write(c.Encoded()) // Flush returns its error
		c.Reset()
	}
	codeVersion(c)
	codec.Uint(c, &s.lastWill)
	c.Count(s.vhosts.Len())
	for v := range s.vhosts.Values() {
		v.code(c)
		for r := range tree.WithPrefix(s.retained, keyOf(v.name, "")) {
			codeNilable(c, &r, (*Retained).code)
			flush()
		}
		codeNilable(c, new(*Retained), (*Retained).code)
	}
	c.Count(s.clients.Len())
	for cl := range s.clients.Values() {
		cl.code(c)
		flush()
	}
	c.Count(s.dueWills.Len())
	for w := range s.dueWills.Values() {
		w.code(c)
		flush()
	}
	c.Count(s.discarded.Len())
	for id := range s.discarded.All {
		codec.Uint(c, &id)
	}
	flush()
	return out.Flush()
}

func readState(r io.Reader) (*state, error) {
	s, c := new(state), codec.StreamDecoder(r)
	list := func(item func()) {
		for n := c.Count(0); n > 0 && c.Input().Err() == nil; n-- {
			item()
		}
	}
	codeVersion(c)
	codec.Uint(c, &s.lastWill)
	list(func() { s.readVhost(c) })
	list(func() {
		cl := new(client)
		cl.code(c)
		for sub := range cl.subscriptions.Values() {
			s.countSubscription(cl.vhost, sub, 1)
		}
		s.putClient(cl)
	})
	list(func() {
		w := new(dueWill)
		w.code(c)
		s.addDueWill(w)
	})
	list(func() {
		var id router.QueueID
		codec.Uint(c, &id)
		s.discarded = s.discarded.With(id, true)
	})
	if err := c.Input().End(); err != nil {
		return nil, fmt.Errorf("read MQTT's state: %w", err)
	}
	return s, nil
}

func (s *state) readVhost(c *codec.Coder) {
	v := new(vhost)
	v.code(c)
	s.vhosts = s.vhosts.With(v.name, v)
	for c.Input().Err() == nil {
		var r *Retained
		codeNilable(c, &r, (*Retained).code)
		if r == nil {
			return
		}
		s.putRetained(keyOf(v.name, r.Topic), r)
	}
}

func (cl *client) code(c *codec.Coder) {
	codec.Text(c, &cl.vhost, &cl.id, &cl.user)
	codeNilable(c, &cl.holder, (*claim).code)
	codeNilable(c, &cl.next, (*claim).code)
	cl.latest.code(c)
	c.Bool(&cl.deleted, &cl.lasting)
	codeNames(c, &cl.queues)
	codeTime(c, &cl.disconnected, &cl.expires, &cl.willDue)
	codeNilable(c, &cl.delayedWill, (*Will).code)
	subscriptions := cl.listSubscriptions()
	codeSubscriptions(c, &subscriptions)
	if c.Decoding() {
		for _, sub := range subscriptions {
			cl.subscriptions = cl.subscriptions.With(sub.Filter, &sub)
		}
	}
}

func (cl *client) listSubscriptions() (list []Subscription) {
	for sub := range cl.subscriptions.Values() {
		list = append(list, *sub)
	}
	return list
}

func (w *dueWill) code(c *codec.Coder) {
	codec.Text(c, &w.vhost, &w.clientID, &w.user)
	codec.Uint(c, &w.number)
	codeTime(c, &w.since)
	w.publisher.code(c)
	made(c, &w.will).code(c)
}
