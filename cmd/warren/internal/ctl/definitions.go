package ctl

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"time"

	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/cmd/warren/internal/terminal"
	"github.com/warrenmq/warren/cmd/warren/internal/wholefile"
	"github.com/warrenmq/warren/router"
)

// maxDefinitionsBytes is more than a node takes, which then names its own limit.
const maxDefinitionsBytes = 512 << 20

var definitionCommands = []command{
	{
		use: "import_definitions [FILE]", short: "Import users, vhosts, policies, links, queues, exchanges and bindings from a file",
		more: "Without FILE it reads standard input. With -p it imports one vhost's file into that vhost.\nNothing is deleted. What Warren has no use for is listed as ignored.\n" +
			"A queue or an exchange that exists is kept, and how the file differs from it is listed.\n" +
			"A shovel or an upstream that is new or changed is paused until start_link.",
		examples: []string{"definitions.json --dry-run", "definitions.json", "-p /orders orders.json"},
		flags: func(flags *pflag.FlagSet) {
			flags.Bool("dry-run", false, "list what would change, and change nothing")
			flags.Bool("strict", false, "import nothing if a queue or an exchange exists with other settings")
			formatFlag(flags)
		},
		timeout: 10 * time.Minute, run: importDefinitions,
	},
	{
		use: "export_definitions FILE", short: "Write the definitions to a file, or with - to standard output",
		more:     "With -p it exports one vhost. The file holds password hashes and the passwords of links, so a new one is made for its owner alone.",
		examples: []string{"definitions.json", "-p /orders -"}, run: exportDefinitions,
		flags: func(flags *pflag.FlagSet) {
			forceFlag(flags)
			formatFlag(flags)
		},
	},
}

func formatFlag(flags *pflag.FlagSet) {
	flags.String("format", "json", "")
	flags.Lookup("format").Hidden = true
}

// scope names the vhost that definitions are for, if they are not the cluster's.
func (c *call) scope() (vhost []string, err error) {
	if c.text("format") != "json" {
		return nil, usageError(c.cmd, errors.New("the only --format is json"))
	}
	if c.given("vhost") {
		vhost = []string{c.vhost}
	}
	return vhost, nil
}

func importDefinitions(c *call) error {
	vhost, err := c.scope()
	if err != nil {
		return err
	}
	name, input := "standard input", c.cmd.InOrStdin()
	if len(c.args) > 0 && c.args[0] != "-" {
		file, err := os.Open(c.args[0])
		if err != nil {
			return &Failure{err, exitData}
		}
		defer file.Close()
		name, input = c.args[0], file
	}
	text, err := io.ReadAll(io.LimitReader(input, maxDefinitionsBytes))
	if err != nil {
		return &Failure{err, exitData}
	}
	dryRun := c.on("dry-run")
	if !dryRun {
		c.say("Importing definitions from %s ...", name)
	}
	plan, err := sendDefinitions(c, text, vhost)
	if management.Status(err) == http.StatusBadRequest {
		return fail(exitData, "%s: %w", name, err)
	} else if err != nil {
		return ifMissing(err, exitUnavailable, noVhost, c.vhost)
	}
	if err := printPlan(c, plan, dryRun); err != nil || len(plan.Conflicts) == 0 {
		return err
	}
	return fail(exitData, "%s cannot be imported while it has conflicts", name)
}

func sendDefinitions(c *call, file []byte, vhost []string) (*router.Plan, error) {
	if err := c.api.RequireWarren(c.ctx); err != nil { // RabbitMQ would take a dry run for an import
		return nil, err
	}
	query := fmt.Sprintf("?report=true&dry_run=%t&strict=%t", c.on("dry-run"), c.on("strict"))
	plan, err := management.Ask[router.Plan](c.ctx, c.api, management.Request{Method: http.MethodPost, Path: path("definitions", vhost...) + query, Body: file})
	return &plan, err
}

// printPlan lists what is ignored, differs or is paused even with -q: the cluster will not behave as the file says.
func printPlan(c *call, plan *router.Plan, dryRun bool) error {
	if c.formatter == "json" {
		return printValue(c, plan)
	}
	created := 0
	for _, change := range plan.Changes {
		if change.Action == "create" {
			created++
		}
		if dryRun {
			terminal.Line(c.out, "Would "+change.Action+" "+change.WithEffect())
		}
	}
	for _, note := range plan.Ignored {
		terminal.Line(c.out, "Ignored: "+note.String())
	}
	for _, difference := range plan.Differences {
		terminal.Line(c.out, "Differs: "+difference.String())
	}
	for _, link := range plan.Paused {
		terminal.Line(c.out, "Paused: "+link.String())
	}
	if len(plan.Paused) > 0 {
		terminal.Line(c.out, "An imported link stays paused, since another broker may still run it. Once none does: warren ctl start_link NAME, or --all.")
	}
	for _, note := range plan.Conflicts {
		terminal.Line(c.out, "Conflict: "+note.String())
	}
	rest := fmt.Sprintf("%d unchanged, %d ignored", plan.Unchanged, len(plan.Ignored))
	if len(plan.Differences) > 0 {
		rest += fmt.Sprintf(", %d unlike the file", len(plan.Differences))
	}
	format := "Done: %d created, %d updated, %s."
	if dryRun {
		format = "Dry run: %d to create, %d to update, %s. Nothing was changed."
	}
	c.say(format, created, len(plan.Changes)-created, rest)
	return nil
}

func exportDefinitions(c *call) error {
	vhost, err := c.scope()
	if err != nil {
		return err
	}
	definitions, err := management.Get[json.RawMessage](c.ctx, c.api, path("definitions", vhost...))
	if err != nil {
		return ifMissing(err, exitUnavailable, noVhost, c.vhost)
	}
	var text bytes.Buffer
	if err := json.Indent(&text, definitions, "", "  "); err != nil {
		return err
	}
	if c.args[0] == "-" {
		return c.printJSON(text.Bytes())
	}
	c.say(`Exporting definitions in JSON to a file at "%s" ...`, c.args[0])
	// Scripts count on rabbitmqctl to replace the file.
	err = wholefile.Write(c.args[0], c.linked || c.on("force"), func(file io.Writer) error {
		_, err := file.Write(append(text.Bytes(), '\n'))
		return err
	})
	if errors.Is(err, fs.ErrExist) {
		return refuseToReplace(c.args[0])
	} else if err != nil {
		return &Failure{err, exitData}
	}
	return nil
}
