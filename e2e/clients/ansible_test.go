//go:build unix && clients

package clients

import (
	"net"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

func TestAnsibleChangesNothingTheSecondTime(t *testing.T) {
	node, dir := testcluster.Start(t, 1).Nodes[0], t.TempDir()
	testcluster.Link(t, dir, "rabbitmqctl", "rabbitmq-diagnostics", "rabbitmq-plugins", "rabbitmq-upgrade")
	_, amqpPort, _ := net.SplitHostPort(node.AMQPAddr)
	_, httpPort, _ := net.SplitHostPort(node.HTTPAddr)
	play := func() (changed []string) {
		cmd := exec.CommandContext(t.Context(), "ansible-playbook", "--inventory", "localhost,", "ansible/playbook.yaml",
			"--extra-vars", "amqp_port="+amqpPort+" http_port="+httpPort+" ansible_python_interpreter="+*python)
		cmd.Env = append(os.Environ(), "PATH="+dir+string(os.PathListSeparator)+os.Getenv("PATH"), "WARREN_DATA_DIR="+node.DataDir,
			"LC_ALL=C.UTF-8", "ANSIBLE_HOME="+dir, "ANSIBLE_REMOTE_TEMP="+dir, "ANSIBLE_PIPELINING=true", "ANSIBLE_NOCOLOR=true", "ANSIBLE_STDOUT_CALLBACK=default")
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		for _, task := range regexp.MustCompile(`(?m)^TASK \[`).Split(string(output), -1)[1:] {
			if name, results, _ := strings.Cut(task, "]"); strings.Contains(results, "\nchanged: ") {
				changed = append(changed, name)
			}
		}
		return changed
	}

	actions := []string{"Action, publish", "Action, each step of an upgrade"}
	first := append([]string{
		"Plugins, which leaves these and no others", "Vhost", "Vhost limits", "User", "User limits", "Policy",
		"Parameter", "Global parameter", "Exchange", "Queue", "Binding", "No guest",
	}, actions...)
	for run, want := range [][]string{first, actions} {
		if got := play(); !slices.Equal(got, want) {
			t.Errorf("run %d changed %q, want %q", run+1, got, want)
		}
	}
}
