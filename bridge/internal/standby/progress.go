package standby

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/bridge/internal/link"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/router"
)

// saveInterval is how often the progress is committed. A lag that is told after the link's death is too long by as much.
const saveInterval = 500 * time.Millisecond

// progress is the standby's record as an attempt knows it. It is kept in the metadata, so that any node can tell the
// lag when the first site and the link's node are both gone. It is safe for concurrent use.
type progress struct {
	cluster Cluster
	attempt *link.Attempt

	saving sync.Mutex // so that a record never overtakes a later one

	mu      sync.Mutex
	record  router.Standby
	unsaved bool
	// withdrawn is when the standby last gave up messages that it may need. No earlier instant is covered any more.
	withdrawn time.Time
}

func (p *progress) get() router.Standby {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.record
}

func (p *progress) change(change func(*router.Standby)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.record)
	p.unsaved = true
}

// byCluster converts a reading of this node's monotonic clock.
func (p *progress) byCluster(t time.Time) int64 {
	return p.cluster.Now().Add(-time.Since(t)).UnixMicro()
}

// noteRound takes the zero time if the attempt has yet to cover any instant.
func (p *progress) noteRound(contact, through time.Time, missing uint64) {
	p.change(func(r *router.Standby) {
		r.Contact, r.Missing = p.byCluster(contact), missing
		if through.After(p.withdrawn) {
			r.Through = p.byCluster(through)
		}
	})
}

// withdraw takes back the instant through which the standby is complete, and returns once that is saved.
func (p *progress) withdraw(ctx context.Context) error {
	p.change(func(r *router.Standby) { r.Started, r.Through, p.withdrawn = max(r.Started, r.Through), 0, time.Now() })
	return p.save(ctx)
}

// setAdministrators returns once they are saved.
func (p *progress) setAdministrators(ctx context.Context, names []string) error {
	if !slices.Equal(names, p.get().Administrators) {
		p.change(func(r *router.Standby) { r.Administrators = names })
	}
	return p.save(ctx)
}

func (p *progress) save(ctx context.Context) error {
	p.saving.Lock()
	defer p.saving.Unlock()
	p.mu.Lock()
	record, unsaved := p.record, p.unsaved
	p.unsaved = false
	p.mu.Unlock()
	if !unsaved {
		return nil
	}
	err := p.cluster.Router.NoteStandby(ctx, record)
	if err != nil {
		p.change(func(*router.Standby) {})
	}
	return err
}

// report goes on while a round waits, so that the lag is seen to grow.
func (p *progress) report() {
	r := p.get()
	if since := message.Time(max(r.Through, r.Started)); !since.IsZero() {
		p.attempt.SetLag(link.Lag{Messages: r.Missing, Time: max(p.cluster.Now().Sub(since), 0)})
	}
}

// keep saves and reports until ctx ends, and then saves once more.
func (p *progress) keep(ctx context.Context) {
	for {
		p.report()
		select {
		case <-ctx.Done():
			last, cancel := context.WithTimeout(context.WithoutCancel(ctx), saveInterval)
			defer cancel()
			_ = p.save(last) // an older record only makes the lag look longer
			return
		case <-time.After(saveInterval):
			_ = p.save(ctx)
		}
	}
}
