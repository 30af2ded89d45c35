package backup

import (
	"archive/zip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/cmd/warren/internal/wholefile"
	"github.com/warrenmq/warren/internal/backupformat"
)

// A queue's export breaks off when its leader's node dies, and is then begun again.
const (
	attempts     = 5
	attemptPause = time.Second
)

// Queues are read one after another, so a message can leave one that is yet to be read for one that has been. Each
// pass after the first therefore adds what has come into each queue since, and is quicker. During the last, the queues
// keep what they forward, so that it misses nothing. A message that changes queues may be copied more than once.
const passes = 3

// IncompleteSuffix ends the name of an incomplete backup that would have replaced another.
const IncompleteSuffix = ".incomplete"

// Take writes a backup to a file, as package wholefile does, and returns that file's name and the queues that it
// has missed. A backup that has missed any replaces no earlier one, which may be the only copy of their messages.
func Take(ctx context.Context, api *management.Client, name string, replace bool, progress *Progress) (savedAs string, missed []Miss, err error) {
	savedAs, err = wholefile.WriteBeside(name, replace, func(file io.Writer) (suffix string, err error) {
		missed, err = Stream(ctx, api, file, progress)
		if len(missed) > 0 {
			suffix = IncompleteSuffix
		}
		return suffix, err
	})
	return savedAs, missed, err
}

// Stream writes a backup, and returns the queues that it has missed. After an error, what it has written is no archive.
func Stream(ctx context.Context, api *management.Client, out io.Writer, progress *Progress) ([]Miss, error) {
	m, err := newTaker(api, out, progress, defaultTimeouts).take(ctx)
	return m.Missed, err
}

func newTaker(api *management.Client, out io.Writer, progress *Progress, timeouts timeouts) *taker {
	return &taker{
		api: api, zip: zip.NewWriter(out), progress: progress, outages: outages{api: api, timeouts: timeouts},
		copies: map[queueName]*queueCopy{}, prepared: map[string]bool{},
	}
}

type taker struct {
	api      *management.Client
	zip      *zip.Writer
	progress *Progress
	outages  outages
	parts    int
	copies   map[queueName]*queueCopy
	prepared map[string]bool // the vhosts of which a prepared message has been copied
}

// A queueCopy is what the passes so far have taken of a queue.
type queueCopy struct {
	parts    []part
	position string // where the next pass goes on
	final    bool   // the node is of a release that can only export a queue whole
	fault    error  // why the latest pass has not reached the queue's end
	// fragment is the longest of the exports from position on that broke off. It is of use only if none succeeds.
	fragment      part
	fragmentBytes int64
	counted       bool // as saved, in the progress
}

// A writeError is a failure of the archive's file or pipe, which no retry mends.
type writeError struct{ error }

func (e writeError) Unwrap() error { return e.error }

func (t *taker) take(ctx context.Context) (m manifest, err error) {
	if err := t.api.RequireWarren(ctx); err != nil {
		return m, err
	}
	m = manifest{Version: wholeVersion, Began: time.Now().UTC()}
	var definitions []byte
	var queues, coordinators []queueName
	pass := func(ctx context.Context) (err error) {
		// The definitions are read anew, since a message may have gone to a queue that is younger than the backup.
		definitions, queues, err = t.readDefinitions(ctx)
		if err != nil {
			return err
		}
		queues, coordinators = splitCoordinators(queues)
		return t.pass(ctx, queues)
	}
	for range passes - 1 {
		if err := pass(ctx); err != nil {
			return m, err
		}
	}
	err = withHold(ctx, t.api, func(ctx context.Context) error {
		err := pass(ctx)
		for again := 0; err == nil && again < passes && t.lacksCoordinator(coordinators); again++ {
			err = pass(ctx)
		}
		return err
	})
	if err != nil {
		return m, err
	}
	// An ID may be decided after some of its queues are read, and before the others. So the decisions are read last and
	// restored first, and the messages that were still prepared follow them.
	if err := t.pass(ctx, coordinators); err != nil {
		return m, err
	}
	for _, q := range slices.Concat(coordinators, queues) {
		t.enter(&m, q)
	}
	if m.MQTT, err = t.takeMQTT(ctx, definitions); err != nil {
		return m, err
	}
	return m, t.finish(m, definitions)
}

// enter adds what there is of a queue to the manifest.
func (t *taker) enter(m *manifest, q queueName) {
	c := t.copies[q]
	if c.fragment.File != "" {
		c.parts = append(c.parts, c.fragment)
		t.progress.add(c.fragment.tally, c.fragmentBytes, 1)
	}
	m.Parts = append(m.Parts, c.parts...)
	if c.fault != nil {
		m.Version, m.Missed = incompleteVersion, append(m.Missed, Miss{q, c.fault.Error(), total(c.parts).Messages})
	}
}

// finish writes the ZIP directory, which makes the bytes an archive, only after all else.
func (t *taker) finish(m manifest, definitions []byte) error {
	text, err := json.MarshalIndent(m, "", "  ")
	if err == nil {
		err = errors.Join(t.write(definitionsPart, definitions), t.write(manifestPart, text))
	}
	if err != nil {
		return err
	}
	return t.zip.Close()
}

func splitCoordinators(all []queueName) (queues, coordinators []queueName) {
	for _, q := range all {
		if q.keepsDecisions() {
			coordinators = append(coordinators, q)
		} else {
			queues = append(queues, q)
		}
	}
	return queues, coordinators
}

// lacksCoordinator reports whether some vhost has had its first prepared message since the definitions were read.
func (t *taker) lacksCoordinator(coordinators []queueName) bool {
	for vhost := range t.prepared {
		if !slices.Contains(coordinators, queueName{vhost, backupformat.DecisionsQueue}) {
			return true
		}
	}
	return false
}

func (t *taker) readDefinitions(ctx context.Context) (file []byte, queues []queueName, err error) {
	err = withRetries(ctx, func() (err error) {
		file, err = exportDefinitions(ctx, t.api)
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	var defined struct{ Queues []queueName }
	err = json.Unmarshal(file, &defined)
	return file, defined.Queues, err
}

func exportDefinitions(ctx context.Context, api *management.Client) ([]byte, error) {
	return api.Do(ctx, management.Request{Method: http.MethodGet, Path: management.Path("definitions") + "?for_backup=true"})
}

// pass copies what has come into each queue since the last pass. It tries again those that an earlier one has missed.
func (t *taker) pass(ctx context.Context, queues []queueName) error {
	for _, q := range queues {
		if t.copies[q] == nil {
			t.copies[q] = new(queueCopy)
			t.progress.allQueues.Add(1)
		}
	}
	for _, q := range queues {
		c := t.copies[q]
		if c.final || errors.Is(c.fault, errSilent) { // which takes too long to find out again
			continue
		}
		if err := t.copy(ctx, q, c); err != nil {
			return fmt.Errorf("%s: %w", q, err)
		}
		switch saved := c.fault == nil; {
		case saved && !c.counted:
			t.progress.queues.Add(1)
		case !saved && c.counted:
			t.progress.queues.Add(-1)
		}
		c.counted = c.fault == nil
	}
	return nil
}

var errNameNotUTF8 = errors.New("its name is not UTF-8, so no definitions file can hold it")

// copy notes a queue's own fault on its copy. Its error is one that ends the backup.
func (t *taker) copy(ctx context.Context, q queueName, c *queueCopy) error {
	err := withRetries(ctx, func() error {
		if t.outages.isStopped(ctx, q) {
			return errStopped
		}
		return t.outages.watch(ctx, q, func(ctx context.Context, s *silence) error { return t.extend(ctx, q, c, s) })
	})
	switch status := management.Status(err); {
	case status == http.StatusNotFound && strings.ContainsRune(q.Vhost+q.Name, utf8.RuneError):
		c.fault = errNameNotUTF8
	case err == nil, status == http.StatusNotFound: // it has been deleted meanwhile, with its messages
		c.fault, c.fragment = nil, part{}
	case ctx.Err() != nil || isFinal(err):
		return err
	case errors.Is(err, errStopped):
		c.fault = err
	default:
		c.fault = err
		return t.outages.survey(ctx) // it is the queue's own fault only if the node still answers
	}
	return nil
}

func (t *taker) write(name string, content []byte) error {
	file, err := t.zip.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate, Modified: time.Now()})
	if err == nil {
		_, err = file.Write(content)
	}
	return err
}

// isFinal reports whether a request would fail in the same way however long one waited.
func isFinal(err error) bool {
	status := management.Status(err)
	return errors.As(err, new(writeError)) || status != 0 && status < http.StatusInternalServerError
}

// withRetries sees a request through failovers.
func withRetries(ctx context.Context, request func() error) error {
	for attempt := 1; ; attempt++ {
		err := request()
		if err == nil || attempt == attempts || isFinal(err) || errors.Is(err, errStopped) || errors.Is(err, errSilent) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(attemptPause):
		}
	}
}

// extend makes one attempt to add a part to a queue's copy. If it fails, the parts are as they were.
func (t *taker) extend(ctx context.Context, q queueName, c *queueCopy, s *silence) error {
	answer, err := t.api.Open(ctx, management.Request{Method: http.MethodGet, Path: q.path() + "?since=" + url.QueryEscape(c.position)})
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	p := part{queueName: q}
	bodyBytes, err := t.fill(&p, timedReader{answer.Body, s})
	if err != nil {
		t.progress.add(p.tally, bodyBytes, -1)
		if p.records() > c.fragment.records() {
			c.fragment, c.fragmentBytes = p, bodyBytes
		}
		return err
	}
	if p.File != "" {
		c.parts = append(c.parts, p)
	}
	c.position = answer.Header.Get(backupformat.PositionHeader)
	c.final = c.position == ""
	return nil
}

// fill writes messages to a new part. Bodies are stored as they are: compression would be the bottleneck.
func (t *taker) fill(p *part, messages io.Reader) (bodyBytes int64, err error) {
	var file io.Writer
	for m, err := range backupformat.Read(messages) {
		if err != nil {
			return bodyBytes, err
		}
		if file == nil {
			t.parts++
			p.File = fmt.Sprintf("messages/%d.cbor", t.parts)
			file, err = t.zip.CreateHeader(&zip.FileHeader{Name: p.File, Method: zip.Store, Modified: time.Now()})
		}
		if err == nil {
			err = backupformat.Write(file, m)
		}
		if err != nil {
			return bodyBytes, writeError{err}
		}
		if m.Prepared != nil {
			t.prepared[p.Vhost] = true
		}
		p.add(tallyOf(m))
		bodyBytes += int64(len(m.Body))
		t.progress.add(tallyOf(m), int64(len(m.Body)), 1)
	}
	return bodyBytes, nil
}
