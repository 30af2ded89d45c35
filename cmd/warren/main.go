// Warren is a message broker that speaks AMQP, MQTT and STOMP, and keeps every durable
// queue in a Raft group.
//
// This package holds flags and subcommands only. Whatever goes wrong is one
// line on standard error and exit status 1, or RabbitMQ's status for ctl.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/cmd/warren/internal/ctl"
	"github.com/warrenmq/warren/cmd/warren/internal/settings"
	"github.com/warrenmq/warren/cmd/warren/internal/terminal"
)

func main() {
	ctx, restore := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, restore) // a second signal ends the process at once
	go returnMemory(ctx)
	cmd := commandFor(os.Args[0])
	if err := cmd.ExecuteContext(ctx); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %s\n", cmd.Name(), terminal.OneLine(err))
		if failure, ok := errors.AsType[*ctl.Failure](err); ok {
			os.Exit(failure.Status)
		}
		os.Exit(1)
	}
}

// commandFor lets the binary stand in for one of RabbitMQ's tools, if it is linked under that name.
func commandFor(program string) *cobra.Command {
	if tool := ctl.Linked(strings.TrimSuffix(filepath.Base(program), ".exe"), serveCommand().Flags()); tool != nil {
		return tool
	}
	return rootCommand()
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "warren",
		Short: "A replicated message broker for RabbitMQ's clients",
		Long: `Warren is a message broker that speaks AMQP, MQTT and STOMP, and keeps every durable queue in a Raft group.

Flags can also be set by variables: --data-dir is WARREN_DATA_DIR. The flag wins.`,
		Example: `  warren dev
  warren publish --queue hello "Hi"
  warren consume --queue hello --count 1
  warren ctl list_queues`,
		SilenceErrors:      true,
		SilenceUsage:       true,
		DisableSuggestions: true, // they take several lines
		PersistentPreRunE:  func(cmd *cobra.Command, _ []string) error { return settings.FromVariables(cmd.Flags()) },
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w (see %s --help)", err, cmd.CommandPath())
	})
	serve := serveCommand()
	serve.Aliases = []string{"rabbitmq-server"} // the command that Compose files give RabbitMQ's image
	root.AddCommand(serve, devCommand(), ctl.Command(serve.Flags()), publishCommand(), consumeCommand(), perfCommand(), migrateCommand(), recoverCommand(), versionCommand())
	root.AddCommand(checkConfigCommand())
	root.AddCommand(ctl.BackupCommands(serve.Flags())...)
	return root
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  warren version",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "warren %s %s %s/%s\n", broker.Version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		},
	}
}
