package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"github.com/spf13/viper"
)

// applyEnvironment gives each flag that the command line left out the value of
// its WARREN_* variable. The flag parses it, so both are checked alike.
func applyEnvironment(flags *pflag.FlagSet) (err error) {
	environment := viper.New()
	environment.SetEnvPrefix("warren")
	environment.AutomaticEnv()
	flags.VisitAll(func(flag *pflag.Flag) {
		key := strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if flag.Changed || !environment.IsSet(key) {
			return
		}
		if invalid := flags.Set(flag.Name, environment.GetString(key)); invalid != nil {
			err = errors.Join(err, fmt.Errorf("WARREN_%s: %w", key, invalid))
		}
	})
	return err
}

// logLevel is the value of --log-level.
type logLevel struct{ slog.Level }

func (l *logLevel) register(flags *pflag.FlagSet) {
	flags.Var(l, "log-level", "least severe log lines to print: debug, info, warn or error")
}

func (l *logLevel) Type() string   { return "level" }
func (l *logLevel) String() string { return strings.ToLower(l.Level.String()) }

func (l *logLevel) Set(text string) error {
	if l.UnmarshalText([]byte(text)) != nil {
		return errors.New("it must be debug, info, warn or error")
	}
	return nil
}

func (l *logLevel) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: l.Level}))
}
