package main

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/cmd/warren/internal/perf"
	"github.com/warrenmq/warren/cmd/warren/internal/settings"
)

func perfCommand() *cobra.Command {
	var (
		load      = perf.Load{BodyBytes: 1024}
		formatter string
	)
	cmd := &cobra.Command{
		Use:   "perf",
		Short: "Put any AMQP broker under load, and measure rates and latencies",
		Long: `Publish persistent messages with confirms to queues of its own, consume and acknowledge them,
and print rates and latency percentiles every second and at the end. The queues are then deleted.
It fails if a confirmed message does not arrive.

Without --rate it goes as fast as the broker lets it, and latency is then mostly time spent waiting in line.`,
		Example: `  warren perf --duration 10s
  warren perf --queues 12 --publishers 3 --url amqp://app:s3cret@mq1 --url amqp://app:s3cret@mq2
  warren perf --rate 1000 --size 4KiB --duration 1m --formatter json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			live := cmd.OutOrStdout()
			if formatter == "json" {
				live = cmd.ErrOrStderr()
			} else if formatter != "table" {
				return fmt.Errorf("--formatter must be table or json, not %q", formatter)
			}
			result, err := perf.Run(cmd.Context(), load, live)
			switch {
			case result == nil:
				return suggestDev(err)
			case formatter == "json":
				return errors.Join(err, json.NewEncoder(cmd.OutOrStdout()).Encode(result))
			}
			return errors.Join(err, result.Print(cmd.OutOrStdout()))
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringArrayVar(&load.URLs, "url", []string{localURL}, "`URL` of a node; repeat it to spread the connections")
	flags.DurationVarP(&load.Duration, "duration", "z", 0, "how long to publish (default: until Ctrl-C)")
	flags.Int64VarP(&load.Count, "count", "n", 0, "stop after this `number` of messages")
	flags.Float64VarP(&load.Rate, "rate", "r", 0, "`messages` a second from all publishers together (default: no limit)")
	flags.VarP(settings.Size(&load.BodyBytes), "size", "s", "size of a body, at least 8 bytes")
	flags.IntVar(&load.Queues, "queues", 1, "`number` of queues")
	flags.StringVar(&load.QueueType, "queue-type", "quorum", "`type` of the queues: quorum, classic or stream")
	flags.IntVarP(&load.Publishers, "publishers", "x", 1, "`number` of publishing connections, each of which takes the queues in turn")
	flags.IntVarP(&load.Consumers, "consumers", "y", 1, "`number` of consuming connections, each of which reads every queue")
	flags.IntVarP(&load.Window, "confirm", "c", 1000, "most `messages` that a publisher has unconfirmed")
	flags.IntVarP(&load.Prefetch, "prefetch", "q", 1000, "most `messages` of a queue that a consumer has unacknowledged")
	flags.BoolVar(&load.Keep, "keep", false, "leave the queues, with what is in them")
	flags.StringVar(&formatter, "formatter", "table", "`form` of the summary: table or json")
	return cmd
}
