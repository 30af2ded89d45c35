// Package ctl is warren ctl: rabbitmqctl's commands, spelling and exit statuses
// on top of the HTTP API.
//
// It checks only what the API cannot: an operation and its rules are the node's.
package ctl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// A command is one verb.
type command struct {
	// use is the name and the arguments. It settles how many there may be, and how they are completed.
	use         string
	short, more string
	// examples are what follows the name. Without any, the name alone is the example.
	examples []string
	flags    func(*pflag.FlagSet)
	columns  []string // that COLUMN may be
	// timeout replaces the default of --timeout.
	timeout time.Duration
	run     func(*call) error
}

func (c command) name() string {
	name, _, _ := strings.Cut(c.use, " ")
	return name
}

type group struct {
	title    string
	commands []command
}

// Command returns warren ctl. serveFlags are the keys that a configuration file may hold.
func Command(serveFlags *pflag.FlagSet) *cobra.Command {
	return newTool("warren ctl", &options{serveFlags: serveFlags})
}

// Linked returns the tool of RabbitMQ's that a program's name stands for, or nil.
func Linked(program string, serveFlags *pflag.FlagSet) *cobra.Command {
	o := &options{serveFlags: serveFlags, linked: true}
	switch program {
	case "rabbitmqctl", "rabbitmq-diagnostics", "rabbitmq-queues", "rabbitmq-upgrade":
		return newTool(program, o)
	case "rabbitmq-plugins":
		tool := assemble(program, o, group{"Plugins", pluginCommands})
		tool.Short = "Say which of RabbitMQ's plugins Warren has built in"
		tool.Example = "  rabbitmq-plugins enable --offline rabbitmq_management"
		return tool
	}
	return nil
}

func newTool(program string, o *options) *cobra.Command {
	tool := assemble(program, o,
		group{"Users", userCommands},
		group{"Vhosts and permissions", slices.Concat(vhostCommands, permissionCommands)},
		group{"Policies, limits and parameters", slices.Concat(policyCommands, []command{matchingPolicies}, limitCommands, parameterCommands, componentCommands)},
		group{"Queues, exchanges and clients", slices.Concat(queueCommands, clientCommands)},
		group{"Where messages went", slices.Concat(routingCommands, diagnosisCommands, messageCommands)},
		group{"Stopped queues", revivalCommands},
		group{"Prepared messages", preparedCommands},
		group{"MQTT", mqttCommands},
		group{"Links to other brokers", linkStatusCommands},
		group{"A standby site", standbyCommands},
		group{"Definitions", definitionCommands},
		group{"Cluster", slices.Concat(statusCommands, []command{reportCommand, checkSecretCommand}, featureCommands, memberCommands)},
		group{"Probes", probeCommands},
	)
	tool.Short = "Manage a cluster with rabbitmqctl's commands"
	tool.Long = tool.Short + `.

On a node's own machine no password is needed: the node is found through its data
folder, by the same flags, variables and file as for warren serve. Elsewhere, give --url.`
	tool.Example = strings.ReplaceAll(`  $ add_user app s3cret
  $ set_permissions -p / app ".*" ".*" ".*"
  $ list_queues name messages consumers --formatter json
  $ --url http://admin:s3cret@mq1:15672 cluster_status`, "$", program)
	return tool
}

func assemble(program string, o *options, groups ...group) *cobra.Command {
	tool := &cobra.Command{
		Use:                        program[strings.LastIndex(program, " ")+1:],
		Args:                       cobra.ArbitraryArgs,
		SilenceErrors:              true,
		SilenceUsage:               true,
		SuggestionsMinimumDistance: 2,
		// Of a command's flags, only those that find the node come from variables.
		PersistentPreRun:   func(*cobra.Command, []string) {},
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true}, // an unknown command is the better complaint
		RunE:               refuseCommand,
	}
	o.register(tool)
	tool.SetFlagErrorFunc(usageError)
	for _, g := range groups {
		tool.AddGroup(&cobra.Group{ID: g.title, Title: g.title + ":"})
		for _, c := range g.commands {
			cmd := c.build(program, o)
			cmd.GroupID = g.title
			tool.AddCommand(cmd)
			// Told that a switch takes no value, cobra finds a command that follows it.
			cmd.Flags().VisitAll(func(flag *pflag.Flag) {
				if flag.NoOptDefVal != "" && tool.Flags().Lookup(flag.Name) == nil {
					tool.Flags().BoolP(flag.Name, flag.Shorthand, false, "")
					tool.Flags().Lookup(flag.Name).Hidden = true
				}
			})
		}
	}
	return tool
}

// refuseCommand runs when no command matches.
func refuseCommand(tool *cobra.Command, args []string) error {
	if len(args) == 0 {
		return errors.Join(tool.Help(), fail(exitUsage, "name a command"))
	}
	if args[0] == "help" { // cobra has its own only at the top
		topic, _, _ := tool.Find(args[1:])
		return topic.Help()
	}
	if advice, ok := unnecessary[args[0]]; ok {
		return fail(exitUsage, "Warren has no %s: %s", args[0], advice)
	}
	err := fmt.Errorf("command '%s' not found", args[0])
	if meant := tool.SuggestionsFor(strings.ReplaceAll(args[0], "-", "_")); len(meant) > 0 {
		err = fmt.Errorf("%w: did you mean %s?", err, strings.Join(meant[:min(3, len(meant))], " or "))
	}
	return usageError(tool, err)
}

func usageError(cmd *cobra.Command, err error) error {
	return fail(exitUsage, "%w (see %s --help)", err, cmd.CommandPath())
}

func (c command) build(program string, o *options) *cobra.Command {
	name, arguments, _ := strings.Cut(c.use, " ")
	cmd := &cobra.Command{
		Use: c.use, Short: c.short, Long: strings.TrimSpace(c.short + ".\n\n" + c.more),
		Args: func(cmd *cobra.Command, args []string) error {
			if err := signature(strings.Fields(arguments)).check(len(args)); err != nil {
				return usageError(cmd, fmt.Errorf("%w for %s", err, c.use))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, cancel := o.timeout.bound(cmd.Context(), c.timeout)
			defer cancel()
			call, err := o.begin(ctx, cmd, args)
			if err == nil {
				err = c.run(call)
			}
			if err == nil && o.linked && o.formatter == "json" && !call.answered {
				err = call.printOK(object{})
			}
			if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
				return fail(exitTimeout, "%s timed out: %w", name, err)
			}
			return classify(err)
		},
		ValidArgsFunction: func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
			kind := signature(strings.Fields(arguments)).kind(len(args))
			if kind == "COLUMN" {
				return c.columns, cobra.ShellCompDirectiveNoFileComp
			}
			return o.complete(cmd, kind)
		},
	}
	var examples []string
	for _, example := range c.examples {
		examples = append(examples, strings.TrimRight(fmt.Sprintf("  %s %s %s", program, name, example), " "))
	}
	cmd.Example = strings.Join(examples, "\n")
	if cmd.Example == "" {
		cmd.Example = fmt.Sprintf("  %s %s", program, name)
	}
	if c.flags != nil {
		c.flags(cmd.Flags())
	}
	return cmd
}

// A signature lists a command's arguments, as in USER [TAG...].
type signature []string

func (s signature) repeats() bool { return len(s) > 0 && strings.Contains(s[len(s)-1], "...") }

func (s signature) check(given int) error {
	switch {
	case given < len(s) && !strings.HasPrefix(s[given], "["):
		return errors.New("not enough arguments")
	case given > len(s) && !s.repeats():
		return errors.New("too many arguments")
	}
	return nil
}

// kind returns the word for the argument at a position, or "" if there is none.
func (s signature) kind(position int) string {
	if position >= len(s) && !s.repeats() {
		return ""
	}
	return strings.Trim(s[min(position, len(s)-1)], "[].")
}
