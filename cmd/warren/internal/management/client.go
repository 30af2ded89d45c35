// Package management is a client of the HTTP management API, Warren's or RabbitMQ's.
//
// No error or address that it returns holds a password.
package management

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
)

const (
	maxAnswerBytes  = 1 << 30
	maxRefusalBytes = 1 << 20
)

// A Client talks to one node. Its requests are bounded by their contexts alone.
type Client struct {
	http *http.Client
	base url.URL // without the login, and without /api
	user *url.Userinfo
}

// Remote returns a client of the node at an address such as https://user:password@host:15671.
func Remote(address string) (*Client, error) {
	base, err := url.Parse(address)
	// An unescaped / ? or # in a password ends the host early, and leaves the rest where errors would show it.
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Host == "" || strings.Contains(base.Path+base.RawQuery+base.Fragment, "@") {
		return nil, errors.New("it must look like http://user:password@host:15672, with any of @ / ? # % in the password percent-encoded")
	}
	path := strings.TrimSuffix(strings.TrimSuffix(base.Path, "/"), "/api")
	return newClient(http.DefaultTransport, url.URL{Scheme: base.Scheme, Host: base.Host, Path: path}, base.User), nil
}

// Local returns a client of the control socket that dial opens, where no login is needed.
func Local(dial func(context.Context) (net.Conn, error)) *Client {
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) }}
	return newClient(transport, url.URL{Scheme: "http", Host: "localhost"}, nil)
}

func newClient(transport http.RoundTripper, base url.URL, user *url.Userinfo) *Client {
	// A redirect would turn a change into a GET, which succeeds.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{&http.Client{Transport: transport, CheckRedirect: stay}, base, user}
}

// URL is where the node is, without the login.
func (c *Client) URL() *url.URL { return new(c.base) }

// User is the login, or nil.
func (c *Client) User() *url.Userinfo { return c.user }

// Path makes the path of an API route, such as "permissions", and the names that follow it.
func Path(route string, names ...string) string {
	path := "/api/" + route
	for _, name := range names {
		segment := url.PathEscape(name)
		if name == "." || name == ".." { // which servers would take for steps in the path
			segment = strings.Repeat("%2E", len(name))
		}
		path += "/" + segment
	}
	return path
}

// A Refusal is an answer other than success.
type Refusal struct {
	Status int
	Reason string
	Body   []byte
}

func (r *Refusal) Error() string { return r.Reason }

// Status returns the HTTP status of a refusal, and 0 for any other error.
func Status(err error) int {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal.Status
	}
	return 0
}

// A Request is a call of the API.
type Request struct {
	Method, Path string
	Body         []byte // JSON, unless Header says otherwise
	Header       http.Header
}

// Do returns the body of a successful answer.
func (c *Client) Do(ctx context.Context, r Request) ([]byte, error) {
	answer, err := c.Stream(ctx, r)
	if err != nil {
		return nil, err
	}
	return readAll(answer)
}

func readAll(answer io.ReadCloser) ([]byte, error) {
	defer answer.Close()
	return io.ReadAll(http.MaxBytesReader(nil, answer, maxAnswerBytes))
}

// Stream is Do for an answer of any size.
func (c *Client) Stream(ctx context.Context, r Request) (io.ReadCloser, error) {
	response, err := c.Open(ctx, r)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

// Open is Stream for a caller who needs the answer's headers too.
func (c *Client) Open(ctx context.Context, r Request) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, r.Method, c.base.String()+r.Path, bytes.NewReader(r.Body))
	if err != nil {
		return nil, err
	}
	if r.Header != nil {
		request.Header = r.Header.Clone()
	}
	request.Header.Set("User-Agent", "warren") // the audit trail shows it
	request.Header.Set("Content-Type", cmp.Or(r.Header.Get("Content-Type"), "application/json"))
	if password, _ := c.user.Password(); c.user != nil {
		request.SetBasicAuth(c.user.Username(), password)
	}
	response, err := c.http.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	if err != nil {
		return nil, fmt.Errorf("cannot reach the node: %w", err)
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		return nil, c.refusal(response)
	}
	return response, nil
}

func (c *Client) refusal(response *http.Response) *Refusal {
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxRefusalBytes)) // the status says enough
	var said struct{ Reason, Detail string }
	if json.Unmarshal(body, &said) != nil && strings.HasPrefix(response.Header.Get("Content-Type"), "text/plain") {
		said.Reason, _, _ = strings.Cut(string(body), "\n")
	}
	reason := cmp.Or(said.Detail, said.Reason, response.Status)
	if response.StatusCode == http.StatusUnauthorized {
		if c.user == nil {
			reason += " (the URL has no user:password@)"
		} else {
			reason += fmt.Sprintf(" (as user %q)", c.user.Username())
		}
	}
	return &Refusal{response.StatusCode, reason, body}
}

// Get reads an object or a list.
func Get[T any](ctx context.Context, c *Client, path string) (T, error) {
	return Ask[T](ctx, c, Request{Method: http.MethodGet, Path: path})
}

// Ask makes a request and decodes its answer.
func Ask[T any](ctx context.Context, c *Client, r Request) (T, error) {
	answer, _, err := AskWithHeader[T](ctx, c, r)
	return answer, err
}

// AskWithHeader is Ask for a caller who needs the answer's headers too.
func AskWithHeader[T any](ctx context.Context, c *Client, r Request) (answer T, _ http.Header, err error) {
	response, err := c.Open(ctx, r) //nolint:bodyclose // readAll closes it
	if err != nil {
		return answer, nil, err
	}
	body, err := readAll(response.Body)
	if err != nil {
		return answer, nil, err
	}
	if err := json.Unmarshal(body, &answer); err != nil {
		return answer, nil, fmt.Errorf("the answer to %s is not the management API's: %w", r.Path, err)
	}
	return answer, response.Header, nil
}

// Put makes or replaces an object.
func Put[T any](ctx context.Context, c *Client, path string, object T) error {
	body, err := json.Marshal(object)
	if err == nil {
		_, err = c.Do(ctx, Request{Method: http.MethodPut, Path: path, Body: body})
	}
	return err
}

// Call makes a request that has no body, and whose answer is only yes or no.
func (c *Client) Call(ctx context.Context, method, path string) error {
	_, err := c.Do(ctx, Request{Method: method, Path: path})
	return err
}
