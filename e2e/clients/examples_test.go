//go:build unix && clients

package clients

import (
	"context"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// firstExample returns the first block of code in a page of the docs that uses a client.
func firstExample(t *testing.T, page, client string) string {
	t.Helper()
	text, err := os.ReadFile("../../docs/" + page)
	if err != nil {
		t.Fatal(err)
	}
	for _, block := range regexp.MustCompile("(?ms)^```\\w+\n(.*?)^```").FindAllStringSubmatch(string(text), -1) {
		if strings.Contains(block[1], client) {
			return block[1]
		}
	}
	t.Fatalf("%s has no example with %q", page, client)
	return ""
}

func TestTheFirstExamplesOfTheDocsRun(t *testing.T) {
	n := testcluster.Start(t, 1, testcluster.AllProtocols).Nodes[0]
	for _, example := range []struct {
		page, client, usualPort, address string
		interpreter                      []string
	}{
		{"amqp-1.0.md", "from proton", "5672", n.AMQPAddr, []string{*python, "-c"}},
		{"mqtt.md", "mosquitto_sub ", "1883", n.MQTTAddr, []string{"sh", "-ec"}},
		{"stomp.md", "import stomp", "61613", n.STOMPAddr, []string{*python, "-c"}},
	} {
		t.Run(example.page, func(t *testing.T) {
			code := firstExample(t, example.page, example.client)
			if !strings.Contains(code, example.usualPort) {
				t.Fatalf("the example does not name the port %s, so it cannot be sent to the test's node", example.usualPort)
			}
			_, port, _ := net.SplitHostPort(example.address)
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			cmd := exec.CommandContext(ctx, example.interpreter[0], example.interpreter[1], strings.ReplaceAll(code, example.usualPort, port))
			cmd.Stderr, cmd.WaitDelay = t.Output(), patience
			output, err := cmd.Output()
			if got := strings.TrimSpace(string(output)); err != nil || got != "Hello" {
				t.Errorf("it has printed %q: %v", got, err)
			}
		})
	}
}
