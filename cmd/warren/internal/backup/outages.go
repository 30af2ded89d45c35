package backup

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
)

// timeouts say how long a backup waits for a queue.
type timeouts struct {
	// outage is for how long a queue may be without a leader before it is passed over. A failover takes far less.
	outage time.Duration
	// silence ends the export of a queue that is said to have a leader, and yet sends nothing.
	silence time.Duration
	// survey is both the silence after which the queues' states are asked for, and how long the answer holds.
	survey time.Duration
}

var defaultTimeouts = timeouts{outage: 10 * time.Second, silence: 45 * time.Second, survey: time.Second}

var (
	errStopped = errors.New("it has no leader")
	errSilent  = errors.New("its leader does not answer")
)

// outages knows since when each queue has been without a leader. One request covers them all,
// so a thousand stopped queues delay a backup no more than one does. It is not safe for concurrent use.
type outages struct {
	api      *management.Client
	timeouts timeouts
	since    map[queueName]time.Time
	surveyed time.Time
}

// survey asks for the queues' states, unless the last answer still holds.
func (o *outages) survey(ctx context.Context) error {
	age := time.Since(o.surveyed)
	if age < o.timeouts.survey {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, o.timeouts.silence)
	defer cancel()
	queues, err := management.Get[[]struct {
		queueName
		State string
	}](ctx, o.api, management.Path("queues")+"?columns=vhost,name,state")
	if err != nil {
		return err
	}
	earlier := o.since
	o.since, o.surveyed = map[queueName]time.Time{}, time.Now()
	for _, q := range queues {
		if q.State == "running" {
			continue
		}
		o.since[q.queueName] = o.surveyed
		// After a long gap, this may well be another failover.
		if began, found := earlier[q.queueName]; found && age < o.timeouts.outage {
			o.since[q.queueName] = began
		}
	}
	return nil
}

// isStopped asks the node only about a queue that had no leader at the last survey.
func (o *outages) isStopped(ctx context.Context, q queueName) bool {
	_, suspect := o.since[q]
	return suspect && o.survey(ctx) == nil && o.hasLasted(q)
}

func (o *outages) hasLasted(q queueName) bool {
	began, found := o.since[q]
	return found && o.surveyed.Sub(began) >= o.timeouts.outage
}

// watch runs an export of a queue. It ends one that waits in vain with errStopped or errSilent.
func (o *outages) watch(ctx context.Context, q queueName, export func(context.Context, *silence) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	var s silence
	s.begin()
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(o.timeouts.survey):
			}
			if s.length() > o.timeouts.silence {
				cancel(errSilent)
			} else if s.length() >= o.timeouts.survey && o.survey(ctx) == nil && o.hasLasted(q) {
				cancel(errStopped)
			}
		}
	})
	err := export(ctx, &s)
	if err != nil && ctx.Err() != nil && !errors.As(err, new(writeError)) {
		err = context.Cause(ctx)
	}
	cancel(nil)
	watcher.Wait()
	return err
}

// A silence is the time for which an export has been waiting for the node. Waiting for the archive's reader is none.
type silence struct{ began atomic.Pointer[time.Time] }

func (s *silence) begin() { s.began.Store(new(time.Now())) }
func (s *silence) end()   { s.began.Store(nil) }

func (s *silence) length() time.Duration {
	if began := s.began.Load(); began != nil {
		return time.Since(*began)
	}
	return 0
}

// A timedReader counts each Read as a silence.
type timedReader struct {
	io.Reader
	silence *silence
}

func (r timedReader) Read(p []byte) (int, error) {
	r.silence.begin()
	defer r.silence.end()
	return r.Reader.Read(p)
}
