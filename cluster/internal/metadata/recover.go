package metadata

import (
	"errors"

	"github.com/warrenmq/warren/cluster/internal/host"
	"github.com/warrenmq/warren/cluster/internal/metadatapb"
)

// skippedCommands is more than a survivor can have missed and yet have replicas that are numbered by.
const skippedCommands = 1 << 20

// Replay applies all that the log holds, committed or not, in place of Start.
func (g *Group) Replay() error {
	if err := host.Replay(g.store, g.machine); err != nil {
		return err
	}
	if g.machine.broken {
		return errors.New("the metadata holds an entry that this release cannot apply")
	}
	return nil
}

// ForceNewCluster follows Replay. From its next start this node is the only member, and the others are banned.
func (g *Group) ForceNewCluster() error {
	at := g.machine.position.Load()
	return host.ForceSoleVoter(g.store, g.member().replica(), at.applied, 0, func(term uint64) []byte {
		entry := &metadatapb.Entry{Version: formatVersion, Term: term, Skipped: skippedCommands}
		for _, m := range at.members {
			if m.ID != g.self {
				entry.Expulsions = append(entry.Expulsions, uint64(m.ID))
			}
		}
		return marshal(entry)
	})
}
