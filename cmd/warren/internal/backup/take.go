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
	"os"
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

// Take writes a backup to a file, as package wholefile does.
func Take(ctx context.Context, api *management.Client, name string, replace bool, progress *Progress) error {
	return wholefile.Write(name, replace, func(file io.Writer) error {
		t := taker{api: api, zip: zip.NewWriter(file), progress: progress, copies: map[queueName]*queueCopy{}, prepared: map[string]bool{}}
		return t.take(ctx)
	})
}

type taker struct {
	api      *management.Client
	zip      *zip.Writer
	progress *Progress
	parts    int
	copies   map[queueName]*queueCopy
	prepared map[string]bool // the vhosts of which a prepared message has been copied
}

// A queueCopy is what the passes so far have taken of a queue.
type queueCopy struct {
	parts    []part
	position string // where the next pass goes on
	final    bool   // the node is of a release that can only export a queue whole
}

func (t *taker) take(ctx context.Context) (err error) {
	if err := t.api.RequireWarren(ctx); err != nil {
		return err
	}
	m := manifest{Version: formatVersion, Began: time.Now().UTC()}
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
			return err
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
		return err
	}
	// An ID may be decided after some of its queues are read, and before the others. So the decisions are read last and
	// restored first, and the messages that were still prepared follow them.
	if err := t.pass(ctx, coordinators); err != nil {
		return err
	}
	for _, q := range slices.Concat(coordinators, queues) {
		m.Parts = append(m.Parts, t.copies[q].parts...)
	}
	text, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return err
	}
	return errors.Join(t.write(definitionsPart, definitions), t.write(manifestPart, text), t.zip.Close())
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
		file, err = t.api.Do(ctx, management.Request{Method: http.MethodGet, Path: management.Path("definitions") + "?for_backup=true"})
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	var defined struct{ Queues []queueName }
	err = json.Unmarshal(file, &defined)
	return file, defined.Queues, err
}

// pass copies what has come into each queue since the last pass.
func (t *taker) pass(ctx context.Context, queues []queueName) error {
	for _, q := range queues {
		if t.copies[q] == nil {
			t.progress.allQueues.Add(1)
		}
	}
	for _, q := range queues {
		c, known := t.copies[q]
		if !known {
			c = new(queueCopy)
			t.copies[q] = c
		} else if c.final {
			continue
		}
		err := withRetries(ctx, func() error { return t.extend(ctx, q, c) })
		switch gone := management.Status(err) == http.StatusNotFound; {
		case gone && strings.ContainsRune(q.Vhost+q.Name, utf8.RuneError):
			return fmt.Errorf("%s: its name is not UTF-8, so no definitions file can hold it", q)
		case gone: // it has been deleted meanwhile, with its messages
		case err != nil:
			return fmt.Errorf("%s: %w", q, err)
		}
		if !known {
			t.progress.queues.Add(1)
		}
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

// withRetries sees a request through failovers.
func withRetries(ctx context.Context, request func() error) error {
	for attempt := 1; ; attempt++ {
		err := request()
		_, local := errors.AsType[*os.PathError](err)
		status := management.Status(err)
		if err == nil || local || attempt == attempts || status != 0 && status < http.StatusInternalServerError {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(attemptPause):
		}
	}
}

// extend makes one attempt to add a part to a queue's copy. If it fails, the copy is as it was.
func (t *taker) extend(ctx context.Context, q queueName, c *queueCopy) error {
	answer, err := t.api.Open(ctx, management.Request{Method: http.MethodGet, Path: q.path() + "?since=" + url.QueryEscape(c.position)})
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	p := part{queueName: q}
	bodyBytes, err := t.fill(&p, answer.Body)
	if err != nil {
		t.progress.add(p.tally, bodyBytes, -1)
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
		if err == nil && file == nil {
			t.parts++
			p.File = fmt.Sprintf("messages/%d.cbor", t.parts)
			file, err = t.zip.CreateHeader(&zip.FileHeader{Name: p.File, Method: zip.Store, Modified: time.Now()})
		}
		if err == nil {
			err = backupformat.Write(file, m)
		}
		if err != nil {
			return bodyBytes, err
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
