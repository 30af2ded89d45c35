package router

import (
	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/cluster"
)

// A txn builds the next view from one command. Nobody else sees it until it is
// published, so a command that fails halfway just drops it.
//
// Each command runs twice. The node that proposes it gives it a dry run first, which
// validates it and notes in it what it was validated for. Then every node applies it.
// That decides only what depends on the topology, such as whether a name is taken. It
// repeats no validation, since the rules of that may differ between releases.
type txn struct {
	View
	index    uint64               // of the command in the metadata log; 0 in a dry run
	level    cluster.FeatureLevel // of the command
	features Features             // set in a dry run
	matcher  *matcher

	modified     bool // it differs from the view that it started as
	created      bool // the command made what it names
	vhostDeleted bool
	changed      []QueueID // made, changed or removed
	declared     *Queue    // made or found by a declaration
	plan         Plan      // of an import
	imported     int       // the objects that an import has made or changed
	conflict     error     // the refusal that the plan's conflicts make
}

// isDryRun tells that the txn is this node's alone. Only then may it depend on
// what could differ between nodes or releases, such as whether a pattern compiles.
func (tx *txn) isDryRun() bool { return tx.index == 0 }

// mustValidate is true in a dry run, and for a command in a log of 42d9be6. That release validated while it
// applied, so its log gives the same topology only if the commands that it refused are refused again.
func (tx *txn) mustValidate() bool { return tx.isDryRun() || tx.level == 0 }

// run carries out a command. Outside a dry run, an error is a refusal (*fault.Error),
// is errStale, or else says that the command is unknown to this release.
func (tx *txn) run(c *command) error {
	if err := tx.checkStandby(c.WhileStandby); err != nil {
		return err
	}
	if err := tx.runOperation(c); err != nil {
		return err
	}
	return c.Precondition.check(tx.created)
}

func (tx *txn) runOperation(c *command) error {
	switch {
	case c.DeclareQueue != nil:
		return tx.declareQueue(c.DeclareQueue, true)
	case c.DeclareExchange != nil:
		return tx.declareExchange(c.DeclareExchange)
	case c.DeleteExchange != nil:
		return tx.deleteExchange(c.DeleteExchange)
	case c.Bind != nil:
		return tx.bind(&c.Bind.Binding, Owner(c.Bind.By))
	case c.Unbind != nil:
		return tx.unbind(c.Unbind.Binding.binding(), Owner(c.Unbind.By))
	case c.PutVhost != nil:
		return tx.putVhost(c.PutVhost)
	case c.DeleteVhost != nil:
		return tx.deleteVhost(c.DeleteVhost.Name)
	case c.VhostLimits != nil:
		return tx.changeVhostLimits(c.VhostLimits)
	case c.Command != auth.Command{}:
		return tx.applyAuth(&c.Command)
	case c.PutPolicy != nil:
		return tx.putPolicy(*c.PutPolicy.policy())
	case c.DeletePolicy != nil:
		return tx.deletePolicy(c.DeletePolicy)
	case c.PutParameter != nil:
		return tx.putParameter(c.PutParameter)
	case c.DeleteParameter != nil:
		return tx.deleteParameter(c.DeleteParameter.Name)
	case c.PutLink != nil:
		return tx.putLink(c.PutLink)
	case c.DeleteLink != nil:
		return tx.deleteLink(c.DeleteLink)
	case c.PauseLink != nil:
		return tx.pauseLink(c.PauseLink)
	case c.NoteStandby != nil:
		return tx.noteStandby(c.NoteStandby)
	case c.Seed != nil:
		return tx.seed(c.Seed)
	case c.Import != nil:
		return tx.importDefinitions(c.Import)
	case c.Expect != nil:
		tx.expect(c.Expect)
		return nil
	case c.Rearrange != nil:
		tx.rearrange(c.Rearrange)
		return nil
	case c.Revive != nil:
		tx.revive(c.Revive)
		return nil
	case c.FinishRevival != nil:
		tx.finishRevival(c.FinishRevival)
		return nil
	case c.RenameDeleted != nil:
		tx.renameDeleted(*c.RenameDeleted)
		return nil
	case c.Hold != nil:
		tx.hold(c.Hold)
		return nil
	case c.Audit != nil:
		tx.audit(c.Audit)
		return nil
	}
	for _, id := range c.RemoveQueues {
		tx.removeQueue(id)
	}
	return nil
}

// edit returns a copy of an existing vhost that belongs to the txn and may
// be written to. It takes the place of the copy that an earlier call returned.
func (tx *txn) edit(name string) *vhost {
	host := *tx.vhosts.Get(name)
	tx.vhosts = tx.vhosts.With(name, &host)
	tx.modified = true
	return &host
}
