package websocket

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/coder/websocket"

	"github.com/warrenmq/warren/internal/fault"
)

// maxRequestBytes bounds an upgrade request. It leaves room for the cookies that a browser adds.
const maxRequestBytes = 32 << 10

// httpOpenings are the first four bytes of the requests that are answered in HTTP.
var httpOpenings = []string{"GET ", "HEAD", "POST", "PUT ", "DELE", "OPTI"}

// A NotHTTPError says that a client began with something else than an HTTP request.
type NotHTTPError struct{ First []byte }

func (e *NotHTTPError) Error() string { return "the client does not speak HTTP" }

// Upgrade does the HTTP handshake, and must come before any Read or Write. It fails with a *NotHTTPError,
// with a *fault.Error if it has refused the request, or with the error of the socket.
func (c *Conn) Upgrade() error {
	limited := &io.LimitedReader{R: c.socket, N: maxRequestBytes}
	w := &response{socket: c.socket, in: bufio.NewReader(limited), header: http.Header{}}
	opening, err := w.in.Peek(len(httpOpenings[0]))
	if err != nil {
		return err
	}
	if !slices.Contains(httpOpenings, string(opening)) {
		first, _ := w.in.Peek(w.in.Buffered())
		return &NotHTTPError{First: first}
	}
	request, err := http.ReadRequest(w.in)
	_, socketFailed := errors.AsType[*net.OpError](err)
	switch {
	case err == nil:
		return c.accept(w, request)
	case limited.N == 0:
		return w.refuse(http.StatusRequestHeaderFieldsTooLarge, "the request is larger than %d bytes", maxRequestBytes)
	case socketFailed, errors.Is(err, io.ErrUnexpectedEOF):
		return err
	}
	return w.refuse(http.StatusBadRequest, "the request is not valid HTTP") // the cause could quote a cookie
}

func (c *Conn) accept(w *response, request *http.Request) error {
	config := c.config
	if request.URL.Path != config.path() {
		return w.refuse(http.StatusNotFound, "the path is %.200q, and this listener serves only %q", request.URL.Path, config.path())
	}
	if err := checkOrigin(request.Header.Get("Origin"), request.Host, isLoopback(c.RemoteAddr()), config.Origins); err != nil {
		return w.refuse(http.StatusForbidden, "%v", err)
	}
	if config.RequireSubprotocol && !offersAny(request, config.Subprotocols) {
		return w.refuse(http.StatusBadRequest, "the client must offer one of the subprotocols %s", strings.Join(config.Subprotocols, ", "))
	}
	// The library's own check of the origin is off, as it would refuse another port of the same host.
	upgraded, err := websocket.Accept(w, request, &websocket.AcceptOptions{Subprotocols: config.Subprotocols, InsecureSkipVerify: true})
	switch {
	case err == nil:
		c.start(upgraded)
		return nil
	case w.hijacked:
		return err
	}
	return w.refuse(w.status, "%.300s", bytes.TrimSpace(w.body.Bytes()))
}

func offersAny(request *http.Request, subprotocols []string) bool {
	for offered := range strings.SplitSeq(strings.Join(request.Header.Values("Sec-WebSocket-Protocol"), ","), ",") {
		if slices.ContainsFunc(subprotocols, func(ours string) bool { return strings.EqualFold(ours, strings.TrimSpace(offered)) }) {
			return true
		}
	}
	return false
}

// A response is the http.ResponseWriter and http.Hijacker that the library asks for, on a bare socket.
type response struct {
	socket   net.Conn
	in       *bufio.Reader
	status   int
	header   http.Header
	body     bytes.Buffer // the library's reason to refuse
	hijacked bool
}

func (w *response) Header() http.Header         { return w.header }
func (w *response) WriteHeader(status int)      { w.status = status }
func (w *response) Write(p []byte) (int, error) { return w.body.Write(p) }

// Hijack sends the head. The library goes on with what is buffered, and then reads the socket without our limit.
func (w *response) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	w.hijacked = true
	return w.socket, bufio.NewReadWriter(w.in, bufio.NewWriter(w.socket)), w.send("")
}

func (w *response) send(body string) error {
	var out bytes.Buffer
	fmt.Fprintf(&out, "HTTP/1.1 %d %s\r\n", w.status, http.StatusText(w.status))
	_ = w.header.Write(&out) // a buffer does not fail
	out.WriteString("\r\n" + body)
	_, err := w.socket.Write(out.Bytes())
	return err
}

// refuse tells the client why, and returns the same for the operator: a browser shows a page nothing of the answer.
func (w *response) refuse(status int, format string, args ...any) error {
	err := fault.Errorf(fault.NotAllowed, "WebSocket refused: "+format, args...)
	body := err.Error() + "\n"
	w.status = status
	w.header.Set("Connection", "close")
	w.header.Set("Content-Type", "text/plain; charset=utf-8")
	w.header.Set("X-Content-Type-Options", "nosniff")
	w.header.Set("Content-Length", fmt.Sprint(len(body)))
	_ = w.send(body) // the refusal is the better error
	return err
}
