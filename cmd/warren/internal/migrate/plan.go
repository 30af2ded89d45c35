package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/warrenmq/warren/cmd/warren/internal/amqpclient"
	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/cmd/warren/internal/terminal"
	"github.com/warrenmq/warren/router"
)

// A Plan is what a migration will do. Making it changes neither broker.
type Plan struct {
	Config
	from, to    *endpoint
	vhosts      []string
	definitions management.Definitions // without the conflicts
	dryRunPlan  *router.Plan           // of those
	conflicts   []router.Note
	queues      []*queue // in order; none is exclusive
	notes       []string
}

func (p *Plan) note(format string, args ...any) {
	p.notes = append(p.notes, fmt.Sprintf(format, args...))
}

// HasConflicts reports whether something that the applications may rely on would be left behind.
func (p *Plan) HasConflicts() bool { return len(p.conflicts) > 0 }

// NewPlan looks at both brokers and makes the plan.
func NewPlan(ctx context.Context, config Config) (p *Plan, err error) {
	p = &Plan{Config: config}
	p.from, err = reach(ctx, "--from", config.From, config.FromAMQP)
	if err != nil {
		return nil, err
	}
	p.to, err = reach(ctx, "--to", config.To, config.ToAMQP)
	if err != nil {
		return nil, err
	}
	if p.to.overview.ProductName != management.Product {
		return nil, fmt.Errorf("--to must be Warren, and it is %s", p.to)
	}
	p.definitions, err = get[management.Definitions](ctx, p.from, management.Path("definitions"))
	if err != nil {
		return nil, err
	}
	if len(p.Vhosts) > 0 {
		if err := narrow(p.definitions, p.Vhosts); err != nil {
			return nil, err
		}
	}
	p.vhosts = namesOf(p.definitions.Lists["vhosts"])
	if !p.MessagesOnly {
		if err := p.keepLogins(ctx); err != nil {
			return nil, err
		}
		if err := p.dryRun(ctx); err != nil {
			return nil, err
		}
	}
	if p.DefinitionsOnly {
		return p, nil
	}
	if err := p.inspectQueues(ctx); err != nil {
		return nil, err
	}
	return p, p.inspectExchanges(ctx)
}

func (p *Plan) inspectQueues(ctx context.Context) error {
	found, err := p.from.queues(ctx)
	if err != nil {
		return err
	}
	for _, defined := range p.definitions.Lists["queues"] { // the list lacks those of a vhost that the login cannot enter
		if name := (queueName{defined.Text("vhost"), defined.Text("name")}); found[name] == nil {
			found[name] = defined
		}
	}
	refused := map[queueName]error{}
	for _, conflict := range p.conflicts {
		if conflict.Kind == "queue" {
			refused[queueName{conflict.Vhost, conflict.Name}] = errors.New("it is in conflict")
		}
	}
	exclusive := 0
	for _, name := range slices.SortedFunc(maps.Keys(found), queueName.compare) {
		q := &queue{queueName: name, source: found[name], fault: refused[name]}
		switch {
		case !slices.Contains(p.vhosts, name.vhost):
			continue
		case q.source.Is("exclusive"):
			exclusive++
			continue
		case router.Reserved(name.name):
			q.fault = errors.New("the source named it, and no other broker can make it")
		}
		p.queues = append(p.queues, q)
	}
	if exclusive > 0 {
		p.note("%s stay with their connections, whose applications declare them again", count(exclusive, "exclusive queue"))
	}
	for _, queues := range byVhost(p.queues) {
		if err := p.inspectVhost(ctx, queues); err != nil {
			return err
		}
	}
	return nil
}

func (p *Plan) inspectVhost(ctx context.Context, queues []*queue) error {
	vhost := queues[0].vhost
	connection, err := p.from.dial(ctx, vhost)
	if amqpclient.Code(err) != 0 {
		reason := fmt.Sprintf("its messages cannot be read: %v. Give user '%s' permission to read there", err, p.from.api.User().Username())
		p.conflicts = append(p.conflicts, router.Note{Object: router.Object{Kind: "vhost", Name: vhost}, Reason: reason})
		for _, q := range queues {
			q.fault, q.waiting = errClosedVhost, number(q.source, "messages")
		}
		return nil
	} else if err != nil {
		return err
	}
	defer connection.Close()
	if same, err := p.to.serves(ctx, p.from); err != nil {
		return err
	} else if same {
		return errors.New("the source's AMQP address leads to the cluster of --to: check --from, or give --from-amqp")
	}
	if err := recountAll(connection, queues); err != nil {
		return err
	}
	for _, q := range queues {
		p.addWarnings(q)
	}
	return nil
}

var errClosedVhost = errors.New("its vhost cannot be entered")

// addWarnings notes what will not be as before for a queue's messages.
func (p *Plan) addWarnings(q *queue) {
	if q.consumers > 0 {
		p.note("%s has %s at the source: what they take or hold is not moved", q, count(q.consumers, "consumer"))
	}
	if n := number(q.source, "messages_delayed"); n > 0 {
		p.note("%s has %s, which only a run after they are due can move", q, count(n, "delayed message"))
	}
	if q.waiting == 0 || q.fault != nil {
		return
	}
	if q.isStream() {
		p.note("%s is a stream: it is copied, its offsets and its ages start afresh, and the header %s has each old offset", q, offsetHeader)
	}
	if !q.source.Is("durable") {
		p.note("%s is not durable: Warren keeps it in the memory of one node", q)
	}
	if has(q.source, "message-ttl") {
		p.note("%s has a message TTL, which starts again for each message", q)
	}
	if ms := limit(q.source, "expires"); ms != unlimited {
		p.note("%s expires, with its messages, unless it is used within %v", q, time.Duration(ms)*time.Millisecond)
	}
	if n := q.deliveryLimit(); n < 2 {
		p.note("%s has a delivery limit of %d, and a killed run counts as a delivery: stop it with Ctrl-C only", q, n)
	}
}

func (p *Plan) inspectExchanges(ctx context.Context) error {
	if p.from.overview.ProductName == management.Product { // its delayed messages wait in their queues
		return nil
	}
	exchanges, err := p.from.list(ctx, "exchanges?columns=vhost,name,type,messages_delayed")
	for _, x := range exchanges {
		if x.Text("type") == "x-delayed-message" && slices.Contains(p.vhosts, x.Text("vhost")) {
			p.note("exchange '%s' in vhost '%s' holds %s, which only a run after they are due can move",
				x.Text("name"), x.Text("vhost"), count(number(x, "messages_delayed"), "delayed message"))
		}
	}
	return err
}

// Print writes the plan for people.
func (p *Plan) Print(out io.Writer) (err error) {
	terminal.Line(out, fmt.Sprintf("From %s to %s", p.from, p.to))
	notes := p.notes
	if p.dryRunPlan != nil {
		err = p.printDefinitions(out)
		for _, change := range p.dryRunPlan.Changes {
			if change.Action != "create" {
				notes = append(notes, change.String()+" is overwritten with the source's")
			}
		}
		section(out, "Ignored, as Warren has no use for them:", p.dryRunPlan.Ignored)
	}
	if !p.DefinitionsOnly {
		err = cmp.Or(err, p.printMessages(out))
	}
	section(out, "Good to know:", notes)
	section(out, "Conflicts, which cannot be taken as they are:", p.conflicts)
	return err
}

func section[T string | router.Note](out io.Writer, title string, items []T) {
	if len(items) > 0 {
		fmt.Fprintf(out, "\n%s\n", title)
	}
	for _, item := range items {
		terminal.Line(out, fmt.Sprint("  ", item))
	}
}

func (p *Plan) printDefinitions(out io.Writer) error {
	fmt.Fprintf(out, "\nDefinitions: %s, and %d as they are in Warren already\n", count(len(p.dryRunPlan.Changes), "change"), p.dryRunPlan.Unchanged)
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
