//go:build unix

package protocols

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

var stomp = protocol{
	name: "STOMP", format: "STOMP", address: stompAddr, open: openSTOMP, carries: everything,
	malformed: "SEND\nno colon\n\n\x00",
	oversized: "SEND\ndestination:/topic/large\ncontent-length:2000000000\n\n",
}

const (
	topicPrefix = "/topic/"
	replyPrefix = "/reply-queue/"
)

// A frame has its headers as the lines that they are on the wire.
type frame struct {
	command string
	headers []string
	body    string
}

func (f frame) header(name string) string {
	for _, line := range f.headers {
		if value, ok := strings.CutPrefix(line, name+":"); ok {
			return value
		}
	}
	return ""
}

func (f frame) number(name string) int64 {
	n, _ := strconv.ParseInt(f.header(name), 10, 64)
	return n
}

func readFrame(r *bufio.Reader) (f frame, err error) {
	for {
		line, err := r.ReadString('\n')
		if err != nil {
			return f, err
		}
		line = strings.TrimSuffix(line, "\n")
		if f.command == "" {
			f.command = line
		} else if line != "" {
			f.headers = append(f.headers, line)
		} else {
			break
		}
	}
	counted := make([]byte, f.number("content-length"))
	if _, err := io.ReadFull(r, counted); err != nil {
		return f, err
	}
	rest, err := r.ReadString(0)
	f.body = string(counted) + strings.TrimSuffix(rest, "\x00")
	return f, err
}

type stompClient struct {
	conn       net.Conn
	session    string
	answers    chan frame // all but MESSAGE
	deliveries chan delivery
}

func openSTOMP(_ *Env, _ *testcluster.Node, conn net.Conn, l login) (client, error) {
	c := &stompClient{conn, l.session, make(chan frame, 1), make(chan delivery, maxDeliveries)}
	go c.read()
	connect := frame{command: "CONNECT", headers: []string{"accept-version:1.2", "host:" + l.vhost}}
	if l.user != "" {
		connect.headers = append(connect.headers, "login:"+l.user, "passcode:"+l.password)
	}
	return c, c.call(connect, "CONNECTED")
}

func (c *stompClient) read() {
	defer close(c.answers)
	defer close(c.deliveries)
	for r := bufio.NewReader(c.conn); ; {
		f, err := readFrame(r)
		switch {
		case err != nil:
			return
		case f.command == "MESSAGE":
			c.deliveries <- fromSTOMP(f)
		default:
			c.answers <- f
		}
	}
}

// call sends a frame, and waits for the answer.
func (c *stompClient) call(f frame, answer string) error {
	if _, err := fmt.Fprintf(c.conn, "%s\n%s\n\n%s\x00", f.command, strings.Join(f.headers, "\n"), f.body); err != nil {
		return err
	}
	if got := <-c.answers; got.command != answer {
		return fmt.Errorf("%s is answered with %q", f.command, got)
	}
	return nil
}

func (c *stompClient) withReceipt(f frame) error {
	f.headers = append(f.headers, "receipt:1")
	return c.call(f, "RECEIPT")
}

func (c *stompClient) close() { _ = c.withReceipt(frame{command: "DISCONNECT"}) }

func (c *stompClient) send(key string, headers []string, body string) error {
	return c.withReceipt(frame{"SEND", append(headers, "destination:"+topicPrefix+key, "content-length:"+strconv.Itoa(len(body))), body})
}

// stompTexts names the headers of a message's text fields.
func stompTexts(m *message) map[string]*string {
	return map[string]*string{
		"content-type": &m.contentType, "content-encoding": &m.contentEncoding, "amqp-message-id": &m.messageID,
		"correlation-id": &m.correlationID, "reply-to": &m.replyTo, "user-id": &m.userID, "app-id": &m.appID, "type": &m.kind,
		colourHeader: &m.colour, originHeader: &m.origin, replyTopicHeader: &m.replyTopic,
	}
}

func (c *stompClient) publish(key string, m message) error {
	headers := []string{"persistent:" + strconv.FormatBool(m.persistent)}
	if m.replyTo != "" {
		m.replyTo = replyPrefix + m.replyTo
	}
	for name, text := range stompTexts(&m) {
		if *text != "" {
			headers = append(headers, name+":"+*text)
		}
	}
	for name, n := range map[string]int64{"priority": int64(m.priority), "expiration": m.expiration.Milliseconds(), "timestamp": m.timestamp} {
		if n != 0 {
			headers = append(headers, name+":"+strconv.FormatInt(n, 10))
		}
	}
	return c.send(key, headers, m.body)
}

// ownPrefix begins the headers of publishOriginal, which tells them from the broker's.
const ownPrefix = "own-"

func (c *stompClient) publishOriginal(key string) (string, error) {
	f := frame{body: "\x00\xff\n", headers: []string{
		"persistent:true", ownPrefix + "z:1", ownPrefix + `a\cb:  one\ntwo\\ `, ownPrefix + "z:2", ownPrefix + "empty:",
	}}
	return fromSTOMP(f).original, c.send(key, f.headers, f.body)
}

func (c *stompClient) subscribe(key string) (<-chan delivery, error) {
	headers := []string{"destination:" + topicPrefix + key, "id:" + cmp.Or(c.session, "1")}
	if c.session != "" {
		headers = append(headers, "durable:true", "auto-delete:false")
	}
	return c.deliveries, c.withReceipt(frame{command: "SUBSCRIBE", headers: headers})
}

func fromSTOMP(f frame) delivery {
	m := message{
		body: f.body, persistent: f.header("persistent") == "true", priority: uint8(f.number("priority")),
		expiration: time.Duration(f.number("expiration")) * time.Millisecond, timestamp: f.number("timestamp"),
	}
	for name, text := range stompTexts(&m) {
		*text = f.header(name)
	}
	_, m.replyTo, _ = strings.Cut(m.replyTo, replyPrefix)
	own := slices.DeleteFunc(slices.Clone(f.headers), func(line string) bool { return !strings.HasPrefix(line, ownPrefix) })
	return delivery{m, strings.TrimPrefix(f.header("destination"), topicPrefix), fmt.Sprintf("%q %q", own, f.body)}
}
