//go:build unix

package e2e

import (
	"bufio"
	"io"
	"net"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// greet sends a client's first bytes, and fails unless the answer begins as wanted. The connection stays open.
func greet(t *testing.T, address, hello, want string) {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(Patience)) // the write reports a closed socket
	if _, err := io.WriteString(conn, hello); err != nil {
		t.Fatal(err)
	}
	if got, err := bufio.NewReader(conn).Peek(len(want)); string(got) != want {
		t.Fatalf("%s answered %q with %q (%v), want %q", address, hello, got, err, want)
	}
}

const (
	mqttAsNobody = "\x10\x0f\x00\x04MQTT\x04\x02\x00\x00\x00\x03fan"
	mqttAsGuest  = "\x10\x1d\x00\x04MQTT\x04\xc2\x00\x00\x00\x03fan\x00\x05guest\x00\x05guest"
	mqttAccepted = "\x20\x02\x00\x00"
)

// upgrade is what a page sends to open a WebSocket.
func upgrade(address, origin string) string {
	return "GET /ws HTTP/1.1\r\nHost: " + address + "\r\nOrigin: " + origin + "\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n" +
		"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: MDEyMzQ1Njc4OWFiY2RlZg==\r\nSec-WebSocket-Protocol: mqtt, v12.stomp\r\n\r\n"
}

func TestDevServesMQTTAndSTOMPWhereItSays(t *testing.T) {
	t.Parallel()
	dev := testcluster.Command{Args: []string{"dev", "--port", "0", "--mqtt", "--stomp"}, Dir: t.TempDir()}.Start(t)
	dev.AwaitOutput("Ctrl-C")
	nodes := regexp.MustCompile(`mqtt://(\S+)  ws://(\S+)/ws  stomp://(\S+)  ws://(\S+)/ws\n`).FindAllStringSubmatch(dev.Stdout(), -1)
	if len(nodes) != 3 {
		t.Fatalf("dev printed %s", dev.Stdout())
	}
	last := nodes[2]
	greet(t, last[1], mqttAsGuest, mqttAccepted)
	greet(t, last[3], "CONNECT\nlogin:guest\npasscode:guest\n\n\x00", "CONNECTED\n")
	for _, web := range []string{last[2], last[4]} {
		greet(t, web, upgrade(web, "http://localhost:5173"), "HTTP/1.1 101")
		greet(t, web, upgrade(web, "https://other.example"), "HTTP/1.1 403")
	}
}

func TestRabbitMQsSetupOpensMQTTAndSTOMP(t *testing.T) {
	t.Parallel()
	s := newRabbitSetup(t)
	ports := testcluster.New(t, 1, testcluster.AllProtocols).Nodes[0].Listeners
	s.write("rabbitmq.conf", strings.Join([]string{
		"listeners.tcp.default = $(AMQP)", "management.tcp.ip = 127.0.0.1", "management.tcp.port = $(HTTP_PORT)",
		"mqtt.listeners.tcp.default = " + ports.MQTTAddr, "stomp.listeners.tcp.default = " + ports.STOMPAddr,
		"web_stomp.tcp.listener = " + ports.WebSTOMPAddr, "web_mqtt.tcp.listener = " + ports.WebMQTTAddr,
		"anonymous_login_user = fan", "stomp.default_user = fan", "load_definitions = $(DIR)/definitions.json",
	}, "\n"))
	s.write("definitions.json", `{
		"vhosts": [{"name": "devices"}], "users": [{"name": "fan", "password_hash": "", "tags": []}],
		"permissions": [{"user": "fan", "vhost": "devices", "configure": ".*", "write": ".*", "read": ".*"}],
		"global_parameters": [{"name": "mqtt_port_to_vhost_mapping", "value": {"`+portOf(ports.MQTTAddr)+`": "devices"}}]}`)
	s.write("enabled_plugins", "[rabbitmq_management,rabbitmq_mqtt,rabbitmq_web_stomp].")
	node := s.serve()

	greet(t, ports.MQTTAddr, mqttAsNobody, mqttAccepted)
	s.Equal("the client", strings.Fields(s.ctl("list_connections", "client_id", "user", "vhost")), []string{"fan", "fan", "devices"})
	greet(t, ports.STOMPAddr, "CONNECT\nhost:devices\n\n\x00", "CONNECTED\n")
	greet(t, ports.WebSTOMPAddr, upgrade(ports.WebSTOMPAddr, "http://127.0.0.1:8000"), "HTTP/1.1 101")
	s.True(Err(net.Dial("tcp", ports.WebMQTTAddr)) != nil, "Web MQTT listens without its plugin")
	node.Stop(syscall.SIGTERM)
}
