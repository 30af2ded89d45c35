package migrate

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/cmd/warren/internal/terminal"
)

const (
	lookInterval = 2 * time.Second
	// maxClientsShown keeps a report on one screen.
	maxClientsShown = 30
)

// watch shows what uses the source whenever that changes. It returns when nothing has for QuietFor, or ctx has ended.
// A broker that does not answer ends no watch, and is not quiet.
func (p *Plan) watch(ctx context.Context, out, status io.Writer) {
	var (
		last       usage
		shown      string
		quietSince = time.Now()
		summary    atomic.Pointer[string]
	)
	summary.Store(new("Looking at the source ..."))
	showSummary := func() (stop func()) { return terminal.Progress(status, func() string { return *summary.Load() }) }
	stopSummary := showSummary()
	defer func() { stopSummary() }()
	for {
		answers, err := p.readLists(ctx)
		if ctx.Err() != nil {
			return
		}
		now := p.usageIn(answers)
		if err != nil || !now.isQuietSince(last) {
			quietSince = time.Now()
		}
		left := p.QuietFor - time.Since(quietSince) // as of this look, however long the terminal holds up the report
		report := fmt.Sprintf("\nCannot tell what uses the source: %s\n", terminal.Escape(fmt.Sprint(err)))
		if err == nil {
			last, report = now, now.report()
			summary.Store(new(now.summary(left)))
		}
		if report != shown {
			stopSummary()
			fmt.Fprint(out, report)
			shown, stopSummary = report, showSummary()
		}
		if left <= 0 {
			return
		}
		select {
		case <-time.After(min(lookInterval, p.QuietFor)):
		case <-ctx.Done():
			return
		}
	}
}

// report has no figure that changes with each message, so that it is shown only when an application has moved.
func (u usage) report() string {
	var text strings.Builder
	if len(u.clients) == 0 {
		text.WriteString("\nNo application is connected to the source.\n")
	} else {
		fmt.Fprintf(&text, "\nStill at the source: %s\n", count(len(u.clients), "connection"))
	}
	rows := [][]string{{"", "vhost", "user", "from", "name", "does"}}
	for _, c := range u.clients[:min(len(u.clients), maxClientsShown)] {
		rows = append(rows, []string{"", c.vhost, c.user, c.address, c.name, c.role()})
	}
	_ = table(&text, rows) // a Builder never fails
	if more := len(u.clients) - maxClientsShown; more > 0 {
		fmt.Fprintf(&text, "  and %d more\n", more)
	}
	section(&text, "Needs a look:", u.warnings)
	return text.String()
}

func (u usage) summary(untilQuiet time.Duration) string {
	var waiting int64
	for _, n := range u.waiting {
		waiting += n
	}
	text := fmt.Sprintf("The source has %s and %s", count(len(u.clients), "connection"), count(waiting, "message"))
	if len(u.clients) == 0 {
		text += fmt.Sprintf(": finishing in %v", max(0, untilQuiet).Round(time.Second))
	}
	return text
}
