package ctl

import (
	"errors"
	"io/fs"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/cmd/warren/internal/backup"
	"github.com/warrenmq/warren/cmd/warren/internal/terminal"
)

const backupTimeout = 7 * 24 * time.Hour

var backupCommands = []command{
	{
		use: "backup FILE", short: "Copy a running cluster's definitions and messages to a file",
		more: `Each queue is copied as of one moment, and nothing in it changes. The file holds password hashes,
so only its owner may read it. On a node's own machine no password is needed; elsewhere, give --url.`,
		examples: []string{"warren.zip", "warren.zip --url http://admin:s3cret@mq1:15672"},
		flags:    forceFlag, timeout: backupTimeout, run: takeBackup,
	},
	{
		use: "restore FILE", short: "Load a backup into a new cluster",
		more: `The file is checked first. Nothing is changed if it is damaged, if a definition conflicts,
or if a queue that it has messages for holds any already. The user of --url keeps its password and tags.`,
		examples: []string{"warren.zip", "warren.zip --url http://admin:s3cret@mq1:15672"},
		timeout:  backupTimeout, run: restoreBackup,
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
	var progress backup.Progress
	stop := terminal.Progress(c.cmd.ErrOrStderr(), progress.String)
	err := backup.Take(c.ctx, c.api, c.args[0], c.on("force"), &progress)
	stop()
	if errors.Is(err, fs.ErrExist) {
		return refuseToReplace(c.args[0])
	} else if err == nil {
		c.say("Saved the definitions and %s to %s.", &progress, c.args[0])
	}
	return err
}

func restoreBackup(c *call) error {
	c.say("Checking %s ...", c.args[0])
	archive, err := backup.Open(c.args[0])
	if err != nil {
		return &Failure{err, exitData}
	}
	defer archive.Close()
	var progress backup.Progress
	stop := terminal.Progress(c.cmd.ErrOrStderr(), progress.String)
	users, err := archive.Restore(c.ctx, c.api, &progress)
	stop()
	for _, name := range users.Replaced {
		c.say(`User "%s" existed, and now has the backup's password, tags and limits.`, name)
	}
	if users.CallerKept {
		c.say(`You are logged in as "%s", who keeps the present password and tags. The backup has others.`, c.api.User().Username())
	}
	if err == nil {
		c.say("Restored the definitions and %s, as of %s.", &progress, archive.Began().Format(time.RFC3339))
	}
	return err
}
