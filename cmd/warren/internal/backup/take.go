package backup

import (
	"archive/zip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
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

// Take writes a backup to a file, as package wholefile does.
func Take(ctx context.Context, api *management.Client, name string, replace bool, progress *Progress) error {
	return wholefile.Write(name, replace, func(file io.Writer) error {
		t := taker{api: api, zip: zip.NewWriter(file), progress: progress}
		return t.take(ctx)
	})
}

type taker struct {
	api      *management.Client
	zip      *zip.Writer
	progress *Progress
	parts    int
}

func (t *taker) take(ctx context.Context) error {
	if err := t.api.RequireWarren(ctx); err != nil {
		return err
	}
	m := manifest{Version: formatVersion, Began: time.Now().UTC()}
	definitions, err := t.api.Do(ctx, management.Request{Method: http.MethodGet, Path: management.Path("definitions")})
	if err != nil {
		return err
	}
	var defined struct{ Queues []queue }
	if err := errors.Join(json.Unmarshal(definitions, &defined), t.write(definitionsPart, definitions)); err != nil {
		return err
	}
	t.progress.allQueues.Store(int64(len(defined.Queues)))
	for _, q := range defined.Queues {
		if err := t.copyWithRetries(ctx, &q); err != nil {
			return fmt.Errorf("%s: %w", q, err)
		}
		t.progress.queues.Add(1)
		if q.Messages > 0 {
			m.Queues = append(m.Queues, q)
		}
	}
	text, err := json.MarshalIndent(m, "", "  ")
	if err == nil {
		err = t.write(manifestPart, text)
	}
	return errors.Join(err, t.zip.Close())
}

func (t *taker) write(name string, content []byte) error {
	part, err := t.zip.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate, Modified: time.Now()})
	if err == nil {
		_, err = part.Write(content)
	}
	return err
}

// copyWithRetries copies a queue's messages, through failovers.
func (t *taker) copyWithRetries(ctx context.Context, q *queue) error {
	for attempt := 1; ; attempt++ {
		bodyBytes, err := t.copy(ctx, q)
		if err == nil {
			return nil
		}
		t.progress.add(-q.Messages, -bodyBytes)
		q.Messages = 0
		_, local := errors.AsType[*os.PathError](err)
		switch status := management.Status(err); {
		case status == http.StatusNotFound && strings.ContainsRune(q.Vhost+q.Name, utf8.RuneError):
			return errors.New("its name is not UTF-8, so no definitions file can hold it")
		case status == http.StatusNotFound:
			return nil // it has been deleted meanwhile, with its messages
		case local || attempt == attempts || status != 0 && status < http.StatusInternalServerError:
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(attemptPause):
		}
	}
}

// copy makes one attempt, in a part of its own. Bodies are stored as they are: compression would be the bottleneck.
func (t *taker) copy(ctx context.Context, q *queue) (bodyBytes int64, err error) {
	answer, err := t.api.Stream(ctx, management.Request{Method: http.MethodGet, Path: q.path()})
	if err != nil {
		return 0, err
	}
	defer answer.Close()
	var part io.Writer
	for m, err := range backupformat.Read(answer) {
		if err == nil && part == nil {
			t.parts++
			q.Part = fmt.Sprintf("messages/%d.cbor", t.parts)
			part, err = t.zip.CreateHeader(&zip.FileHeader{Name: q.Part, Method: zip.Store, Modified: time.Now()})
		}
		if err == nil {
			err = backupformat.Write(part, m)
		}
		if err != nil {
			return bodyBytes, err
		}
		q.Messages, bodyBytes = q.Messages+1, bodyBytes+int64(len(m.Body))
		t.progress.add(1, int64(len(m.Body)))
	}
	return bodyBytes, nil
}
