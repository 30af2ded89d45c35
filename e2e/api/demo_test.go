//go:build unix

package api

import (
	"regexp"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

func TestTheDemoHasFaultsToFind(t *testing.T) {
	t.Parallel()
	dev := testcluster.Command{Args: []string{"dev", "--demo", "--port", "0"}}.Start(t)
	dev.AwaitOutput("Ctrl-C")
	n := &testcluster.Node{Process: dev, HTTPAddr: regexp.MustCompile(`console at http://(\S+)/`).FindStringSubmatch(dev.Stdout())[1]}

	await(t, n, "/api/unroutable", "#.[name,samples.0.routing_key,samples.0.publisher.client_name]", `[["shop","order.eu.created","storefront"]]`)
	await(t, n, "/api/errors", "#(code==406).client.client_name", `"legacy-reports"`)
	await(t, n, "/api/queues/%2F/invoices/diagnosis", "findings.0.cause", `"prefetch"`)
	await(t, n, "/api/queues/%2F/payments/messages?state=retrying", "messages.0.routing_key", `"order.created"`)
	await(t, n, "/api/map/%2F", "nodes.#(messages_delayed>3).name", `"payment-timeouts"`)

	await(t, n, "/api/queues/%2F/parcel-scans/keys", `keys.#(state=="retrying").messages_behind`, "2")
	await(t, n, "/api/channels", "#(transactional==true)#|#", "1")
	await(t, n, "/api/prepared/%2F", "items.#(checks>0).[queues,check_queue_exists]", `[["refunds"],true]`)
	await(t, n, "/api/prepared/%2F", `[total,items.#(id%"*-50000").queues]`, `[1,["refunds"]]`) // a check has settled the other
	dead := await(t, n, "/api/queues/%2F/dead-letters/messages", "messages.0.dead_letter.reason", `"rejected"`)
	id := gjson.Get(dead.body, "messages.0.properties.message_id").Str
	for queue, events := range map[string]string{
		"orders": `["published","delivered","acked"]`, "payments": `["published","delivered","dead_lettered"]`, "dead-letters": `["published"]`,
	} {
		await(t, n, "/api/trace/%2F?message_id="+id, `#(queue=="`+queue+`")#.event`, events)
	}
	expect(t, n, "POST /api/queues/%2F/orders/rewind", `{"since":0,"message_id":"`+id+`"}`, 202)
	await(t, n, "/api/queues/%2F/orders", "messages_rewound", "1")
	dev.Stop(syscall.SIGINT)
}
