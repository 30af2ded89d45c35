package amqp10

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/cluster/alarm"
	"github.com/warrenmq/warren/session"
)

func TestHandshake(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.run("a client without SASL is shown its header", func(_ *testing.T, n *testNode) {
		c := n.socket()
		c.write([]byte(wire.AMQPHeader))
		c.expectHeader(wire.SASLHeader)
		n.awaitIncident("must log in with SASL")
	})
	n.run("another protocol is recorded", func(_ *testing.T, n *testNode) {
		n.socket().write([]byte("GET / HTTP/1.1\r\n"))
		n.awaitIncident("speaks HTTP")
	})
	n.run("bad credentials are refused", func(t *testing.T, n *testNode) {
		for _, login := range [][2]string{{plain, "\x00guest\x00wrong"}, {plain, "guest"}, {anonymous, ""}, {external, ""}, {"CRAM-MD5", ""}} {
			if c, offered := n.greeted(); offered != plain || c.logIn(login[0], login[1]) != wire.SASLAuth {
				t.Errorf("%q was not refused, with %q on offer", login, offered)
			}
		}
	})
	n.run("PLAIN may wait for a challenge", func(t *testing.T, n *testNode) {
		c, _ := n.greeted()
		c.write(wire.AppendSASLFrame(nil, &wire.SASLInit{Mechanism: plain}))
		expect[wire.SASLChallenge](c, wire.SASLChallengeCode)
		c.write(wire.AppendSASLFrame(nil, &wire.SASLResponse{Response: []byte("\x00guest\x00guest")}))
		if code := expect[wire.SASLOutcome](c, wire.SASLOutcomeCode).Code; code != wire.SASLOK {
			t.Errorf("the outcome is %d", code)
		}
	})
	n.run("a missing vhost gets an open and a close", func(_ *testing.T, n *testNode) {
		n.opened(wire.Open{MaxFrameSize: 512, Hostname: "vhost:" + strings.Repeat("v", 400)}).expectClose(wire.NotAllowed)
	})
	n.run("a tiny frame size is refused", func(_ *testing.T, n *testNode) {
		n.opened(wire.Open{MaxFrameSize: 511}).expectClose(wire.InvalidField)
	})
	n.run("a large frame is refused before the login", func(_ *testing.T, n *testNode) {
		c, _ := n.greeted()
		c.write([]byte("\x00\x01\x00\x00\x02\x01\x00\x00"))
		n.awaitIncident("exceeds the maximum of 8192")
	})
	n.run("a client that asks for heartbeats gets them", func(_ *testing.T, n *testNode) {
		n.opened(wire.Open{MaxFrameSize: 512, IdleTimeout: 50}).expectHeader(wire.EmptyFrame)
	})
}

func TestSettingsBindTheClient(t *testing.T) {
	t.Parallel()
	n := startNode(t, func(s *session.Config, c *Config) {
		s.AnonymousUser = "guest"
		*c = Config{Mechanisms: []string{"AMQPLAIN", anonymous}, Heartbeat: 100 * time.Millisecond}
	})
	if c, offered := n.greeted(); offered != anonymous || c.logIn(plain, "\x00guest\x00guest") != wire.SASLAuth {
		t.Errorf("PLAIN was not refused, with %q on offer", offered)
	}
	// All of it is sent before any answer is read.
	c := n.socket()
	pipelined := append(wire.AppendSASLFrame([]byte(wire.SASLHeader), &wire.SASLInit{Mechanism: anonymous}), wire.AMQPHeader...)
	c.write(wire.AppendFrame(pipelined, 0, &wire.Open{MaxFrameSize: 512}))
	c.expectHeader(wire.SASLHeader)
	expect[wire.SASLMechanisms](c, wire.SASLMechanismsCode)
	expect[wire.SASLOutcome](c, wire.SASLOutcomeCode)
	c.expectHeader(wire.AMQPHeader)
	if open := expect[wire.Open](c, wire.OpenCode); open.IdleTimeout != 50 {
		t.Errorf("the announced idle timeout is %d ms", open.IdleTimeout)
	}
	c.expectClose(wire.ResourceLimitExceeded)
}

func TestBrokenRulesCostOnlyTheirOwnScope(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	queue := n.declare("q")
	for name, c := range map[string]struct {
		bytes []byte
		want  wire.Condition
	}{
		"a huge frame":              {[]byte("\xff\xff\xff\xff\x02\x00\x00\x00"), wire.FramingError},
		"a body inside the header":  {[]byte("\x00\x00\x00\x08\x01\x00\x00\x00"), wire.FramingError},
		"no performative":           {[]byte("\x00\x00\x00\x09\x02\x00\x00\x00\x40"), wire.DecodeError},
		"a second open":             {wire.AppendFrame(nil, 0, &wire.Open{}), wire.IllegalState},
		"a SASL frame":              {wire.AppendSASLFrame(nil, &wire.SASLInit{Mechanism: plain}), wire.IllegalState},
		"a second begin":            {wire.AppendFrame(nil, 0, &wire.Begin{}), wire.IllegalState},
		"a channel with no session": {wire.AppendFrame(nil, 1, &wire.Flow{}), wire.IllegalState},
		"too many sessions":         {wire.AppendFrame(nil, maxChannels, &wire.Begin{}), wire.FramingError},
		"too many links":            {wire.AppendFrame(nil, 0, senderAttach(maxLinks, queue)), wire.FramingError},
	} {
		n.run(name, func(_ *testing.T, n *testNode) {
			client := n.raw()
			client.write(c.bytes)
			client.expectClose(c.want)
			n.awaitIncident(string(c.want))
		})
	}
	for name, c := range map[string]struct {
		frame wire.Performative
		want  wire.Condition
	}{
		"a handle in use":   {senderAttach(0, queue), wire.HandleInUse},
		"an unknown handle": {&wire.Transfer{Handle: 7}, wire.UnattachedHandle},
	} {
		n.run(name, func(_ *testing.T, n *testNode) {
			client := n.raw()
			client.attach(senderAttach(0, queue))
			client.send(c.frame, &wire.Flow{Echo: true})
			client.checkCondition(expect[wire.End](client, wire.EndCode).Error, c.want)
			client.send(&wire.End{}, &wire.Begin{})
			expect[wire.Begin](client, wire.BeginCode)
		})
	}
	for name, c := range map[string]struct {
		transfer wire.Transfer
		want     wire.Condition
	}{
		"no delivery-id":        {wire.Transfer{}, wire.InvalidField},
		"a resumed transfer":    {wire.Transfer{Resume: true}, wire.NotImplemented},
		"a transaction":         {wire.Transfer{State: wire.DeliveryState{Kind: wire.Transactional}}, wire.NotImplemented},
		"a settled non-message": {wire.Transfer{DeliveryID: wire.Some[uint32](0), Settled: true}, wire.DecodeError},
	} {
		n.run(name, func(_ *testing.T, n *testNode) {
			client := n.raw()
			client.attach(senderAttach(0, queue))
			client.send(&carrying{c.transfer, []byte("junk")})
			client.expectDetach(c.want)
			client.send(client.transfer(0, dataSection("ignored"), false), &wire.Detach{})
			client.attach(senderAttach(0, queue))
		})
	}
}

func TestAnAlarmShutsTheWindowAndSparesConsumers(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	queue := n.declare("q")
	n.fill(queue, "before")
	c := n.raw()
	c.attach(senderAttach(0, queue))
	c.attach(receiverAttach(1, queue))

	n.Usage.Store(&alarm.Usage{MemoryUsed: 2, MemoryLimit: 1})
	if flow := expect[wire.Flow](c, wire.FlowCode); flow.IncomingWindow != 0 {
		t.Fatalf("the window is %d", flow.IncomingWindow)
	}
	c.send(credit(1, 0, 1))
	c.expectDelivery("before")
	c.send(&wire.Disposition{Role: wire.Receiver, State: accepted})
	c.expectOutcome(0, wire.Accepted)

	deaf := n.raw()
	deaf.attach(senderAttach(0, queue))
	deaf.send(deaf.transfer(0, dataSection("during"), false))
	eventually(t, "the client that ignores its window is blocked", func() bool { return n.blockedConnections() == 1 })
	n.awaitReady("q", 0)

	n.Usage.Store(&alarm.Usage{})
	if flow := expect[wire.Flow](c, wire.FlowCode); flow.IncomingWindow == 0 {
		t.Fatal("the window is still shut")
	}
	n.awaitReady("q", 1)
}

func TestAShutdownAnswersWhatItHasTaken(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.raw()
	c.attach(senderAttach(0, n.declare("q")))
	c.send(c.transfer(0, dataSection("m"), false))
	eventually(t, "the message has been read", func() bool { return n.Totals().Traffic.Published == 1 })
	go n.stop()
	c.expectOutcome(0, wire.Accepted)
	c.expectClose(wire.ConnectionForced)
}

// conversation is what a client might send after its begin, with some of every kind of frame.
func conversation() []byte {
	var c rawClient
	var data []byte
	drain := credit(1, 0, 5)
	drain.Drain = true
	for _, p := range []wire.Performative{
		senderAttach(0, "/queues/q"), receiverAttach(1, "/queues/q"), senderAttach(2, ""),
		c.transfer(0, dataSection("one"), false), c.transfer(0, dataSection("two"), true), &wire.Transfer{}, c.transfer(2, dataSection("three"), false),
		drain, &wire.Disposition{Role: wire.Receiver, Last: 9, State: accepted}, &wire.Detach{Handle: 1}, &wire.End{}, &wire.Begin{},
	} {
		data = wire.AppendFrame(data, 0, p)
	}
	return data
}

// survive sends any bytes on a session, and checks that the answers are frames and come to an end.
func (n *testNode) survive(data []byte) {
	c := n.raw()
	defer c.socket.Close()
	c.write(data)
	must(n.t, c.socket.(*net.TCPConn).CloseWrite())
	answers, err := io.ReadAll(c.socket)
	if timeout, ok := err.(net.Error); ok && timeout.Timeout() { //nolint:errorlint // ReadAll does not wrap
		n.t.Fatal("the connection has not ended")
	}
	for source := bytes.NewReader(answers); c.in.Fill(source) == nil; {
		for ok := true; ok; {
			ok, err = c.in.next(new(frame), c.frameMax)
			must(n.t, err)
		}
	}
}

func TestDamagedConversationsEnd(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.declare("q")
	seed := rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	for range 100 {
		data := conversation()
		for range random.IntN(4) {
			data[random.IntN(len(data))] = byte(random.Uint32())
		}
		n.survive(data)
	}
	eventually(t, "all connections have left", func() bool { return n.Totals().Connections == 0 })
}

func FuzzSession(f *testing.F) {
	n := startNode(f)
	n.declare("q")
	f.Add(conversation())
	f.Fuzz(func(t *testing.T, data []byte) { n.in(t).survive(data) })
}

func FuzzParseAddress(f *testing.F) {
	for _, text := range []string{"/queues/a%2Fb", "/exchanges/x/k", "/exchange/x", "/amq/queue/q", "/topic/a.b", "q"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if a, err := parseAddress(text); err == nil && (a.isQueue() && a.key == "" || len(a.key) > maxNameBytes || len(a.exchange) > maxNameBytes) {
			t.Errorf("%q gave %+v", text, a)
		}
	})
}

func TestParseAddress(t *testing.T) {
	for text, want := range map[string]address{
		"/queues/a%2Fb%20c": {key: "a/b c"},
		"/exchanges/x%2F":   {exchange: "x/"},
		"/exchanges/x/":     {exchange: "x"},
		"/exchanges/x/a+b":  {exchange: "x", key: "a+b"},
		"a b%20":            {key: "a b%20", v1: true, declares: true},
		"/queue/a%2Fb":      {key: "a/b", v1: true, declares: true},
		"/queue":            {v1: true, keyless: true},
		"/amq/queue/q":      {key: "q", v1: true},
		"/topic/a.#":        {exchange: "amq.topic", key: "a.#", v1: true},
		"/exchange/x":       {exchange: "x", v1: true, keyless: true},
		"/exchange/x/key":   {exchange: "x", key: "key", v1: true},
	} {
		if got, err := parseAddress(text); got != want || err != nil {
			t.Errorf("%q gave %+v and %v", text, got, err)
		}
	}
	for _, text := range []string{
		"", "/", "/queues", "/queues/", "/queues/a/b", "/queues/%zz", "/exchanges/", "/exchanges//q", "/exchanges/amq.default/q", "/exchanges/x/a/b",
		"/amq/queue/", "/amq/other/q", "/topic", "/other/q", fmt.Sprintf("/queues/%0256d", 0),
	} {
		if got, err := parseAddress(text); err == nil {
			t.Errorf("%q gave %+v", text, got)
		}
	}
}
