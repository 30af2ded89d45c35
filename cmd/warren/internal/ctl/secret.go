package ctl

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
)

var checkSecretCommand = command{
	use: "check_cluster_secret", short: "Succeed if all nodes run, and use and accept the same cluster secrets",
	more: "It shows each node's secrets by their fingerprints. While you change the secret, run it after each step.",
	run:  checkSecret,
}

func checkSecret(c *call) error {
	nodes, err := c.nodes()
	if err != nil {
		return err
	}
	var rows []object
	for _, n := range nodes {
		uses, accepts := "unknown", "unknown"
		if n.Running {
			uses, accepts = cmp.Or(n.UsedSecret, "none"), cmp.Or(n.AcceptedSecret, "none")
		}
		rows = append(rows, object{"node": management.JSON(n.Name), "uses": management.JSON(uses), "also_accepts": management.JSON(accepts)})
	}
	if err := c.table([]string{"node", "uses", "also_accepts"}, rows); err != nil {
		return err
	}
	if err := sameSecrets(nodes); err != nil {
		return err
	}
	switch first := nodes[0]; {
	case first.UsedSecret == "":
		c.say("The node stands alone, and has no cluster secret.")
	case first.AcceptedSecret == "":
		c.say("Every node uses %s, and accepts no other secret.", first.UsedSecret)
	default:
		c.say("Every node uses %s, and also accepts %s.", first.UsedSecret, first.AcceptedSecret)
	}
	return nil
}

// sameSecrets fails for a node that is down, since it may come back with the secrets of an earlier step.
func sameSecrets(nodes []management.Node) error {
	if len(nodes) == 0 {
		return errors.New("the node does not know its cluster's members yet")
	}
	if silent := names(nodes, func(n management.Node) bool { return !n.Running }); len(silent) > 0 {
		return fmt.Errorf("no answer from %s: a node that is down, or has a wrong secret, must be back before the next step",
			english.WordSeries(silent, "and"))
	}
	first := nodes[0]
	if slices.ContainsFunc(nodes, func(n management.Node) bool {
		return n.UsedSecret != first.UsedSecret || n.AcceptedSecret != first.AcceptedSecret
	}) {
		return errors.New("the nodes differ in their secrets: finish this step on every node before the next")
	}
	return nil
}
