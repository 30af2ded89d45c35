package host

import "time"

// heardLately is well under the silence after which a follower suspects its leader.
const heardLately = 200 * time.Millisecond

// Unchallenged reports whether this replica leads, and is in such close touch with a majority that none of those
// can have given it up for its silence. It asks nobody.
//
// It is no proof: a follower whose link breaks suspects its leader at once, and the leader may take a moment
// to notice. So it may back only an answer that does no harm if it is that much out of date. Verify is the proof.
func (g *Group) Unchallenged() bool {
	l := g.leader.Load()
	if l == nil || l.transferring.Load() {
		return false
	}
	voters, inTouch := g.members.Load().voters, 0
	if len(voters) > 1 && g.host.mesh.Paused() {
		return false
	}
	for _, id := range voters {
		if peer := g.host.mesh.Peer(id.Node); peer.Alive && peer.Silent < heardLately {
			inTouch++
		}
	}
	return inTouch >= majority(len(voters))
}
