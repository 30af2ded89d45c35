package ctl

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/cmd/warren/internal/settings"
)

const defaultTimeout = time.Minute

var formatters = []string{"table", "json", "csv", "tsv"}

// options are the flags that every command takes.
type options struct {
	linked     bool // under the name of one of RabbitMQ's tools
	serveFlags *pflag.FlagSet

	locating                *pflag.FlagSet // the flags that ctl has in common with serve
	dataDir, url, node      string
	vhost                   string
	formatter               formatter
	quiet, silent, noHeader bool
	timeout                 timeout
}

// registerTarget adds the flags that find the node.
func (o *options) registerTarget(flags *pflag.FlagSet) {
	o.locating = pflag.NewFlagSet("", pflag.ContinueOnError)
	settings.RegisterFile(o.locating)
	o.locating.StringVar(&o.dataDir, "data-dir", "", "data `folder` of a node on this machine (default: that of warren serve, then of warren dev)")
	flags.AddFlagSet(o.locating)
	flags.StringVar(&o.url, "url", "", "`URL` of any node's HTTP API, as http://user:password@host:15672 (or "+urlVariable+")")
}

func (o *options) register(tool *cobra.Command) {
	flags := tool.PersistentFlags()
	o.registerTarget(flags)
	flags.StringVarP(&o.node, "node", "n", "", "`name` of the node that a command is about (default: the one that answers)")
	flags.StringVarP(&o.vhost, "vhost", "p", "/", "`name` of the vhost")
	flags.Var(&o.formatter, "formatter", "form of the output: "+strings.Join(formatters, ", "))
	flags.BoolVarP(&o.quiet, "quiet", "q", false, "print results only")
	flags.BoolVarP(&o.silent, "silent", "s", false, "print results only, and no table header")
	flags.BoolVar(&o.noHeader, "no-table-headers", false, "print no table header")
	flags.VarP(&o.timeout, "timeout", "t", "how long to wait, or infinity (default 60 for most commands)")
	accept(flags, "table-headers", "no-color")
	acceptValues(flags, "erlang-cookie")
	flags.BoolP("longnames", "l", false, "")
	flags.Lookup("longnames").Hidden = true

	for flag, kind := range map[string]string{"vhost": "VHOST", "node": "NODE", "formatter": "FORMATTER"} {
		_ = tool.RegisterFlagCompletionFunc(flag, func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
			return o.complete(cmd, kind)
		}) // it fails only for an unknown flag
	}
}

// accept takes switches that scripts give RabbitMQ, and that make no difference to Warren.
func accept(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flags.Bool(name, false, "")
		flags.Lookup(name).Hidden = true
	}
}

// acceptValues is accept for flags that take a value.
func acceptValues(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flags.String(name, "", "")
		flags.Lookup(name).Hidden = true
	}
}

type formatter string

func (f *formatter) Type() string   { return "name" }
func (f *formatter) String() string { return string(*f) }

func (f *formatter) Set(name string) error {
	name = strings.TrimPrefix(name, "pretty_")
	if !slices.Contains(formatters, name) {
		return errors.New("it must be one of " + strings.Join(formatters, ", "))
	}
	*f = formatter(name)
	return nil
}

// A timeout is 0 until it is set, and negative for none.
type timeout time.Duration

func (t *timeout) Type() string   { return "seconds" }
func (t *timeout) String() string { return strconv.Itoa(int(time.Duration(*t).Seconds())) }

func (t *timeout) Set(text string) error {
	if text == "infinity" || text == "-1" {
		*t = -1
		return nil
	}
	seconds, err := strconv.ParseUint(text, 10, 31)
	if err != nil || seconds == 0 {
		return errors.New("it must be a whole number of seconds, or infinity")
	}
	*t = timeout(time.Duration(seconds) * time.Second)
	return nil
}

func (t *timeout) bound(ctx context.Context, commandDefault time.Duration) (context.Context, context.CancelFunc) {
	if *t < 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, cmp.Or(time.Duration(*t), commandDefault, defaultTimeout))
}
