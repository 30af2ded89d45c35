package main

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/cmd/warren/internal/container"
)

func recoverCommand() *cobra.Command {
	var dataDir, confirmed string
	cmd := &cobra.Command{
		Use:   "recover",
		Short: "Revive a cluster from one surviving, stopped node",
		Long: `Revive a cluster whose majority is lost for good, from the data folder of one stopped node.

That node becomes a cluster of its own, with the definitions and messages that it holds. Whatever
had not reached it is lost, even if it was confirmed. The other nodes can rejoin only with empty
data folders. If a majority can still be started, do that instead: it loses nothing.

Without --confirm it only says what would be kept and lost.`,
		Example: `  warren recover --data-dir /var/lib/warren
  warren recover --data-dir /var/lib/warren --confirm mq1`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			logger := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
			dir, err := container.Enter(dataDir, logger)
			if err != nil {
				return err
			}
			err = broker.Recover(cmd.Context(), dir, logger, func(s broker.Survivor) error {
				if _, err := io.WriteString(cmd.OutOrStdout(), describeSurvivor(s)); err != nil || confirmed == s.Name {
					return err
				}
				return fmt.Errorf("nothing was changed: to go on, add --confirm %q", s.Name)
			})
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), "\nRecovered. Start this node with its usual command, then the others with empty data folders.")
			}
			return err
		},
	}
	cmd.Flags().StringVar(&dataDir, "data-dir", "warren-data", "the surviving node's data `folder`")
	cmd.Flags().StringVar(&confirmed, "confirm", "", "the surviving node's `name`, to accept the loss and go on")
	return cmd
}

func describeSurvivor(s broker.Survivor) string {
	text := fmt.Sprintf(`Survivor:          %s
Shut out for good: %s
Queues kept:       %d, as far as they had reached this node
Queues emptied:    %d, of which it has no copy
`, s.Name, cmp.Or(strings.Join(s.Others, ", "), "none"), s.Copies, len(s.Missing))
	for _, queue := range s.Missing {
		text += fmt.Sprintf("  %q\n", queue)
	}
	return text + `
Messages that were confirmed while this node was down, cut off or behind may be lost, and so may
changes to definitions. Messages that were acknowledged meanwhile may be delivered again.
`
}
