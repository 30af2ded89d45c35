package ctl

import (
	"fmt"
	"time"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
)

func describeCertificate(c management.Certificate) string {
	end, verb := time.UnixMilli(c.ExpiresAtMillis), "expires"
	if end.Before(time.Now()) {
		verb = "expired"
	}
	return fmt.Sprintf("%s (%s, in %s) %s %s", c.Subject, c.Use, c.File, verb, end.UTC().Format(time.RFC3339))
}

func sayWhatToRenew(c *call, nodes []management.Node) {
	for _, n := range nodes {
		for _, certificate := range n.Certificates {
			if certificate.ExpiresSoon {
				c.say("Renew a certificate of %s: %s", n.Name, describeCertificate(certificate))
			}
		}
	}
}
