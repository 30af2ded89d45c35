package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/spf13/cobra"
)

// maxBodyBytes is the most that any broker can be set to accept.
const maxBodyBytes = 512 << 20

type publication struct {
	queue, exchange, key string
	headers              []string
}

func publishCommand() *cobra.Command {
	var (
		address string
		p       publication
	)
	cmd := &cobra.Command{
		Use:   "publish [BODY]",
		Short: "Send a message and wait for its confirm",
		Long: `Send one persistent message and wait until the broker confirms it.
Without BODY, the body is all of standard input. A message that reaches no queue is an error.`,
		Example: `  warren publish --queue hello "Hi"
  warren publish --exchange amq.topic --key order.paid --header region=eu < order.json`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if (p.queue == "") == (p.exchange == "") || p.queue != "" && p.key != "" {
				return errors.New("say where the message goes: either --queue, or --exchange and its --key")
			}
			message, err := p.message(args, cmd.InOrStdin())
			if err != nil {
				return err
			}
			if err := withClient(cmd.Context(), address, func(c *client) error { return p.send(c, message) }); err != nil {
				return err
			}
			cmd.PrintErrf("Confirmed: %d bytes to %s.\n", len(message.Body), p.destination())
			return nil
		},
	}
	flags := cmd.Flags()
	registerURL(flags, &address)
	flags.StringVarP(&p.queue, "queue", "q", "", "`name` of the queue, which is declared if it is missing")
	flags.StringVarP(&p.exchange, "exchange", "e", "", "`name` of an exchange to publish to instead")
	flags.StringVarP(&p.key, "key", "k", "", "routing `key`, with --exchange")
	flags.StringArrayVarP(&p.headers, "header", "H", nil, "a text header as `name=value`; may be repeated")
	return cmd
}

func (p *publication) message(args []string, input io.Reader) (message amqp.Publishing, err error) {
	message = amqp.Publishing{DeliveryMode: amqp.Persistent, Headers: amqp.Table{}}
	for _, header := range p.headers {
		name, value, ok := strings.Cut(header, "=")
		if !ok {
			return message, fmt.Errorf("--header must be name=value, not %q", header)
		}
		message.Headers[name] = value
	}
	if len(args) > 0 {
		input = strings.NewReader(args[0])
	}
	message.Body, err = io.ReadAll(io.LimitReader(input, maxBodyBytes+1))
	if len(message.Body) > maxBodyBytes {
		err = fmt.Errorf("the body is over %d bytes", maxBodyBytes)
	}
	return message, err
}

func (p *publication) send(c *client, message amqp.Publishing) error {
	key := p.key
	if p.queue != "" {
		key = p.queue
		if err := c.ensureQueue(p.queue); err != nil {
			return err
		}
	}
	if err := c.Confirm(false); err != nil {
		return err
	}
	returned := c.NotifyReturn(make(chan amqp.Return, 1))
	confirm, err := c.PublishWithDeferredConfirm(p.exchange, key, true, false, message)
	if err != nil {
		return c.Explain(err)
	}
	if !confirm.Wait() {
		return c.Explain(fmt.Errorf("the message to %s was not confirmed", p.destination()))
	}
	if len(returned) > 0 { // a return precedes its confirm
		return fmt.Errorf("the message to %s reached no queue", p.destination())
	}
	return nil
}

func (p *publication) destination() string {
	if p.queue != "" {
		return fmt.Sprintf("queue %q", p.queue)
	}
	return fmt.Sprintf("exchange %q with key %q", p.exchange, p.key)
}
