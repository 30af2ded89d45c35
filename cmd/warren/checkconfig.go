package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/cmd/warren/internal/container"
	"github.com/warrenmq/warren/cmd/warren/internal/rabbitconf"
	"github.com/warrenmq/warren/cmd/warren/internal/settings"
	"github.com/warrenmq/warren/cmd/warren/internal/terminal"
)

func checkConfigCommand() *cobra.Command {
	var setup nodeSetup
	cmd := &cobra.Command{
		Use:   "check-config",
		Short: "Say what a node would make of its settings, without starting it",
		Long: `Read the settings as warren serve would, with the certificates and the definitions that they name.

It lists what is set and where, which of RabbitMQ's keys are ignored, and what would stop the
start, in which case it fails. It prints no secret, opens no port and writes no file.`,
		Example: `  warren check-config
  warren check-config --config ./rabbitmq/rabbitmq.conf
  docker compose run --rm rabbitmq check-config`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := setup.load(cmd.Flags()); err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			printSection(out, "Read", setup.rabbit.Files)
			printSection(out, "Settings", describeSettings(cmd.Flags(), setup.rabbit.Settings))
			printSection(out, "Ignored", describeNotes(setup.rabbit.Ignored))
			printSection(out, "Warnings", describeNotes(setup.rabbit.Warnings))
			err := setup.faults()
			if err == nil {
				setup.config.Logger = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
				err = errors.Join(container.DryRun(setup.config.DataDir, setup.files()...), setup.config.Check())
			} else {
				printSection(out, "Errors", describeNotes(setup.rabbit.Faults))
				err = errors.New("see the errors above")
			}
			if err != nil {
				return fmt.Errorf("the node would not start: %w", err)
			}
			terminal.Line(out, "The settings are valid.")
			return nil
		},
	}
	setup.register(cmd.Flags())
	return cmd
}

// describeSettings lists the flags that have been set. One of RabbitMQ's comes with the key that set it.
func describeSettings(flags *pflag.FlagSet, rabbit []rabbitconf.Setting) (lines []string) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if !flag.Changed {
			return
		}
		line := flag.Name + " = " + settings.Shown(flag)
		if i := slices.IndexFunc(rabbit, func(s rabbitconf.Setting) bool { return s.Flag == flag.Name }); i >= 0 {
			line += fmt.Sprintf("  (%s)", rabbit[i].Source)
		}
		lines = append(lines, line)
	})
	return lines
}

func describeNotes(notes []rabbitconf.Note) (lines []string) {
	for _, note := range notes {
		lines = append(lines, note.Error())
	}
	return lines
}

func printSection(out io.Writer, title string, lines []string) {
	if len(lines) == 0 {
		return
	}
	terminal.Line(out, title+":")
	for _, line := range lines {
		terminal.Line(out, "  "+line)
	}
	terminal.Line(out, "")
}
