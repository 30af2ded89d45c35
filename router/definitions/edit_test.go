package definitions_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/router"
)

func differences(plan *router.Plan) (texts []string) {
	for _, d := range plan.Differences {
		texts = append(texts, d.String())
	}
	return texts
}

func TestAnEditedFileKeepsWhatExistsAndImportsTheRest(t *testing.T) {
	n := newNode(t)
	n.load(`{
		"queues": [{"vhost": "/", "name": "limit", "arguments": {"x-max-length": 10}}, {"vhost": "/", "name": "type"},
			{"vhost": "/", "name": "timeout"}, {"vhost": "/", "name": "same", "arguments": {"x-queue-type": "classic"}}],
		"exchanges": [{"vhost": "/", "name": "x", "type": "x-consistent-hash"}, {"vhost": "/", "name": "y", "type": "topic"}]
	}`)
	_, _, err := n.DeclareQueue(t.Context(), router.QueueDeclaration{Vhost: "/", Name: "private", Exclusive: true}, router.Owner{Node: 1, Connection: 1}, place)
	must(0, err)
	const edited = `{
		"queues": [{"vhost": "/", "name": "limit", "arguments": {"x-max-length": 20, "x-dead-letter-exchange": "y"}},
			{"vhost": "/", "name": "type", "arguments": {"x-queue-type": "quorum"}},
			{"vhost": "/", "name": "timeout", "arguments": {"x-consumer-timeout": 5}},
			{"vhost": "/", "name": "same"}, {"vhost": "/", "name": "private"}, {"vhost": "/", "name": "new"}],
		"exchanges": [{"vhost": "/", "name": "x", "type": "topic"}, {"vhost": "/", "name": "y", "type": "topic", "durable": false}],
		"bindings": [{"vhost": "/", "source": "x", "destination": "new", "destination_type": "queue", "routing_key": "a.*"},
			{"vhost": "/", "source": "y", "destination": "limit", "destination_type": "queue", "routing_key": "a.*"}]
	}`
	planned := must(n.PlanImport(t.Context(), parse(edited)))
	plan := n.load(edited)
	equal(t, "the dry run", planned, plan)
	equal(t, "differences", differences(plan), []string{
		"exchange 'x' in vhost '/': kept as it is: 'type' is 'x-consistent-hash', but 'topic' in the file",
		"exchange 'y' in vhost '/': kept as it is: 'durable' is 'true', but 'false' in the file",
		"queue 'limit' in vhost '/': kept as it is: 'x-max-length' is '10', but '20' in the file; 'x-dead-letter-exchange' is not set, but 'y' in the file",
		"queue 'type' in vhost '/': kept as it is: 'x-queue-type' is 'classic', but 'quorum' in the file",
		"queue 'timeout' in vhost '/': kept as it is: 'x-consumer-timeout' is not set, but '5' in the file",
		"queue 'private' in vhost '/': kept as it is: 'exclusive' is 'true', but 'false' in the file",
		`binding 'x -> queue new [a.*]' in vhost '/': left out, since the exchange that is kept cannot take it: The binding key must be an integer: <<"a.*">>`,
	})
	equal(t, "changed and unchanged", []int{len(plan.Changes), plan.Unchanged}, []int{2, 1})
	equal(t, "the limit", must(n.View().Queue("/", "limit", router.Owner{})).Settings.MaxLength, 10)
	equal(t, "bindings to the kept queue", len(slices.Collect(n.View().BindingsTo("/", "limit", false))), 1)
	equal(t, "bindings to the new queue", len(slices.Collect(n.View().BindingsTo("/", "new", false))), 0)

	commits := n.commits
	equal(t, "differences the next time", n.load(edited).Differences, plan.Differences)
	equal(t, "commits", n.commits, commits)

	invalid := strings.NewReplacer(`"quorum"`, `"quorom"`, `"x", "type": "topic"`, `"x", "type": "topik"`).Replace(edited)
	conflicts := strings.Join(lines(must(n.PlanImport(t.Context(), parse(invalid))).Conflicts), "\n")
	equal(t, conflicts, strings.Contains(conflicts, "'quorom'") && strings.Contains(conflicts, "'topik'"), true)
}

func TestAFileTellsItsOrigin(t *testing.T) {
	for file, want := range map[string]router.Origin{
		`{}`:                           router.NoOrigin,
		rabbitFile:                     router.RabbitMQ4,
		`{"rabbit_version": "3.13.7"}`: router.RabbitMQ3,
		`{"rabbit_version": "3.9.29"}`: router.RabbitMQBefore3Dot10,
		`{"rabbit_version": 3.12}`:     router.RabbitMQ3,
		`{"rabbit_version": "4.2.5", "product_name": "Warren", "product_version": "dev"}`: router.Warren42d9be6,
		newNode(t).export(""): router.ThisRelease,
	} {
		equal(t, file, parse(file).Origin, want)
	}
}
