//go:build unix

package amqp_test

import (
	"testing"

	. "github.com/warrenmq/warren/e2e/internal/harness"
)

func TestAccessLogin(t *testing.T) {
	e := New(t)
	open := func(e *Env, user, vhost string) *Raw {
		r := e.Socket()
		r.Greet()
		r.StartOk("PLAIN", "\x00"+user+"\x00"+user)
		r.Expect(0, ConnectionTune)
		r.Open(Tune{ChannelMax: 16, FrameMax: 8192}, vhost)
		return r
	}
	for name, response := range map[string]string{
		"wrong password": "\x00" + e.Username() + "\x00not-" + e.Password(),
		"unknown user":   "\x00no-such-user\x00password",
	} {
		e.Case(name, func(e *Env) {
			r := e.Socket()
			r.Greet()
			r.StartOk("PLAIN", response)
			r.Closed(0, 403, "ACCESS_REFUSED")
		})
	}
	e.Case("missing vhost", func(e *Env) {
		r := e.Socket()
		r.Login()
		r.Open(Tune{ChannelMax: 16, FrameMax: 8192}, "no-such-vhost")
		e.Equal("blamed method", r.Closed(0, 530, "NOT_ALLOWED", "no-such-vhost"), ConnectionOpen)
	})
	e.Case("no permission in the vhost, even for an administrator", func(e *Env) {
		user := e.NewUser("administrator")
		open(e, user, e.Vhost).Closed(0, 530, "NOT_ALLOWED", "refused for user '"+user+"'")
	})
	e.Case("empty patterns allow the connection and nothing else", func(e *Env) {
		user := e.NewUser("")
		e.Permit(e.Vhost, user, "", "", "")
		ch := e.ConnAs(0, user, user, e.Vhost).Chan()
		ch.Fails(Err(ch.QueueDeclare(e.Unique("q"), true, false, false, false, nil)), 403)
	})
}

func TestAccessPermissions(t *testing.T) {
	e := New(t)
	// The user may configure names that contain C, write those with W and read those with R.
	// Patterns are not anchored.
	user := e.NewUser("")
	e.Permit(e.Vhost, user, "C", "W", "R")
	without := map[rune]string{'C': "WR", 'W': "CR", 'R': "CW"}
	word := map[rune]string{'C': "configure", 'W': "write", 'R': "read"}
	for _, c := range []struct {
		name string
		// kinds has q or x for each resource, in upper case if it must exist first. needs has its permission.
		kinds, needs string
		op           func(c *Chan, n []string) error
	}{
		{"queue.declare", "q", "C", func(c *Chan, n []string) error { return Err(c.QueueDeclare(n[0], true, false, false, false, nil)) }},
		{"queue.delete", "Q", "C", func(c *Chan, n []string) error { return Err(c.QueueDelete(n[0], false, false, false)) }},
		{"queue.purge", "Q", "R", func(c *Chan, n []string) error { return Err(c.QueuePurge(n[0], false)) }},
		{"queue.bind", "QX", "WR", func(c *Chan, n []string) error { return c.QueueBind(n[0], "k", n[1], false, nil) }},
		{"queue.unbind", "QX", "WR", func(c *Chan, n []string) error { return c.QueueUnbind(n[0], "k", n[1], nil) }},
		{"exchange.declare", "x", "C", func(c *Chan, n []string) error {
			return c.ExchangeDeclare(n[0], "direct", true, false, false, false, nil)
		}},
		{"exchange.delete", "X", "C", func(c *Chan, n []string) error { return c.ExchangeDelete(n[0], false, false) }},
		{"exchange.bind", "XX", "WR", func(c *Chan, n []string) error { return c.ExchangeBind(n[0], "k", n[1], false, nil) }},
		{"exchange.unbind", "XX", "WR", func(c *Chan, n []string) error { return c.ExchangeUnbind(n[0], "k", n[1], false, nil) }},
		{"basic.publish", "X", "W", func(c *Chan, n []string) error { return c.Publish(n[0], "k", false, false, Msg{}) }},
		{"basic.get", "Q", "R", func(c *Chan, n []string) error { _, _, err := c.Get(n[0], true); return err }},
		{"basic.consume", "Q", "R", func(c *Chan, n []string) error { return Err(c.Consume(n[0], "", true, false, false, false, nil)) }},
	} {
		e.Case(c.name, func(e *Env) {
			admin, conn := e.Chan(0), e.ConnAs(0, user, user, e.Vhost)
			// In each round but the first, one resource has every permission except the one it needs.
			for denied := -1; denied < len(c.needs); denied++ {
				var names []string
				for i, need := range c.needs {
					grant := string(need)
					if i == denied {
						grant = without[need]
					}
					name := e.Unique("n" + grant)
					switch c.kinds[i] {
					case 'Q':
						admin.NamedQueue(name, nil)
					case 'X':
						e.Must(admin.ExchangeDeclare(name, "direct", true, false, false, false, nil))
					}
					names = append(names, name)
				}
				ch := conn.Chan()
				if err := c.op(ch, names); denied < 0 {
					e.Must(err)
					e.Must(ch.Qos(0, 0, false))
				} else {
					ch.Fails(err, 403, "ACCESS_REFUSED - "+word[rune(c.needs[denied])]+" access", names[denied], user)
				}
			}
		})
	}
	for _, key := range []string{"x-dead-letter-exchange", "alternate-exchange"} {
		e.Case(key+" needs read on the source and write on the target", func(e *Env) {
			conn := e.ConnAs(0, user, user, e.Vhost)
			declare := func(ch *Chan, source, target string) error {
				if key == "alternate-exchange" {
					return ch.ExchangeDeclare(e.Unique(source), "direct", true, false, false, false, Table{key: target})
				}
				return Err(ch.QueueDeclare(e.Unique(source), true, false, false, false, e.Typed(Table{key: target})))
			}
			ch := conn.Chan()
			e.Must(declare(ch, "CR", "W"))
			ch.Fails(declare(ch, "CW", "W"), 403, "read access")
			ch = conn.Chan()
			ch.Fails(declare(ch, "CR", "CR"), 403, "write access")
		})
	}
	e.Case("the default exchange is checked as amq.default", func(e *Env) {
		q := e.Chan(0).NamedQueue(e.Unique("CWR"), nil)
		ch := e.ConnAs(0, user, user, e.Vhost).Chan()
		ch.Fails(ch.Publish("", q, false, false, Msg{}), 403, "amq.default")
		publisher := e.NewUser("")
		e.Permit(e.Vhost, publisher, "", `^amq\.default$`, "")
		e.ConnAs(0, publisher, publisher, e.Vhost).Chan().Pub("", q, "m")
		e.Chan(0).Holds(q, "m")
	})
}

func TestAccessTopicPermissions(t *testing.T) {
	e := New(t)
	user := e.NewUser("")
	e.Permit(e.Vhost, user, ".*", ".*", ".*")
	e.API("PUT", "topic-permissions/"+e.Vhost+"/"+user, Table{"exchange": "amq.topic", "write": `^{username}\.`, "read": `^news\.`})
	e.Case("write limits routing keys", func(e *Env) {
		ch := e.ConnAs(0, user, user, e.Vhost).Chan()
		ch.Pub("amq.topic", user+".a", "m")
		ch.Fails(ch.Publish("amq.topic", "other.a", false, false, Msg{}), 403, "topic 'other.a'")
	})
	e.Case("read limits binding keys", func(e *Env) {
		ch := e.ConnAs(0, user, user, e.Vhost).Chan()
		q := ch.BoundQueue("amq.topic", "news.#", nil)
		ch.Fails(ch.QueueBind(q, "#", "amq.topic", false, nil), 403, "topic '#'")
	})
	e.Case("other topic exchanges stay open", func(e *Env) {
		ch := e.ConnAs(0, user, user, e.Vhost).Chan()
		x := ch.Exchange("topic", nil)
		ch.BoundQueue(x, "#", nil)
		e.True(ch.Routes(x, "other.a", nil), "not routed")
	})
}

func TestAccessVhosts(t *testing.T) {
	e := New(t)
	e.Both("are isolated", func(e *Env) {
		here := e.Chan(0)
		there := e.ConnAs(1, e.Username(), e.Password(), e.NewVhost()).Chan()
		q, x := here.Queue(nil), here.Exchange("direct", nil)
		here.Bind(q, "amq.direct", q, nil)
		there.NamedQueue(q, Table{"x-max-length": 9})
		e.True(!there.Routes("amq.direct", q, nil), "a binding leaked into another vhost")
		there.Pub("", q, "there")
		here.Pub("", q, "here")
		here.Holds(q, "here")
		there.Holds(q, "there")
		there.Fails(there.ExchangeDeclarePassive(x, "direct", true, false, false, false, nil), 404)
	})
}
