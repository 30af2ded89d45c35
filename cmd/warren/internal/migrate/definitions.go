package migrate

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/router/definitions"
)

// importDefinitions returns what has changed at the target.
func (p *Plan) importDefinitions(ctx context.Context) (*router.Plan, error) {
	if p.to.isWarren() {
		return p.importIntoWarren(ctx, false)
	}
	return p.dryRunPlan, p.importIntoRabbitMQ(ctx)
}

func (p *Plan) importIntoWarren(ctx context.Context, dryRun bool) (*router.Plan, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return p.to.api.Import(ctx, p.definitions.File(), dryRun)
}

func namesOf(objects []management.Object) (names []string) {
	for _, o := range objects {
		names = append(names, o.Text("name"))
	}
	return names
}

// narrow keeps some vhosts, and the users that they let in.
func narrow(d management.Definitions, vhosts []string) error {
	for _, vhost := range vhosts {
		if !slices.Contains(namesOf(d.Lists["vhosts"]), vhost) {
			return fmt.Errorf("the source has no vhost '%s'", vhost)
		}
	}
	users := map[string]bool{}
	for _, permission := range slices.Concat(d.Lists["permissions"], d.Lists["topic_permissions"]) {
		if slices.Contains(vhosts, permission.Text("vhost")) {
			users[permission.Text("user")] = true
		}
	}
	d.Drop(func(list string, o management.Object) bool {
		switch list {
		case "users":
			return !users[o.Text("name")]
		case "vhosts":
			return !slices.Contains(vhosts, o.Text("name"))
		}
		return !slices.Contains(vhosts, o.Text("vhost"))
	})
	return nil
}

// keepLogins keeps the import from locking this run out of the target, and from bringing back a guest that it has done away with.
func (p *Plan) keepLogins(ctx context.Context) error {
	d, self := p.definitions, p.to.api.User().Username()
	if d.DropUser(self) {
		p.note("user '%s' is the login of --to: it keeps the password, tags and permissions that it has in %s", self, p.to.product())
	}
	users, err := p.to.list(ctx, "users?columns=name")
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(users, func(u management.Object) bool { return u.Text("name") == auth.Guest }) && d.DropUser(auth.Guest) {
		p.note("user 'guest' is left out, since %s has none", p.to.product())
	}
	held, err := get[[]management.Object](ctx, p.to, management.Path("users", self, "permissions"))
	if err != nil {
		return err
	}
	all := management.JSON(".*")
	for _, vhost := range p.vhosts {
		if !slices.ContainsFunc(held, func(o management.Object) bool { return o.Text("vhost") == vhost }) {
			d.Lists["permissions"] = append(d.Lists["permissions"], management.Object{
				"user": management.JSON(self), "vhost": management.JSON(vhost), "configure": all, "write": all, "read": all,
			})
		}
	}
	return nil
}

// dropUnreadable makes a conflict of each object, such as a user with a bad password hash, for which Warren would refuse the whole file.
func (p *Plan) dropUnreadable() {
	if _, err := definitions.Parse(p.definitions.File(), ""); err == nil {
		return
	}
	var unreadable []router.Note
	p.definitions.Drop(func(list string, o management.Object) bool {
		alone := management.Definitions{Lists: map[string][]management.Object{list: {o}}}
		_, err := definitions.Parse(alone.File(), "")
		if err != nil {
			object := management.Identify(list, o)
			_, reason, _ := strings.Cut(err.Error(), list+"[0]: ") // the place in this file would mean nothing
			reason = strings.TrimPrefix(cmp.Or(reason, err.Error()), object.String()+": ")
			unreadable = append(unreadable, router.Note{Object: object, Reason: reason})
		}
		return err != nil
	})
	slices.SortFunc(unreadable, func(a, b router.Note) int { return cmp.Compare(a.String(), b.String()) })
	p.conflicts = append(p.conflicts, unreadable...)
}

// dropWork leaves out the journals, safeguards, links and work exchanges that a migration has left at the source.
func dropWork(d management.Definitions) {
	d.Drop(func(list string, o management.Object) bool {
		return slices.Contains([]string{"queues", "exchanges", "bindings", "policies", "parameters", "global_parameters"}, list) &&
			strings.HasPrefix(cmp.Or(o.Text("name"), o.Text("source")), workPrefix)
	})
}

// preview returns the topology that Warren will have when the messages move.
func (p *Plan) preview(ctx context.Context) (*router.View, error) {
	existing, err := get[json.RawMessage](ctx, p.to, management.Path("definitions"))
	if err != nil {
		return nil, err
	}
	files := [][]byte{existing}
	if !p.MessagesOnly {
		files = append(files, p.definitions.File())
	}
	imports := make([]*router.Definitions, len(files))
	for i, file := range files {
		imports[i], err = definitions.Parse(file, "")
		if err != nil {
			return nil, err
		}
	}
	return router.Preview(ctx, imports...)
}

// dryRun has Warren try the definitions, and leaves out what it cannot take until the rest would import.
func (p *Plan) dryRun(ctx context.Context) error {
	for {
		dryRunPlan, err := p.importIntoWarren(ctx, true)
		if err != nil {
			return fmt.Errorf("--to: %w", err)
		}
		p.dryRunPlan = dryRunPlan
		if len(dryRunPlan.Conflicts) == 0 {
			return nil
		}
		refused := map[router.Object]bool{}
		for _, conflict := range dryRunPlan.Conflicts {
			refused[conflict.Object] = true
		}
		p.conflicts = append(p.conflicts, dryRunPlan.Conflicts...)
		if p.definitions.Drop(func(list string, o management.Object) bool { return refused[management.Identify(list, o)] }) == 0 {
			return fmt.Errorf("the definitions cannot be imported: %s", dryRunPlan.Conflicts[0])
		}
	}
}
