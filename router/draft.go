package router

import "github.com/warrenmq/warren/internal/reply"

// A draft is the next view in the making. Nobody else sees it until it is
// published, so a command that fails halfway just drops it.
type draft struct {
	View
	index    uint64    // of the command in the metadata log; 0 in a rehearsal
	modified bool      // it differs from the view that it started as
	changed  []QueueID // made, changed or removed
	declared *Queue    // made or found by a declaration
}

// run carries out a command. Its errors are all *reply.Error.
func (d *draft) run(c command) error {
	switch {
	case c.DeclareQueue != nil:
		return d.declareQueue(c.DeclareQueue)
	case c.DeclareExchange != nil:
		return d.declareExchange(ExchangeDeclaration(*c.DeclareExchange))
	case c.DeleteExchange != nil:
		return d.deleteExchange(c.DeleteExchange)
	case c.Bind != nil:
		return d.bind(Binding(c.Bind.Binding), Owner(c.Bind.By))
	case c.Unbind != nil:
		return d.unbind(Binding(c.Unbind.Binding), Owner(c.Unbind.By))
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
	if !d.HasVhost(r.vhost) {
		return reply.Errorf(reply.NotFound, "vhost '%s' not found", r.vhost)
	}
	return checkShort(r.kind+" name", r.name)
}
