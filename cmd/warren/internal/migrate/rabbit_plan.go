package migrate

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/router/definitions"
	"github.com/warrenmq/warren/router/linkspec"
)

// A translation turns Warren's definitions into RabbitMQ's. RabbitMQ has no dry run, and its import neither reports
// all that it passes over nor undoes anything when it fails. So what it would make of them is worked out here.
type translation struct {
	*Plan
	existing management.Definitions // in RabbitMQ
	present  map[router.Object]management.Object
	dropped  []router.Note
}

// drop names something that RabbitMQ will go without.
func (t *translation) drop(object router.Object, format string, args ...any) {
	t.dropped = append(t.dropped, router.Note{Object: object, Reason: fmt.Sprintf(format, args...)})
}

func (p *Plan) newTranslation(ctx context.Context) (t *translation, err error) {
	t = &translation{Plan: p, present: map[router.Object]management.Object{}}
	t.existing, err = get[management.Definitions](ctx, p.to, management.Path("definitions"))
	sortBindingArguments(t.existing)
	sortBindingArguments(p.definitions)
	for list, objects := range t.existing.Lists {
		for _, o := range objects {
			t.present[management.Identify(list, o)] = o
		}
	}
	return t, err
}

// sortBindingArguments makes a binding's name in a plan the same whichever broker has written it.
func sortBindingArguments(d management.Definitions) {
	for _, b := range d.Lists["bindings"] {
		if b["arguments"] != nil {
			b["arguments"] = json.RawMessage(gjson.GetBytes(b["arguments"], `@pretty:{"sortKeys":true}`).Raw)
		}
	}
}

// planForRabbitMQ returns the topology that RabbitMQ will have when the messages move.
func (p *Plan) planForRabbitMQ(ctx context.Context) (*router.View, error) {
	t, err := p.newTranslation(ctx)
	if err != nil {
		return nil, err
	}
	// From here on the file says that RabbitMQ wrote it, so a preview gives its policies the reach that they have there.
	p.definitions = t.existing.With(p.definitions.Lists)
	t.translateQueues()
	if p.MessagesOnly {
		return previewTopology(ctx, t.existing)
	}
	if err := p.keepLogins(ctx); err != nil {
		return nil, err
	}
	t.translateUsers()
	t.leaveLinks()
	if err := t.translateRoutes(ctx); err != nil {
		return nil, err
	}
	if err := t.translatePolicies(ctx); err != nil {
		return nil, err
	}
	view, err := previewTopology(ctx, t.existing, p.definitions)
	p.dryRunPlan = t.keepChanges()
	return view, err
}

// noteRabbitMQsLimits says what no message keeps on its way into RabbitMQ.
func (p *Plan) noteRabbitMQsLimits(ctx context.Context) (err error) {
	p.impersonates, err = p.to.impersonates(ctx)
	if !p.hasMessagesToMove() {
		return err
	}
	p.note("a message keeps its routing key, but not its exchange, which goes to the header %s, nor its redelivered flag", exchangeHeader)
	if !p.impersonates {
		p.note("user '%s' lacks the tag impersonator in RabbitMQ: a queue stops at the first message with another's user_id", p.to.api.User().Username())
	}
	return err
}

// previewTopology leaves out the users, whose hashes Warren may be unable to read.
func previewTopology(ctx context.Context, files ...management.Definitions) (*router.View, error) {
	imports := make([]*router.Definitions, len(files))
	for i, file := range files {
		lists := maps.Clone(file.Lists)
		delete(lists, "users")
		var err error
		if imports[i], err = definitions.Parse(file.With(lists).File(), ""); err != nil {
			return nil, err
		}
	}
	return router.Preview(ctx, imports...)
}

// translateUsers deals with the hashes that only Warren can check.
func (t *translation) translateUsers() {
	for _, user := range t.definitions.Lists["users"] {
		if user.Text("hashing_algorithm") != auth.Argon2id {
			continue
		}
		object := management.Identify("users", user)
		if present := t.present[object]; present.Text("password_hash") != "" {
			user["password_hash"], user["hashing_algorithm"] = present["password_hash"], present["hashing_algorithm"]
			t.drop(object, "its password was set in Warren, whose hashes RabbitMQ cannot check: it keeps the one that it has in RabbitMQ")
		} else {
			user["password_hash"], user["hashing_algorithm"] = management.JSON(""), management.JSON(auth.SHA256)
			t.drop(object, "its password was set in Warren, whose hashes RabbitMQ cannot check: it cannot log in until you run rabbitmqctl change_password")
		}
	}
}

// leaveLinks keeps shovels and upstreams out of RabbitMQ, which cannot hold them paused.
func (t *translation) leaveLinks() {
	t.definitions.Drop(func(list string, o management.Object) bool {
		component := o.Text("component")
		isLink := list == "parameters" && slices.Contains(linkspec.Components, linkspec.Component(component))
		if object := management.Identify(list, o); isLink && t.present[object] == nil {
			t.drop(object, "RabbitMQ would start it while Warren still runs it: pause it here, and then run rabbitmqctl set_parameter %s there", component)
		}
		return isLink
	})
}

// builtInExchanges are those of every vhost of RabbitMQ's.
var builtInExchanges = []string{"amq.direct", "amq.fanout", "amq.headers", "amq.match", "amq.topic", "amq.rabbitmq.trace"}

// translateRoutes makes a conflict of each exchange that RabbitMQ cannot have, and of each binding that needs one.
func (t *translation) translateRoutes(ctx context.Context) error {
	exchanges, err := t.to.list(ctx, "exchanges?columns=vhost,name")
	if err != nil {
		return err
	}
	usable := map[queueName]bool{}
	for _, x := range exchanges { // such as a plugin's amq.rabbitmq.event, which no definitions have
		usable[queueName{x.Text("vhost"), x.Text("name")}] = true
	}
	t.refuse("exchanges", func(x management.Object) string {
		obstacle := t.exchangeObstacle(x)
		usable[queueName{x.Text("vhost"), x.Text("name")}] = obstacle == ""
		return obstacle
	})
	t.refuse("bindings", func(b management.Object) string {
		names := []string{b.Text("source")}
		if b.Text("destination_type") == "exchange" {
			names = append(names, b.Text("destination"))
		}
		for _, name := range names {
			if !usable[queueName{b.Text("vhost"), name}] && !slices.Contains(builtInExchanges, name) {
				return fmt.Sprintf("it needs exchange '%s', which cannot move", name)
			}
		}
		return ""
	})
	for _, x := range t.definitions.Lists["exchanges"] {
		if slices.Contains(hashTypes, x.Text("type")) || slices.Contains(hashTypes, x.Text("arguments.x-delayed-type")) {
			t.note("%s places keys otherwise in RabbitMQ, and waiting messages stay in their queues: to keep each key's order, "+
				"let the consumers finish those before the publishers start", management.Identify("exchanges", x))
		}
	}
	return nil
}

// refuse makes a conflict of each object of a list that has an obstacle.
func (t *translation) refuse(list string, obstacle func(management.Object) string) {
	t.definitions.Lists[list] = slices.DeleteFunc(t.definitions.Lists[list], func(o management.Object) bool {
		reason := obstacle(o)
		if reason != "" {
			t.conflicts = append(t.conflicts, router.Note{Object: management.Identify(list, o), Reason: reason})
		}
		return reason != ""
	})
}

// exchangePlugins name the plugin that gives RabbitMQ a type of exchange.
var exchangePlugins = map[string]string{
	"x-consistent-hash": "rabbitmq_consistent_hash_exchange", "x-random": "rabbitmq_random_exchange", "x-modulus-hash": "rabbitmq_sharding",
	"x-delayed-message": "rabbitmq_delayed_message_exchange", "x-message-deduplication": "rabbitmq_message_deduplication",
	"x-federation-upstream": "rabbitmq_federation",
}

func (t *translation) exchangeObstacle(x management.Object) string {
	kinds := []string{x.Text("type")}
	if kinds[0] == "x-delayed-message" {
		kinds = append(kinds, x.Text("arguments.x-delayed-type"))
	}
	for _, kind := range kinds {
		if t.to.hasExchangeType(kind) {
			continue
		}
		if plugin := exchangePlugins[kind]; plugin != "" {
			return fmt.Sprintf("RabbitMQ has no exchange type %s: enable the plugin %s there", kind, plugin)
		}
		return "RabbitMQ has no exchange type " + kind
	}
	if present := t.present[management.Identify("exchanges", x)]; present != nil {
		if name := differingField(x, present); name != "" {
			return fmt.Sprintf("it exists in RabbitMQ, where its field %s is %s and not %s", name, gjson.GetBytes(present[name], "@ugly").Raw, gjson.GetBytes(x[name], "@ugly").Raw)
		}
	}
	return ""
}

// differingField names a field of an object that another does not have the same. An empty value is as good as none.
func differingField(object, other management.Object) string {
	for _, name := range slices.Sorted(maps.Keys(object)) {
		if !reflect.DeepEqual(meaning(object[name]), meaning(other[name])) {
			return name
		}
	}
	return ""
}

func meaning(text json.RawMessage) any {
	value := gjson.ParseBytes(text)
	if value.Type == gjson.False || value.Type == gjson.JSON && len(value.Get("@values").Array()) == 0 || value.String() == "" {
		return nil
	}
	return value.Value()
}

// importOrder is that of the plan's table.
var importOrder = []string{
	"users", "vhosts", "permissions", "topic_permissions", "global_parameters", "parameters", "policies", "exchanges", "queues", "bindings",
}

// keepChanges leaves in the definitions only what RabbitMQ does not have already.
func (t *translation) keepChanges() *router.Plan {
	plan := &router.Plan{Ignored: t.dropped}
	for _, list := range importOrder {
		t.definitions.Lists[list] = slices.DeleteFunc(t.definitions.Lists[list], func(o management.Object) bool {
			object := management.Identify(list, o)
			switch present := t.present[object]; {
			case present == nil:
				plan.Changes = append(plan.Changes, router.Change{Action: "create", Object: object})
			case isChanged(list, o, present):
				plan.Changes = append(plan.Changes, router.Change{Action: "update", Object: object})
			default:
				plan.Unchanged++
				return true
			}
			return false
		})
	}
	maps.DeleteFunc(t.definitions.Lists, func(_ string, objects []management.Object) bool { return len(objects) == 0 })
	return plan
}

func isChanged(list string, o, present management.Object) bool {
	switch list {
	case "exchanges", "queues", "bindings": // which an import cannot change
		return false
	case "vhosts":
		return defaultQueueType(o) != defaultQueueType(present)
	}
	return differingField(o, present) != ""
}

func defaultQueueType(vhost management.Object) router.QueueType {
	kind := cmp.Or(vhost.Text("metadata.default_queue_type"), vhost.Text("default_queue_type"))
	if kind == "" || kind == "undefined" {
		return router.Classic
	}
	return router.QueueType(kind)
}

// importIntoRabbitMQ reads the definitions back, to find any that RabbitMQ has passed over.
func (p *Plan) importIntoRabbitMQ(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if _, err := p.to.api.Do(ctx, management.Request{Method: http.MethodPost, Path: management.Path("definitions"), Body: p.definitions.File()}); err != nil {
		return fmt.Errorf("%w (RabbitMQ may have taken some of them, and no message has moved)", err)
	}
	after, err := get[management.Definitions](ctx, p.to, management.Path("definitions"))
	if err != nil {
		return err
	}
	// RabbitMQ may write a binding's arguments otherwise than it has read them, so those are left aside.
	identify := func(list string, o management.Object) router.Object {
		o = maps.Clone(o)
		delete(o, "arguments")
		return management.Identify(list, o)
	}
	var missing []string
	for _, list := range importOrder {
		found := map[router.Object]bool{}
		for _, o := range after.Lists[list] {
			found[identify(list, o)] = true
		}
		for _, o := range p.definitions.Lists[list] {
			if !found[identify(list, o)] {
				missing = append(missing, management.Identify(list, o).String())
			}
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("RabbitMQ has passed over %s, and its log says why: %s", count(len(missing), "definition"), strings.Join(missing[:min(5, len(missing))], "; "))
	}
	return nil
}
