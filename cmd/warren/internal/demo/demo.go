// Package demo runs a small shop on a broker, so that a newcomer has something to look at.
//
// The shop has the faults that the console is there to find: a key that matches no binding, a consumer that has
// hung, messages that expire, payments that end as dead letters, a parcel whose scans are held up, a refund
// that nobody decides, and a client whose declaration conflicts. Its warehouse works in transactions, and the queues
// that an order passes retain it for a trace or a rewind. Every queue is bounded, so it can run for ever.
package demo

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/warrenmq/warren/cmd/warren/internal/amqpclient"
)

// restartDelay is how long a service stays away after losing its channel or its queue.
const restartDelay = 5 * time.Second

// A service is one of the shop's programs. It has a connection of its own, and runs until that fails.
type service struct {
	name string
	run  program
}

type program func(context.Context, *amqpclient.Channel) error

// Open declares the shop's exchanges, queues and bindings. Those that exist are kept.
// It also prepares the one refund that is left for the visitor to decide.
func Open(ctx context.Context, url string) error {
	for _, s := range []service{{"shop-setup", declare}, {"refund-desk", prepareLargeRefund}} {
		if err := s.connect(ctx, url); err != nil {
			return fmt.Errorf("cannot set up the demo: %w", err)
		}
	}
	return nil
}

// Run spreads the shop's services over the nodes, and returns when ctx has ended.
// A service that fails starts again: the visitor may well close its connection, to see what happens.
func Run(ctx context.Context, urls []string, logger *slog.Logger) {
	var running sync.WaitGroup
	for i, s := range services {
		running.Go(func() {
			for ctx.Err() == nil {
				err := s.connect(ctx, urls[i%len(urls)])
				logger.Debug("a service of the demo has stopped", "service", s.name, "error", err)
				pause(ctx, restartDelay)
			}
		})
	}
	running.Wait()
}

func (s service) connect(ctx context.Context, url string) error {
	connection, err := amqpclient.Dial(ctx, url, "", s.name)
	if err != nil {
		return err
	}
	defer connection.Close()
	channel, err := connection.Channel()
	if err != nil {
		return err
	}
	return channel.Explain(s.run(ctx, channel))
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
