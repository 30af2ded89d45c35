package ctl

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/cmd/warren/internal/backup"
	"github.com/warrenmq/warren/cmd/warren/internal/terminal"
)

const backupTimeout = 7 * 24 * time.Hour

// exitIncomplete tells a backup that lacks some queues from a failure, after which there is none.
const exitIncomplete = 3

var backupCommands = []command{
	{
		use: "backup FILE", short: "Copy a running cluster's definitions and messages to a file, or with - to standard output",
		more: `No queue changes. The file holds password hashes, so only its owner may read it.
On a node's own machine no password is needed; elsewhere, give --url.

A queue that has no leader is passed over and named, and the exit status is 3.
Such a backup never replaces FILE: it is saved as FILE` + backup.IncompleteSuffix + ` instead.`,
		examples: []string{"warren.zip", "warren.zip --url http://admin:s3cret@mq1:15672", "- > warren.zip"},
		flags:    forceFlag, timeout: backupTimeout, run: takeBackup,
	},
	{
		use: "restore FILE", short: "Load a backup into a new cluster, or one of its queues or vhosts into a live one",
		more: `With - it reads standard input. The backup is checked first. Nothing is changed if it is damaged,
if a definition conflicts, or if a queue that it has messages for holds any already.

A whole restore overwrites users, permissions and policies, but the user of --url keeps its password and tags.
--queue and --vhost overwrite nothing, and add only the exchanges, bindings and policies that are needed and missing.
The exit status is 3 if the backup had missed any of the restored queues.`,
		examples: []string{"warren.zip --url http://admin:s3cret@mq1:15672", "warren.zip --vhost /shop --queue orders --dry-run", "- < warren.zip"},
		flags: func(flags *pflag.FlagSet) {
			flags.StringArray("queue", nil, "only the queue of this `name`; may be repeated")
			flags.StringP("vhost", "p", "", "only the vhost of this `name`; with --queue, the queue's vhost (default /)")
			flags.Bool("append", false, "add the messages behind those that a queue holds already")
			flags.Bool("dry-run", false, "check the backup, say what would be restored, and change nothing")
		},
		timeout: backupTimeout, run: restoreBackup,
	},
}

// BackupCommands returns warren backup and warren restore, which find their node as ctl does.
func BackupCommands(serveFlags *pflag.FlagSet) (commands []*cobra.Command) {
	for _, c := range backupCommands {
		o := &options{serveFlags: serveFlags}
		cmd := c.build("warren", o)
		cmd.PersistentPreRun = func(*cobra.Command, []string) {} // see assemble
		o.registerTarget(cmd.Flags())
		commands = append(commands, cmd)
	}
	return commands
}

func forceFlag(flags *pflag.FlagSet) { flags.Bool("force", false, "replace FILE if it exists") }

func refuseToReplace(name string) error {
	return fail(exitData, "%s exists, and was left as it is: give another name, or --force to replace it", name)
}

func takeBackup(c *call) error {
	name := c.args[0]
	if name == "-" {
		if terminal.Is(c.out) {
			return fail(exitUsage, "standard output is a terminal: redirect it, and give docker exec or kubectl exec no -t")
		}
		// A reader that goes away must fail a write, and not kill the process before it has ended its hold.
		signal.Ignore(syscall.SIGPIPE)
	}
	var progress backup.Progress
	var savedAs string
	var missed []backup.Miss
	var err error
	stop := terminal.Progress(c.cmd.ErrOrStderr(), progress.String)
	if name == "-" {
		missed, err = backup.Stream(c.ctx, c.api, c.out, &progress)
		name, savedAs, c.out = "standard output", "standard output", c.cmd.ErrOrStderr()
	} else {
		savedAs, missed, err = backup.Take(c.ctx, c.api, name, c.on("force"), &progress)
	}
	stop()
	if errors.Is(err, fs.ErrExist) {
		return refuseToReplace(savedAs)
	} else if err != nil {
		return err
	}
	c.say("Saved the definitions and %s to %s.", &progress, savedAs)
	if savedAs != name {
		c.say("%s was left as it is, since the new backup is incomplete.", name)
	}
	return reportMissed(c, missed)
}

// reportMissed fails if there are any.
func reportMissed(c *call, missed []backup.Miss) error {
	for _, miss := range missed {
		terminal.Line(c.cmd.ErrOrStderr(), "Missed "+miss.String()+".")
	}
	if len(missed) > 0 {
		return fail(exitIncomplete, "the backup is incomplete: %s could not be read", english.Plural(len(missed), "queue", ""))
	}
	return nil
}

func restoreBackup(c *call) error {
	// GetStringArray would lose a name that is empty, and so restore all.
	queues := c.cmd.Flag("queue").Value.(pflag.SliceValue).GetSlice()
	o := backup.Options{Vhost: c.text("vhost"), Queues: queues, Append: c.on("append"), DryRun: c.on("dry-run")}
	if c.given("vhost") && o.Vhost == "" {
		return usageError(c.cmd, errors.New("--vhost is empty"))
	}
	if len(queues) > 0 {
		o.Vhost = cmp.Or(o.Vhost, "/")
	}
	archive, err := openBackup(c)
	if err != nil {
		return err
	}
	defer archive.Close()
	var progress backup.Progress
	stop := terminal.Progress(c.cmd.ErrOrStderr(), progress.String)
	report, err := archive.Restore(c.ctx, c.api, o, &progress)
	stop()
	printRestore(c, report, o)
	if errors.Is(err, backup.ErrNotInBackup) {
		return &Failure{err, exitData}
	} else if err != nil {
		return err
	}
	format := "Restored the definitions and %s, as of %s."
	if o.DryRun {
		format = "Dry run: would restore the definitions and %s, as of %s. Nothing was changed."
	}
	c.say(format, &progress, archive.Began().Format(time.RFC3339))
	return reportMissed(c, report.Missed)
}

func openBackup(c *call) (archive *backup.Archive, err error) {
	if name := c.args[0]; name != "-" {
		c.say("Checking %s ...", name)
		archive, err = backup.Open(name)
	} else if in, ok := c.cmd.InOrStdin().(*os.File); ok && terminal.Is(in) {
		return nil, fail(exitUsage, "standard input is a terminal: redirect it, and give docker exec or kubectl exec -i without -t")
	} else {
		c.say("Checking standard input ...")
		archive, err = backup.OpenStream("standard input", c.cmd.InOrStdin(), c.spoolDir())
	}
	if err != nil {
		return nil, &Failure{err, exitData}
	}
	return archive, nil
}

// spoolDir prefers the node's data folder to /tmp, which Warren's image lacks and which is often in memory.
func (o *options) spoolDir() string {
	for _, dir := range []string{os.Getenv("TMPDIR"), o.dataDir, os.Getenv("WARREN_DATA_DIR")} {
		if info, err := os.Stat(dir); err == nil && info.IsDir() {
			return dir
		}
	}
	return os.TempDir()
}

func printRestore(c *call, report backup.Report, o backup.Options) {
	for _, change := range report.Changes {
		if o.DryRun {
			c.say("Would %s %s", change.Action, change.WithEffect())
		} else if o.Vhost != "" {
			c.say("Created %s", change)
		}
	}
	for _, note := range report.Notes {
		c.say("Note: %s.", note)
	}
	if o.DryRun {
		return
	}
	for _, name := range report.ReplacedUsers {
		c.say(`User "%s" existed, and now has the backup's password, tags and limits.`, name)
	}
	if report.CallerKept {
		c.say(`You are logged in as "%s", who keeps the present password and tags. The backup has others.`, c.api.User().Username())
	}
}
