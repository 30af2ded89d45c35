package ctl

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/cmd/warren/internal/terminal"
)

const (
	startTimeout = 5 * time.Minute
	// nameTimeout keeps a probe within the second that Kubernetes allows by default.
	nameTimeout = 300 * time.Millisecond
)

// A probe is a command that succeeds or fails. Its two lines may name the node as NODE, and its argument as ARG.
type probe struct {
	use, short     string
	asking, passed string
	check          func(*call) error
	example        string
	flags          func(*pflag.FlagSet)
}

const (
	askingForAlarms = "Asking node NODE to report any local resource alarms ..."
	booted          = "RabbitMQ on node NODE is fully booted and running"
)

// The lines are those of RabbitMQ's tools, which scripts search.
var probeCommands = []command{
	probe{
		use: "ping", short: "Succeed if the node's process answers",
		asking: "Will ping NODE ...", passed: "Ping succeeded", check: alive,
	}.command(),
	probe{
		use: "check_running", short: "Succeed if the node has started and is in touch with its cluster",
		asking: "Checking if RabbitMQ is running on node NODE ...", passed: booted, check: running,
	}.command(),
	probe{
		use: "check_if_ready", short: "Succeed if the node is ready for clients, as /readyz says",
		passed: "The node is ready", check: answeredBy(func(c *call) error { return c.check("/readyz") }),
	}.command(),
	probe{
		use: "check_port_connectivity", short: "Succeed if each of the node's ports takes a connection",
		asking: "Testing TCP connections to all active listeners on node NODE ...", passed: "Successfully connected to ports on node NODE", check: connectable,
	}.command(),
	probe{
		use: "check_local_alarms", short: "Succeed if the node is short of neither memory nor disk",
		asking: askingForAlarms, passed: "Node NODE reported no local alarms", check: noLocalAlarms,
	}.command(),
	probe{
		use: "check_alarms", short: "Succeed if no node is short of memory or disk",
		asking: askingForAlarms, passed: "Node NODE reported no alarms, local or clusterwide", check: healthCheck("alarms"),
	}.command(),
	probe{
		use: "check_virtual_hosts", short: "Succeed if the node serves its vhosts",
		asking: "Checking if all vhosts are running on node NODE ...", passed: "Node NODE reported all vhosts as running", check: healthCheck("virtual-hosts"),
	}.command(),
	probe{
		use: "check_port_listener PORT", short: "Succeed if the node listens on a port", example: "5672",
		asking: "Asking node NODE if there's an active listener on port ARG ...", passed: "A listener for port ARG is running on node NODE.",
		check: answeredBy(healthCheck("port-listener")),
	}.command(),
	probe{
		use: "check_protocol_listener PROTOCOL", short: "Succeed if the node has a port for a protocol", example: "amqp",
		asking: "Asking node NODE if there's an active listener for protocol ARG ...", passed: "A listener for protocol ARG is running on node NODE.",
		check: answeredBy(healthCheck("protocol-listener")),
	}.command(),
	probe{
		use: "check_certificate_expiration", short: "Succeed unless the node's certificate, its chain or a client authority expires soon", example: "--within 2 --unit weeks",
		asking: "Checking certificate expiration for all certificates on node NODE ...", passed: "No certificates are expiring within that time.",
		check: answeredBy(func(c *call) error { return c.health("certificate-expiration", c.text("within"), c.text("unit")) }),
		flags: func(flags *pflag.FlagSet) {
			flags.Uint("within", 4, "how soon")
			flags.String("unit", "weeks", "days, weeks, months or years")
		},
	}.command(),
	probe{
		use: "check_if_node_is_quorum_critical", short: "Succeed if every queue would keep its majority without the node",
		asking: "Checking if node NODE is critical for quorum of any queues/streams ...", passed: "Node NODE reported no queues/streams with minimum quorum",
		check: answeredBy(healthCheck("node-is-quorum-critical")),
	}.command(),
	probe{
		use: "check_for_quorum_queues_without_an_elected_leader [PATTERN]", short: "Succeed if every queue, or each that matches in the vhost, has a leader",
		asking: "Checking the leaders of replicated queues ...", passed: "Node NODE reported all quorum queue as having responsive leader replicas",
		check: haveLeaders, flags: func(flags *pflag.FlagSet) { flags.Bool("across-all-vhosts", false, "match PATTERN in every vhost") },
	}.command(),
	metadataProbe("check_if_metadata_store_is_initialized"), metadataProbe("check_if_metadata_store_is_initialized_with_data"),
	probe{
		use: "has_reached_target_cluster_size", short: "Succeed if the node's cluster has been founded",
		asking: "Checking if target cluster size has been reached on node NODE ...", passed: "Target cluster size has been reached on node NODE",
		check: healthCheck("reached-target-cluster-size"),
	}.command(),
	probe{
		use: "check_if_any_deprecated_features_are_used", short: "Succeed if the node answers: Warren has deprecated nothing",
		asking: "Checking if any deprecated features are used ...", passed: "Cluster reported no deprecated features in use", check: alive,
	}.command(),
	probe{use: "node_health_check", short: "The same as check_running", passed: "Health check passed", check: running}.command(),
	bootQuestion("is_running", "Say whether the node has started", "status", true),
	bootQuestion("is_booting", "Say whether the node is still starting", "boot status", false),
	awaitStartup("await_startup", "Wait until the node has started and is in touch with its cluster"),
	awaitStartup("wait [PID_FILE]", "The same as await_startup: the file is not needed"),
}

func (p probe) command() command {
	return command{use: p.use, short: p.short, examples: []string{p.example, "-q " + p.example}, flags: p.flags, run: func(c *call) error {
		// The node is asked for its name only once it has passed, and only if a line that has it is to be printed.
		if err := p.check(c); err != nil {
			return err
		}
		if c.formatter == "json" && !c.linked {
			return c.printJSON([]byte(`{"result":"ok"}`))
		}
		if c.linked && p.asking != "" && !c.quiet && !c.silent {
			c.say("%s", c.fillIn(p.asking))
		}
		if !c.linked && (c.quiet || c.silent) {
			return nil
		}
		return c.conclude("%s", c.fillIn(p.passed))
	}}
}

// fillIn completes a probe's line.
func (c *call) fillIn(line string) string {
	if !c.linked {
		line = strings.Replace(line, "RabbitMQ", "Warren", 1)
	}
	node := ""
	if strings.Contains(line, "NODE") {
		node = c.nodeName()
	}
	return strings.NewReplacer("NODE", node, "ARG", strings.Join(c.args, " ")).Replace(line)
}

// nodeName is for a line that must be printed even if the node, which may be starting or cut off, cannot tell its name.
func (c *call) nodeName() string {
	if c.name == "" {
		brief := *c
		var cancel context.CancelFunc
		brief.ctx, cancel = context.WithTimeout(c.ctx, nameTimeout)
		defer cancel()
		name, _ := brief.subject()
		c.name = cmp.Or(name, c.node, c.api.URL().Hostname())
	}
	return c.name
}

func metadataProbe(name string) command {
	return probe{
		use: name, short: "Succeed if the node has the cluster's metadata", check: healthCheck("metadata-store/initialized"),
		asking: "Checking if metadata store on node NODE has finished initializing ...", passed: "Metadata store on node NODE has completed its initialization",
	}.command()
}

// bootQuestion makes a command that fails only if the node gives no answer. Its result is true if the node's having started is ifStarted.
func bootQuestion(name, short, subject string, ifStarted bool) command {
	return command{use: name, short: short, run: func(c *call) error {
		if err := alive(c); err != nil {
			return err
		}
		c.say("%s", c.fillIn("Asking node NODE for its "+subject+" ..."))
		started, line := running(c) == nil, "RabbitMQ on node NODE is booting"
		if started {
			line = booted
		}
		if c.formatter == "json" {
			return printValue(c, object{"result": management.JSON(started == ifStarted), "message": management.JSON(c.fillIn(line))})
		}
		terminal.Line(c.out, c.fillIn(line))
		return nil
	}}
}

func awaitStartup(use, short string) command {
	return command{
		use: use, short: short, examples: []string{"--timeout 60"}, timeout: startTimeout,
		flags: func(flags *pflag.FlagSet) {
			flags.StringP("pid", "P", "", "")
			flags.Lookup("pid").Hidden = true
		},
		run: func(c *call) error {
			if err := c.await(func() error { return running(c) }); err != nil || c.linked {
				return err
			}
			if c.formatter == "json" {
				return c.printJSON([]byte(`{"result":"ok"}`))
			}
			return c.conclude("The node is fully booted and running")
		},
	}
}

func noLocalAlarms(c *call) error {
	if !c.aboutAnother() {
		return c.health("local-alarms")
	}
	_, node, err := c.describe()
	if err == nil && len(node.Alarms()) > 0 {
		err = fmt.Errorf("node %s has alarms: %s", node.Name, alarmText(node))
	}
	return err
}

func haveLeaders(c *call) error {
	const check = "quorum-queues-without-elected-leaders/"
	switch {
	case len(c.args) == 0:
		return c.health(check + "all-vhosts")
	case c.on("across-all-vhosts"):
		return c.health(check+"all-vhosts/pattern", c.args[0])
	}
	return c.health(check+"vhost", c.vhost, "pattern", c.args[0])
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

// health runs one of the API's checks, and adds the alarms, queues or certificates that made it fail.
func (c *call) health(name string, args ...string) error {
	err := c.check(path("health/checks/"+name, args...))
	refusal, ok := errors.AsType[*management.Refusal](err)
	var details struct{ Alarms, Queues, Expired []object }
	if !ok || json.Unmarshal(refusal.Body, &details) != nil {
		return err
	}
	var causes []string
	for _, a := range details.Alarms {
		cause := a.Text("resource") + " on " + a.Text("node")
		if queues := heaviest(a["heaviest_queues"]); queues != "" {
			cause += " (heaviest: " + queues + ")"
		}
		causes = append(causes, cause)
	}
	for _, q := range details.Queues {
		causes = append(causes, q.Text("readable_name"))
	}
	for _, e := range details.Expired {
		causes = append(causes, fmt.Sprintf("%s (%s) on %s", e.Text("subject"), e.Text("use"), e.Text("certfile_expires_on")))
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
