package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/cmd/warren/internal/terminal"
)

const consumePrefetch = 100

func consumeCommand() *cobra.Command {
	var (
		address, queue string
		count          uint
	)
	cmd := &cobra.Command{
		Use:   "consume",
		Short: "Print a queue's messages and acknowledge them",
		Long: `Print the body of each message in a queue, followed by a newline, and then acknowledge it.
On a terminal, control characters are escaped. A pipe or a file gets the exact bytes.`,
		Example: `  warren consume --queue hello
  warren consume --queue hello --count 1 --url amqp://guest:guest@127.0.0.1:5673/`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if queue == "" {
				return errors.New("say which queue to read, with --queue")
			}
			err := withClient(cmd.Context(), address, func(c *client) error { return consume(c, queue, count) })
			if cmd.Context().Err() != nil {
				return nil // Ctrl-C is the usual way out
			}
			return err
		},
	}
	registerURL(cmd.Flags(), &address)
	cmd.Flags().StringVarP(&queue, "queue", "q", "", "`name` of the queue, which is declared if it is missing")
	cmd.Flags().UintVarP(&count, "count", "n", 0, "stop after this `number` of messages (default: at Ctrl-C)")
	return cmd
}

// consume prints count messages, or all that ever come if count is 0.
//
// It takes no more than it prints, since a message that it gave back would be
// flagged redelivered and be a step nearer its delivery limit. So the last
// window's acks, which would let more in, wait until the consumer is cancelled.
func consume(c *client, queue string, count uint) error {
	const tag = "warren-consume"
	window := uint(consumePrefetch)
	if count > 0 {
		window = min(window, count)
	}
	if err := c.ensureQueue(queue); err != nil {
		return err
	}
	if err := c.Qos(int(window), 0, false); err != nil {
		return err
	}
	deliveries, err := c.Consume(queue, tag, false, false, false, false, nil)
	if err != nil {
		return err
	}
	onTerminal := terminal.Is(os.Stdout)
	var printed uint
	for delivery := range deliveries {
		body := string(delivery.Body)
		if onTerminal {
			body = terminal.Escape(body)
		}
		if _, err := fmt.Println(body); err != nil {
			return err
		}
		printed++
		switch {
		case printed == count:
			return errors.Join(c.Cancel(tag, false), delivery.Ack(true), c.Close())
		case count == 0 || printed+window <= count:
			if err := delivery.Ack(false); err != nil {
				return c.Explain(err)
			}
		}
	}
	return c.Explain(fmt.Errorf("queue %q was deleted", queue))
}
