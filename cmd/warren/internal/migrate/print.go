package migrate

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/warrenmq/warren/cmd/warren/internal/terminal"
	"github.com/warrenmq/warren/router"
)

// Print writes the plan for people.
func (p *Plan) Print(out io.Writer) (err error) {
	terminal.Line(out, fmt.Sprintf("From %s to %s", p.from, p.to))
	notes := p.notes
	if p.dryRunPlan != nil {
		err = p.printDefinitions(out)
		for _, change := range p.dryRunPlan.Changes {
			if change.Action != "create" {
				note := change.String() + " is overwritten with the source's"
				if change.Effect != "" {
					note += ", which " + change.Effect
				}
				notes = append(notes, note)
			}
		}
		title := "Ignored, as Warren has no use for them:"
		if !p.to.isWarren() {
			title = "What RabbitMQ cannot take, and will go without:"
		}
		section(out, title, p.dryRunPlan.Ignored)
		section(out, "Links, which arrive paused. Delete each at the source before you run warren ctl start_link:", p.dryRunPlan.Paused)
	}
	if !p.DefinitionsOnly {
		err = cmp.Or(err, p.printMessages(out))
	}
	if p.Live {
		fmt.Fprintf(out, "\nLinks: %s in Warren will pull from the source, each once it has a consumer\n", count(len(p.only((*queue).isLinkable).queues), "queue"))
	}
	section(out, "Good to know:", notes)
	section(out, "Conflicts, which cannot be taken as they are:", p.conflicts)
	return err
}

func section[T string | router.Note | router.Object](out io.Writer, title string, items []T) {
	if len(items) > 0 {
		fmt.Fprintf(out, "\n%s\n", title)
	}
	for _, item := range items {
		terminal.Line(out, fmt.Sprint("  ", item))
	}
}

func (p *Plan) printDefinitions(out io.Writer) error {
	fmt.Fprintf(out, "\nDefinitions: %s, and %d as they are in %s already\n", count(len(p.dryRunPlan.Changes), "change"), p.dryRunPlan.Unchanged, p.to.product())
	var order []string
	created, updated := map[string]int{}, map[string]int{}
	for _, change := range p.dryRunPlan.Changes {
		if !slices.Contains(order, change.Kind) {
			order = append(order, change.Kind)
		}
		if change.Action == "create" {
			created[change.Kind]++
		} else {
			updated[change.Kind]++
		}
	}
	rows := [][]string{{"", "kind", "create", "update"}}
	for _, kind := range order {
		rows = append(rows, []string{"", kind, strconv.Itoa(created[kind]), strconv.Itoa(updated[kind])})
	}
	return table(out, rows)
}

func (p *Plan) printMessages(out io.Writer) error {
	var total int64
	rows := [][]string{{"", "vhost", "queue", "type", "messages"}}
	for _, q := range p.queues {
		if q.waiting == 0 {
			continue
		}
		row := []string{"", q.vhost, q.name, q.source.Text("type"), humanize.Comma(q.waiting)}
		if q.fault != nil {
			row = append(row, "stay: "+q.fault.Error())
		} else {
			total += q.waiting
		}
		rows = append(rows, row)
	}
	fmt.Fprintf(out, "\nMessages: %s to move\n", humanize.Comma(total))
	return table(out, rows)
}

// table leaves out a header with nothing under it.
func table(out io.Writer, rows [][]string) error {
	if len(rows) == 1 {
		return nil
	}
	return terminal.Table(out, rows)
}
