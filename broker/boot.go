package broker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/router/definitions"
)

var errBooting = errors.New("starting: setting up users and definitions")

// booted reports whether the cluster has its first users and the definitions file is imported.
func (b *Broker) booted() bool { return work.Closed(b.boot) }

// readDefinitions returns nil if no file is named.
func readDefinitions(path string) (*router.Definitions, error) {
	if path == "" {
		return nil, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the definitions: %w", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, definitions.MaxBytes+1)) // Parse refuses the extra byte
	if err != nil {
		return nil, fmt.Errorf("cannot read the definitions: %w", err)
	}
	defs, err := definitions.Parse(data, "")
	if err != nil {
		return nil, fmt.Errorf("cannot read the definitions in %s: %w", path, err)
	}
	return defs, nil
}

// startBoot sets the node up in the background, once it has found its cluster, and then lets clients in.
// A failure is the node's: to serve without what the operator asked for would lose unroutable messages.
func (b *Broker) startBoot(defs *router.Definitions) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	b.goroutines.Go(func() {
		defer close(done)
		err := b.seed(ctx, defs)
		if err == nil && defs != nil {
			err = b.importDefinitions(ctx, defs)
		}
		if err == nil {
			close(b.boot)
		} else if ctx.Err() == nil {
			b.fail(err)
		}
	})
	b.onClose(func() error {
		cancel()
		<-done
		return nil
	})
}

func (b *Broker) seed(ctx context.Context, defs *router.Definitions) error {
	c := b.config
	first, err := b.router.Seed(ctx, router.Seed{
		User: c.DefaultUser, Password: c.DefaultPassword, Vhost: c.DefaultVhost, WithoutGuest: defs != nil && len(defs.Users) > 0,
	})
	switch {
	case err != nil:
		return fmt.Errorf("cannot set up the default user and vhost: %w", err)
	case c.DefaultUser == "":
	case first:
		c.Logger.Info("made the new cluster's administrator", "user", c.DefaultUser)
	case b.router.View().Access().User(c.DefaultUser) == nil:
		c.Logger.Warn("the default user is not made, as the cluster is not new; add it with warren ctl add_user", "user", c.DefaultUser)
	}
	return nil
}

func (b *Broker) importDefinitions(ctx context.Context, defs *router.Definitions) error {
	logger := b.config.Logger.With("file", b.config.DefinitionsFile)
	plan, err := b.router.Import(ctx, defs, b.queues.Planner.Place)
	if plan != nil {
		for _, note := range plan.Conflicts {
			logger.Error("a definition conflicts with what exists", "object", note.Object.String(), "reason", note.Reason)
		}
	}
	if err != nil {
		return fmt.Errorf("cannot import the definitions in %s: %w", b.config.DefinitionsFile, err)
	}
	definitions.Report(plan, logger, b.sessions.Incidents(), incident.Client{File: filepath.Base(b.config.DefinitionsFile)})
	logger.Info("imported the definitions", "changed", len(plan.Changes), "unchanged", plan.Unchanged, "different", len(plan.Differences))
	return nil
}
