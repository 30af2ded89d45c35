package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/admin/control"
	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/cmd/warren/internal/container"
	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/cmd/warren/internal/settings"
	"github.com/warrenmq/warren/cmd/warren/internal/terminal"
)

// Where warren serve and warren dev keep their data unless they are told, and so where ctl looks.
const (
	ServeDataDir = "warren-data"
	DevDataDir   = ".warren-dev"
)

// DevNodes names the nodes of warren dev, each of which has a folder of that name.
var DevNodes = [...]string{"node0", "node1", "node2"}

const (
	// urlVariable is not WARREN_URL, which holds the AMQP URL of publish and consume.
	urlVariable       = "WARREN_CTL_URL"
	completionTimeout = 2 * time.Second
)

// connect chooses the node. What is on the command line comes before any variable.
func (o *options) connect() (*management.Client, error) {
	address, onCommandLine := o.url, false
	o.locating.VisitAll(func(flag *pflag.Flag) { onCommandLine = onCommandLine || flag.Changed })
	if address == "" && !onCommandLine {
		address = os.Getenv(urlVariable)
	}
	if address != "" {
		client, err := management.Remote(address)
		if err != nil {
			return nil, fail(exitUsage, "--url: %w", err)
		}
		return client, nil
	}
	if err := errors.Join(settings.FromVariables(o.locating), settings.FromFile(o.locating, o.serveFlags)); err != nil {
		return nil, &Failure{err, exitConfig}
	}
	dataDir, err := container.DataDir(o.dataDir)
	if err != nil {
		return nil, &Failure{err, exitConfig}
	}
	o.dataDir = dataDir
	return management.Local(o.dial), nil
}

// dial opens the control socket of the first node that runs.
func (o *options) dial(ctx context.Context) (net.Conn, error) {
	folders := []string{cmp.Or(o.dataDir, ServeDataDir)}
	for _, node := range DevNodes {
		folders = append(folders, filepath.Join(cmp.Or(o.dataDir, DevDataDir), node))
	}
	for _, folder := range folders {
		conn, err := control.Dial(ctx, folder)
		if err == nil {
			return conn, nil
		}
		if errors.Is(err, fs.ErrPermission) {
			return nil, fmt.Errorf("only the owner of %s may use its socket: run this as that user, or give --url", folder)
		}
	}
	return nil, fmt.Errorf("none runs with its data in %s (--data-dir names a node's folder, and --url a node elsewhere)",
		cmp.Or(o.dataDir, "./"+ServeDataDir+" or ./"+DevDataDir))
}

// complete offers the names that an argument or a flag of some kind may have.
func (o *options) complete(cmd *cobra.Command, kind string) (names []string, _ cobra.ShellCompDirective) {
	switch kind {
	case "FILE":
		return nil, cobra.ShellCompDirectiveDefault
	case "FORMATTER":
		names = formatters
	case "TAG":
		names = []string{auth.Administrator, auth.Monitoring, auth.Policymaker, auth.Management, auth.Impersonator, auth.MessageBrowser}
	case "USER", "VHOST", "NODE", "CONNECTION":
		names = o.names(cmd, management.Path(strings.ToLower(kind)+"s"))
	case "QUEUE", "EXCHANGE":
		names = o.names(cmd, management.Path(strings.ToLower(kind)+"s", o.vhost))
	case "POLICY":
		names = o.names(cmd, management.Path("policies", o.vhost))
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// names lists what is at path. A shell has no place for an error, or for a name that it would not show as it is.
func (o *options) names(cmd *cobra.Command, path string) (names []string) {
	client, err := o.connect()
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	objects, _ := management.Get[[]management.Object](ctx, client, path+"?columns=name")
	for _, object := range objects {
		names = append(names, object.Text("name"))
	}
	// Bash expands what it is offered, and whoever declares a queue chooses its name.
	return slices.DeleteFunc(names, func(name string) bool {
		return name == "" || terminal.Escape(name) != name || strings.ContainsAny(name, "$`\\\"'(){}")
	})
}
