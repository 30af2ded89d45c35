package backup

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/internal/backupformat"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
)

// batchBytes is where a request stops taking messages.
const batchBytes = 4 << 20

// Options say what to restore, and how. The zero value restores all.
type Options struct {
	// Vhost limits the restore to one vhost, and Queues to some of its queues. Nothing that exists is then overwritten.
	Vhost  string
	Queues []string
	// Append allows for queues that hold messages already.
	Append bool
	DryRun bool
}

// A Report says what a restore has done to the definitions, or would do, and what it could not bring back.
type Report struct {
	Changes []router.Change
	// ReplacedUsers existed. CallerKept is set if the backup has another password or other tags for the user who restored it.
	ReplacedUsers []string
	CallerKept    bool
	Notes         []string
	// Missed are those of the restored queues that the backup could not read to their end.
	Missed []Miss
}

// Restore loads the backup, or a part of it. Whatever can be checked is checked before anything changes.
func (a *Archive) Restore(ctx context.Context, api *management.Client, o Options, progress *Progress) (report Report, err error) {
	if err := api.RequireWarren(ctx); err != nil {
		return report, err
	}
	var s scope
	if o.Vhost == "" {
		s, report.CallerKept, err = a.everything(ctx, api)
	} else {
		s, report.Notes, err = a.somePart(ctx, api, o)
	}
	if err != nil {
		return report, err
	}
	queues := slices.DeleteFunc(a.manifest.byQueue(), func(parts []part) bool { return !s.includes(parts[0].queueName) })
	hasPast, err := a.inspectAll(ctx, api, queues, o.Append)
	if err != nil {
		return report, err
	}
	routes, err := report.prepare(ctx, api, s, o.DryRun)
	if err != nil {
		return report, fmt.Errorf("the definitions: %w", err)
	}
	report.Missed = slices.DeleteFunc(slices.Clone(a.manifest.Missed), func(m Miss) bool { return !s.includes(m.queueName) })
	progress.allQueues.Store(int64(len(queues)))
	for _, parts := range queues {
		for _, p := range parts {
			if err := a.send(ctx, api, p, hasPast[p.queueName], o.DryRun, progress); err != nil {
				return report, fmt.Errorf("%s: %w (%s)", p, err, afterFailure(o))
			}
		}
		progress.queues.Add(1)
	}
	if len(routes.Lists) > 0 {
		if err := report.define(ctx, api, routes, false); err != nil {
			return report, fmt.Errorf("the messages are restored, but not the exchanges and bindings: %w (%s)", err, afterFailure(o))
		}
	}
	return report, a.restoreMQTT(ctx, api, o, progress)
}

// A scope is what a restore brings back.
type scope struct {
	file     management.Definitions
	includes func(queueName) bool // tells the queues whose records go with the file
	// For a partial restore: the queues that get messages, and the topology once the file is imported.
	filled []queueName
	after  *router.View
}

// prepare imports the definitions that must come before the messages, and returns the rest.
func (r *Report) prepare(ctx context.Context, api *management.Client, s scope, dryRun bool) (routes management.Definitions, err error) {
	if !dryRun && len(s.filled) > 0 {
		if err := new(Report).define(ctx, api, s.file, true); err != nil { // so that a conflict in either part changes nothing
			return routes, err
		}
		routes = takeRoutes(s.file, s.after, s.filled)
	}
	return routes, r.define(ctx, api, s.file, dryRun)
}

func afterFailure(o Options) string {
	if o.Append {
		return "another try appends again what has been restored so far"
	}
	return "delete the restored queues before you try again"
}

// inspectAll tells which queues have a past. It refuses one that holds messages, or a restore that is run twice would double them.
func (a *Archive) inspectAll(ctx context.Context, api *management.Client, queues [][]part, appends bool) (hasPast map[queueName]bool, err error) {
	hasPast = map[queueName]bool{}
	for _, parts := range queues {
		q := parts[0].queueName
		if q.keepsDecisions() {
			continue
		}
		present, err := inspect(ctx, api, q)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", q, err)
		}
		hasPast[q] = present.past
		switch saved := total(parts).Messages; {
		case saved == 0 || !present.messages:
		case !appends:
			return nil, fmt.Errorf("nothing was changed, because %s holds messages already: --append adds the backup's behind them", q)
		default:
			if err := checkRoom(ctx, api, q, saved, a.bodyBytes[q]); err != nil {
				return nil, err
			}
		}
	}
	return hasPast, nil
}

// checkRoom fails if more messages would push out those that a queue holds.
func checkRoom(ctx context.Context, api *management.Client, name queueName, messages, bodyBytes int64) error {
	q, err := management.Get[struct {
		Type       router.QueueType
		Arguments  field.Table
		Definition field.Table `json:"effective_policy_definition"`
		Messages   int64
		Parked     int64 `json:"messages_parked"`
		Bytes      int64 `json:"message_bytes"`
	}](ctx, api, management.Path("queues", name.Vhost, name.Name))
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	s := router.EffectiveSettings(q.Type, q.Arguments, q.Definition)
	if s.Overflow == router.DropHead && (lower(s.MaxLength, q.Messages+q.Parked+messages) || lower(s.MaxLengthBytes, q.Bytes+bodyBytes)) {
		return fmt.Errorf("nothing was changed, because the backup's messages would take %s past its length limit, and push out others", name)
	}
	return nil
}

// somePart returns what one vhost or some of its queues need.
func (a *Archive) somePart(ctx context.Context, api *management.Client, o Options) (chosen scope, notes []string, err error) {
	s, err := a.newSelection(ctx, api, o)
	if err != nil {
		return chosen, nil, err
	}
	// A vhost that still has its decisions knows more of the prepared messages than the backup does.
	needsDecisions := slices.ContainsFunc(o.Queues, func(name string) bool { return a.hasPrepared[queueName{o.Vhost, name}] })
	if needsDecisions && s.live.Coordinator(o.Vhost) == nil {
		s.queues[backupformat.DecisionsQueue] = true
	}
	chosen.includes = func(q queueName) bool { return q.Vhost == o.Vhost && s.queues[q.Name] }
	for _, parts := range a.manifest.byQueue() {
		if q := parts[0].queueName; chosen.includes(q) && total(parts).Messages > 0 {
			chosen.filled = append(chosen.filled, q)
		}
	}
	chosen.file = s.file()
	if chosen.after, err = preview(ctx, s.liveFile, chosen.file); err == nil {
		err = s.checkLimits(chosen.after, chosen.filled)
	}
	return chosen, s.notes, err
}

func (a *Archive) everything(ctx context.Context, api *management.Client) (all scope, callerKept bool, err error) {
	all.includes = func(queueName) bool { return true }
	if all.file, callerKept, err = a.allDefinitions(ctx, api); err == nil {
		err = checkBacklogs(ctx, api, all.file)
	}
	return all, callerKept, err
}

// allDefinitions lets the caller keep its password and tags: whoever restores an old backup
// may not know the password that it holds, and would be locked out.
func (a *Archive) allDefinitions(ctx context.Context, api *management.Client) (file management.Definitions, callerKept bool, err error) {
	if err := json.Unmarshal(a.definitions, &file); err != nil {
		return file, false, fmt.Errorf("the definitions: %w", err)
	}
	caller := api.User().Username() // empty on the control socket
	for _, saved := range file.Lists["users"] {
		if saved.Text("name") != caller {
			continue
		}
		present, err := management.Get[management.Object](ctx, api, management.Path("users", caller))
		if err != nil {
			return file, false, err
		}
		for _, key := range []string{"password_hash", "hashing_algorithm", "tags"} {
			callerKept = callerKept || !sameJSON(saved[key], present[key])
			saved[key] = present[key]
		}
	}
	return file, callerKept, nil
}

// define imports definitions, and notes what that has changed.
func (r *Report) define(ctx context.Context, api *management.Client, file management.Definitions, dryRun bool) error {
	plan, err := api.Import(ctx, file.File(), dryRun)
	if err != nil {
		return err
	}
	if len(plan.Conflicts) > 0 { // which only a dry run takes for no error
		return fmt.Errorf("they cannot be imported: %s", plan.Conflicts[0])
	}
	r.Changes = append(r.Changes, plan.Changes...)
	for _, link := range plan.Paused {
		r.Notes = append(r.Notes, link.String()+" is paused: once no other broker runs it, start it with warren ctl start_link")
	}
	for _, change := range plan.Changes {
		if change.Kind == "user" && change.Action == "update" && change.Name != api.User().Username() {
			r.ReplacedUsers = append(r.ReplacedUsers, change.Name)
		}
	}
	return nil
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
func (a *Archive) send(ctx context.Context, api *management.Client, p part, hasPast, dryRun bool, progress *Progress) error {
	batch := new(bytes.Buffer)
	var records tally
	var bodyBytes int64
	flush := func() error {
		header := http.Header{"Content-Type": {backupformat.ContentType}}
		if !dryRun {
			if _, err := api.Do(ctx, management.Request{Method: http.MethodPost, Path: p.path(), Body: batch.Bytes(), Header: header}); err != nil {
				return err
			}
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
