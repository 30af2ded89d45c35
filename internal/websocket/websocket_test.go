package websocket

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"go.uber.org/goleak"

	"github.com/warrenmq/warren/internal/fault"
)

const testTimeout = 30 * time.Second

const upgradeHeaders = "Host: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func listen(t *testing.T, config Config) net.Listener {
	inner, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = inner.Close() })
	return Listen(inner, config)
}

func accept(t *testing.T, listener net.Listener) *Conn {
	conn, err := listener.Accept()
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(testTimeout)))
	return conn.(*Conn)
}

// rawPair returns both ends of a connection on which the client has sent some text.
func rawPair(t *testing.T, config Config, text string) (server *Conn, client net.Conn) {
	listener := listen(t, config)
	client, err := net.Dial("tcp", listener.Addr().String())
	must(t, err)
	server = accept(t, listener)
	t.Cleanup(func() { _ = client.Close() })
	_, err = io.WriteString(client, text)
	must(t, err)
	return server, client
}

func upgradedPair(t *testing.T, config Config) (server *Conn, client *websocket.Conn) {
	listener, dialed := listen(t, config), make(chan error)
	go func() {
		var err error
		client, _, err = websocket.Dial(t.Context(), "ws://"+listener.Addr().String()+"/ws?token=1", nil) //nolint:bodyclose // the library closes it
		dialed <- err
	}()
	server = accept(t, listener)
	must(t, server.Upgrade())
	must(t, <-dialed)
	t.Cleanup(func() { _ = client.CloseNow() })
	return server, client
}

func TestMessagesOfAnySizeAndTypeAreOneStream(t *testing.T) {
	t.Parallel()
	server, client := upgradedPair(t, Config{})
	large := bytes.Repeat([]byte("0123456789"), 100_000)
	go func() {
		_ = client.Write(t.Context(), websocket.MessageText, []byte("text"))
		_ = client.Write(t.Context(), websocket.MessageBinary, nil)
		_ = client.Write(t.Context(), websocket.MessageBinary, large)
		_ = client.Close(websocket.StatusGoingAway, "")
	}()
	got, err := io.ReadAll(server)
	must(t, err)
	if string(got) != "text"+string(large) {
		t.Errorf("got %d other bytes", len(got))
	}
}

func TestOnlyUTF8GoesAsText(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		text bool
		data string
		want websocket.MessageType
	}{{true, "é\x00", websocket.MessageText}, {true, "\xff", websocket.MessageBinary}, {false, "plain", websocket.MessageBinary}} {
		server, client := upgradedPair(t, Config{Text: test.text})
		_, err := io.WriteString(server, test.data)
		must(t, err)
		if kind, data, err := client.Read(t.Context()); kind != test.want || string(data) != test.data {
			t.Errorf("%+v gives %v %q %v", test, kind, data, err)
		}
	}
}

func TestTimedOutReadLosesNothingAndWritesGoOn(t *testing.T) {
	t.Parallel()
	server, client := rawPair(t, Config{}, "GET /ws HTTP/1.1\r\n"+upgradeHeaders+"\r\n\x82\x84\x00\x00\x00\x00ab") // half a frame
	must(t, server.Upgrade())
	must(t, server.SetReadDeadline(time.Now().Add(10*time.Millisecond)))
	if n, err := server.Read(make([]byte, 4)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("got %d bytes and %v", n, err)
	}
	_, err := io.WriteString(server, "last")
	must(t, err)

	must(t, server.SetReadDeadline(time.Now().Add(testTimeout)))
	_, err = io.WriteString(client, "cd")
	must(t, err)
	got := make([]byte, 4)
	if _, err := io.ReadFull(server, got); string(got) != "abcd" {
		t.Fatalf("got %q and %v", got, err)
	}
	_ = server.Close() // the client does not answer
	if rest, err := io.ReadAll(client); !strings.HasSuffix(string(rest), "\r\n\r\n\x82\x04last\x88\x02\x03\xe8") {
		t.Errorf("got %q and %v, want the message and a close frame", rest, err)
	}
}

func TestBrokenFrames(t *testing.T) {
	t.Parallel()
	for frame, isFault := range map[string]bool{
		"\x82\x01x":                  true,  // not masked
		"\x83\x80\x00\x00\x00\x00":   true,  // no such opcode
		"\x82\x84\x01\x01\x01\x01ab": false, // cut short
		"\x82\xff\x7f\xff\xff\xff\xff\xff\xff\xff\x00\x00\x00\x00": false, // claims the largest size
	} {
		server, client := rawPair(t, Config{}, "GET /ws HTTP/1.1\r\n"+upgradeHeaders+"\r\n"+frame)
		must(t, server.Upgrade())
		must(t, client.(*net.TCPConn).CloseWrite())
		if got, err := io.ReadAll(server); len(got) > 0 || fault.Is(err, fault.NotAllowed) != isFault {
			t.Errorf("%q gives %q and %v", frame, got, err)
		}
	}
}

func TestAnswersToRequests(t *testing.T) {
	t.Parallel()
	config := Config{Path: "/mqtt", Subprotocols: []string{"mqtt", "mqttv3.1"}, RequireSubprotocol: true}
	const upgrade, offer = "GET /mqtt HTTP/1.1\r\n" + upgradeHeaders, "Sec-WebSocket-Protocol: chat, mqttv3.1\r\n"
	for _, test := range []struct {
		request string
		status  int
		reason  string
	}{
		{upgrade + offer, http.StatusSwitchingProtocols, ""},
		{upgrade, http.StatusBadRequest, "one of the subprotocols mqtt, mqttv3.1"},
		{upgrade + offer + "Origin: http://other.example\r\n", http.StatusForbidden, `"http://other.example"`},
		{"GET /ws?secret HTTP/1.1\r\n", http.StatusNotFound, `the path is "/ws", and this listener serves only "/mqtt"`},
		{"GET /mqtt HTTP/1.1\r\n" + offer, http.StatusUpgradeRequired, "Upgrade"},
		{upgrade + "no colon\r\n", http.StatusBadRequest, "not valid HTTP"},
		{upgrade + "Cookie: " + strings.Repeat("x", maxRequestBytes) + "\r\n", http.StatusRequestHeaderFieldsTooLarge, "larger than 32768 bytes"},
	} {
		server, client := rawPair(t, config, test.request+"\r\n")
		refusal := server.Upgrade()
		response, err := http.ReadResponse(bufio.NewReader(client), nil)
		must(t, err)
		body, _ := io.ReadAll(response.Body)
		must(t, response.Body.Close())
		if test.reason == "" && (refusal != nil || response.Header.Get("Sec-WebSocket-Protocol") != "mqttv3.1") {
			t.Errorf("the upgrade gives %v and %v", refusal, response.Header)
		}
		if response.StatusCode != test.status || !strings.Contains(string(body), test.reason) || test.reason != "" && !fault.Is(refusal, fault.NotAllowed) {
			t.Errorf("%.60q gives %s, %q and %v", test.request, response.Status, body, refusal)
		}
	}
}

func TestOtherProtocolShowsAtOnce(t *testing.T) {
	t.Parallel()
	server, _ := rawPair(t, Config{}, "\x10\x0c\x00\x04MQTT")
	if other, ok := errors.AsType[*NotHTTPError](server.Upgrade()); !ok || !bytes.HasPrefix(other.First, []byte("\x10\x0c")) {
		t.Errorf("got %v", other)
	}
}

func TestHandshakeHeedsTheDeadline(t *testing.T) {
	t.Parallel()
	server, _ := rawPair(t, Config{}, "GET /ws HTTP/1.1\r\nHost: localhost\r\n")
	must(t, server.SetReadDeadline(time.Now().Add(10*time.Millisecond)))
	if err := server.Upgrade(); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestOrigins(t *testing.T) {
	t.Parallel()
	patterns := []string{"https://Shop.example", "https://*.cdn.example", "http://dev.example:*", "capacitor://localhost"}
	must(t, Config{Origins: append(patterns, "*", "null", "file://", "http://[::1]:80")}.Check())
	const remote, loopback = false, true
	for _, test := range []struct {
		origin, host string
		from, want   bool
	}{
		{"", "broker.example", loopback, true},
		{"https://broker.example", "Broker.example:15674", remote, true},
		{"http://[fd00::1]:8080", "[fd00::1]:15674", remote, true},
		{"http://localhost:5173", "127.0.0.1:15674", loopback, true},
		{"http://192.0.2.1", "192.0.2.1:15674", loopback, true},
		{"http://rebound.example:15674", "rebound.example:15674", loopback, false},
		{"http://localhost.other.example", "localhost:15674", loopback, false},
		{"http://localhost:5173", "broker.example", remote, false},
		{"https://broker.example@other.example", "broker.example", remote, false},
		{"null", "localhost", loopback, false},
		{"file://", "", remote, false},
		{"https://shop.example:443", "shop.example", loopback, true},
		{"http://shop.example", "broker.example", remote, false},
		{"https://shop.example:8443", "broker.example", remote, false},
		{"https://a.b.cdn.example", "broker.example", remote, true},
		{"https://othercdn.example", "broker.example", remote, false},
		{"http://dev.example:3000", "broker.example", remote, true},
		{"capacitor://localhost", "broker.example", remote, true},
	} {
		if err := checkOrigin(test.origin, test.host, test.from, patterns); (err == nil) != test.want {
			t.Errorf("%+v gives %v", test, err)
		}
		must(t, checkOrigin(test.origin, test.host, test.from, []string{"*"}))
	}
	for _, pattern := range []string{"shop.example", "https://shop.example/", "https://*shop.example", "https://a.*.example", "https://a:port", "*://a"} {
		if (Config{Origins: []string{pattern}}).Check() == nil {
			t.Errorf("%q passes", pattern)
		}
	}
	if (Config{Path: "ws"}).Check() == nil {
		t.Error("a path without a slash passes")
	}
}

// FuzzOrigin checks that no origin passes for a host or a pattern whose name it does not have.
func FuzzOrigin(f *testing.F) {
	f.Add("https://a.shop.example")
	f.Add("http://[broker.example]:80@other.example")
	f.Fuzz(func(t *testing.T, text string) {
		if text == "" || checkOrigin(text, "broker.example:15674", false, []string{"https://*.shop.example"}) != nil {
			return
		}
		if page, _ := parseOrigin(text); page.host != "broker.example" && (page.scheme != "https" || !strings.HasSuffix(page.host, ".shop.example")) {
			t.Fatalf("%q passes as %+v", text, page)
		}
	})
}
