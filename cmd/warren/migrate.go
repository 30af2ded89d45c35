package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/cmd/warren/internal/migrate"
)

func migrateCommand() *cobra.Command {
	var (
		config                     migrate.Config
		dryRun, yes, skipConflicts bool
	)
	cmd := &cobra.Command{
		Use:   "migrate --from URL --to URL",
		Short: "Move definitions and messages from RabbitMQ to Warren, or back",
		Long: `Show a plan, copy the definitions, move the waiting messages, and compare the counts.

A message keeps its order, properties and routing key, and is acknowledged at the source only after
the target has confirmed it. After Ctrl-C, a kill or any failure, run the same command again.
The plan names all that the target cannot take.

Both URLs are those of the management API, with an administrator's login. WARREN_FROM and WARREN_TO
keep them off the command line. Stop the applications first, or give --live.

With --live the applications go on. Each of Warren's queues pulls from the source's once it has a consumer,
so move the consumers, and then the publishers. The command shows what still uses the source, and when
nothing does it removes the links and moves the rest.`,
		Example: `  warren migrate --from http://admin:old@rabbit:15672 --to http://admin:new@warren:15672 --dry-run
  warren migrate --from http://admin:old@rabbit:15672 --to http://admin:new@warren:15672 --vhost /orders --yes
  warren migrate --from http://admin:old@rabbit:15672 --to http://admin:new@warren:15672 --live
  warren migrate --from http://admin:new@warren:15672 --to http://admin:old@rabbit:15672 --dry-run`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if config.From == "" || config.To == "" {
				return errors.New("give both --from and --to, as http://user:password@host:15672")
			}
			if config.QuietFor < time.Second {
				return errors.New("--quiet-for must be at least 1s")
			}
			plan, err := migrate.NewPlan(cmd.Context(), config)
			if err != nil {
				return err
			}
			if err := plan.Print(cmd.OutOrStdout()); err != nil {
				return err
			}
			switch {
			case plan.HasConflicts() && !skipConflicts:
				return errors.New("nothing was changed: settle the conflicts, or leave those objects behind with --skip-conflicts")
			case dryRun:
				return nil
			case !yes && !agrees(cmd):
				return errors.New("nothing was changed (--yes goes ahead without asking)")
			}
			return plan.Run(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&config.From, "from", "", "`URL` of the management API of the source: RabbitMQ or Warren")
	flags.StringVar(&config.To, "to", "", "`URL` of the target's. One of the two must be Warren")
	flags.StringVar(&config.FromAMQP, "from-amqp", "", "AMQP `URL` of the source, if it is not the same host with the port that its API reports")
	flags.StringVar(&config.ToAMQP, "to-amqp", "", "AMQP `URL` of the target, likewise")
	flags.StringArrayVarP(&config.Vhosts, "vhost", "p", nil, "only the vhost of this `name`, and its users; may be repeated")
	flags.BoolVar(&dryRun, "dry-run", false, "show the plan, and change nothing")
	flags.BoolVarP(&yes, "yes", "y", false, "go ahead without asking")
	flags.BoolVar(&config.DefinitionsOnly, "definitions-only", false, "move no messages")
	flags.BoolVar(&config.MessagesOnly, "messages-only", false, "copy no definitions, so that changes made at the target since an earlier run stay")
	flags.BoolVar(&skipConflicts, "skip-conflicts", false, "go ahead without the objects that are in conflict")
	flags.BoolVar(&config.Live, "live", false, "link the brokers, so that the applications can move one at a time")
	flags.DurationVar(&config.QuietFor, "quiet-for", time.Minute, "with --live: how long nothing must have used the source before the links are removed")
	flags.StringVar(&config.FromLink, "from-link", "", "with --live: AMQP `URL` by which Warren's nodes reach the source, if not this command's")
	flags.BoolVar(&config.MakeQuorum, "make-quorum", false, "to RabbitMQ: make quorum queues of durable classic ones, even if clients must then declare them otherwise")
	flags.BoolVar(&config.KeepClassic, "keep-classic", false, "to RabbitMQ: leave durable classic queues classic, and so not replicated")
	cmd.MarkFlagsMutuallyExclusive("make-quorum", "keep-classic")
	cmd.MarkFlagsMutuallyExclusive("definitions-only", "messages-only")
	cmd.MarkFlagsMutuallyExclusive("definitions-only", "live")
	return cmd
}

// agrees asks whether to go ahead. Ctrl-C, like the end of the input, means no.
func agrees(cmd *cobra.Command) bool {
	fmt.Fprint(cmd.OutOrStdout(), "\nGo ahead? [y/N] ")
	answer := make(chan string, 2)
	defer context.AfterFunc(cmd.Context(), func() { answer <- "" })()
	go func() { // it ends with the process, if no line ever comes
		lines := bufio.NewScanner(cmd.InOrStdin())
		lines.Scan()
		answer <- lines.Text()
	}()
	return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(<-answer)))
}
