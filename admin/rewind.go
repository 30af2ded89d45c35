package admin

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
)

const (
	// maxUnixMilliseconds is the end of the year 9999. A time in microseconds or nanoseconds is beyond it.
	maxUnixMilliseconds = 253_402_300_799_999
	// A time of this age that is given in seconds lies between these. As milliseconds it would take the whole past.
	minUnixSeconds, maxUnixSeconds = 1e9, 1e10
)

var rewindFields = []string{"since", "until", "message_id", "target", "dry_run"}

type rewindCount struct {
	Number   uint64 `json:"number,omitempty"` // of the action; a dry run has none
	Messages uint64 `json:"messages"`
	Bytes    uint64 `json:"bytes"`
}

// checkRewindFields refuses what other routes would ignore. A field that is misspelt or misplaced would
// make a rewind take more than was meant, or make a real one of a dry run.
func checkRewindFields(c *call) error {
	given, err := read[map[string]json.RawMessage](c)
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if !slices.Contains(rewindFields, name) {
			return badRequest("a rewind takes %s, and not %.40q", strings.Join(rewindFields, ", "), name)
		}
	}
	for _, name := range rewindFields {
		if c.query.Has(name) {
			return badRequest("'%s' belongs in the body, not in the query", name)
		}
	}
	return err
}

// parseTime returns the zero time for a field that is absent or null.
func parseTime(name string, value json.RawMessage) (time.Time, error) {
	if value == nil || string(value) == "null" {
		return time.Time{}, nil
	}
	var number json.Number
	err := json.Unmarshal(value, &number)
	ms, _ := number.Float64()
	if err != nil || ms < 0 || ms > maxUnixMilliseconds || minUnixSeconds <= ms && ms < maxUnixSeconds {
		return time.Time{}, badRequest("%s must be a time in milliseconds since 1970, not %.40s", name, value)
	}
	return time.UnixMilli(int64(ms)), nil
}

func readRewind(c *call) (r quorum.Rewind, dryRun bool, err error) {
	spec, err := read[struct {
		Since     json.RawMessage `json:"since"`
		Until     json.RawMessage `json:"until"`
		MessageID string          `json:"message_id"`
		Target    string          `json:"target"`
		DryRun    bool            `json:"dry_run"`
	}](c)
	since, sinceErr := parseTime("since", spec.Since)
	until, untilErr := parseTime("until", spec.Until)
	if err := cmp.Or(err, checkRewindFields(c), sinceErr, untilErr); err != nil {
		return r, false, err
	}
	if since.IsZero() {
		return r, false, missing("since")
	}
	r = quorum.Rewind{Since: since, Until: until, MessageID: spec.MessageID}
	if spec.Target != "" {
		r.Target, err = c.view.Queue(c.vhost(), spec.Target, router.Owner{})
	}
	return r, spec.DryRun, err
}

// rewind counts, and unless it is a dry run starts an action as startAction does.
func (h messageHandlers) rewind(c *call) error {
	r, dryRun, err := readRewind(c)
	if err != nil {
		return err
	}
	return h.sessions.with(c, func(s *session.Session) error {
		number, count, err := s.Rewind(c.ctx, c.name(), r, dryRun)
		if err != nil {
			return err
		}
		answer := rewindCount{number, count.Messages, count.Bytes}
		if dryRun {
			return send(c, answer)
		}
		target := c.name()
		if r.Target != nil {
			target = r.Target.Name
		}
		h.recordAction(c, event.QueueRewound, number, event.Number("messages", int64(count.Messages)), event.Text("target", target),
			event.Number("since", r.Since.UnixMilli()), event.Number("until", milliseconds(r.Until)), event.Text("message_id", r.MessageID))
		return sendAs(c, http.StatusAccepted, answer)
	})
}
