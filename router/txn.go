package router

import (
	"github.com/warrenmq/warren/auth"
)

// A draft is the next view in the making. Nobody else sees it until it is
// published, so a command that fails halfway just drops it.
type draft struct {
	View
	index uint64 // of the command in the metadata log; 0 in a rehearsal
	judge *judge

	modified     bool // it differs from the view that it started as
	created      bool // the command made what it names
	vhostDeleted bool
	changed      []QueueID // made, changed or removed
	declared     *Queue    // made or found by a declaration
	plan         Plan      // of an import
	conflict     error     // the refusal that the plan's conflicts make
}

// rehearsing tells that the draft is this node's alone. Only then may it depend on
// what could differ between nodes or releases, such as whether a pattern compiles.
func (d *draft) rehearsing() bool { return d.index == 0 }

// run carries out a command. Outside a rehearsal, its errors all wrap a *fault.Error or are errStale.
func (d *draft) run(c command) error {
	switch {
	case c.DeclareQueue != nil:
		return d.declareQueue(c.DeclareQueue, true)
	case c.DeclareExchange != nil:
		return d.declareExchange(ExchangeDeclaration(*c.DeclareExchange))
	case c.DeleteExchange != nil:
		return d.deleteExchange(c.DeleteExchange)
	case c.Bind != nil:
		return d.bind(Binding(c.Bind.Binding), Owner(c.Bind.By))
	case c.Unbind != nil:
		return d.unbind(Binding(c.Unbind.Binding), Owner(c.Unbind.By))
	case c.PutVhost != nil:
		return d.putVhost(c.PutVhost)
	case c.DeleteVhost != nil:
		return d.deleteVhost(c.DeleteVhost.Name)
	case c.VhostLimits != nil:
		return d.changeVhostLimits(c.VhostLimits)
	case c.Command != auth.Command{}:
		return d.applyAuth(&c.Command)
	case c.PutPolicy != nil:
		return d.putPolicy(Policy(*c.PutPolicy))
	case c.DeletePolicy != nil:
		return d.deletePolicy(c.DeletePolicy)
	case c.PutParameter != nil:
		return d.putParameter(c.PutParameter)
	case c.DeleteParameter != nil:
		return d.deleteParameter(c.DeleteParameter.Name)
	case c.Seed != nil:
		return d.seed(c.Seed)
	case c.Import != nil:
		return d.importDefinitions(c.Import)
	case c.Expect != nil:
		d.expect(c.Expect)
		return nil
	case c.Rearrange != nil:
		d.rearrange(c.Rearrange)
		return nil
	}
	for _, id := range c.RemoveQueues {
		d.removeQueue(id)
	}
	return nil
}

// edit returns a copy of an existing vhost that belongs to the draft and may
// be written to. It takes the place of the copy that an earlier call returned.
func (d *draft) edit(name string) *vhost {
	host := *d.vhosts.Get(name)
	d.vhosts = d.vhosts.With(name, &host)
	d.modified = true
	return &host
}

// checkNew refuses to make something that has no vhost, or that AMQP could not name.
func (d *draft) checkNew(r resource) error {
	if err := d.checkVhost(r.vhost); err != nil {
		return err
	}
	return checkShort(r.kind+" name", r.name)
}
