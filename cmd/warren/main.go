// Warren is a message broker that speaks AMQP 0-9-1 and keeps every durable
// queue in a Raft group.
//
// This package holds flags and subcommands only. Whatever goes wrong is one
// line on standard error and exit status 1.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/broker"
)

func main() {
	ctx, restore := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, restore) // a second signal ends the process at once
	if err := rootCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "warren:", oneLine(err))
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "warren",
		Short: "A replicated message broker for RabbitMQ's clients",
		Long: `Warren is a message broker that speaks AMQP 0-9-1 and keeps every durable queue in a Raft group.

Every flag can also be set by a variable: --data-dir is WARREN_DATA_DIR. The flag wins.`,
		Example: `  warren dev
  warren publish --queue hello "Hi"
  warren consume --queue hello --count 1`,
		SilenceErrors:      true,
		SilenceUsage:       true,
		DisableSuggestions: true, // they take several lines
		PersistentPreRunE:  func(cmd *cobra.Command, _ []string) error { return applyEnvironment(cmd.Flags()) },
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w (see %s --help)", err, cmd.CommandPath())
	})
	root.AddCommand(serveCommand(), devCommand(), publishCommand(), consumeCommand(), versionCommand())
	return root
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "warren %s %s %s/%s\n", broker.Version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		},
	}
}
