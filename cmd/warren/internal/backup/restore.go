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
	queues, hasPast := a.manifest.byQueue(), map[queueName]bool{}
	for _, parts := range queues {
		q, saved := parts[0].queueName, tally{}
		for _, p := range parts {
			saved.add(p.tally)
		}
		if q.keepsDecisions() {
			continue
		}
		present, err := inspect(ctx, api, q)
		if err != nil {
			return Users{}, fmt.Errorf("%s: %w", q, err)
		}
		if saved.Messages > 0 && present.messages { // or a restore that is run twice would double them
			return Users{}, fmt.Errorf("nothing was changed, because %s holds messages already: purge or delete it", q)
		}
		hasPast[q] = present.past
	}
	users, err := a.define(ctx, api)
	if err != nil {
		return Users{}, fmt.Errorf("the definitions: %w", err)
	}
	progress.allQueues.Store(int64(len(queues)))
	for _, parts := range queues {
		for _, p := range parts {
			if err := a.send(ctx, api, p, hasPast[p.queueName], progress); err != nil {
				return users, fmt.Errorf("%s: %w (delete the queues before you try again)", p, err)
			}
		}
		progress.queues.Add(1)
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

// An occupancy says what a queue has.
type occupancy struct{ messages, past bool }

// inspect reads only the first message of an export, which is a retained one if there is any.
func inspect(ctx context.Context, api *management.Client, q queueName) (occupancy, error) {
	answer, err := api.Open(ctx, management.Request{Method: http.MethodGet, Path: q.path() + "?count=true"})
	if management.Status(err) == http.StatusNotFound {
		return occupancy{}, nil
	} else if err != nil {
		return occupancy{}, err
	}
	defer answer.Body.Close()
	for first, err := range backupformat.Read(answer.Body) {
		return occupancy{messages: !first.Retained || answer.Header.Get(backupformat.CountHeader) != "0", past: first.Retained}, err
	}
	return occupancy{}, nil
}

// send imports a part. A queue that has a past may have the backup's retained messages in it, and a rewind would
// bring those twice, so it gets none.
func (a *Archive) send(ctx context.Context, api *management.Client, p part, hasPast bool, progress *Progress) error {
	batch := new(bytes.Buffer)
	var records tally
	var bodyBytes int64
	flush := func() error {
		header := http.Header{"Content-Type": {backupformat.ContentType}}
		if _, err := api.Do(ctx, management.Request{Method: http.MethodPost, Path: p.path(), Body: batch.Bytes(), Header: header}); err != nil {
			return err
		}
		progress.add(records, bodyBytes, 1)
		batch, records, bodyBytes = new(bytes.Buffer), tally{}, 0
		return nil
	}
	err := a.read(p, func(m *backupformat.Message) error {
		if m.Retained && hasPast {
			progress.leftOut.Add(1)
			return nil
		}
		records.add(tallyOf(m))
		bodyBytes += int64(len(m.Body))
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
