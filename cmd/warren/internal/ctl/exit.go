package ctl

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
)

// The exit statuses of RabbitMQ's tools, which are those of sysexits.h.
const (
	exitUsage       = 64
	exitData        = 65
	exitNoUser      = 67
	exitUnavailable = 69
	exitSoftware    = 70
	exitTimeout     = 75
	exitDenied      = 77
	exitConfig      = 78
)

// A Failure is an error with the exit status that it calls for.
type Failure struct {
	error
	Status int
}

func fail(status int, format string, args ...any) error {
	return &Failure{fmt.Errorf(format, args...), status}
}

// classify gives a status to an error that has none.
func classify(err error) error {
	if _, has := errors.AsType[*Failure](err); has || err == nil {
		return err
	}
	if status := management.Status(err); status == http.StatusUnauthorized || status == http.StatusForbidden {
		return &Failure{err, exitDenied}
	}
	return &Failure{err, exitUnavailable}
}

func notFound(err error) bool { return management.Status(err) == http.StatusNotFound }

// ifMissing replaces the API's 404, which does not say what is missing.
func ifMissing(err error, status int, format string, args ...any) error {
	if notFound(err) {
		return fail(status, format, args...)
	}
	return err
}

// withStatusIfMissing is ifMissing for a 404 that does say what is missing.
func withStatusIfMissing(err error, status int) error {
	if notFound(err) {
		return &Failure{err, status}
	}
	return err
}

// ignoreNotFound is for what RabbitMQ deletes without asking whether it exists.
func ignoreNotFound(err error) error {
	if notFound(err) {
		return nil
	}
	return err
}
