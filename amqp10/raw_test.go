package amqp10

import (
	"bytes"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/amqp10/internal/wire"
)

// A rawClient writes and reads each frame itself. It fails the test on a frame over the size that it has announced.
type rawClient struct {
	t        testing.TB
	socket   net.Conn
	in       input
	frameMax int
	nextID   uint32 // of its deliveries
}

// socket connects and sends nothing.
func (n *testNode) socket() *rawClient {
	n.t.Helper()
	socket, err := net.Dial("tcp", n.addr)
	must(n.t, err)
	n.t.Cleanup(func() { _ = socket.Close() })
	must(n.t, socket.SetDeadline(time.Now().Add(testTimeout)))
	return &rawClient{t: n.t, socket: socket, frameMax: 1 << 16}
}

// greeted has been offered the mechanisms.
func (n *testNode) greeted() (c *rawClient, mechanisms string) {
	n.t.Helper()
	c = n.socket()
	c.write([]byte(wire.SASLHeader))
	c.expectHeader(wire.SASLHeader)
	return c, strings.Join(expect[wire.SASLMechanisms](c, wire.SASLMechanismsCode).Mechanisms, " ")
}

func (c *rawClient) logIn(mechanism, response string) wire.SASLCode {
	c.t.Helper()
	c.write(wire.AppendSASLFrame(nil, &wire.SASLInit{Mechanism: mechanism, InitialResponse: []byte(response)}))
	return expect[wire.SASLOutcome](c, wire.SASLOutcomeCode).Code
}

// opened has sent an open, and read ours.
func (n *testNode) opened(open wire.Open) *rawClient {
	n.t.Helper()
	c, _ := n.greeted()
	c.logIn(plain, "\x00guest\x00guest")
	c.write([]byte(wire.AMQPHeader))
	c.expectHeader(wire.AMQPHeader)
	c.frameMax = int(open.MaxFrameSize)
	c.send(&open)
	expect[wire.Open](c, wire.OpenCode)
	return c
}

// begun has a session on channel 0, with the given incoming window.
func (n *testNode) begun(frameMax, window uint32) *rawClient {
	n.t.Helper()
	c := n.opened(wire.Open{MaxFrameSize: frameMax, ChannelMax: 1000})
	c.send(&wire.Begin{IncomingWindow: window, OutgoingWindow: 1000, HandleMax: 1000})
	expect[wire.Begin](c, wire.BeginCode)
	return c
}

func (n *testNode) raw() *rawClient {
	n.t.Helper()
	return n.begun(1<<16, 1<<20)
}

func (c *rawClient) write(data []byte) {
	c.t.Helper()
	_, err := c.socket.Write(data)
	must(c.t, err)
}

// send writes frames on channel 0.
func (c *rawClient) send(performatives ...wire.Performative) {
	c.t.Helper()
	var data []byte
	for _, p := range performatives {
		data = wire.AppendFrame(data, 0, p)
	}
	c.write(data)
}

// A carrying is a transfer with its payload.
type carrying struct {
	wire.Transfer
	payload []byte
}

func (p *carrying) Append(b []byte) []byte { return append(p.Transfer.Append(b), p.payload...) }

func dataSection(body string) []byte {
	return wire.AppendBinary(wire.AppendDescriptor(nil, wire.DataCode), body)
}

// transfer begins the client's next delivery.
func (c *rawClient) transfer(handle uint32, payload []byte, more bool) *carrying {
	c.nextID++
	return &carrying{wire.Transfer{Handle: handle, DeliveryID: wire.Some(c.nextID - 1), DeliveryTag: []byte{1}, More: more}, payload}
}

func senderAttach(handle uint32, target string) *wire.Attach {
	return &wire.Attach{
		Name: "sender", Handle: handle, Role: wire.Sender, SenderSettleMode: wire.Mixed, InitialDeliveryCount: wire.Some[uint32](0),
		Target: &wire.Target{Terminus: wire.Terminus{Address: target}},
	}
}

func receiverAttach(handle uint32, source string) *wire.Attach {
	return &wire.Attach{Name: "receiver", Handle: handle, Role: wire.Receiver, Source: &wire.Source{Terminus: wire.Terminus{Address: source}}}
}

// attach returns when the link is ready for use.
func (c *rawClient) attach(request *wire.Attach) {
	c.t.Helper()
	c.send(request)
	expect[wire.Attach](c, wire.AttachCode)
	if request.Role == wire.Sender {
		expect[wire.Flow](c, wire.FlowCode)
	}
}

// credit is a flow for a link that leaves the session's window wide open.
func credit(handle, count, credit uint32) *wire.Flow {
	return &wire.Flow{IncomingWindow: 1 << 20, Handle: wire.Some(handle), DeliveryCount: wire.Some(count), LinkCredit: wire.Some(credit)}
}

func (c *rawClient) expectHeader(want string) {
	c.t.Helper()
	for len(c.in.Unread()) < len(want) {
		must(c.t, c.in.Fill(c.socket))
	}
	if got := string(c.in.Unread()[:len(want)]); got != want {
		c.t.Fatalf("got the header %q, want %q", got, want)
	}
	c.in.Skip(len(want))
}

func (c *rawClient) frame() (f frame) {
	c.t.Helper()
	for {
		ok, err := c.in.next(&f, c.frameMax)
		must(c.t, err)
		if ok {
			return f
		}
		must(c.t, c.in.Fill(c.socket))
	}
}

type decodable[T any] interface {
	*T
	Decode(wire.Fields) error
}

func expect[T any, P decodable[T]](c *rawClient, code wire.Descriptor) (p T) {
	c.t.Helper()
	f := c.frame()
	if f.code != code {
		c.t.Fatalf("got %s %.200q, want %s", f.code, f.body, code)
	}
	must(c.t, P(&p).Decode(f.fields))
	return p
}

func (c *rawClient) expectTransfer() (p carrying) {
	c.t.Helper()
	f := c.frame()
	if f.code != wire.TransferCode {
		c.t.Fatalf("got %s %.200q, want a transfer", f.code, f.body)
	}
	must(c.t, p.Decode(f.fields))
	p.payload = bytes.Clone(f.payload)
	return p
}

func (c *rawClient) expectDelivery(body string) {
	c.t.Helper()
	if p := c.expectTransfer(); p.More || !bytes.HasSuffix(p.payload, dataSection(body)) {
		c.t.Fatalf("got %q, want a message with the body %q", p.payload, body)
	}
}

func (c *rawClient) expectOutcome(id uint32, kind wire.StateKind) wire.Disposition {
	c.t.Helper()
	d := expect[wire.Disposition](c, wire.DispositionCode)
	if d.First != id || d.Last != id || d.State.Kind != kind {
		c.t.Fatalf("got %+v, want the state %d for delivery %d", d, kind, id)
	}
	return d
}

// ping returns the session's state, and shows that no other frame was due first.
func (c *rawClient) ping(window uint32) wire.Flow {
	c.t.Helper()
	c.send(&wire.Flow{IncomingWindow: window, Echo: true})
	return expect[wire.Flow](c, wire.FlowCode)
}

func (c *rawClient) checkCondition(e *wire.Error, want wire.Condition) {
	c.t.Helper()
	if e == nil || e.Condition != want {
		c.t.Fatalf("got the error %v, want %s", e, want)
	}
}

func (c *rawClient) expectDetach(want wire.Condition) {
	c.t.Helper()
	c.checkCondition(expect[wire.Detach](c, wire.DetachCode).Error, want)
}

func (c *rawClient) expectClose(want wire.Condition) {
	c.t.Helper()
	c.checkCondition(expect[wire.Close](c, wire.CloseCode).Error, want)
	_, _ = c.socket.Write(wire.AppendFrame(nil, 0, &wire.Close{})) // the node may have stopped waiting for it
	must(c.t, c.socket.(*net.TCPConn).CloseWrite())
	if rest, _ := io.ReadAll(c.socket); len(rest)+len(c.in.Unread()) > 0 {
		c.t.Fatalf("%q followed the close", rest)
	}
}
