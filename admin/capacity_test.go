package admin_test

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/broker"
)

// begin sends guest's request with a part of its body, on a connection that reads nothing by itself.
func (n *node) begin(t *testing.T, request string, length int, body string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", n.HTTPAddr())
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(testTimeout)))
	must(t, conn.(*net.TCPConn).SetReadBuffer(4<<10))
	_, err = fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: node\r\nAuthorization: Basic Z3Vlc3Q6Z3Vlc3Q=\r\nContent-Length: %d\r\n\r\n%s", request, length, body)
	must(t, err)
	return conn
}

// awaitAnswer returns once the node has begun to answer.
func awaitAnswer(t *testing.T, conn net.Conn) *http.Response {
	t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	must(t, err)
	return response
}

func TestBodiesThatCostTooMuchToDecodeAreRefused(t *testing.T) {
	n := start(t, broker.Config{MemoryLimitBytes: 256 << 20})
	zeros := "[" + strings.Repeat("0,", 1<<20) + "0]"
	const publish = "POST /api/exchanges/%2F/amq.default/publish"
	n.guest.do(publish, `{"routing_key":"","payload":"","properties":{"headers":{"h":`+zeros+`}}}`).is(413).mentions("values")
	n.guest.do(publish, `{"routing_key":"","payload":"","properties":{"type":"`+strings.Repeat("x", 2<<20)+`"}}`).is(400).mentions("frame")
	n.guest.do("PUT /api/queues/%2F/q", `{"arguments":{"a":[`+strings.Repeat("[],", 300_000)+`0]}}`).is(413)

	file := `{"queues":[` + strings.Repeat("{},", 600_000) + `{}]}`
	n.guest.do("POST /api/definitions/%2F", file).is(413).mentions("values")
	form := "--b\r\nContent-Disposition: form-data; name=\"other\"\r\n\r\n\"\r\n" +
		"--b\r\nContent-Disposition: form-data; name=\"file\"\r\n\r\n" + file + "\r\n--b--\r\n"
	n.guest.do("POST /api/definitions/%2F", form, "Content-Type", "multipart/form-data; boundary=b").is(413)
	inUTF16 := "\xff\xfe" + strings.Join(strings.Split(file, ""), "\x00") + "\x00"
	n.guest.do("POST /api/definitions/%2F", inUTF16).is(413)

	n.guest.do("GET /api/queues?columns="+strings.Repeat("a.", 20_000), "").is(414)
	var headers []string
	for i := range 1000 {
		headers = append(headers, fmt.Sprint("h", i), "")
	}
	n.guest.do("GET /api/queues", "", headers...).is(431)
}

func TestClientsThatDoNotSendTheirBodiesHoldUpNobody(t *testing.T) {
	n := start(t, broker.Config{})
	for range 70 {
		n.begin(t, "PUT /api/vhosts/slow", 100, "{")
	}
	const publish = "POST /api/exchanges/%2F/amq.default/publish"
	for range 3 {
		n.begin(t, publish, 32<<20, strings.Repeat(" ", 100<<10))
	}
	for range 20 {
		n.guest.do("GET /api/whoami", "").is(200)
		n.operator.do("GET /api/whoami", "").is(200)
	}
	n.guest.do(publish, `{"routing_key":"","payload":"`+strings.Repeat("x", 2<<20)+`"}`).is(200)
}

func TestClientsThatDoNotReadHoldUpNobody(t *testing.T) {
	n := start(t, broker.Config{})
	value := `"` + strings.Repeat("x", 500<<10) + `"`
	n.guest.do("PUT /api/global-parameters/large", `{"value":`+value+`}`).is(201)
	// Each asks for more than the kernel buffers.
	const request = "GET /api/global-parameters/large"
	more := strings.Repeat(request+" HTTP/1.1\r\nHost: node\r\nAuthorization: Basic Z3Vlc3Q6Z3Vlc3Q=\r\n\r\n", 20)
	var deaf []net.Conn
	for range 70 {
		deaf = append(deaf, n.begin(t, request, 0, more))
	}
	for _, conn := range deaf {
		awaitAnswer(t, conn) //nolint:bodyclose // closing it would read it
	}
	for range 20 {
		n.guest.do(request, "").is(200).has("value", value)
		n.operator.do("GET /api/overview", "").is(200)
	}
}

func TestAGetWhoseAnswerIsCutOffTakesNoMessage(t *testing.T) {
	n := start(t, broker.Config{})
	n.guest.do("PUT /api/queues/%2F/q", `{"durable":true}`).is(201)
	n.guest.do("POST /api/exchanges/%2F/amq.default/publish", `{"routing_key":"q","payload":"`+strings.Repeat("x", 8<<20)+`"}`).is(200)
	const get, take = "POST /api/queues/%2F/q/get", `{"count":1,"ackmode":"ack_requeue_false"}`
	conn := n.begin(t, get, len(take), take)
	awaitAnswer(t, conn) //nolint:bodyclose // closing it would read it
	must(t, conn.Close())
	n.guest.await("GET /api/queues/%2F/q", `"messages_ready":1`)

	n.guest.do(get, take).is(200).has("#.[payload_bytes,redelivered]", `[[8388608,true]]`)
	n.guest.do("GET /api/queues/%2F/q", "").has("messages", "0")
}
