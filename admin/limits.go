package admin

import "github.com/warrenmq/warren/auth"

// limits are those of one vhost, or of one user.
type limits struct {
	Vhost string      `json:"vhost,omitempty"`
	User  string      `json:"user,omitempty"`
	Value auth.Limits `json:"value"`
}

func (l limits) Key() (vhost, name string) { return l.Vhost, l.User }

func (h vhostHandlers) listLimits(c *call) error {
	var all []limits
	for _, vhost := range c.vhosts(monitoringScope) {
		if len(vhost.Limits) > 0 {
			all = append(all, limits{Vhost: vhost.Name, Value: vhost.Limits})
		}
	}
	return sendList(c, all)
}

func (h userHandlers) listLimits(c *call) error {
	if err := checkUser(c); err != nil {
		return err
	}
	var all []limits
	for u := range c.view.Access().Users() {
		if len(u.Limits) > 0 && c.selects("user", u.Name) {
			all = append(all, limits{User: u.Name, Value: u.Limits})
		}
	}
	return sendList(c, all)
}

// readLimit reads the one limit that a call sets.
func readLimit(c *call) (auth.Limits, error) {
	spec, err := read[struct {
		Value *integer `json:"value"`
	}](c)
	if err != nil {
		return nil, err
	}
	if spec.Value == nil {
		return nil, missing("value")
	}
	return auth.Limits{c.name(): int64(*spec.Value)}, nil
}

func (h vhostHandlers) putLimit(c *call) error {
	limit, err := readLimit(c)
	if err != nil {
		return err
	}
	return c.done(h.router.SetVhostLimits(c.ctx, c.vhost(), limit))
}

func (h userHandlers) putLimit(c *call) error {
	limit, err := readLimit(c)
	if err != nil {
		return err
	}
	return c.done(h.auth.SetUserLimits(c.ctx, c.params["user"], limit))
}

// readLimits reads the limits that take the place of all present ones.
func readLimits(c *call) (auth.Limits, error) {
	spec, err := read[limits](c)
	if err == nil && spec.Value == nil {
		err = missing("value")
	}
	return spec.Value, err
}

func (h vhostHandlers) putLimits(c *call) error {
	all, err := readLimits(c)
	if err != nil {
		return err
	}
	return c.done(h.router.ReplaceVhostLimits(c.ctx, c.vhost(), all))
}

func (h userHandlers) putLimits(c *call) error {
	all, err := readLimits(c)
	if err != nil {
		return err
	}
	return c.done(h.auth.ReplaceUserLimits(c.ctx, c.params["user"], all))
}

func (h vhostHandlers) deleteLimit(c *call) error {
	return c.done(h.router.ClearVhostLimits(c.ctx, c.vhost(), c.name()))
}
func (h userHandlers) deleteLimit(c *call) error {
	return c.done(h.auth.ClearUserLimits(c.ctx, c.params["user"], c.name()))
}
