package standby

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/warrenmq/warren/internal/backupformat"
	"github.com/warrenmq/warren/internal/standbyformat"
	"github.com/warrenmq/warren/internal/timetext"
	"github.com/warrenmq/warren/router/definitions"
	"github.com/warrenmq/warren/router/linkspec"
)

const (
	// stallTimeout is how long a node of the first site may send nothing before the next is tried.
	stallTimeout = 5 * time.Second
	// maxListBytes bounds an answer beside its largest messages.
	maxListBytes    = 2 * definitions.MaxBytes
	maxRefusalBytes = 4 << 10
)

var (
	errStalled  = fmt.Errorf("it has sent nothing for %s", timetext.Duration(stallTimeout))
	errTooLarge = errors.New("its answer is too large: give both sites the same --max-message-size")
)

// A site is the first site's HTTP API. It stays with one node for as long as that answers. It is not safe for concurrent use.
type site struct {
	urls     []linkspec.APIURL
	vhost    string
	maxBytes int64
	client   *http.Client
	current  int
}

func newSite(spec linkspec.Standby, vhost string, maxMessageBytes int) (*site, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if spec.CACertFile != "" {
		authorities, err := os.ReadFile(spec.CACertFile)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("%s has no certificate", spec.CACertFile)
		}
	}
	return &site{
		urls: spec.URLs, vhost: vhost, maxBytes: maxListBytes + standbyformat.ReadsAtOnce*2*int64(maxMessageBytes),
		client: &http.Client{
			Transport:     &http.Transport{TLSClientConfig: config},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }, // the login is for this host alone
		},
	}, nil
}

func (s *site) close() { s.client.CloseIdleConnections() }

func (s *site) path(part string) string {
	return "vhosts/" + url.PathEscape(s.vhost) + "/" + part
}

// heads returns only the Tag if that is the given one.
func (s *site) heads(ctx context.Context, known uint64) (heads *standbyformat.Heads, err error) {
	err = s.ask(ctx, s.path("follow/heads?unless="+strconv.FormatUint(known, 10)), nil, func(r io.Reader) (err error) {
		heads, err = standbyformat.ReadOne[standbyformat.Heads](r)
		return err
	})
	return heads, err
}

// definitions and changes take the Site of the heads that they are to go with.
func (s *site) definitions(ctx context.Context, id uint64) (defs *standbyformat.Definitions, err error) {
	err = s.ask(ctx, s.path("follow/definitions?site="+strconv.FormatUint(id, 10)), nil, func(r io.Reader) (err error) {
		defs, err = standbyformat.ReadOne[standbyformat.Definitions](r)
		return err
	})
	return defs, err
}

// changes may answer only some of the queries, the first ones rather than the last.
func (s *site) changes(ctx context.Context, id uint64, queries []standbyformat.Query) (byQueue map[uint64]*standbyformat.Changes, err error) {
	var body bytes.Buffer
	for i := range queries {
		_ = standbyformat.Write(&body, &queries[i]) // a write to a Buffer never fails
	}
	err = s.ask(ctx, s.path("follow/changes?site="+strconv.FormatUint(id, 10)), body.Bytes(), func(r io.Reader) error {
		byQueue = map[uint64]*standbyformat.Changes{}
		for changes, err := range standbyformat.Read[standbyformat.Changes](r) {
			if err != nil {
				return err
			}
			byQueue[changes.Queue] = changes
		}
		return nil
	})
	return byQueue, err
}

func (s *site) mqtt(ctx context.Context) (records []*backupformat.MQTTRecord, err error) {
	err = s.ask(ctx, s.path("mqtt/backup"), nil, func(r io.Reader) error {
		records = nil
		for record, err := range backupformat.ReadMQTT(r) {
			if err != nil {
				return err
			}
			records = append(records, record)
		}
		return nil
	})
	return records, err
}

// ask tries each node once at most. With a body, it posts.
func (s *site) ask(ctx context.Context, path string, body []byte, read func(io.Reader) error) error {
	var failures []string
	for range s.urls {
		node := s.urls[s.current]
		err := s.askNode(ctx, node, path, body, read)
		if err == nil || ctx.Err() != nil {
			return err
		}
		failures, s.current = append(failures, fmt.Sprintf("%s: %v", node.Host, err)), (s.current+1)%len(s.urls)
	}
	return fmt.Errorf("cannot read the first site: %s", strings.Join(failures, "; "))
}

func (s *site) askNode(ctx context.Context, node linkspec.APIURL, path string, body []byte, read func(io.Reader) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(stallTimeout, func() { cancel(errStalled) })
	defer stall.Stop()
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, node.Base()+"/api/"+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.SetBasicAuth(node.User, node.Password())
	request.Header.Set("Content-Type", backupformat.ContentType)
	request.Header.Set("User-Agent", "Warren standby")
	response, err := s.client.Do(request)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return cmp.Or(context.Cause(ctx), wrapped.Err)
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return refusalOf(response, node.User)
	}
	if response.Header.Get("Content-Type") != backupformat.ContentType {
		return errors.New("it does not answer as a Warren's HTTP API does")
	}
	answer := &answerReader{body: response.Body, left: s.maxBytes, stall: stall}
	if err := read(answer); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	_, err = io.Copy(io.Discard, answer) // so that the connection is used again
	return err
}

func refusalOf(response *http.Response, user string) error {
	var refusal struct{ Reason string }
	_ = json.NewDecoder(io.LimitReader(response.Body, maxRefusalBytes)).Decode(&refusal) // without a reason, the status must do
	switch reason := cmp.Or(refusal.Reason, http.StatusText(response.StatusCode)); response.StatusCode {
	case http.StatusUnauthorized, http.StatusForbidden:
		return fmt.Errorf("it does not take '%s' for an administrator: %.200q", user, reason)
	case http.StatusNotFound, http.StatusMethodNotAllowed:
		return fmt.Errorf("it has no such vhost, or is no Warren that can be followed: %.200q", reason)
	default:
		return fmt.Errorf("it answers %d: %.200q", response.StatusCode, reason)
	}
}

// An answerReader bounds an answer's size, and its pauses.
type answerReader struct {
	body  io.Reader
	left  int64
	stall *time.Timer
}

func (r *answerReader) Read(into []byte) (int, error) {
	if r.left <= 0 {
		return 0, errTooLarge
	}
	n, err := r.body.Read(into)
	r.left -= int64(n)
	r.stall.Reset(stallTimeout)
	return n, err
}
