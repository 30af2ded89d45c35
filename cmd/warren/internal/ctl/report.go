package ctl

import (
	"errors"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/cmd/warren/internal/terminal"
)

var reportCommand = command{
	use: "report", short: "Print the state of the cluster and of every vhost, for a bug report", examples: []string{"> report.txt"},
	more: "It has the names of users, queues and clients, and all parameters. It has no password and no message.",
	run:  report,
}

// report goes on past a part that fails, since it is wanted most when something is broken.
func report(c *call) error {
	if c.formatter == "json" || c.formatter == "csv" {
		return usageError(c.cmd, errors.New("a report has many tables, so it is text only"))
	}
	node, err := c.subject()
	if err != nil {
		return err
	}
	c.say("Reporting server status of node %s ...", node)
	errs := []error{c.runParts("", "status", "cluster_status", "list_connections", "list_channels", "list_global_parameters")}
	vhosts, err := c.list(path("vhosts") + "?columns=name")
	for _, vhost := range vhosts {
		errs = append(errs, c.runParts(vhost.Text("name"),
			"list_queues", "list_exchanges", "list_bindings", "list_permissions", "list_policies", "list_parameters"))
	}
	return errors.Join(append(errs, err)...)
}

// runParts runs commands that take no argument but columns, each with all of its columns.
func (c *call) runParts(vhost string, names ...string) error {
	commands := slices.Concat(statusCommands, clientCommands, parameterCommands, queueCommands, permissionCommands, policyCommands, componentCommands)
	var errs []error
	for _, name := range names {
		command := commands[slices.IndexFunc(commands, func(known command) bool { return known.name() == name })]
		part := *c
		part.options, part.args = new(*c.options), command.columns
		part.vhost = vhost
		part.cmd, _, _ = c.cmd.Parent().Find([]string{name}) // for the defaults of its flags
		terminal.Line(c.out, "")
		if err := command.run(&part); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", name, err))
		}
	}
	return errors.Join(errs...)
}
