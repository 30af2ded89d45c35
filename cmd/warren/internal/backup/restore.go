package backup

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/tidwall/gjson"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/internal/backupformat"
)

// batchBytes is where a request stops taking messages.
const batchBytes = 4 << 20

// Users says what a restore did to the users that the cluster had already.
type Users struct {
	Replaced []string
	// CallerKept is set if the backup has another password or other tags for the user who restored it.
	CallerKept bool
}

// Restore loads the backup into a cluster whose queues of the same names, if any, are empty.
func (a *Archive) Restore(ctx context.Context, api *management.Client, progress *Progress) (Users, error) {
	if err := api.RequireWarren(ctx); err != nil {
		return Users{}, err
	}
	queues, parts := a.manifest.queues(), a.manifest.Parts
	for _, q := range queues {
		if err := requireEmpty(ctx, api, q); err != nil {
			return Users{}, err
		}
	}
	users, err := a.define(ctx, api)
	if err != nil {
		return Users{}, fmt.Errorf("the definitions: %w", err)
	}
	progress.allQueues.Store(int64(len(queues)))
	for i, p := range parts {
		if err := a.send(ctx, api, p, progress); err != nil {
			return users, fmt.Errorf("%s: %w (purge the queues before you try again)", p, err)
		}
		if i+1 == len(parts) || parts[i+1].queueName != p.queueName {
			progress.queues.Add(1)
		}
	}
	return users, nil
}

// define imports the definitions. The caller keeps its password and tags: whoever restores an old backup
// may not know the password that it holds, and would be locked out.
func (a *Archive) define(ctx context.Context, api *management.Client) (users Users, err error) {
	var definitions management.Definitions
	if err := json.Unmarshal(a.definitions, &definitions); err != nil {
		return users, err
	}
	caller := api.User().Username() // empty on the control socket
	for _, saved := range definitions.Lists["users"] {
		if saved.Text("name") != caller {
			continue
		}
		present, err := management.Get[management.Object](ctx, api, management.Path("users", caller))
		if err != nil {
			return users, err
		}
		for _, field := range []string{"password_hash", "hashing_algorithm", "tags"} {
			users.CallerKept = users.CallerKept || !sameJSON(saved[field], present[field])
			saved[field] = present[field]
		}
	}
	plan, err := api.Import(ctx, definitions.File(), false)
	if err != nil {
		return users, err
	}
	for _, change := range plan.Changes {
		if change.Kind == "user" && change.Action == "update" && change.Name != caller {
			users.Replaced = append(users.Replaced, change.Name)
		}
	}
	return users, nil
}

func sameJSON(a, b json.RawMessage) bool {
	return gjson.GetBytes(a, "@ugly").Raw == gjson.GetBytes(b, "@ugly").Raw
}

// requireEmpty keeps a restore that is run twice from doubling messages.
func requireEmpty(ctx context.Context, api *management.Client, q queueName) error {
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

func (a *Archive) send(ctx context.Context, api *management.Client, p part, progress *Progress) error {
	batch := new(bytes.Buffer)
	var messages, bodyBytes int64
	flush := func() error {
		header := http.Header{"Content-Type": {backupformat.ContentType}}
		if _, err := api.Do(ctx, management.Request{Method: http.MethodPost, Path: p.path(), Body: batch.Bytes(), Header: header}); err != nil {
			return err
		}
		progress.add(messages, bodyBytes)
		batch, messages, bodyBytes = new(bytes.Buffer), 0, 0
		return nil
	}
	err := a.read(p, func(m *backupformat.Message) error {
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
