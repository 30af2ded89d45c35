package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/warrenmq/warren/cmd/warren/internal/amqpclient"
	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/router"
)

// A Plan is what a migration will do. Making it changes neither broker.
type Plan struct {
	Config
	from, to     *endpoint
	vhosts       []string
	definitions  management.Definitions // without the conflicts
	dryRunPlan   *router.Plan           // of those
	conflicts    []router.Note
	queues       []*queue // in order; none is exclusive
	notes        []string
	linkBase     *url.URL // of a live switch
	impersonates bool     // the login of --to may publish to RabbitMQ under any user_id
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
	if !p.from.isWarren() && !p.to.isWarren() {
		return nil, fmt.Errorf("--from or --to must be Warren, and they are %s and %s", p.from, p.to)
	}
	if p.Live {
		if err := p.checkLive(); err != nil {
			return nil, err
		}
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
	if err := p.findQueues(ctx); err != nil {
		return nil, err
	}
	plan := p.planForWarren
	if !p.to.isWarren() {
		plan = p.planForRabbitMQ
	}
	view, err := plan(ctx)
	if err != nil {
		return nil, err
	}
	p.compareSettings(view)
	p.noteListeners()
	p.noteMQTTState()
	if p.DefinitionsOnly {
		return p, nil
	}
	for _, queues := range byVhost(p.queues) {
		if err := p.inspectVhost(ctx, queues, view); err != nil {
			return nil, err
		}
	}
	p.noteConversion()
	if !p.to.isWarren() {
		if err := p.noteRabbitMQsLimits(ctx); err != nil {
			return nil, err
		}
	}
	delayed, err := p.delayedExchanges(ctx)
	p.notes = append(p.notes, delayed...)
	return p, err
}

// hasMessagesToMove is known once the vhosts have been inspected.
func (p *Plan) hasMessagesToMove() bool {
	return slices.ContainsFunc(p.queues, func(q *queue) bool { return q.waiting > 0 && q.fault == nil })
}

// warren is the broker that keeps the journals, and whose list of connections is never behind.
func (p *Plan) warren() *endpoint {
	if p.to.isWarren() {
		return p.to
	}
	return p.from
}

// planForWarren returns the topology that Warren will have when the messages move.
func (p *Plan) planForWarren(ctx context.Context) (*router.View, error) {
	if !p.MessagesOnly {
		if err := p.planDefinitions(ctx); err != nil {
			return nil, err
		}
	}
	view, err := p.preview(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot tell what Warren would make of the definitions: %w", err)
	}
	return view, nil
}

func (p *Plan) planDefinitions(ctx context.Context) error {
	if err := p.keepLogins(ctx); err != nil {
		return err
	}
	p.liftDefaultDeliveryLimit()
	p.dropUnreadable()
	if err := p.dryRun(ctx); err != nil {
		return err
	}
	for _, conflict := range p.conflicts {
		i, found := slices.BinarySearchFunc(p.queues, queueName{conflict.Vhost, conflict.Name}, (*queue).compare)
		if found && conflict.Kind == "queue" {
			p.queues[i].fault = errConflict
		}
	}
	return nil
}

var errConflict = errors.New("it is in conflict")

// conflict keeps a queue's messages at the source.
func (p *Plan) conflict(q *queue, reason string) {
	q.fault = errConflict
	p.conflicts = append(p.conflicts, router.Note{Object: q.object(), Reason: reason})
}

// findQueues lists the source's queues, with the settings that they have there.
func (p *Plan) findQueues(ctx context.Context) error {
	policies, err := readPolicies(p.definitions)
	if err != nil {
		return err
	}
	found, err := p.describeQueues(ctx, policies)
	if err != nil {
		return err
	}
	unlisted := map[queueName]bool{}
	for _, defined := range p.definitions.Lists["queues"] { // the list lacks those of a vhost that the login cannot enter
		if name := (queueName{defined.Text("vhost"), defined.Text("name")}); found[name] == nil {
			found[name], unlisted[name] = defined, true
		}
	}
	dropWork(p.definitions)
	p.leaveMQTTState(found)
	exclusive, takesEvents := 0, eventQueues(p.definitions)
	for _, name := range slices.SortedFunc(maps.Keys(found), queueName.compare) {
		q := &queue{queueName: name, source: found[name], unlisted: unlisted[name], takesEvents: takesEvents[name]}
		switch {
		case !slices.Contains(p.vhosts, name.vhost), strings.HasPrefix(name.name, workPrefix):
			continue
		case q.source.Is("exclusive"):
			exclusive++
			continue
		case router.Reserved(name.name):
			q.fault = errors.New("the source named it, and no other broker can make it")
		}
		if p.from.isWarren() && !q.unlisted && q.source.Text("state") != "running" {
			q.fault = errNoLeader
		}
		q.safeguard.hasQueue = found[queueName{q.vhost, q.workName()}] != nil
		q.findPolicies(policies)
		q.settings = p.from.interpret(q.kind(), tableIn(q.source, "arguments"), q.definition())
		q.expected = profile{q.kind(), q.settings}
		p.queues = append(p.queues, q)
	}
	if exclusive > 0 && p.Live {
		p.note("%s cannot be linked, and nor can direct replies: move such consumers together with those that publish to them", count(exclusive, "exclusive queue"))
	} else if exclusive > 0 && !p.DefinitionsOnly {
		p.note("%s stay with their connections, whose applications declare them again", count(exclusive, "exclusive queue"))
	}
	return nil
}

func (p *Plan) inspectVhost(ctx context.Context, queues []*queue, view *router.View) error {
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
	switch atWarren, err := p.warren().serves(ctx, p.from); {
	case err != nil:
		return err
	case atWarren && p.to.isWarren():
		return errors.New("the source's AMQP address leads to the cluster of --to: check --from, or give --from-amqp")
	case !atWarren && !p.to.isWarren():
		return errors.New("the source's AMQP address leads to another broker than --from does: give --from-amqp")
	}
	if err := recountAll(connection, queues); err != nil {
		return err
	}
	if !p.from.isWarren() {
		p.findShards(view, queues)
	}
	for _, q := range queues {
		p.addWarnings(q)
		if p.Live {
			p.addLiveWarnings(q)
		}
	}
	return nil
}

var (
	errClosedVhost = errors.New("its vhost cannot be entered")
	errNoLeader    = errors.New("it has no leader at the source")
)

// addWarnings notes what will not be as before for a queue's messages.
func (p *Plan) addWarnings(q *queue) {
	if q.takesEvents {
		p.note("%s takes the source's events: those that it gets after its move stay there", q)
	}
	if errors.Is(q.fault, errNoLeader) {
		p.note("%s has no leader at the source: its messages stay there, for a run after it is back", q)
	}
	if q.consumers > 0 && !p.Live {
		p.note("%s has %s at the source: what they take or hold is not moved", q, count(q.consumers, "consumer"))
	}
	if n := number(q.source, "messages_delayed"); n > 0 {
		p.note("%s has %s, which only a run after they are due can move", q, count(n, "delayed message"))
	}
	if n := number(q.source, "messages_parked"); n > 0 {
		p.note("%s has %s, which only a run after they are released can move", q, count(n, "parked message"))
	}
	if n := number(q.source, "messages_prepared"); n > 0 {
		p.note("%s has %s, which only a run after they are committed at the source can move", q, count(n, "prepared message"))
	}
	if n := number(q.source, "messages_dlx"); n > 0 {
		p.note("%s has %s on the way to other queues, which can move only from there", q, count(n, "dead letter"))
	}
	if n := number(q.source, "messages_retained"); n > 0 {
		p.note("%s retains %s, which stay at the source: only a backup carries a queue's past", q, count(n, "settled message"))
	}
	if q.waiting == 0 || q.fault != nil {
		return
	}
	if n := number(q.source, "messages_behind_key"); n > 0 {
		p.note("%s has %s behind others of their key: each batch takes only one of a key, so this is slow", q, count(n, "message"))
	}
	if q.isStream() {
		p.note("%s is a stream: it is copied, its offsets and its ages start afresh, and the header %s has each old offset", q, offsetHeader)
	}
	if !q.source.Is("durable") && p.to.isWarren() {
		p.note("%s is not durable: Warren keeps it in the memory of one node", q)
	}
	if q.settings.MessageTTL != router.Unlimited {
		p.note("%s has a message TTL, which starts again for each message", q)
	}
	if q.settings.Expires != router.Unlimited && !p.Live {
		p.note("%s expires, with its messages, unless it is used within %v of the end of this run", q, q.settings.Expires)
	}
	if q.protection() == unprotected && q.settings.DeliveryLimit < 2 {
		p.note("%s has a delivery limit of %d and a dead-letter exchange, to which the source sends the message in hand if this run is killed",
			q, q.settings.DeliveryLimit)
	}
}

// delayedExchanges describes the source's exchanges that hold messages. Warren's delayed messages wait in their queues.
func (p *Plan) delayedExchanges(ctx context.Context) (holding []string, err error) {
	if p.from.isWarren() {
		return nil, nil
	}
	exchanges, err := p.from.list(ctx, "exchanges?columns=vhost,name,type,messages_delayed")
	for _, x := range exchanges {
		if n := number(x, "messages_delayed"); n > 0 && slices.Contains(p.vhosts, x.Text("vhost")) {
			holding = append(holding, fmt.Sprintf("exchange '%s' in vhost '%s' holds %s, which only a run after they are due can move",
				x.Text("name"), x.Text("vhost"), count(n, "delayed message")))
		}
	}
	return holding, err
}
