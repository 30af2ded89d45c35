package ctl

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
)

// moveTimeout is for commands that wait while leaders or replicas move.
const moveTimeout = 10 * time.Minute

var memberCommands = []command{
	{
		use: "drain [NODE]", short: "Move a node's leaderships and clients to the others, before work on it",
		examples: []string{"", "mq2"}, timeout: moveTimeout,
		run: func(c *call) error { return onNode(c, "Will put node %s into maintenance mode ...", "drain") },
	},
	{
		use: "revive [NODE]", short: "Put a drained node back in service", examples: []string{"", "mq2"}, timeout: moveTimeout,
		run: func(c *call) error {
			return onNode(c, "Will put node %s back into regular operating mode ...", "revive")
		},
	},
	{
		use: "forget_cluster_node NODE", short: "Remove a node for good, and make its replicas again on the others",
		examples: []string{"mq4"}, timeout: moveTimeout,
		run: func(c *call) error {
			node, err := c.member(c.args[0])
			if err != nil {
				return err
			}
			c.say("Removing node %s from the cluster ...", node.Name)
			return c.delete(path("nodes", node.Name))
		},
	},
	{
		use: "rebalance [TYPE]", short: "Spread the queues' leaders evenly over the nodes",
		more: "It covers every replicated queue, whatever TYPE says.", timeout: moveTimeout,
		flags: func(flags *pflag.FlagSet) { acceptValues(flags, "vhost-pattern", "queue-pattern") },
		run: func(c *call) error {
			c.say("Re-balancing the leaders of all replicated queues ...")
			return c.post(path("rebalance/queues"))
		},
	},
	{
		use: "post_upgrade", short: "The same as rebalance", timeout: moveTimeout,
		run: func(c *call) error {
			c.say("Executing post upgrade tasks...")
			return c.post(path("rebalance/queues"))
		},
	},
	replicaStatus("quorum_status", "queue"), replicaStatus("stream_status", "stream"),
	{
		use: "join_cluster NODE", short: "Succeed if a node is in this cluster: nodes join by --join when they start",
		examples: []string{"rabbit@mq1"},
		run: func(c *call) error {
			node, err := c.member(c.args[0])
			if err != nil {
				return fmt.Errorf("%w; %s", err, joinAdvice)
			}
			c.say("The node is already in a cluster with %s", node.Name)
			return nil
		},
	},
	{
		use: "await_online_nodes COUNT", short: "Wait until so many nodes run", examples: []string{"3"}, timeout: startTimeout,
		run: func(c *call) error {
			want, err := strconv.Atoi(c.args[0])
			if err != nil {
				return usageError(c.cmd, fmt.Errorf("COUNT must be a number, not %q", c.args[0]))
			}
			c.say("Will wait for at least %d nodes to join the cluster ...", want)
			return c.await(func() error {
				nodes, err := c.nodes()
				if running := len(names(nodes, isRunning)); err == nil && running < want {
					err = fmt.Errorf("only %d are running", running)
				}
				return err
			})
		},
	},
	{
		use: "await_online_quorum_plus_one", short: "Wait until every queue would keep its majority without this node",
		timeout: 2 * time.Minute,
		run: func(c *call) error {
			c.say("Will wait until the node can stop ...")
			return c.await(func() error { return c.health("node-is-quorum-critical") })
		},
	},
}

const (
	joinAdvice    = "a node joins a cluster when it starts with an empty data folder, --join and the cluster's secret"
	replicaAdvice = "replicas follow the nodes by themselves. Start a node to add one, and use forget_cluster_node to remove one"
	stopAdvice    = "send the process SIGTERM, on which it hands its leaderships over and stops"
)

// unnecessary says what to do in place of RabbitMQ's commands that Warren has no use for.
var unnecessary = map[string]string{
	"grow": replicaAdvice, "shrink": replicaAdvice, "add_member": replicaAdvice, "delete_member": replicaAdvice,
	"stop": stopAdvice, "shutdown": stopAdvice,
	"stop_app": "drain takes a node out of service, and " + joinAdvice, "start_app": "revive puts a drained node back in service",
	"reset": "stop the node and delete its data folder", "force_reset": "stop the node and delete its data folder",
	"trace_on":                     "browse_queue, explain_route and list_unroutable show where messages go",
	"set_vm_memory_high_watermark": "it is a setting of warren serve", "set_disk_free_limit": "it is a setting of warren serve",
	"eval": "it does not run on Erlang", "erlang_version": "it does not run on Erlang",
	"log_tail": "it logs to standard error", "log_location": "it logs to standard error", "rotate_logs": "it logs to standard error",
	"force_boot": "nodes start in any order, and warren recover revives a cluster from one node",
}

func onNode(c *call, banner, verb string) error {
	if len(c.args) > 0 {
		c.node = c.args[0]
	}
	node, err := c.subject()
	if err != nil {
		return err
	}
	c.say(banner, node)
	return c.post(path("nodes", node, verb))
}

func (c *call) overview() (management.Overview, error) {
	return management.Get[management.Overview](c.ctx, c.api, path("overview"))
}

func (c *call) nodes() ([]management.Node, error) {
	return management.Get[[]management.Node](c.ctx, c.api, path("nodes"))
}

// subject names the node that a command is about: that of --node, or the one that answers.
func (c *call) subject() (string, error) {
	if c.aboutAnother() {
		node, err := c.member(c.node)
		return node.Name, err
	}
	overview, err := management.Get[management.Overview](c.ctx, c.api, path("overview")+"?columns=node")
	return overview.Node, err
}

// aboutAnother reports whether --node may name a node other than the one that answers.
func (c *call) aboutAnother() bool {
	return c.node != "" && c.node != "rabbit" && !strings.HasSuffix(c.node, "@localhost")
}

// member finds a node by its name, or by the host in a name such as rabbit@mq1.example.com.
func (c *call) member(name string) (management.Node, error) {
	nodes, err := c.nodes()
	if err != nil {
		return management.Node{}, err
	}
	_, host, _ := strings.Cut(name, "@")
	short, _, _ := strings.Cut(host, ".")
	for _, spelling := range []string{name, host, short} {
		if i := slices.IndexFunc(nodes, func(n management.Node) bool { return n.Name == spelling }); i >= 0 {
			return nodes[i], nil
		}
	}
	return management.Node{}, fmt.Errorf("node %s is not in the cluster, which has %s", name, strings.Join(names(nodes, isAny), ", "))
}

func isAny(management.Node) bool       { return true }
func isRunning(n management.Node) bool { return n.Running }

func names(nodes []management.Node, wanted func(management.Node) bool) []string {
	found := []string{}
	for _, node := range nodes {
		if wanted(node) {
			found = append(found, node.Name)
		}
	}
	return found
}
