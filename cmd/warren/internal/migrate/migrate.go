// Package migrate moves a running broker's definitions and messages to Warren, or Warren's to RabbitMQ.
// The files named rabbit_ hold what is particular to RabbitMQ as the target. A live switch (live.go) first lets Warren's
// queues pull from the source's by federation, for as long as applications use both.
//
// A run may end at any moment, and the next goes on with what is still at the source. Invariants:
//   - A message is acknowledged at the source only after the target has routed and confirmed it and all that came before it.
//   - A message is sent only after it is in a journal, so that Warren stores it once however often it is sent: see journal.go.
//   - A message is taken from the source only while a return would not use up its delivery limit: see safeguard.go.
//   - A message goes only to a queue that has the settings of its source, less those that the plan has named: see settings.go.
package migrate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/cmd/warren/internal/terminal"
)

const (
	queuesAtOnce = 4
	// maxPasses bounds the rounds over a vhost. A later one finds what was dead-lettered or published meanwhile.
	maxPasses = 3
	// earlierRunTimeout outlasts the heartbeats of a run whose machine has died.
	earlierRunTimeout = 45 * time.Second
	poll              = 500 * time.Millisecond
)

// Config says what to move where.
type Config struct {
	// From and To are the URLs of the management APIs. The AMQP URLs are worked out unless given.
	From, To, FromAMQP, ToAMQP    string
	Vhosts                        []string // none means all
	DefinitionsOnly, MessagesOnly bool
	// These decide whether Warren's durable classic queues become quorum queues in RabbitMQ. With
	// neither they do, but it is a conflict if RabbitMQ might then refuse a client's declaration.
	KeepClassic, MakeQuorum bool
	// Live switches while the applications run. It finishes when nothing has used the source for QuietFor.
	// FromLink is the source's AMQP URL for Warren's nodes, if they cannot use this command's.
	Live     bool
	QuietFor time.Duration
	FromLink string
}

var errInterrupted = errors.New("interrupted with nothing in flight: run the same command again to go on")

// Run carries out the plan. When ctx ends, it finishes what is in flight.
func (p *Plan) Run(ctx context.Context, out, status io.Writer) error {
	if !p.MessagesOnly {
		done, err := p.importDefinitions(ctx)
		if err != nil {
			return fmt.Errorf("cannot import the definitions: %w", err)
		}
		fmt.Fprintf(out, "\nImported the definitions: %s.\n", count(len(done.Changes), "change"))
	}
	if p.DefinitionsOnly {
		return nil
	}
	defer p.keepFromExpiring(ctx)()
	if p.Live {
		return p.runLive(ctx, out, status)
	}
	if err := p.moveMessages(ctx, out, status); err != nil {
		return err
	}
	return p.compare(ctx, out)
}

func (p *Plan) moveMessages(ctx context.Context, out, status io.Writer) error {
	for _, e := range []*endpoint{p.from, p.to} {
		if err := p.awaitEarlierRuns(ctx, e, status); err != nil {
			return err
		}
	}
	if err := p.loadJournals(ctx); err != nil {
		return err
	}
	progress := &progress{target: p.to.product(), start: time.Now()}
	for _, q := range p.queues {
		if q.fault == nil {
			progress.total += q.waiting
		}
	}
	stop := terminal.Progress(status, progress.String)
	var err error
	for _, queues := range byVhost(p.queues) {
		if err == nil && ctx.Err() == nil {
			err = p.moveVhost(ctx, queues, progress)
		}
	}
	stop()
	fmt.Fprintf(out, "Moved %s in %v.\n", count(progress.moved.Load(), "message"), time.Since(progress.start).Round(100*time.Millisecond))
	switch {
	case err != nil:
		return fmt.Errorf("%w (nothing is lost: run the same command again to go on)", err)
	case ctx.Err() != nil:
		return errInterrupted
	}
	return nil
}

// awaitEarlierRuns waits until a broker has closed the connections of any earlier migration. What that
// held must be back in the source's queues, and what it sent must be in the target's.
func (p *Plan) awaitEarlierRuns(ctx context.Context, e *endpoint, status io.Writer) error {
	for start, told := time.Now(), false; ; told = true {
		connections, err := e.connections(ctx)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(connections, func(c management.Object) bool {
			name := c.Text(connectionName)
			return strings.HasPrefix(name, clientName) && name != p.from.name && name != p.to.name && slices.Contains(p.vhosts, c.Text("vhost"))
		})
		if i < 0 {
			return nil
		}
		if time.Since(start) > earlierRunTimeout {
			return fmt.Errorf("another warren migrate is at work on %s, by the connection %s", e, connections[i].Text("name"))
		}
		if !told {
			fmt.Fprintf(status, "Waiting for %s to let go of an earlier run ...\n", e)
		}
		time.Sleep(poll)
	}
}

// moveVhost notes each queue's fault on the queue. Its own error is one that ends the run.
func (p *Plan) moveVhost(ctx context.Context, queues []*queue, progress *progress) error {
	queues = slices.DeleteFunc(slices.Clone(queues), func(q *queue) bool { return q.fault != nil })
	if len(queues) == 0 {
		return nil
	}
	lasting, vhost := context.WithoutCancel(ctx), queues[0].vhost
	from, err := p.from.dial(lasting, vhost)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := p.to.dial(lasting, vhost)
	if err != nil {
		return err
	}
	defer to.Close()
	if atWarren, err := p.warren().serves(ctx, p.to); err != nil {
		return err
	} else if atWarren != p.to.isWarren() {
		return errors.New("the AMQP address of the target leads to another broker than --to does: give --to-amqp")
	}
	go progress.follow(to.NotifyBlocked(make(chan amqp.Blocking, 1))) // until the connection closes

	m := mover{source: p.from, target: p.to, warren: p.warren(), from: from, to: to, inlet: warrenInlet{p.from, p.to, to}, progress: progress}
	if !p.to.isWarren() {
		m.inlet = rabbitInlet{p.to, to, p.impersonates}
	}
	for pass := range maxPasses {
		before := progress.moved.Load()
		var moving errgroup.Group
		moving.SetLimit(queuesAtOnce)
		for _, group := range byShards(queues) {
			if group[0].isStream() && pass > 0 {
				continue
			}
			moving.Go(func() error { return m.moveInTurn(ctx, group) })
		}
		if err := moving.Wait(); err != nil || progress.moved.Load() == before {
			return err
		}
	}
	return nil
}

type progress struct {
	target  string
	start   time.Time
	total   int64 // as planned
	moved   atomic.Int64
	blocked atomic.Pointer[amqp.Blocking]
}

func (p *progress) follow(changes <-chan amqp.Blocking) {
	for change := range changes {
		p.blocked.Store(&change)
	}
}

func (p *progress) String() string {
	moved := p.moved.Load()
	text := fmt.Sprintf("%s of %s", humanize.Comma(moved), count(max(moved, p.total), "message"))
	if blocked := p.blocked.Load(); blocked != nil && blocked.Active {
		return text + ", waiting: " + p.target + " is " + blocked.Reason
	}
	rate := float64(moved) / time.Since(p.start).Seconds()
	if moved == 0 || moved >= p.total {
		return text
	}
	left := time.Duration(float64(p.total-moved)/rate) * time.Second
	return fmt.Sprintf("%s, %s a second, %v to go", text, humanize.Comma(int64(rate)), left+time.Second)
}

func count[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}
