package ctl

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
)

const startTimeout = 5 * time.Minute

var probeCommands = []command{
	probe("ping", "Succeed if the node's process answers", "Ping succeeded", alive),
	probe("check_running", "Succeed if the node has started and is in touch with its cluster", "The node is fully booted and running", running),
	probe("check_if_ready", "Succeed if the node is ready for clients, as /readyz says", "The node is ready", answeredBy(func(c *call) error {
		return c.check("/readyz")
	})),
	probe("check_port_connectivity", "Succeed if each of the node's ports takes a connection", "Successfully connected to every port", connectable),
	probe("check_local_alarms", "Succeed if the node is short of neither memory nor disk", "The node reported no local alarms", func(c *call) error {
		if !c.aboutAnother() {
			return c.health("local-alarms")
		}
		_, node, err := c.describe()
		if err == nil && len(node.Alarms()) > 0 {
			err = fmt.Errorf("node %s has alarms: %s", node.Name, alarmText(node))
		}
		return err
	}),
	probe("check_alarms", "Succeed if no node is short of memory or disk", "The cluster reported no alarms", healthCheck("alarms")),
	probe("check_virtual_hosts", "Succeed if the node serves its vhosts", "All vhosts are running", healthCheck("virtual-hosts")),
	probe("check_port_listener PORT", "Succeed if the node listens on a port", "A listener for the port is running",
		answeredBy(healthCheck("port-listener")), "5672"),
	probe("check_protocol_listener PROTOCOL", "Succeed if the node has a port for a protocol", "A listener for the protocol is running",
		answeredBy(healthCheck("protocol-listener")), "amqp"),
	probe("check_if_node_is_quorum_critical", "Succeed if every queue would keep its majority without the node",
		"The node reported no queues with minimum quorum", answeredBy(healthCheck("node-is-quorum-critical"))),
	probe("check_for_quorum_queues_without_an_elected_leader", "Succeed if every queue has a leader", "Every queue has a leader",
		healthCheck("quorum-queues-without-elected-leaders/all-vhosts")),
	awaitStartup("await_startup", "Wait until the node has started and is in touch with its cluster"),
	awaitStartup("wait [PID_FILE]", "The same as await_startup: the file is not needed"),
}

func probe(use, short, passed string, check func(*call) error, examples ...string) command {
	return command{use: use, short: short, examples: append(examples, "-q "+strings.Join(examples, "")), run: func(c *call) error {
		if err := check(c); err != nil {
			return err
		}
		if c.formatter == "json" {
			return c.printJSON([]byte(`{"result":"ok"}`))
		}
		c.say("%s", passed)
		return nil
	}}
}

func awaitStartup(use, short string) command {
	cmd := probe(use, short, "The node is fully booted and running", func(c *call) error {
		return c.await(func() error { return running(c) })
	}, "--timeout 60")
	cmd.timeout = startTimeout
	cmd.flags = func(flags *pflag.FlagSet) {
		flags.StringP("pid", "P", "", "")
		flags.Lookup("pid").Hidden = true
	}
	return cmd
}

func alive(c *call) error {
	if c.aboutAnother() {
		_, _, err := c.describe()
		return err
	}
	return c.check("/healthz")
}

// running passes a drained node too. Used as a liveness probe, it would otherwise kill one.
func running(c *call) error {
	if c.aboutAnother() {
		return alive(c)
	}
	unready := c.check("/readyz")
	if management.Status(unready) != 0 {
		if _, node, err := c.describe(); err == nil && node.Drained {
			return nil
		}
	}
	return unready
}

// answeredBy guards a check that only the node in question can answer.
func answeredBy(check func(*call) error) func(*call) error {
	return func(c *call) error {
		if c.aboutAnother() {
			overview, node, err := c.describe()
			if err != nil {
				return err
			}
			if node.Name != overview.Node {
				return fail(exitUsage, "only node %s can answer this: run it there, or give its --url", node.Name)
			}
		}
		return check(c)
	}
}

func healthCheck(name string) func(*call) error {
	return func(c *call) error { return c.health(name, c.args...) }
}

// health runs one of the API's checks, and adds the alarms or queues that made it fail.
func (c *call) health(name string, args ...string) error {
	err := c.check(path("health/checks/"+name, args...))
	refusal, ok := errors.AsType[*management.Refusal](err)
	var details struct{ Alarms, Queues []object }
	if !ok || json.Unmarshal(refusal.Body, &details) != nil {
		return err
	}
	var causes []string
	for _, a := range details.Alarms {
		causes = append(causes, a.Text("resource")+" on "+a.Text("node"))
	}
	for _, q := range details.Queues {
		causes = append(causes, q.Text("readable_name"))
	}
	const shown = 10
	if len(causes) > shown {
		causes = append(causes[:shown], fmt.Sprintf("and %d more", len(causes)-shown))
	}
	if len(causes) > 0 {
		err = fmt.Errorf("%w: %s", err, strings.Join(causes, ", "))
	}
	return err
}

var connectable = answeredBy(func(c *call) error {
	overview, _, err := c.describe()
	if err != nil {
		return err
	}
	for _, listener := range overview.Listeners {
		host := listener.Address
		if ip := net.ParseIP(host); ip == nil || ip.IsUnspecified() || c.api.User() != nil {
			host = c.api.URL().Hostname()
		}
		conn, err := new(net.Dialer).DialContext(c.ctx, "tcp", net.JoinHostPort(host, strconv.Itoa(listener.Port)))
		if err != nil {
			return fmt.Errorf("the port for %s takes no connection: %w", listener.Protocol, err)
		}
		_ = conn.Close() // it has answered
	}
	return nil
})
