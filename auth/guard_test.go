package auth

import (
	"testing"

	"github.com/warrenmq/warren/internal/reply"
)

type source struct{ state *State }

func (s *source) State() *State                   { return s.state }
func (s *source) IsTopic(_, exchange string) bool { return exchange != "direct" }

func TestGuard(t *testing.T) {
	s := &source{new(State).withUser(User{Name: "a.b"}).
		withPermission(Permission{User: "a.b", Vhost: "v", Write: `^(?!amq\.)|^amq\.default$`, Read: "mine"}).
		withTopicPermission(TopicPermission{User: "a.b", Vhost: "v", Exchange: "topic", Write: `^{vhost}\.{username}$`}).
		withTopicPermission(TopicPermission{User: "a.b", Vhost: "v", Exchange: "direct"})}
	g := NewGuard(s, "a.b", "v")
	publish := func(exchange, key string) error { return g.Publish([]byte(exchange), []byte(key)) }
	for i, err := range []error{
		g.Enter(), g.Queue(Read, "not mine"), publish("", "k"), publish("topic", "v.a.b"), publish("direct", "k"), g.UserID([]byte("a.b")),
		(*Guard)(nil).Publish(nil, nil),
	} {
		if err != nil {
			t.Errorf("%d: %v", i, err)
		}
	}
	const user = " in vhost 'v' refused for user 'a.b'"
	refusals := map[string]error{
		"NOT_ALLOWED - access to vhost 'w' refused for user 'a.b'":                           NewGuard(s, "a.b", "w").Enter(),
		"ACCESS_REFUSED - configure access to queue 'q'" + user:                              g.Queue(Configure, "q"),
		"ACCESS_REFUSED - read access to exchange 'amq.default'" + user:                      g.Exchange(Read, ""),
		"ACCESS_REFUSED - write access to exchange 'amq.topic'" + user:                       publish("amq.topic", ""),
		"ACCESS_REFUSED - write access to topic 'v.a-b' in exchange 'topic'" + user:          publish("topic", "v.a-b"),
		"ACCESS_REFUSED - read access to topic '#' in exchange 'topic'" + user:               g.Topic(Read, "topic", "#"),
		"PRECONDITION_FAILED - user_id property set to 'x' but authenticated user was 'a.b'": g.UserID([]byte("x")),
	}
	exchange, key := []byte("direct"), []byte("k")
	if n := testing.AllocsPerRun(100, func() { _ = g.Publish(exchange, key) }); n != 0 {
		t.Errorf("a publish allocates %v times", n)
	}
	s.state = s.state.withoutPermission("a.b", "v")
	refusals["ACCESS_REFUSED - write access to exchange 'direct'"+user] = publish("direct", "k")
	for want, err := range refusals {
		if told, _ := reply.From(err); told == nil || told.Text != want {
			t.Errorf("got %v\nwant %s", err, want)
		}
	}
}

func TestClientIDInTopicPermissions(t *testing.T) {
	const own = `^devices\.{client_id}(\.|$)`
	s := &source{new(State).withUser(User{Name: "u"}).withPermission(FullPermission("u", "v")).
		withTopicPermission(TopicPermission{User: "u", Vhost: "v", Exchange: "topic", Write: own, Read: own + `|^news`})}
	for _, c := range []struct {
		clientID, key string
		allowed       bool
	}{
		{"d1", "devices.d1.state", true},
		{"d1", "devices.d2.state", false},
		{"d/1", "devices.d.1", true},
		{"d.", "devices.d2", false},
		{"d1|", "other", false},
		{"{username}", "devices.u", false},
		{"#", "devices.#", false},
		{"*", "devices.*.state", false},
		{"#", "news", true},
		{"", "devices..state", false},
	} {
		if err := NewGuard(s, "u", "v").ForClient(c.clientID).Topic(Read, "topic", c.key); (err == nil) != c.allowed {
			t.Errorf("client %q, key %q: %v", c.clientID, c.key, err)
		}
	}
	g := NewGuard(s, "u", "v").ForClient("d1")
	if err := g.Publish([]byte("topic"), []byte("devices.d1")); err != nil {
		t.Error(err)
	}
	s.state = s.state.withTopicPermission(TopicPermission{User: "u", Vhost: "v", Exchange: "topic", Write: `^{client_id}$`})
	if g.Publish([]byte("topic"), []byte("devices.d1")) == nil || g.Publish([]byte("topic"), []byte("d1")) != nil {
		t.Error("the guard does not follow a change of the permission")
	}
}
