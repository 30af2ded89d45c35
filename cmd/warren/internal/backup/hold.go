package backup

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"time"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
)

const (
	renewalPause = 5 * time.Second
	// endTimeout is short, since a hold that is not ended lapses by itself.
	endTimeout = 2 * time.Second
)

var errHoldLapsed = errors.New("the cluster could not be reached for too long, so messages that changed queues meanwhile may be missing")

// A hold makes the queues keep their copies of the dead letters and moved messages that they forward.
type hold struct {
	api  *management.Client
	path string
}

// withHold calls read while the queues keep what they forward. It fails if they may have stopped meanwhile.
func withHold(ctx context.Context, api *management.Client, read func(context.Context) error) error {
	h := hold{api, management.Path("backup-holds", rand.Text())}
	if _, err := h.put(ctx); err != nil {
		return err
	}
	defer h.end(ctx)

	reading, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	done := make(chan error, 1)
	go func() { done <- read(reading) }()
	for {
		select {
		case err := <-done:
			if err != nil {
				return err
			}
			return h.renew(ctx)
		case <-time.After(renewalPause):
			if err := h.renew(ctx); err != nil {
				stop(err)
				<-done
				return err
			}
		}
	}
}

func (h hold) put(ctx context.Context) (started bool, err error) {
	err = withRetries(ctx, func() error {
		answer, err := h.api.Open(ctx, management.Request{Method: http.MethodPut, Path: h.path})
		if err != nil {
			return err
		}
		started = answer.StatusCode == http.StatusCreated
		return answer.Body.Close()
	})
	return started, err
}

func (h hold) renew(ctx context.Context) error {
	started, err := h.put(ctx)
	if started {
		return errHoldLapsed
	}
	return err
}

func (h hold) end(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), endTimeout)
	defer cancel()
	_, _ = h.api.Do(ctx, management.Request{Method: http.MethodDelete, Path: h.path})
}
