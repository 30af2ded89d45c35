package main

import (
	"context"
	"log/slog"
	"strings"
	"syscall"
)

// logStop logs the signal that ends ctx, when it comes. The function that it returns logs that the node has stopped on it.
func logStop(ctx context.Context, log *slog.Logger) (stopped func()) {
	logged := make(chan struct{})
	cancel := context.AfterFunc(ctx, func() {
		defer close(logged)
		signal := "SIGINT"
		if strings.HasPrefix(context.Cause(ctx).Error(), syscall.SIGTERM.String()) { // the cause has the signal only as text
			signal = "SIGTERM"
		}
		log.Info("stopping", "signal", signal)
	})
	return func() {
		if signalled := !cancel(); signalled {
			<-logged
			log.Info("stopped")
		}
	}
}
