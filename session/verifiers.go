package session

import "github.com/warrenmq/warren/cluster"

// shareVerifiers keeps the other nodes told of the passwords that this one has verified. They travel only
// on the links between nodes, which have mutual TLS. Call it before the node starts.
func shareVerifiers(config *Config) {
	node, verifiers := config.Node, config.Router.Auth().Verifiers
	verifiers.Share(func(encoded []byte) {
		for _, member := range node.Members.List() {
			if member.ID != node.ID() {
				node.Peers.Send(member.ID, cluster.TopicVerifiers, 0, encoded)
			}
		}
	})
	// A message that was lost is followed by this event, as is a peer's start.
	node.Peers.Watch(func(event cluster.PeerEvent) {
		if event.Kind != cluster.PeerLinked {
			return
		}
		if all := verifiers.Encode(); len(all) > 0 {
			node.Peers.Send(event.Node, cluster.TopicVerifiers, 0, all)
		}
	})
	node.Peers.Handle(cluster.TopicVerifiers, func(from cluster.NodeID, encoded []byte) {
		if err := verifiers.Learn(encoded); err != nil {
			config.Logger.Warn("dropped a message from another node", "node", from, "error", err)
		}
	})
}
