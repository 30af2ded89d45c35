package ctl

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/cmd/warren/internal/terminal"
)

var rewrite = flag.Bool("rewrite", false, "put what the commands print into the transcripts")

var word = regexp.MustCompile(`'[^']*'|\S+`)

// run returns what a line prints, with its exit status unless that is 0. What follows " <<< " is its input.
func run(t *testing.T, line string) string {
	line, input, _ := strings.Cut(line, " <<< ")
	args := word.FindAllString(line, -1)
	for i, arg := range args {
		args[i] = strings.Trim(arg, "'")
	}
	serveFlags := pflag.NewFlagSet("", pflag.ContinueOnError)
	tool := Linked(args[0], serveFlags)
	for _, command := range BackupCommands(serveFlags) {
		if command.Name() == args[0] {
			tool = command
			tool.SilenceErrors, tool.SilenceUsage = true, true
		}
	}
	if tool == nil {
		tool = Command(serveFlags)
	}
	var out strings.Builder
	tool.SetArgs(args[1:])
	tool.SetIn(strings.NewReader(input))
	tool.SetOut(&out)
	tool.SetErr(&out)
	err := tool.ExecuteContext(t.Context())
	if failure, ok := errors.AsType[*Failure](err); ok {
		fmt.Fprintf(&out, "exit %d: %s\n", failure.Status, terminal.OneLine(err))
	} else if err != nil {
		t.Errorf("%s: %v has no exit status", line, err)
	}
	return out.String()
}

func startNode(t *testing.T) *broker.Broker {
	dir := t.TempDir()
	t.Setenv("WARREN_DATA_DIR", dir)
	t.Setenv(urlVariable, "")
	t.Setenv("WARREN_RABBITMQ_DIR", t.TempDir())
	node, err := broker.Start(broker.Config{Name: "mq1", DataDir: dir, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = node.Close() })
	if err := node.AwaitReady(t.Context()); err != nil {
		t.Fatal(err)
	}
	return node
}

// TestTranscripts runs each line of a transcript that starts with $ against a new node, and compares what follows it.
func TestTranscripts(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txt")
	if len(files) == 0 {
		t.Fatal("there are no transcripts")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			startNode(t)
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			steps := regexp.MustCompile(`(?m)^\$ `).Split(string(text), -1)
			for i, step := range steps[1:] {
				line, want, _ := strings.Cut(step, "\n")
				got := run(t, line)
				steps[i+1] = line + "\n" + got
				if got != want && !*rewrite {
					t.Errorf("$ %s\ngot\n%swant\n%s", line, got, want)
				}
			}
			if *rewrite {
				if err := os.WriteFile(file, []byte(strings.Join(steps, "$ ")), 0o644); err != nil {
					t.Fatal(err)
				}
			}
		})
	}
}

func TestPasswordFromAFileIsNeverMisread(t *testing.T) {
	for input, want := range map[string]string{"s3cret \r\n": "ends in white space", "Gr\xf6\xdfe\r\n": "is not UTF-8"} {
		if got := run(t, "ctl hash_password <<< "+input); !strings.HasPrefix(got, "exit 65: standard input: the secret "+want) {
			t.Errorf("%q: %s", input, got)
		}
	}
}

func TestClientsAreListedAndClosed(t *testing.T) {
	node := startNode(t)
	connection, err := amqp.Dial("amqp://guest:guest@" + node.AMQPAddr())
	if err != nil {
		t.Fatal(err)
	}
	closed := connection.NotifyClose(make(chan *amqp.Error, 1))
	channel, err := connection.Channel()
	if err == nil {
		_, err = channel.QueueDeclare("jobs", true, false, false, false, nil)
	}
	if err == nil {
		_, err = channel.Consume("jobs", "worker", false, false, false, false, nil)
	}
	if err != nil {
		t.Fatal(err)
	}
	name := connection.LocalAddr().String() + " -> " + node.AMQPAddr()
	for line, want := range map[string]string{
		"rabbitmqctl -s list_connections pid user state":             name + "\tguest\trunning\n",
		"rabbitmqctl -s list_channels connection consumer_count":     name + "\t1\n",
		"rabbitmqctl -s list_consumers queue_name consumer_tag":      "jobs\tworker\n",
		"rabbitmqctl -q close_all_connections -p elsewhere 'not us'": "Closed 0 connections\n",
	} {
		if got := run(t, line); got != want {
			t.Errorf("%s printed %q, want %q", line, got, want)
		}
	}
	if got := run(t, "ctl status"); !strings.Contains(got, node.AMQPAddr()+" amqp\n") || !strings.Contains(got, "1 connections") {
		t.Errorf("status printed %s", got)
	}
	if got := run(t, "ctl -q close_connection '"+name+"' 'Stuck\n'"); got != "" {
		t.Fatal(got)
	}
	if reason := <-closed; reason.Code != amqp.ConnectionForced || !strings.Contains(reason.Reason, "Stuck") {
		t.Errorf("the client was told %v", reason)
	}
}

func TestAnExportImportsUnchanged(t *testing.T) {
	startNode(t)
	file := filepath.Join(t.TempDir(), "export.json")
	if got := run(t, "ctl -q import_definitions testdata/shop.json") + run(t, "ctl -q export_definitions '"+file+"'"); strings.Contains(got, "exit") {
		t.Fatal(got)
	}
	if got := run(t, "ctl import_definitions --dry-run '"+file+"'"); !strings.HasPrefix(got, "Dry run: 0 to create, 0 to update") {
		t.Error(got)
	}
}

func TestNoNodeIsFound(t *testing.T) {
	dir := t.TempDir()
	for line, status := range map[string]string{"ping": "exit 69", "await_startup -t 1": "exit 75"} {
		if got := run(t, "ctl -q --data-dir '"+dir+"' "+line); !strings.HasPrefix(got, status) || !strings.Contains(got, dir) {
			t.Errorf("%s printed %s", line, got)
		}
	}
}
