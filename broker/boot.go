package broker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/router"
)

var errBooting = errors.New("starting: setting up users and definitions")

// booted reports whether the cluster has its first users and the definitions file is imported.
func (b *Broker) booted() bool { return work.Closed(b.boot) }

// startBoot sets the node up in the background, once it has found its cluster, and then lets clients in.
// A failure is the node's: to serve without what the operator asked for would lose unroutable messages.
func (b *Broker) startBoot(defs definitionFiles) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	b.goroutines.Go(func() {
		defer close(done)
		err := b.seed(ctx, defs)
		if err == nil {
			err = b.importDefinitions(ctx, defs)
		}
		if err == nil {
			err = b.nameCluster(ctx)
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

func (b *Broker) seed(ctx context.Context, defs definitionFiles) error {
	c := b.config
	first, err := b.router.Seed(ctx, router.Seed{User: c.firstUser(), Vhost: c.DefaultVhost, WithoutGuest: c.NoDefaultUser || defs.haveUsers()})
	if err == nil {
		err = b.router.ApplyDefaultQueueType(ctx)
	}
	switch {
	case err != nil:
		return fmt.Errorf("cannot set up the default user and vhost: %w", err)
	case c.NoDefaultUser && first && defs.haveUsers():
		c.Logger.Info("made no default user: the new cluster has only the users in its definitions")
	case c.NoDefaultUser && first:
		c.Logger.Warn("made no default user, and no definitions bring one: nobody can log in until warren ctl add_user makes a user")
	case c.NoDefaultUser || c.DefaultUser == "":
	case first:
		c.Logger.Info("made the new cluster's administrator", "user", c.DefaultUser)
	case b.router.View().Access().User(c.DefaultUser) == nil:
		c.Logger.Warn("the default user is not made, as the cluster is not new; add it with warren ctl add_user", "user", c.DefaultUser)
	}
	return nil
}

// nameCluster sets the global parameter that the API reads the name from.
func (b *Broker) nameCluster(ctx context.Context) error {
	if b.config.ClusterName == "" {
		return nil
	}
	return b.putParameter(ctx, "cluster_name", b.config.ClusterName)
}

func (b *Broker) putParameter(ctx context.Context, name, text string) error {
	value, _ := json.Marshal(text) // a string
	if _, err := b.router.PutGlobalParameter(ctx, router.GlobalParameter{Name: name, Value: value}); err != nil {
		return fmt.Errorf("cannot set the parameter %s: %w", name, err)
	}
	return nil
}
