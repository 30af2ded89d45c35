package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/spf13/pflag"
	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/warrenmq/warren/cmd/warren/internal/settings"
)

// logSettings say where a node's log goes, and in what form.
type logSettings struct {
	flags              *pflag.FlagSet
	level, fileLevel   logLevel
	format, fileFormat logFormat
	console            bool
	file               string
	fileBytes          int64
	fileCount          uint
}

func (l *logSettings) register(flags *pflag.FlagSet) {
	l.flags, l.format, l.fileBytes = flags, "text", 100<<20
	l.level.register(flags)
	flags.Var(&l.format, "log-format", "form of log lines: text or json")
	flags.StringVar(&l.file, "log-file", "", "`file` to write the log to, as well as to standard error")
	flags.BoolVar(&l.console, "log-console", true, "write the log to standard error even if there is a file")
	flags.Var(&l.fileLevel, "log-file-level", "level for that file, if not that of --log-level")
	flags.Var(&l.fileFormat, "log-file-format", "format for that file, if not that of --log-format")
	flags.Var(settings.Size(&l.fileBytes), "log-file-size", "size at which that file is set aside for a new one")
	flags.UintVar(&l.fileCount, "log-file-count", 5, "`number` of older files to keep")
}

// consoleLogger writes to standard error only.
func (l *logSettings) consoleLogger() *slog.Logger {
	return slog.New(l.format.handler(os.Stderr, l.level.Level))
}

// open returns the node's logger. A file that cannot be written is no reason to stay down: the log then goes to standard error.
// The file is unbuffered, and stays open until the process ends.
func (l *logSettings) open() *slog.Logger {
	console := l.consoleLogger()
	if l.file == "" || l.file == settings.None {
		return console
	}
	file := &lumberjack.Logger{Filename: l.file, MaxSize: int(max(l.fileBytes>>20, 1)), MaxBackups: int(max(l.fileCount, 1))}
	if _, err := file.Write(nil); err != nil {
		console.Warn("cannot write the log file, so the log goes to standard error", "file", l.file, "error", err)
		return console
	}
	level := l.level
	if l.flags.Changed("log-file-level") {
		level = l.fileLevel
	}
	handler := cmp.Or(l.fileFormat, l.format).handler(file, level.Level)
	if l.console {
		handler = slog.NewMultiHandler(console.Handler(), handler)
	}
	return slog.New(handler)
}

// logFormat is the value of --log-format.
type logFormat string

func (f *logFormat) Type() string   { return "format" }
func (f *logFormat) String() string { return string(*f) }

func (f *logFormat) Set(text string) error {
	if text != "text" && text != "json" {
		return errors.New("it must be text or json")
	}
	*f = logFormat(text)
	return nil
}

func (f logFormat) handler(w io.Writer, level slog.Level) slog.Handler {
	if f == "json" {
		return slog.NewJSONHandler(w, &slog.HandlerOptions{Level: level, ReplaceAttr: asText})
	}
	return slog.NewTextHandler(w, &slog.HandlerOptions{Level: level})
}

// asText gives a value that can describe itself, such as a duration or a node's ID, the same words in JSON as in text.
func asText(_ []string, attr slog.Attr) slog.Attr {
	if kind := attr.Value.Kind(); kind == slog.KindDuration || kind == slog.KindAny {
		if _, ok := attr.Value.Any().(fmt.Stringer); ok {
			attr.Value = slog.StringValue(attr.Value.String())
		}
	}
	return attr
}
