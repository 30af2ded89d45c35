package admin

import "github.com/warrenmq/warren/admin/internal/nodestats"

type loginAttempts struct {
	Protocol  string `json:"protocol"`
	All       uint64 `json:"auth_attempts"`
	Failed    uint64 `json:"auth_attempts_failed"`
	Succeeded uint64 `json:"auth_attempts_succeeded"`
}

func (h nodeHandlers) listLoginAttempts(c *call) error {
	n, err := h.findRunning(c)
	if err != nil {
		return err
	}
	return send(c, each(n.status.Logins, func(l nodestats.Logins) loginAttempts {
		return loginAttempts{l.Protocol, l.Failed + l.Succeeded, l.Failed, l.Succeeded}
	}))
}

// listLoginSources answers as RabbitMQ does unless it is told to track them. The recent errors name who was refused.
func (h nodeHandlers) listLoginSources(c *call) error {
	if _, err := h.find(c); err != nil {
		return err
	}
	return listNothing(c)
}
