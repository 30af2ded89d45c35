package migrate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
)

// This file chooses each queue's type and arguments in RabbitMQ. The applications will declare their queues
// there as they did in Warren, and RabbitMQ refuses a declaration that differs from the queue in type or in an argument that it knows.

const queueTypeArgument = "x-queue-type"

var (
	// refusedArguments are those that Warren allows for a type of queue, and RabbitMQ does not.
	refusedArguments = map[router.QueueType][]string{
		router.Classic: {"x-delivery-limit", "x-dead-letter-strategy", "x-quorum-initial-group-size", "x-max-in-memory-length", "x-max-in-memory-bytes"},
		router.Quorum:  {"x-max-priority", "x-queue-mode", "x-queue-version", "x-queue-master-locator"},
		router.Stream:  {"x-queue-master-locator"},
	}
	// ownArguments are stored by RabbitMQ, and do nothing there.
	ownArguments = []string{
		"x-ordered-by", "x-retain", "x-retain-bytes", "x-deduplication-window", "x-message-deduplication",
		"x-delayed-retry-type", "x-delayed-retry-min", "x-delayed-retry-max", "x-delayed-retry-backoff",
	}
)

// couldTakeDefaultType reports whether a declaration without a type would give the queue its vhost's default.
func (q *queue) couldTakeDefaultType() bool {
	return q.source.Is("durable") && !q.source.Is("auto_delete")
}

func (q *queue) hasTypeArgument() bool { return q.source.Field("arguments."+queueTypeArgument) != nil }

// argumentsAmong returns those of some names that the queue has.
func (q *queue) argumentsAmong(names []string) []string {
	arguments := q.source.Object("arguments")
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return arguments[name] == nil })
}

// quorumObstacle says why a durable classic queue of Warren's cannot be a quorum queue of RabbitMQ's, or is "".
func (q *queue) quorumObstacle() string {
	asQuorum := router.EffectiveSettings(router.Quorum, tableIn(q.source, "arguments"), q.definition())
	switch refused := q.argumentsAmong(refusedArguments[router.Quorum]); {
	case q.source.Is("auto_delete"):
		return "it is auto-delete"
	case len(refused) > 0:
		return "a quorum queue cannot have " + strings.Join(refused, " or ")
	case q.settings.Overflow == router.RejectPublishDLX || q.settings.Overflow != asQuorum.Overflow:
		return "a quorum queue would not overflow in the same way"
	}
	return ""
}

func (t *translation) translateQueues() {
	defined := map[queueName]management.Object{}
	for _, o := range t.definitions.Lists["queues"] {
		defined[queueName{o.Text("vhost"), o.Text("name")}] = o
	}
	byName := map[string][]*queue{}
	for _, queues := range byVhost(t.queues) {
		byName[queues[0].vhost] = queues
	}
	for _, vhost := range t.definitions.Lists["vhosts"] {
		queues := byName[vhost.Text("name")]
		byDefault := t.chooseDefaultType(vhost, queues)
		for _, q := range queues {
			if defined[q.queueName] != nil {
				t.translateQueue(q, defined[q.queueName], byDefault)
			} else if q.source.Is("durable") {
				t.drop(q.object(), "only Warren can make a queue of this name, so it stays there with what it holds")
			}
		}
	}
	t.noteDeadLetters()
}

// chooseDefaultType makes quorum a vhost's default if that keeps queues replicated. It leaves
// the default of a vhost that has queues in RabbitMQ, since their declarations depend on it.
func (t *translation) chooseDefaultType(vhost management.Object, queues []*queue) router.QueueType {
	kind, present := defaultQueueType(vhost), t.present[management.Identify("vhosts", vhost)]
	inUse := slices.ContainsFunc(t.existing.Lists["queues"], func(o management.Object) bool { return o.Text("vhost") == vhost.Text("name") && o.Is("durable") })
	switch {
	case inUse || present != nil && len(queues) == 0:
		kind = defaultQueueType(present)
	case kind == router.Classic && !t.KeepClassic && slices.ContainsFunc(queues, (*queue).canBecomeQuorum):
		kind = router.Quorum
		if !t.MessagesOnly {
			t.explainQuorumDefault(vhost, queues)
		}
	}
	metadata := management.Object{}
	maps.Copy(metadata, vhost.Object("metadata"))
	metadata["default_queue_type"] = management.JSON(string(kind))
	vhost["metadata"], vhost["default_queue_type"] = management.JSON(metadata), metadata["default_queue_type"]
	return kind
}

// explainQuorumDefault leaves the choice to the operator if replication may cost some clients their declarations. A queue's
// x-queue-type does not tell whether its clients name a type, since an import or a restore gives it to every queue.
func (t *translation) explainQuorumDefault(vhost management.Object, queues []*queue) {
	object := management.Identify("vhosts", vhost)
	t.note("%s gets the default queue type quorum, so that its durable queues stay replicated. "+
		"Those refuse a channel-wide prefetch, which Celery may use: --keep-classic leaves them classic", object)
	atRisk := slices.DeleteFunc(slices.Clone(queues), func(q *queue) bool {
		return q.kind() != router.Classic || !q.couldTakeDefaultType() || router.Reserved(q.name) || q.canBecomeQuorum() && !q.hasTypeArgument()
	})
	if len(atRisk) > 0 && !t.MakeQuorum {
		t.conflicts = append(t.conflicts, router.Note{Object: object, Reason: fmt.Sprintf(
			"if its classic queues become quorum queues, the clients of %s, such as '%s', may have to change their declarations (see above). "+
				"Choose --make-quorum, or --keep-classic, which replicates none of them", count(len(atRisk), "queue"), atRisk[0].name)})
	}
}

func (q *queue) canBecomeQuorum() bool {
	return q.kind() == router.Classic && q.source.Is("durable") && !router.Reserved(q.name) && q.quorumObstacle() == ""
}

func (t *translation) translateQueue(q *queue, defined management.Object, byDefault router.QueueType) {
	present := t.present[q.object()]
	q.exchange.exists = t.present[router.Object{Kind: "exchange", Vhost: q.vhost, Name: q.workName()}] != nil
	kind, whyClassic := t.chooseType(q, present, byDefault)
	arguments := tableIn(defined, "arguments").With(queueTypeArgument, field.String(string(kind)))
	refused := q.argumentsAmong(refusedArguments[kind])
	for _, name := range refused {
		arguments = arguments.Without(name)
	}
	defined["arguments"], _ = json.Marshal(arguments) // they were decoded from JSON
	q.expected = profile{kind, t.to.interpret(kind, arguments, merge(t.policyFor(q, kind, false), t.policyFor(q, kind, true)))}

	var losses []string
	if kind == router.Classic && q.source.Is("durable") {
		losses = append(losses, "it is not replicated there, since "+whyClassic)
	}
	switch {
	case q.couldTakeDefaultType() && kind != byDefault && (!q.hasTypeArgument() || kind == router.Classic):
		losses = append(losses, fmt.Sprintf("its clients must declare it with x-queue-type %s, since the vhost's default is %s", kind, byDefault))
	case q.hasTypeArgument() && kind != q.kind():
		losses = append(losses, fmt.Sprintf("it is a %s queue there, so its clients must not declare it with x-queue-type %s", kind, q.kind()))
	}
	if len(refused) > 0 {
		losses = append(losses, fmt.Sprintf("a %s queue cannot have %s, which its clients must leave out too", kind, strings.Join(refused, " or ")))
	}
	if losses = append(losses, t.lostSettings(q)...); len(losses) > 0 {
		t.drop(q.object(), "%s", strings.Join(losses, "; "))
	}
	if present != nil && q.fault == nil && (present.Is("durable") != q.source.Is("durable") || present.Is("auto_delete") != q.source.Is("auto_delete")) {
		t.conflict(q, "it exists in RabbitMQ, and differs there in being durable or auto-delete")
	}
}

// chooseType also says why, if the type is classic.
func (t *translation) chooseType(q *queue, present management.Object, byDefault router.QueueType) (_ router.QueueType, whyClassic string) {
	there := router.QueueType(cmp.Or(present.Text("arguments."+queueTypeArgument), present.Text("type"), string(router.Classic)))
	switch {
	case present != nil && there != router.Stream && !q.isStream():
		return there, "it exists as a classic queue"
	case q.kind() != router.Classic || !q.source.Is("durable"):
		return q.kind(), ""
	case t.KeepClassic:
		return router.Classic, "--keep-classic is given"
	case q.quorumObstacle() != "":
		return router.Classic, q.quorumObstacle()
	case byDefault != router.Quorum:
		return router.Classic, "its vhost has queues there already, and quorum is not the default type"
	}
	return router.Quorum, ""
}

// lostSettings says what RabbitMQ will not do for a queue. Policy keys that it lacks altogether are named with their policies.
func (t *translation) lostSettings(q *queue) (losses []string) {
	was, will := q.settings, q.expected.settings
	ignored := slices.DeleteFunc(q.argumentsAmong(ownArguments), func(name string) bool {
		return strings.HasPrefix(name, "x-delayed-retry") && will.Retry != router.Retry{} || name == "x-message-deduplication" && will.DeduplicateWhileQueued
	})
	if len(ignored) > 0 {
		losses = append(losses, "RabbitMQ ignores "+strings.Join(ignored, ", "))
	}
	if was.Overflow != will.Overflow {
		losses = append(losses, fmt.Sprintf("its overflow is %s there, not %s", overflowNames[will.Overflow], overflowNames[was.Overflow]))
	}
	switch {
	case was.DeliveryLimit != router.Unlimited && will.DeliveryLimit == router.Unlimited:
		losses = append(losses, "it has no delivery limit there")
	case will.DeliveryLimitIsDefault && will.DeliveryLimit != router.Unlimited && !will.DeadLetter:
		losses = append(losses, fmt.Sprintf("RabbitMQ drops a message that comes back over %d times, where Warren parks it", will.DeliveryLimit))
	}
	return losses
}

func (t *translation) noteDeadLetters() {
	n := 0
	for _, q := range t.queues {
		if q.settings.DeadLetter && !q.settings.DeadLetterAtMostOnce && !router.Reserved(q.name) {
			n++
		}
	}
	if n > 0 {
		t.note("RabbitMQ dead-letters at most once by default, and drops a dead letter that has no route: this concerns %s", count(n, "queue"))
	}
}
