package admin

// autoDeleted names the auto-delete exchanges that a deletion would take along.
type autoDeleted struct {
	Exchanges []string `json:"exchanges"`
}

func getAutoDeletedWithQueue(c *call) error {
	q, err := findQueue(c)
	if err != nil {
		return err
	}
	return send(c, autoDeleted{c.view.AutoDeletedWithQueue(q)})
}

func getAutoDeletedWithExchange(c *call) error {
	x, err := findExchange(c)
	if err != nil {
		return err
	}
	return send(c, autoDeleted{c.view.AutoDeletedWithExchange(x)})
}

func getAutoDeletedWithBinding(c *call) error {
	b, err := findBinding(c)
	if err != nil {
		return err
	}
	return send(c, autoDeleted{c.view.AutoDeletedWithBinding(b)})
}
