package stomp

import (
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/warrenmq/warren/cluster/alarm"
	"github.com/warrenmq/warren/session/connstats"
	"github.com/warrenmq/warren/stomp/internal/frame"
)

func TestConnectAgreesOnVersionAndHeartbeats(t *testing.T) {
	f := setUp(t)
	for _, c := range []struct{ command, offer, version, heartbeat string }{
		{"CONNECT", "host: " + f.name, "1.0", "0,0"},
		{"CONNECT", "accept-version:1.0,1.1\nheart-beat:10,5500", "1.1", "5500,1000"},
		{"STOMP", "accept-version:1.1,1.2,2.0\r\nhost:" + f.name + "\r", "1.2", "0,0"},
	} {
		client := f.open()
		client.write("\n")
		client.command(c.command, c.offer, "login:"+f.name, "passcode:"+f.name)
		client.expect("CONNECTED", "version:"+c.version, "heart-beat:"+c.heartbeat)
		client.disconnect()
	}
}

func TestRefusedConnects(t *testing.T) {
	f := setUp(t)
	login := "login:" + f.name + "\npasscode:" + f.name
	for _, c := range []struct{ command, headers, title, detail, recorded string }{
		{"CONNECT", "login:" + f.name + "\npasscode:wrong", "Bad CONNECT", "Access refused for user '" + f.name + "'\n", "password"},
		{"CONNECT", "host:/", "Bad CONNECT", "Missing login or passcode", "no anonymous user is set"},
		{"CONNECT", login + "\nhost:nowhere", "Bad CONNECT", "Virtual host 'nowhere' access denied", "vhost nowhere not found"},
		{"CONNECT", login + "\naccept-version:9.9", "Version mismatch", "Supported versions are 1.0,1.1,1.2\n", "Version mismatch"},
		{"CONNECT", login + "\naccept-version:1.2\nheart-beat:-1,99999999999", "Invalid header", "'heart-beat'", "'heart-beat'"},
		{"CONNECT", "passcode:" + strings.Repeat("x", maxConnectBytes), "Bad frame", "larger than 8192 bytes", "larger than 8192 bytes"},
		{"SEND", "destination:/queue/q", "Illegal command", "You must log in using CONNECT first", "CONNECT first"},
	} {
		client := f.open()
		client.command(c.command, c.headers)
		client.expectError(c.title, c.detail)
		f.expectIncident(c.recorded)
	}
}

func TestListenersAnonymousUser(t *testing.T) {
	f := setUp(t)
	f.listen(Config{AnonymousUser: f.name}, nil, false)
	c := f.open()
	c.command("CONNECT")
	c.expect("CONNECTED")
	c.send("/queue/q", "", "user-id:"+f.name, "receipt:1")
	c.expect("RECEIPT")
}

func TestOtherProtocolsAreToldApartAtOnce(t *testing.T) {
	f := setUp(t)
	for opening, name := range map[string]string{
		"AMQP\x00\x00\x09\x01": "AMQP 0-9-1", "\x10\x0c\x00\x04MQTT\x04": "MQTT", "\x16\x03\x01\x02\x00": "TLS", "GET /ws HTTP/1.1": "HTTP or WebSocket",
	} {
		c, want := f.open(), "speaks "+name+", but this port is for STOMP"
		c.write(opening)
		c.expectError("not_allowed", want)
		f.expectIncident(want)
	}
}

func TestBadFramesCostOnlyTheirConnection(t *testing.T) {
	f := setUp(t)
	bystander := f.dial()
	send := func(headers ...string) string {
		return frameText("SEND", "", append(headers, "destination:/topic/t")...)
	}
	subscribe := func(headers ...string) string {
		return frameText("SUBSCRIBE", "", append(headers, "destination:/queue/q")...)
	}
	for _, c := range []struct{ text, title, detail string }{
		{"SEND\ncontent-length:99999999999\n\n", "Bad frame", "message size 99999999999 is larger than configured max size 1048576"},
		{"SEND\n\n" + strings.Repeat("x", 2*messageLimit), "Bad frame", "message size is larger than configured max size 1048576"},
		{"SEND\nx:" + strings.Repeat("x", maxHeadBytes), "Bad frame", "larger than 65536 bytes"},
		{"SEND\ncontent-length:1\n\nxx\x00", "Bad frame", "does not end after the 1 bytes"},
		{send(`x:\t`), "Bad frame", "has a backslash"},
		{"\xff\xfe", "Bad frame", "must begin with a command"},
		{frameText("WRONG", ""), "Bad command", "Could not interpret command \"WRONG\"\n"},
		{frameText("CONNECT", ""), "Illegal command", "logged in already"},
		{frameText("SEND", ""), "Missing destination", `"SEND" must include a 'destination' header`},
		{frameText("SEND", "", "destination:/else/where"), "Unknown destination", "'/else/where' is not a valid destination."},
		{frameText("SEND", "", "destination:/queue/a/b"), "Invalid destination", "'/a/b' is not a valid queue destination\n"},
		{frameText("SEND", "", "destination:/exchange//key"), "Invalid destination", "'//key' is not a valid exchange destination\n"},
		{frameText("SEND", "", "destination:/topic/"+strings.Repeat("k", 256)), "Invalid destination", "at most 255 bytes"},
		{frameText("SEND", "", "destination:/exchange/absent"), "not_found", "no exchange 'absent'"},
		{frameText("SUBSCRIBE", "", "destination:/temp-queue/t"), "Invalid destination", "not a valid destination for 'SUBSCRIBE'"},
		{send("message-id:1"), "Invalid header", "'message-id' is not allowed on 'SEND'."},
		{send("priority:256"), "Invalid header", "'priority' must be a number from 0 to 255"},
		{send("type:" + strings.Repeat("t", 256)), "Invalid header", "'type' may have at most 255 bytes"},
		{send(strings.Repeat("n", 256) + ":"), "Invalid header", "The name of a header"},
		{send("user-id:somebody"), "precondition_failed", "somebody"},
		{send("transaction:none"), "Bad transaction", `Invalid transaction identifier: "none"`},
		{subscribe("ack:never"), "Invalid header", "'ack' must be"},
		{subscribe("x-max-length:many"), "Invalid header", "'x-max-length' must be an integer"},
		{subscribe("prefetch-count:-1"), "Invalid header", "'prefetch-count' must be a number"},
		{subscribe("durable:true"), "Missing Header", "'id' is required for durable subscriptions"},
		{subscribe("id:1") + subscribe("id:1"), "Duplicated subscription identifier", "identified by 'T_1' already exists."},
		{frameText("ACK", ""), "Missing header", `"ACK" must include the "id" header`},
		{frameText("NACK", "", "id:7"), "Invalid header", `"NACK" must include a valid "id" header`},
		{frameText("COMMIT", ""), "Missing transaction", "'transaction' header"},
		{strings.Repeat(frameText("BEGIN", "", "transaction:t"), 2), "Bad transaction", "has begun already"},
	} {
		client := f.dial()
		client.write(c.text)
		client.expectError(c.title, c.detail)
		f.expectIncident(strings.TrimSpace(c.detail))
	}
	bystander.fill("/queue/q", "still served")
}

func TestMaxFrameBytes(t *testing.T) {
	f := setUp(t)
	f.listen(Config{MaxFrameBytes: 4}, nil, false)
	c := f.dial()
	c.fill("/topic/t", "four")
	c.send("/topic/t", "seven")
	c.expectError("Bad frame", "max size 4")
}

func TestSilentClientIsSentHeartbeatsAndThenClosed(t *testing.T) {
	f := setUp(t)
	c := f.logIn(f.open(), frame.V11, "heart-beat:1,1")
	rest, err := io.ReadAll(c.socket)
	must(t, err)
	if len(rest) == 0 || strings.Trim(string(rest), "\n") != "" {
		t.Errorf("got %q, want only heartbeats", rest)
	}
}

func TestAlarmStopsPublishersAndShutdownTellsAll(t *testing.T) {
	t.Parallel()
	n, err := startNode(t.TempDir(), 0)
	must(t, err)
	t.Cleanup(func() { must(t, n.Close()) })
	f := n.fixture(t)
	sender, committer, consumer := f.dial(), f.dial(), f.dial()
	sender.fill("/queue/q", "before")
	committer.command("BEGIN", "transaction:t")
	committer.send("/queue/q", "committed", "transaction:t")
	committer.call("BEGIN", "transaction:other")

	n.Usage.Store(&alarm.Usage{MemoryUsed: 1})
	eventually(t, "the alarm is raised", n.Config.Alarms.Blocking)
	sender.send("/queue/q", "sent", "receipt:sent")
	committer.command("COMMIT", "transaction:t", "receipt:committed")
	eventually(t, "both are blocked", func() bool {
		return len(slices.DeleteFunc(n.Connections(connstats.Query{}), func(c connstats.Connection) bool { return c.State != connstats.Blocked })) == 2
	})
	consumer.call("SUBSCRIBE", "destination:/queue/q", "id:1", "ack:client")
	consumer.call("ACK", "id:"+consumer.receive("before").Get("ack"))

	n.Usage.Store(&alarm.Usage{})
	sender.expect("RECEIPT", "receipt-id:sent")
	committer.expect("RECEIPT", "receipt-id:committed")
	bodies := []string{string(consumer.expect("MESSAGE").Body), string(consumer.expect("MESSAGE").Body)}
	if slices.Sort(bodies); !slices.Equal(bodies, []string{"committed", "sent"}) {
		t.Errorf("got %q", bodies)
	}

	go func() { _ = n.Shutdown(t.Context()) }() // the cleanup waits for the same
	for _, c := range []*client{sender, committer, consumer} {
		c.expectError("connection_forced", "shutdown")
	}
}

func TestClientThatReadsNoReceiptsIsClosed(t *testing.T) {
	t.Parallel()
	n, err := startNode(t.TempDir(), 10*time.Millisecond)
	must(t, err)
	t.Cleanup(func() { must(t, n.Close()) })
	c := n.fixture(t).dial()
	send := []byte(frameText("SEND", "", "destination:/topic/t", "receipt:"+strings.Repeat("r", 32<<10)))
	var sending sync.WaitGroup
	defer sending.Wait()
	defer c.socket.Close()
	must(t, c.socket.SetDeadline(time.Time{}))
	sending.Go(func() {
		for err := error(nil); err == nil; {
			_, err = c.socket.Write(send)
		}
	})
	eventually(t, "the client has been closed", func() bool { return len(n.Connections(connstats.Query{})) == 0 })
}
