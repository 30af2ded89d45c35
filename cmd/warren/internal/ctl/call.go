package ctl

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/cmd/warren/internal/settings"
	"github.com/warrenmq/warren/cmd/warren/internal/terminal"
	"github.com/warrenmq/warren/internal/bom"
)

const awaitInterval = 250 * time.Millisecond

// A call is one run of a command.
type call struct {
	*options
	ctx  context.Context
	cmd  *cobra.Command
	args []string
	api  *management.Client
	out  io.Writer
	// answered is set once a result has been printed.
	answered bool
	name     string // see nodeName
}

type object = management.Object

var path = management.Path

func (o *options) begin(ctx context.Context, cmd *cobra.Command, args []string) (*call, error) {
	api, err := o.connect()
	return &call{options: o, ctx: ctx, cmd: cmd, args: args, api: api, out: cmd.OutOrStdout()}, err
}

func (c *call) text(flag string) string { return c.cmd.Flag(flag).Value.String() }
func (c *call) on(flag string) bool     { return c.text(flag) == "true" }
func (c *call) given(flag string) bool  { return c.cmd.Flag(flag).Changed }

func (c *call) get(path string) (object, error) { return management.Get[object](c.ctx, c.api, path) }

func (c *call) list(path string) ([]object, error) {
	return management.Get[[]object](c.ctx, c.api, path)
}

func (c *call) put(path string, o object) error { return management.Put(c.ctx, c.api, path, o) }
func (c *call) post(path string) error          { return c.api.Call(c.ctx, http.MethodPost, path) }
func (c *call) delete(path string) error        { return c.api.Call(c.ctx, http.MethodDelete, path) }
func (c *call) check(path string) error         { return c.api.Call(c.ctx, http.MethodGet, path) }

// submit posts an object and decodes the answer.
func submit[T any](c *call, path string, o object) (T, error) {
	return management.Ask[T](c.ctx, c.api, management.Request{Method: http.MethodPost, Path: path, Body: management.JSON(o)})
}

// say prints a line for people, which -q and the formatters for programs leave out.
func (c *call) say(format string, args ...any) {
	if !c.quiet && !c.silent && (c.formatter == "" || c.formatter == "table") {
		terminal.Line(c.out, fmt.Sprintf(format, args...))
	}
}

// await repeats an attempt until it succeeds or time is up, and then returns its last fault.
func (c *call) await(attempt func() error) error {
	for err := attempt(); err != nil; {
		select {
		case <-c.ctx.Done():
			return err
		case <-time.After(awaitInterval):
		}
		if again := attempt(); again == nil || c.ctx.Err() == nil {
			err = again
		}
	}
	return nil
}

// jsonArgument decodes an argument that is JSON.
func jsonArgument[T any](c *call, position int, example string) (value T, err error) {
	if err := json.Unmarshal([]byte(c.args[position]), &value); err != nil {
		if _, wrongType := errors.AsType[*json.UnmarshalTypeError](err); wrongType {
			err = errors.New("it has another shape")
		}
		return value, fail(c.statusOr(exitData, exitUnavailable), "%s must be JSON such as '%s', in quotes that the shell keeps whole: %w", c.args[position], example, err)
	}
	return value, nil
}

// password returns the argument at a position or, without it, a line of standard input.
func (c *call) password(position int) (string, error) {
	if position < len(c.args) {
		return c.args[position], nil
	}
	if in, ok := c.cmd.InOrStdin().(*os.File); ok && term.IsTerminal(int(in.Fd())) {
		return c.prompt(in)
	}
	lines := bufio.NewScanner(bom.NewReader(c.cmd.InOrStdin()))
	if !lines.Scan() || lines.Text() == "" {
		return "", errors.Join(fail(exitData, "give the password as an argument or on standard input"), lines.Err())
	}
	if err := settings.CheckSecret(lines.Text()); err != nil {
		return "", fail(exitData, "standard input: %w", err)
	}
	return lines.Text(), nil
}

// prompt reads a password unseen. The terminal is raw meanwhile, so Ctrl-C ends the read and echo is restored.
func (c *call) prompt(in *os.File) (string, error) {
	before, err := term.MakeRaw(int(in.Fd()))
	if err != nil {
		return "", err
	}
	password, err := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{in, c.cmd.ErrOrStderr()}, "").ReadPassword("Password: ")
	if errors.Is(err, io.EOF) || password == "" {
		err = fail(exitData, "no password was given")
	}
	return password, errors.Join(err, term.Restore(int(in.Fd()), before))
}

// words splits arguments at commas too.
func words(args []string) []string {
	return append([]string{}, strings.FieldsFunc(strings.Join(args, ","), func(r rune) bool { return r == ',' || r == ' ' })...)
}
