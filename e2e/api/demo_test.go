//go:build unix

package api

import (
	"regexp"
	"syscall"
	"testing"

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
	dev.Stop(syscall.SIGINT)
}
