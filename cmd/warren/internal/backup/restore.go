package backup

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/internal/backupformat"
)

// batchBytes is where a request stops taking messages.
const batchBytes = 4 << 20

// Restore loads the backup into a cluster whose queues of the same names, if any, are empty.
func (a *Archive) Restore(ctx context.Context, api *management.Client, progress *Progress) error {
	if err := api.RequireWarren(ctx); err != nil {
		return err
	}
	for _, q := range a.manifest.Queues {
		if err := requireEmpty(ctx, api, q); err != nil {
			return err
		}
	}
	// The backup may give our own user another password, so that one is restored last.
	var others management.Definitions
	if err := json.Unmarshal(a.definitions, &others); err != nil {
		return fmt.Errorf("the definitions: %w", err)
	}
	others.DropUser(api.User().Username())
	if _, err := api.Import(ctx, others.File(), false); err != nil {
		return fmt.Errorf("the definitions: %w", err)
	}
	progress.allQueues.Store(int64(len(a.manifest.Queues)))
	for _, q := range a.manifest.Queues {
		if err := a.send(ctx, api, q, progress); err != nil {
			return fmt.Errorf("%s: %w (purge the queues before you try again)", q, err)
		}
		progress.queues.Add(1)
	}
	_, err := api.Import(ctx, a.definitions, false)
	return err
}

// requireEmpty keeps a restore that is run twice from doubling messages.
func requireEmpty(ctx context.Context, api *management.Client, q queue) error {
	answer, err := api.Stream(ctx, management.Request{Method: http.MethodGet, Path: q.path()})
	if management.Status(err) == http.StatusNotFound {
		return nil
	} else if err != nil {
		return fmt.Errorf("%s: %w", q, err)
	}
	defer answer.Close()
	for range backupformat.Read(answer) {
		return fmt.Errorf("nothing was changed, because %s holds messages already: purge or delete it", q)
	}
	return nil
}

func (a *Archive) send(ctx context.Context, api *management.Client, q queue, progress *Progress) error {
	batch := new(bytes.Buffer)
	var messages, bodyBytes int64
	flush := func() error {
		header := http.Header{"Content-Type": {backupformat.ContentType}}
		if _, err := api.Do(ctx, management.Request{Method: http.MethodPost, Path: q.path(), Body: batch.Bytes(), Header: header}); err != nil {
			return err
		}
		progress.add(messages, bodyBytes)
		batch, messages, bodyBytes = new(bytes.Buffer), 0, 0
		return nil
	}
	err := a.read(q, func(m *backupformat.Message) error {
		messages, bodyBytes = messages+1, bodyBytes+int64(len(m.Body))
		if err := backupformat.Write(batch, m); err != nil || batch.Len() < batchBytes {
			return err
		}
		return flush()
	})
	if err != nil {
		return err
	}
	return flush()
}
